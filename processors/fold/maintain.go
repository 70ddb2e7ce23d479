package fold

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/sinks/segments"
	"github.com/splitfold/splitfold/topics"
)

const (
	// tick is how often changed windows are published. Ticks follow the wall
	// clock, so that all shards' partials reach gather together.
	tick = 500 * time.Millisecond
	// While rows are waiting, rollups wait too, for up to maxDeferral.
	// A window is then folded and sent once, and not once for each part that arrives.
	backlogFades, maxDeferral = 300 * time.Millisecond, 10 * time.Second
	// While rows keep coming, a shard's partials take at most paceBytes a second, and wait at most
	// longestPace for that. Each states whole groups, so with thousands of sketches they would
	// take all the time there is, however few the rows.
	paceBytes, longestPace = 4 << 20, 5 * time.Second
)

// maintain takes a step whenever there is something to do, until the session ends.
func (o *owner) maintain(s *topics.Session) error {
	done := s.Context().Done()
	for s.Context().Err() == nil {
		if err := o.step(s, false); err != nil {
			return err
		}
		if o.folder.Owes() && !o.held {
			continue
		}
		if !o.held {
			var aged <-chan time.Time
			if !o.oldestOpen.IsZero() {
				aged = time.After(time.Until(o.oldestOpen.Add(o.config.HandOffAge)))
			}
			select {
			case <-o.wake:
			case <-aged:
			case <-done:
			}
		}
		select {
		case <-time.After(time.Until(time.Now().Truncate(tick).Add(tick))):
		case <-o.hurry:
		case <-done:
		}
	}
	return nil
}

func (o *owner) inBacklog() bool { return time.Since(time.Unix(0, o.backlogAt.Load())) < backlogFades }

func (o *owner) deferring() bool { return o.inBacklog() && time.Since(o.lastRefolds) < maxDeferral }

// step brings the rollups up to date unless they must wait, hands the shard off if that is due or
// last is set, and marks how far it is.
func (o *owner) step(s *topics.Session, last bool) error {
	o.publishing.Lock()
	defer o.publishing.Unlock()
	o.mu.Lock()
	if s.Failed() {
		o.mu.Unlock()
		return nil
	}
	// Records without new rows age too: Kafka's retention would in the end
	// delete the offset from which the manifest says to replay.
	ahead := o.applied.Load() > o.chain.State.Progress.Offset
	if ahead && o.oldestOpen.IsZero() {
		o.oldestOpen = time.Now()
	}
	due := o.full() || (ahead && time.Since(o.oldestOpen) >= o.config.HandOffAge)
	asked := (last || o.wantHandOff) && ahead
	step, plans := o.store.Advance(due || asked), o.plans
	o.plans, o.wantHandOff = nil, false
	o.mu.Unlock()
	topics.Signal(o.room)

	err := o.store.Check()
	if err == nil {
		err = o.folder.Absorb(step, plans)
	}
	paced := len(step.Fresh) > 0 && step.HandOff == nil && time.Now().Before(o.nextPartials)
	news := o.held || len(step.Fresh) > 0 || o.folder.Owes() // A backlog of profiles has none, and a sync need not wait.
	if o.held = !last && news && (o.deferring() || paced); err == nil && !o.held {
		err = o.publish(s.Grace(), !last)
	} else if o.inBacklog() {
		o.store.Shed()
	}
	if err == nil && step.HandOff != nil {
		err = o.handOff(s.Grace(), step.HandOff)
	}
	if err != nil {
		return fmt.Errorf("shard %d: %w", o.number, err)
	}
	if o.refolding.Store(o.folder.Owes()); !o.held {
		o.settled = o.folder.Settled()
	}
	s.Mark(o.config.Cluster.Batches, int32(o.number), topics.Position{Offset: o.chain.State.Progress.Offset, Reached: o.settled})
	return nil
}

// publish sends the windows that changed. With refold it also works off owed
// windows, for about one tick.
func (o *owner) publish(ctx context.Context, refold bool) error {
	start, size := time.Now(), 0
	for round := 0; ; round++ {
		sent, err := o.publishRound(ctx, refold)
		if size += sent; err != nil {
			return err
		}
		o.nextPartials = start.Add(min(time.Second/paceBytes*time.Duration(size), longestPace))
		if round > 0 || o.folder.Owes() || o.inBacklog() {
			o.store.Shed()
		}
		if !refold || !o.folder.Owes() || time.Since(start) > tick {
			return nil
		}
	}
}

// publishRound returns the bytes that it sent.
func (o *owner) publishRound(ctx context.Context, refold bool) (size int, err error) {
	if refold {
		o.folder.Refold()
		if o.lastRefolds = time.Now(); o.store.Err() != nil {
			return 0, o.store.Err()
		}
	}
	cluster := o.config.Cluster
	var records []*kgo.Record
	for _, partial := range o.folder.Publish() {
		key := []byte(partial.Key(partial.Start))
		for _, part := range partial.Encode() {
			records = append(records, &kgo.Record{Topic: cluster.Partials, Partition: cluster.PartitionOf(cluster.Partials, key), Key: key, Value: part})
			size += len(part)
		}
	}
	return size, cluster.Send(ctx, records...)
}

// handOff stores the frozen rows and publishes the manifest. Every fact and
// partial up to its offset has been acknowledged by now, or is listed as owed.
func (o *owner) handOff(ctx context.Context, h *shard.HandOff) error {
	o.oldestOpen = time.Time{}
	checkpoint, err := o.folder.Checkpoint()
	if err != nil {
		return err
	}
	if len(checkpoint.Owed) == 0 {
		h.Progress.Dropped = h.Progress.Horizon
	}
	if err := h.Write(ctx, o.chain); err != nil {
		return err
	}
	o.store.Install(h)
	topics.Signal(o.wake) // The next step lets go of the frozen rows.
	return o.chain.Publish(ctx, segments.State{Progress: h.Progress, Rollups: checkpoint, Files: h.Files})
}

package fold

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/topics"
)

const (
	// compactPause is the rest when there is nothing to merge, or a backlog of rows or
	// of owed windows to give way to. After a merge, the rest is as long as the merge took.
	compactPause = time.Second
	// longestWay is how long merges give way. They then run for as long as the backlog lasts.
	longestWay = time.Minute
	// scrubInterval is how often each segment is read again against its checksum.
	scrubInterval = 24 * time.Hour
)

// compact merges small segments, one merge at a time over all shards, until
// the session ends. Now and then it verifies all segments.
func (f *Fold) compact(s *topics.Session, owners []*owner) error {
	ctx, scrubbed := s.Context(), time.Now()
	for rest := compactPause; topics.Pause(ctx, rest) == nil; {
		start, merged := time.Now(), false
		for _, o := range owners {
			did, err := o.compact(ctx)
			if merged = merged || did; err == nil && time.Since(scrubbed) > scrubInterval {
				err = o.store.Verify(ctx)
			}
			if err != nil && ctx.Err() == nil {
				return fmt.Errorf("shard %d: %w", o.number, err)
			}
		}
		if time.Since(scrubbed) > scrubInterval {
			scrubbed = time.Now()
		}
		if rest = compactPause; merged {
			rest = time.Since(start)
		}
	}
	return nil
}

func (o *owner) givesWay() bool {
	if !o.inBacklog() && !o.refolding.Load() {
		o.givingWay = time.Time{}
		return false
	}
	if o.givingWay.IsZero() {
		o.givingWay = time.Now()
	}
	return time.Since(o.givingWay) < longestWay && !o.store.Purging()
}

// compact makes the shard's next merge, if it has one.
func (o *owner) compact(ctx context.Context) (did bool, err error) {
	if o.givesWay() || ctx.Err() != nil {
		return false, nil //nolint:nilerr // A stop is no failure.
	}
	o.store.Shelve()
	c := o.store.PlanCompaction(time.Now())
	if c == nil {
		return false, nil
	}
	if err = c.Write(ctx, o.chain); err == nil {
		err = o.publishCompaction(context.WithoutCancel(ctx), c)
	}
	if err != nil {
		c.Discard()
	}
	return err == nil, err
}

// publishCompaction commits the last manifest's state again, with other files.
func (o *owner) publishCompaction(ctx context.Context, c *shard.Compaction) error {
	o.publishing.Lock()
	defer o.publishing.Unlock()
	next := o.chain.State
	if next.Progress.Offset < c.Offset {
		return errors.New("a compaction follows a hand-off that was not published")
	}
	next.Files = c.Apply(next.Files)
	if err := o.chain.Publish(ctx, next); err != nil {
		return err
	}
	o.store.Replace(c, func(name string) { o.chain.Remove(ctx, name) })
	topics.Signal(o.wake) // The next step lets go of the old segments.
	return nil
}

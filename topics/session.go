package topics

import (
	"context"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// gracePeriod is how long a session's last writes may take.
	gracePeriod = 20 * time.Second
	// commitInterval spaces commits out, so that marks are sent together.
	commitInterval = 20 * time.Millisecond
)

// Position is how far a group is in one partition.
type Position struct {
	// Offset is where the partition's next owner resumes.
	Offset int64
	// Reached is the offset before which every record has taken effect. It is
	// committed as metadata, for sync and status to read, with the member's Contact behind it.
	Reached int64
}

// At returns the position of a reader that has nothing to replay.
func At(offset int64) Position { return Position{Offset: offset, Reached: offset} }

type topicPartition struct {
	topic     string
	partition int32
}

// Session is one member's hold on its partitions, from one rebalance to the
// next. Nothing is committed but what is marked.
type Session struct {
	// Claims lists the partitions held, by topic.
	Claims map[string][]int32
	// Inherits lists the partitions that the member would get if any one other died.
	// It is empty in a group of several topics.
	Inherits []int32
	// Stopping is set before Handler.End if the member leaves for good.
	Stopping bool

	// Lease says whether the partitions are still the member's own.
	Lease *Lease

	contact string

	ctx, grace       context.Context //nolint:containedctx // A session is a lifetime.
	cancel, endGrace context.CancelFunc
	fail             context.CancelCauseFunc
	work             sync.WaitGroup
	seeks            Offsets

	mu        sync.Mutex
	failed    bool
	marked    map[topicPartition]Position
	committed map[topicPartition]Position
	wake      chan struct{}
}

func newSession(ctx context.Context, fail context.CancelCauseFunc, claims map[string][]int32) *Session {
	s := &Session{
		Claims: claims, fail: fail, seeks: Offsets{}, wake: make(chan struct{}, 1),
		marked: map[topicPartition]Position{}, committed: map[topicPartition]Position{},
	}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.grace, s.endGrace = context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(s.ctx, func() { time.AfterFunc(gracePeriod, s.endGrace) })
	return s
}

// Context ends when the session starts to end, which may be before Begin has returned.
func (s *Session) Context() context.Context { return s.ctx }

// Grace outlasts Context a little, for writes that should not be cut short. It
// ends at once if the session fails.
func (s *Session) Grace() context.Context { return s.grace }

// Fail ends the session and the membership. Consume returns the first error.
func (s *Session) Fail(err error) {
	s.Abandon()
	s.fail(err)
	s.endGrace()
}

// Abandon is for a Begin that the end of its session has cut short. The member stays in its group.
func (s *Session) Abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = true
}

// Failed reports whether Fail or Abandon was called. A handler must then write no more.
func (s *Session) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

// Go runs work, which must return once Context ends and does so before
// Handler.End. An error fails the session.
func (s *Session) Go(work func() error) {
	s.work.Go(func() {
		if err := work(); err != nil {
			s.Fail(err)
		}
	})
}

// Resume reads a partition from an offset instead of from the group's commit.
// It is called during Handler.Begin.
func (s *Session) Resume(topic string, partition int32, offset int64) {
	s.seeks.Set(topic, partition, offset)
}

// Mark has a position committed soon.
func (s *Session) Mark(topic string, partition int32, p Position) {
	s.mu.Lock()
	s.marked[topicPartition{topic, partition}] = p
	s.mu.Unlock()
	Signal(s.wake)
}

// Signal wakes the reader of a channel with room for one, without waiting.
func Signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (s *Session) commitLoop(client *kgo.Client) {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.wake:
		}
		delay := commitInterval
		if !s.commit(s.grace, client) {
			Signal(s.wake)
			delay *= 10
		}
		_ = Pause(s.ctx, delay) // The select above sees the end.
	}
}

// commit sends the marks that are new, and reports whether Kafka took them. A
// failed commit loses nothing: it only makes a replay longer.
func (s *Session) commit(ctx context.Context, client *kgo.Client) bool {
	s.mu.Lock()
	news := maps.Clone(s.marked)
	s.mu.Unlock()
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for at, p := range news {
		if old, ok := s.committed[at]; ok && old == p {
			continue
		}
		if offsets[at.topic] == nil {
			offsets[at.topic] = map[int32]kgo.EpochOffset{}
		}
		offsets[at.topic][at.partition] = kgo.EpochOffset{Epoch: -1, Offset: p.Offset}
	}
	if len(offsets) == 0 {
		return true
	}
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, t := range request.Topics {
			for i, p := range t.Partitions {
				t.Partitions[i].Metadata = new(strconv.FormatInt(news[topicPartition{t.Topic, p.Partition}].Reached, 10) + " " + s.contact)
			}
		}
		return nil
	})
	taken := false
	client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		if taken = err == nil; !taken {
			return
		}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				taken = taken && kerr.ErrorForCode(p.ErrorCode) == nil
			}
		}
	})
	if taken {
		s.committed = news
	}
	return taken
}

package processors

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/IBM/sarama"

	"github.com/splitfold/splitfold/topics"
)

// session shows a topics.Session to Goka.
type session struct {
	unusedBySession
	*topics.Session

	claims map[claimKey]*claim
	// begun says that the stage's Begin was called.
	begun bool
}

// unusedBySession supplies the methods that Goka never calls.
type unusedBySession struct{ sarama.ConsumerGroupSession }

type claimKey struct {
	topic     string
	partition int32
}

func newSession(s *topics.Session) *session {
	claims := map[claimKey]*claim{}
	for topic, partitions := range s.Claims {
		for _, partition := range partitions {
			key := claimKey{topic, partition}
			claims[key] = &claim{claimKey: key, messages: make(chan *sarama.ConsumerMessage)}
		}
	}
	return &session{Session: s, claims: claims}
}

// Claims implements sarama.ConsumerGroupSession. Goka fails unless all topics are claimed
// alike, which they are not once somebody has added partitions to one, so each shows those of all.
func (s *session) Claims() map[string][]int32 {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(s.Session.Claims))...))))
	claims := map[string][]int32{}
	for topic := range s.Session.Claims {
		claims[topic] = all
	}
	return claims
}

// GenerationID implements sarama.ConsumerGroupSession. Goka only logs it.
func (*session) GenerationID() int32 { return 0 }

// MarkOffset is how Goka says that the record before next is done. Records
// finish out of order, so only an unbroken prefix of them is committed. A
// stage's messages are never expected here, and mark nothing.
func (s *session) MarkOffset(topic string, partition int32, next int64, _ string) {
	c := s.claims[claimKey{topic, partition}]
	c.mu.Lock()
	defer c.mu.Unlock()
	if position, moved := c.finish(next - 1); moved {
		s.Mark(topic, partition, topics.At(position))
	}
}

// claim is the stream of one partition's messages into Goka.
type claim struct {
	sarama.ConsumerGroupClaim // Goka calls only the methods below.
	claimKey
	messages chan *sarama.ConsumerMessage

	mu sync.Mutex
	// pending lists the offsets delivered and not committed, and done which of
	// them have finished.
	pending []int64
	done    []bool
}

func (c *claim) Topic() string                            { return c.topic }
func (c *claim) Partition() int32                         { return c.partition }
func (*claim) InitialOffset() int64                       { return sarama.OffsetOldest }
func (c *claim) Messages() <-chan *sarama.ConsumerMessage { return c.messages }

// deliver hands Goka a message. After one that was dropped it delivers none.
func (c *claim) deliver(ctx context.Context, message *sarama.ConsumerMessage) {
	if ctx.Err() != nil {
		return
	}
	select {
	case c.messages <- message:
	case <-ctx.Done():
	}
}

func (c *claim) expect(offset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending, c.done = append(c.pending, offset), append(c.done, false)
}

func (c *claim) finish(offset int64) (position int64, moved bool) {
	if i, ok := slices.BinarySearch(c.pending, offset); ok {
		c.done[i] = true
	}
	for len(c.done) > 0 && c.done[0] {
		position, moved = c.pending[0]+1, true
		c.pending, c.done = c.pending[1:], c.done[1:]
	}
	return position, moved
}

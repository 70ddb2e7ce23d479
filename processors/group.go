package processors

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/IBM/sarama"
	"github.com/lovoo/goka"

	"github.com/splitfold/splitfold/topics"
)

// group is the sarama.ConsumerGroup that Goka runs on. Towards Kafka it is a
// topics.Handler.
type group struct {
	sarama.ConsumerGroup // Goka never pauses or resumes.

	cluster *topics.Cluster
	name    string
	// stage is nil for an ordinary graph.
	stage   topics.Handler
	tickets tickets
	goka    sarama.ConsumerGroupHandler
	err     error

	// handling is held for reading by each call of stage.Handle.
	handling sync.RWMutex
	session  *session
}

// Consume implements sarama.ConsumerGroup. It spans every rebalance, because
// Goka sleeps for five seconds whenever it returns.
func (g *group) Consume(ctx context.Context, inputs []string, handler sarama.ConsumerGroupHandler) error {
	g.goka = handler
	g.err = g.cluster.Consume(ctx, g.name, inputs, g)
	return g.err
}

// Errors implements sarama.ConsumerGroup. Consume returns every error.
func (*group) Errors() <-chan error { return nil }

// Close implements sarama.ConsumerGroup.
func (*group) Close() error { return nil }

// errPartitionStopped stands in until Cleanup says why.
var errPartitionStopped = errors.New("a partition's callback failed")

// Begin implements topics.Handler.
func (g *group) Begin(s *topics.Session) error {
	g.session = newSession(s)
	g.tickets.runs = map[string]*topics.Run{}
	if err := g.goka.Setup(g.session); err != nil || s.Context().Err() != nil {
		return ignoreIfOver(s, err)
	}
	if g.stage != nil {
		g.session.begun = true
		if err := g.stage.Begin(s); err != nil {
			return ignoreIfOver(s, err)
		}
	}
	for _, c := range g.session.claims {
		s.Go(func() error {
			if err := g.goka.ConsumeClaim(g.session, c); err != nil || s.Context().Err() != nil {
				return err
			}
			return errPartitionStopped
		})
	}
	return nil
}

// ignoreIfOver drops the error of a Begin that was cut short. The
// session still counts as failed, so that End writes nothing.
func ignoreIfOver(s *topics.Session, err error) error {
	if s.Context().Err() != nil {
		s.Abandon()
		err = nil
	}
	return err
}

// Handle implements topics.Handler.
func (g *group) Handle(s *topics.Session, run *topics.Run) error {
	c := g.session.claims[claimKey{run.Topic, run.Partition}]
	if g.stage != nil {
		ticket, _ := g.tickets.Encode(run) // It cannot fail.
		c.deliver(s.Context(), &sarama.ConsumerMessage{Topic: run.Topic, Partition: run.Partition, Offset: run.Next() - 1, Value: ticket})
		return nil
	}
	for _, r := range run.Records {
		if c.expect(r.Offset); r.Attrs.IsControl() {
			g.session.MarkOffset(r.Topic, r.Partition, r.Offset+1, "")
			continue
		}
		c.deliver(s.Context(), &sarama.ConsumerMessage{
			Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value,
		})
	}
	return nil
}

// handleRun is the Goka callback of a stage. Once the session is ending it
// passes nothing on, so a stage that gave up a run never sees a later one.
func (g *group) handleRun(_ goka.Context, run any) {
	g.handling.RLock()
	defer g.handling.RUnlock()
	if s := g.session.Session; s.Context().Err() == nil {
		if err := g.stage.Handle(s, run.(*topics.Run)); err != nil {
			s.Fail(err)
		}
	}
}

// End implements topics.Handler.
func (g *group) End(s *topics.Session) error {
	var err error
	if g.session.begun {
		g.handling.Lock()
		err = g.stage.End(s)
		g.handling.Unlock()
	}
	if cleanup := g.goka.Cleanup(g.session); cleanup != nil {
		err = errors.Join(err, fmt.Errorf("group %s: %w", g.name, cleanup))
	}
	return err
}

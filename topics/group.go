package topics

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Run is consecutive records of one partition, at least one. Records of aborted
// transactions are left out. The markers that end transactions are kept, so that
// a reader's position can pass them.
type Run struct {
	Topic     string
	Partition int32
	Records   []*kgo.Record
	// Backlog says that the partition already held more.
	Backlog bool
}

// Next returns the offset after the run.
func (r *Run) Next() int64 { return r.Records[len(r.Records)-1].Offset + 1 }

// Handler is one member of a group. Sessions never overlap.
type Handler interface {
	// Begin prepares for the session's partitions.
	Begin(s *Session) error
	// Handle takes a run. Runs of different partitions come concurrently.
	Handle(s *Session, run *Run) error
	// End is called after every Begin, even one that failed, once Handle and
	// the session's goroutines have returned. Its marks are still committed.
	End(s *Session) error
}

// Unhurried is a Handler whose records can wait a little. Once it has caught up, it
// fetches only now and then, and not after each write, which would cost the broker and
// the process as much again as the writes do.
type Unhurried interface {
	Handler
	Rest() time.Duration
}

// member connects a franz-go group consumer to a Handler.
type member struct {
	cluster  *Cluster
	group    string
	balancer *balancer
	handler  Handler
	ctx      context.Context //nolint:containedctx // The client's callbacks need it.
	fail     context.CancelCauseFunc

	mu      sync.Mutex // held while a session begins or ends
	session *Session
	endErr  error
}

// Consume is a member of a group until ctx ends or the handler fails. Every
// rebalance ends the session and begins another. The topics of a group are
// assigned alike, and the partitions of a single topic stick to their member.
func (c *Cluster) Consume(ctx context.Context, group string, topics []string, handler Handler) error {
	m := &member{cluster: c, group: group, handler: handler, balancer: &balancer{topic: topics[0], uses: c.uses}}
	m.ctx, m.fail = context.WithCancelCause(ctx)
	defer m.fail(nil)
	var balancer kgo.GroupBalancer = m.balancer
	if len(topics) > 1 {
		balancer = kgo.RangeBalancer()
	}
	ended := func(_ context.Context, client *kgo.Client, _ map[string][]int32) { m.end(client, ctx.Err() != nil) }
	// Only this ends a join that waits for other members.
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	var pools []kgo.Pool
	if group == c.Intake {
		pools = append(pools, new(recycler))
	}
	client, err := c.NewClient(
		kgo.WithContext(connected), kgo.WithPools(pools...),
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...), kgo.Balancers(balancer), kgo.InstanceID(c.settings.Instance),
		kgo.SessionTimeout(c.sessionTimeout()), kgo.HeartbeatInterval(500*time.Millisecond),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.MetadataMaxAge(10*time.Second), // Partitions that are added to an input are soon read.
		kgo.FetchMaxBytes(2<<20), kgo.FetchMaxPartitionBytes(512<<10),
		kgo.OnPartitionsAssigned(m.begin), kgo.AdjustFetchOffsetsFn(m.seek),
		kgo.OnPartitionsRevoked(ended), kgo.OnPartitionsLost(ended),
	)
	if err != nil {
		return err
	}
	for m.ctx.Err() == nil {
		backlog := m.deliver(client.PollFetches(m.ctx))
		client.AllowRebalance()
		if h, ok := handler.(Unhurried); ok && !backlog {
			_ = Pause(m.ctx, h.Rest()) // The loop sees why it ended.
		}
	}
	stopping := ctx.Err() != nil
	m.end(client, stopping)
	disconnect()
	client.CloseAllowingRebalance()
	if !stopping {
		return errors.Join(context.Cause(m.ctx), m.endErr)
	}
	c.leave(ctx, c.Admin, group)
	return m.endErr
}

func (m *member) begin(_ context.Context, client *kgo.Client, claims map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.cluster.checkUnmoved(m.ctx); err != nil || m.ctx.Err() != nil {
		m.fail(err)
		return
	}
	if m.cluster.Observer != nil {
		m.cluster.Observer.Joined(m.group)
	}
	s := newSession(m.ctx, m.fail, m.cluster.used(claims))
	s.Lease = &Lease{session: s.ctx, endless: m.cluster.settings.Embedded}
	if s.contact = m.cluster.settings.Contact; m.balancer.inherits.Load() != nil {
		s.Inherits = *m.balancer.inherits.Load()
	}
	m.session = s
	s.work.Go(func() { s.commitLoop(client) })
	s.work.Go(func() { m.renew(s, client) })
	committed, _, err := m.cluster.Progress(s.ctx, m.group) // Begin may mark others.
	if err = errors.Join(err, m.handler.Begin(s)); err == nil {
		err = m.checkPositions(s, committed)
	}
	if err != nil && s.ctx.Err() != nil {
		s.Abandon()
	} else if err != nil {
		s.Fail(err)
	}
}

func (m *member) current() *Session {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.session
}

func (m *member) seek(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	if s := m.current(); s != nil {
		for topic, partitions := range offsets {
			for partition := range partitions {
				if offset, ok := s.seeks[topic][partition]; ok {
					partitions[partition] = kgo.NewOffset().At(offset).WithEpoch(-1)
				}
			}
		}
	}
	return offsets, nil
}

// deliver reports whether any partition already held more.
func (m *member) deliver(fetches kgo.Fetches) (backlog bool) {
	if m.ctx.Err() != nil {
		return false
	}
	for _, e := range fetches.Errors() {
		if movedOn(e.Err) || passing(e.Err) {
			continue // The client has ended the session, and joins again.
		}
		if e.Topic != "" {
			e.Err = fmt.Errorf("reading %s/%d: %w", e.Topic, e.Partition, e.Err)
		}
		m.fail(e.Err)
		return false
	}
	s := m.current()
	if s == nil || s.ctx.Err() != nil {
		return false
	}
	runs := map[topicPartition]*Run{}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) == 0 || !m.cluster.uses(p.Topic, p.Partition) {
			return
		}
		run := &Run{Topic: p.Topic, Partition: p.Partition, Records: p.Records}
		if earlier := runs[topicPartition{p.Topic, p.Partition}]; earlier != nil {
			run.Records = append(earlier.Records, run.Records...)
		}
		run.Backlog = run.Next() < p.LastStableOffset
		runs[topicPartition{p.Topic, p.Partition}] = run
	})
	var handling sync.WaitGroup
	for _, run := range runs {
		backlog = backlog || run.Backlog
		m.observe(run)
		handling.Go(func() {
			if err := m.handler.Handle(s, run); err != nil {
				s.Fail(err)
			}
		})
	}
	handling.Wait()
	return backlog
}

func (m *member) end(client *kgo.Client, stopping bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.session
	if s == nil {
		return
	}
	m.session = nil
	s.cancel()
	s.work.Wait()
	s.Stopping = stopping
	if m.endErr = m.handler.End(s); m.endErr != nil {
		s.Fail(m.endErr)
	}
	ctx, cancel := context.WithTimeout(s.grace, 2*time.Second)
	defer cancel()
	s.commit(ctx, client)
	s.endGrace()
}

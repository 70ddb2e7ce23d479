// Package assignments is the Goka group that judges proposals in log order and
// keeps the sticky table, and the view through which servers read that table.
package assignments

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/lovoo/goka/storage"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/processors"
	"github.com/splitfold/splitfold/topics"
)

// markInterval spaces commits out. The table holds the exact position, so a
// commit only saves reading, and tells status how far the group is.
const markInterval = 250 * time.Millisecond

// Run is a member of the group until ctx ends or it fails. Its tables outlive a
// rebalance but not a failure, after which they may hold what Kafka lacks.
func Run(ctx context.Context, cluster *topics.Cluster, log *slog.Logger) error {
	st := &stage{cluster: cluster, partitions: map[int32]*partition{}}
	p := processors.Processor{Cluster: cluster, Log: log, Group: cluster.Assignments}
	p.Storage = func(_ string, number int32) (storage.Storage, error) { return st.load(ctx, number) }
	return p.RunStage(ctx, st, cluster.Proposals)
}

type stage struct {
	cluster *topics.Cluster

	mu         sync.Mutex
	partitions map[int32]*partition
	// stored holds the offset of proposals before which each table is in Kafka.
	stored topics.Offsets
	wake   chan struct{}
}

// partition is one table, as the storage that Goka recovers it into.
type partition struct {
	processors.Bookmark
	table    *sticky.Table
	proposal sticky.Proposal
}

func (p *partition) Set(key string, value []byte) error { return p.apply([]byte(key), value) }

func (p *partition) Delete(key string) error { return p.apply([]byte(key), nil) }

func (p *partition) apply(key, value []byte) error {
	return p.table.Apply(sticky.Record{Key: key, Value: value}, nil)
}

// load returns a partition that is in memory, or else reads it.
func (st *stage) load(ctx context.Context, number int32) (*partition, error) {
	st.mu.Lock()
	p := st.partitions[number]
	st.mu.Unlock()
	if p != nil {
		return p, nil
	}
	p = &partition{table: sticky.NewTable()}
	if err := p.Load(ctx, st.cluster, st.cluster.AssignmentsTable, number, p.apply); err != nil {
		return nil, err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.partitions[number] = p
	return p, nil
}

func (st *stage) Begin(s *topics.Session) error {
	for number := range st.partitions {
		if !slices.Contains(s.Claims[st.cluster.Proposals], number) {
			delete(st.partitions, number)
		}
	}
	st.stored, st.wake = topics.Offsets{}, make(chan struct{}, 1)
	s.Go(func() error {
		for s.Context().Err() == nil {
			select {
			case <-st.wake:
				st.mark(s)
				_ = topics.Pause(s.Context(), markInterval) // The loop sees the end.
			case <-s.Context().Done():
			}
		}
		return nil
	})
	return nil
}

func (st *stage) mark(s *topics.Session) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for number, offset := range st.stored[st.cluster.Proposals] {
		s.Mark(st.cluster.Proposals, number, topics.At(offset))
	}
}

func (st *stage) End(s *topics.Session) error {
	st.mark(s)
	return nil
}

// Handle writes a run's verdicts, and then the position that tells a server
// that its proposal has been judged, even if it lost.
func (st *stage) Handle(s *topics.Session, run *topics.Run) error {
	p := st.partitions[run.Partition]
	var verdicts []sticky.Record
	for _, r := range run.Records {
		if err := p.proposal.Decode(r.Value); err != nil {
			return fmt.Errorf("%s/%d offset %d: %w", r.Topic, r.Partition, r.Offset, err)
		}
		verdicts = p.table.Judge(verdicts, st.cluster.Origin+r.Offset, &p.proposal)
	}
	records := make([]*kgo.Record, 0, len(verdicts)+1)
	for _, v := range append(verdicts, p.table.Position()) {
		records = append(records, &kgo.Record{Topic: st.cluster.AssignmentsTable, Partition: run.Partition, Key: v.Key, Value: v.Value})
	}
	if err := st.cluster.Send(s.Grace(), records...); err != nil {
		return err
	}
	st.mu.Lock()
	st.stored.Set(run.Topic, run.Partition, run.Next())
	st.mu.Unlock()
	topics.Signal(st.wake)
	// The next session need not read these back, unless a stale owner has written
	// among them: what that one wrote may be ahead of this table.
	read, err := p.GetOffset(-1)
	if last := records[len(records)-1].Offset; err == nil && last == read+int64(len(records)) {
		err = p.SetOffset(last)
	}
	return err
}

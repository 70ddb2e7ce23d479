// Package gather is the Goka group that merges the shards' partials of each
// window, and emits the groups that changed on the rollups topic.
package gather

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/lovoo/goka/storage"
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"

	"github.com/splitfold/splitfold/processors"
	"github.com/splitfold/splitfold/topics"
)

// Gather is one member of the group, and the windows that it holds.
type Gather struct {
	Cluster *topics.Cluster
	Log     *slog.Logger
	// Dir is where it keeps a cache of its table.
	Dir string

	held atomic.Pointer[holding]
}

// holding is the partitions of the last session.
type holding struct {
	partitions map[int32]*partition
	lease      *topics.Lease
}

// Run is a member of the group until ctx ends or it fails. It may be run again.
func (g *Gather) Run(ctx context.Context) error {
	st := &stage{cluster: g.Cluster, dir: g.Dir, held: &g.held, tables: map[int32]local{}}
	p := processors.Processor{Cluster: g.Cluster, Log: g.Log, Group: g.Cluster.Gather, Storage: st.openTable}
	return p.RunStage(ctx, st, g.Cluster.Partials)
}

type stage struct {
	cluster    *topics.Cluster
	held       *atomic.Pointer[holding]
	dir        string
	partitions map[int32]*partition

	mu     sync.Mutex
	tables map[int32]local
}

// openTable is Goka's storage builder. A cache that cannot be opened is
// dropped, and Goka fills it again from Kafka.
func (st *stage) openTable(topic string, number int32) (storage.Storage, error) {
	dir := filepath.Join(st.dir, fmt.Sprint(number), fmt.Sprintf("%s.%d", topic, number))
	options := &opt.Options{WriteBuffer: 1 << 20, BlockCacheCapacity: 1 << 20, Compression: opt.NoCompression}
	db, err := leveldb.OpenFile(dir, options)
	if err != nil && os.RemoveAll(dir) == nil {
		db, err = leveldb.OpenFile(dir, options)
	}
	if err != nil {
		return nil, err
	}
	table, err := storage.New(db)
	st.mu.Lock()
	defer st.mu.Unlock()
	st.tables[number] = local{table, db}
	return table, err
}

func (st *stage) Begin(s *topics.Session) error {
	committed, _, err := st.cluster.Progress(s.Context(), st.cluster.Gather)
	if err != nil {
		return err
	}
	ends, err := st.cluster.Ends(s.Context(), st.cluster.Partials)
	if err != nil {
		return err
	}
	starts, err := st.cluster.Starts(s.Context(), st.cluster.Partials)
	if err != nil {
		return err
	}
	st.partitions = map[int32]*partition{}
	for _, number := range s.Claims[st.cluster.Partials] {
		from, known := committed[st.cluster.Partials][number]
		if !known || st.cluster.AcceptLoss { // The session then goes on past any gap, and else fails.
			from = max(from, starts[st.cluster.Partials][number])
		}
		p := newPartition(st.cluster, s, number, st.tables[number], from)
		st.partitions[number], p.answersFrom = p, ends[st.cluster.Partials][number]
		p.ready.Store(p.next >= p.answersFrom)
		s.Mark(st.cluster.Partials, number, p.position) // It tells other processes where the partition is.
		s.Go(p.run)
	}
	st.held.Store(&holding{st.partitions, s.Lease})
	return nil
}

func (st *stage) Handle(_ *topics.Session, run *topics.Run) error {
	st.partitions[run.Partition].merge(run)
	return nil
}

func (st *stage) End(*topics.Session) error {
	for _, p := range st.partitions {
		p.flush(true)
		p.close()
	}
	st.partitions = nil
	return nil
}

// Package fold is the Goka group that owns shards. It applies each batch to the
// shard's store, emits the new rows as facts, keeps the rollups, and hands the
// shard off to the bucket. It reads nothing but the shard's partition, so any
// two owners of a shard write the same things.
package fold

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/processors"
	"github.com/splitfold/splitfold/sinks/segments"
	"github.com/splitfold/splitfold/topics"
)

// Config is what a member of the group needs.
type Config struct {
	Cluster *topics.Cluster
	Bucket  bucket.Bucket
	Log     *slog.Logger
	// Seed salts the hashes of ids. It is the installation's, and never changes.
	Seed uint64
	// A shard is handed off when its open rows take HandOffBytes, or when the
	// oldest of them has waited for HandOffAge.
	HandOffBytes int
	HandOffAge   time.Duration
	// OnDemand has no After if every segment keeps its local copy.
	OnDemand shard.OnDemand
	// Standby says that Standby runs too.
	Standby bool
}

// Fold is one member of the group, and the shards that it holds.
type Fold struct {
	config Config
	// owners outlive sessions, so that a rebalance reloads no shard that stays.
	owners  []atomic.Pointer[owner]
	spares  []spare
	wanted  atomic.Pointer[wanted]
	closing sync.WaitGroup
	// lease is nil between sessions.
	lease atomic.Pointer[topics.Lease]
}

// wanted is the shards of the last session, and those to stand by for.
type wanted struct{ claims, inherits []int32 }

// New returns a member that holds no shards yet.
func New(config Config) *Fold {
	return &Fold{config: config, owners: make([]atomic.Pointer[owner], config.Cluster.Shards), spares: make([]spare, config.Cluster.Shards)}
}

// Run is a member of the group until ctx ends or it fails. It may be run again.
func (f *Fold) Run(ctx context.Context) error {
	defer f.closing.Wait()
	defer f.dropSpares(nil)
	defer f.release(nil)
	p := processors.Processor{Cluster: f.config.Cluster, Log: f.config.Log, Group: f.config.Cluster.Fold}
	return p.RunStage(ctx, f, f.config.Cluster.Batches)
}

// release closes the shards that are not listed.
func (f *Fold) release(keep []int32) {
	for i := range f.owners {
		if o := f.owners[i].Load(); o != nil && !slices.Contains(keep, int32(i)) {
			f.drop(o)
		}
	}
}

// drop does not wait for the shard's readers, so that a long export holds up no rebalance.
func (f *Fold) drop(o *owner) {
	f.owners[o.number].Store(nil)
	f.closing.Go(o.store.Close)
}

// dropSpares closes what loads that were cut short have left, but for some shards. Standby sees to its own.
func (f *Fold) dropSpares(keep []int32) {
	for number := range f.spares {
		if s := &f.spares[number]; !f.config.Standby && !slices.Contains(keep, int32(number)) {
			s.close()
		}
	}
}

// Begin implements topics.Handler.
func (f *Fold) Begin(s *topics.Session) error {
	topic := f.config.Cluster.Batches
	f.release(s.Claims[topic])
	f.dropSpares(s.Claims[topic])
	f.wanted.Store(&wanted{s.Claims[topic], s.Inherits})
	for number := range int32(len(f.owners)) {
		if !slices.Contains(s.Claims[topic], number) && (!f.config.Standby || !slices.Contains(s.Inherits, number)) {
			segments.DropCopies(f.config.Bucket, int(number))
		}
	}
	loading, ctx := errgroup.WithContext(s.Context())
	loading.SetLimit(runtime.GOMAXPROCS(0))
	for _, number := range s.Claims[topic] {
		loading.Go(func() error { return f.take(ctx, s.Lease, int(number)) })
	}
	if err := loading.Wait(); err != nil {
		return err
	}
	ends, err := f.config.Cluster.Ends(s.Context(), topic)
	if err != nil {
		return err
	}
	var owners []*owner
	for _, number := range s.Claims[topic] {
		o := f.owners[number].Load()
		owners = append(owners, o)
		s.Resume(topic, number, o.applied.Load())
		o.answersFrom.Store(ends[topic][number])
		s.Go(func() error { return o.maintain(s) })
	}
	s.Go(func() error { return f.compact(s, owners) })
	f.lease.Store(s.Lease)
	return nil
}

// take loads a shard, unless it is in memory and nobody has owned it since.
func (f *Fold) take(ctx context.Context, lease *topics.Lease, number int) error {
	if o := f.owners[number].Load(); o != nil {
		if current, err := o.chain.Current(ctx); current || err != nil {
			return err
		}
		f.drop(o)
	}
	start, from := time.Now(), &f.spares[number]
	from.mu.Lock()
	defer from.mu.Unlock()
	// A member that has been replaced must not fence the shard's owner.
	if err := lease.Await(ctx); err != nil {
		return err
	}
	warm := from.replica != nil
	o, err := load(ctx, &f.config, number, from)
	if err != nil {
		return fmt.Errorf("loading shard %d: %w", number, err)
	}
	f.config.Log.Info("loaded a shard", "shard", number, "files", len(o.chain.State.Files), "standby", warm, "took", time.Since(start))
	f.owners[number].Store(o)
	return nil
}

// Handle implements topics.Handler.
func (f *Fold) Handle(s *topics.Session, run *topics.Run) error {
	return f.owners[run.Partition].Load().apply(s, run)
}

// End implements topics.Handler. A member that is stopping hands its shards
// off, so that their next owner has nothing to replay.
func (f *Fold) End(s *topics.Session) error {
	f.lease.Store(nil)
	var handing errgroup.Group
	handing.SetLimit(runtime.GOMAXPROCS(0))
	for i := range f.owners {
		o := f.owners[i].Load()
		if o == nil {
			continue
		}
		if o.answersFrom.Store(never); s.Stopping && !s.Failed() {
			handing.Go(func() error { return o.step(s, true) })
		}
	}
	return handing.Wait()
}

// Ready reports whether the member has its shards, and they can be read at once.
func (f *Fold) Ready() bool {
	for i := range f.owners {
		if o := f.owners[i].Load(); o != nil && !o.ready() {
			return false
		}
	}
	return f.lease.Load().Valid()
}

// Holds reports whether the member has a shard, and it can be read.
func (f *Fold) Holds(shard int) bool {
	return f.holder(shard) != nil
}

func (f *Fold) holder(shard int) *owner {
	if o := f.owners[shard].Load(); o != nil && o.ready() && f.lease.Load().Valid() {
		return o
	}
	return nil
}

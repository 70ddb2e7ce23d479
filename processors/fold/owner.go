package fold

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sinks/segments"
	"github.com/splitfold/splitfold/topics"
)

const never = math.MaxInt64

// owner holds one shard. Goka's goroutine for the partition calls apply, and
// another runs maintain, so neither rollups nor the bucket hold up new rows.
type owner struct {
	config *Config
	number int
	store  *shard.Store

	// The shard answers queries once applied reaches answersFrom, the end of
	// its partition when the session began. It is then past anything that an
	// earlier owner showed.
	applied, answersFrom atomic.Int64
	// backlogAt is when the shard last knew that more rows were waiting.
	backlogAt atomic.Int64
	// refolding says that the last step left windows owed.
	refolding atomic.Bool
	// wake says that there is news, and hurry that it should not wait for a
	// tick. room says that the open rows were frozen.
	wake, hurry, room chan struct{}

	// mu is held from applying a run until its facts are acknowledged, so a
	// step never sees rows whose facts could still be lost.
	mu          sync.Mutex
	facts       facts
	plans       []schemas.Plan
	wantHandOff bool

	// publishing is held by a step, and by a compaction while it is committed.
	publishing sync.Mutex
	chain      *segments.Chain

	// givingWay is since when compaction has waited for a backlog. Only compact uses it.
	givingWay time.Time

	// Only maintain uses these.
	folder      *rollup.Folder
	oldestOpen  time.Time
	lastRefolds time.Time
	// held says that the last step sent no partials. nextPartials is when their pace allows more.
	held         bool
	nextPartials time.Time
	// settled is the folder's, as of the last that were sent.
	settled int64
}

// load claims a shard, and makes its owner from a spare that the caller has locked.
func load(ctx context.Context, config *Config, number int, from *spare) (*owner, error) {
	chain, err := segments.Claim(ctx, config.Bucket, number)
	if err != nil {
		return nil, err
	}
	store, err := from.catchUp(ctx, config, chain)
	if err != nil {
		return nil, err
	}
	folder, err := from.primer.Folder(number, chain.State.Rollups, store.Advance(false).Snapshot)
	if from.replica, from.primer = nil, nil; err != nil {
		store.Close()
		return nil, err
	}
	o := &owner{
		config: config, number: number, store: store, chain: chain, folder: folder, lastRefolds: time.Now(),
		facts: facts{cluster: config.Cluster, shard: int32(number)},
		wake:  make(chan struct{}, 1), hurry: make(chan struct{}, 1), room: make(chan struct{}, 1),
	}
	o.applied.Store(chain.State.Progress.Offset)
	o.answersFrom.Store(never)
	return o, nil
}

// full reports whether the open rows are due for hand-off by their size. Shards
// fill at one pace, so each has a limit of its own, from half the setting up:
// handing all off at once would hold up new rows, and double the memory.
func (o *owner) full() bool {
	shards := o.config.Cluster.Shards
	return o.store.OpenSize() >= max(1, o.config.HandOffBytes*(2*shards-o.number)/(2*shards))
}

func (o *owner) ready() bool { return o.applied.Load() >= o.answersFrom.Load() }

// apply takes in a run of batches. It first waits while the bucket is behind,
// which is what bounds the shard's memory.
func (o *owner) apply(s *topics.Session, run *topics.Run) error {
	for o.full() {
		select {
		case <-o.room:
		case <-s.Context().Done():
			return nil
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if err := o.applyRecords(s.Grace(), run); err != nil {
		// Failing before the lock is released keeps a step from committing these rows.
		s.Fail(fmt.Errorf("shard %d: %w", o.number, err))
		return nil
	}
	if topics.Signal(o.wake); o.full() {
		topics.Signal(o.hurry)
	}
	return nil
}

func (o *owner) applyRecords(ctx context.Context, run *topics.Run) error {
	backlog := run.Backlog
	for _, r := range run.Records {
		var err error
		if topics.Header(r, topics.ControlHeader) != nil {
			err = o.applyControl(ctx, r)
		} else {
			err = o.applyBatch(ctx, r)
			backlog = backlog || topics.Header(r, topics.BacklogHeader) != nil
		}
		if err != nil {
			return fmt.Errorf("offset %d: %w", r.Offset, err)
		}
		o.applied.Store(r.Offset + 1)
	}
	if backlog {
		o.backlogAt.Store(time.Now().UnixNano())
	}
	return o.facts.flush(ctx)
}

func (o *owner) applyBatch(ctx context.Context, r *kgo.Record) error {
	batch, err := schemas.DecodeBatch(r.Value)
	if err != nil {
		return err
	}
	kept, err := o.store.Apply(r.Offset, r.Timestamp, batch)
	if err != nil {
		return err
	}
	return o.facts.add(ctx, r, batch, kept)
}

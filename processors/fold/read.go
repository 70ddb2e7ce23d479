package fold

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// Read calls use with a snapshot of each of some shards, several at a time. It fails with
// topics.ErrAway rather than leave one out, or show one behind what it has shown before.
func (f *Fold) Read(ctx context.Context, numbers []int, use func(ctx context.Context, snapshot *shard.Snapshot) error) error {
	return f.readAll(ctx, (*shard.Store).Read, numbers, use)
}

// ReadProfiles is Read with snapshots that have no blocks.
func (f *Fold) ReadProfiles(ctx context.Context, numbers []int, use func(ctx context.Context, snapshot *shard.Snapshot) error) error {
	return f.readAll(ctx, (*shard.Store).ReadProfiles, numbers, use)
}

// Ask answers a question about one unit. It fails as Read does.
func (f *Fold) Ask(q *reach.Question) (answer *reach.Answer, err error) {
	read := (*shard.Store).ReadProfiles
	if q.NeedsRows() {
		read = (*shard.Store).Read
	}
	err = f.read(read, schemas.ShardOf([]byte(q.ID), len(f.owners)), func(snapshot *shard.Snapshot) (err error) {
		if snapshot, err = q.Reach(context.Background(), snapshot); err == nil {
			answer = q.Answer(snapshot)
		}
		return err
	})
	return answer, err
}

// Pin calls use with a snapshot of each of some shards at once, in their order, for a query
// of several rounds. It fails as Read does. None of them can close until use returns.
func (f *Fold) Pin(numbers []int, use func([]*shard.Snapshot) error) error {
	var pin func(held []*shard.Snapshot) error
	pin = func(held []*shard.Snapshot) error {
		if len(held) == len(numbers) {
			return use(held)
		}
		return f.read((*shard.Store).Read, numbers[len(held)], func(snapshot *shard.Snapshot) error { return pin(append(held, snapshot)) })
	}
	return pin(nil)
}

// reader is shard.Store's Read or ReadProfiles.
type reader func(*shard.Store, func(*shard.Snapshot) error) error

func (f *Fold) readAll(ctx context.Context, read reader, numbers []int, use func(context.Context, *shard.Snapshot) error) error {
	for _, number := range numbers {
		if !f.Holds(number) {
			return away(number) // Before any work is done in vain.
		}
	}
	reading, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(runtime.GOMAXPROCS(0), len(numbers)) {
		reading.Go(func() (err error) {
			for i := taken.Add(1) - 1; err == nil && i < int64(len(numbers)); i = taken.Add(1) - 1 {
				err = f.read(read, numbers[i], func(snapshot *shard.Snapshot) error { return use(ctx, snapshot) })
			}
			return err
		})
	}
	return reading.Wait()
}

func (f *Fold) read(read reader, number int, use func(*shard.Snapshot) error) error {
	o, used := f.holder(number), false
	if o == nil {
		return away(number)
	}
	err := read(o.store, func(snapshot *shard.Snapshot) error {
		used = true
		return use(snapshot)
	})
	if used || !errors.Is(err, shard.ErrClosed) && !errors.Is(err, wire.ErrCorrupt) {
		return err
	}
	topics.Signal(o.wake) // A step that meets damage has the shard loaded again.
	return away(number)
}

func away(number int) error { return fmt.Errorf("shard %d %w", number, topics.ErrAway) }

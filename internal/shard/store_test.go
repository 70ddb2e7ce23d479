package shard_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/schemas"
)

// newLog returns batches in which intake now and then starts again from an
// earlier position, and the rows that count: the first of each id.
func newLog(random *rand.Rand) (log []*schemas.Batch, counted []shardtest.Row) {
	var rows []shardtest.Row
	var positions [2][3]schemas.Position
	seen := map[string]bool{}
	for i := range 400 {
		r := shardtest.Row{Name: fmt.Sprint("name", random.IntN(2)), Time: int64(i) * 6e8, Properties: fmt.Sprintf(`{"n":%d}`, i)}
		unit, kind, scope := fmt.Sprint(random.IntN(6)), random.IntN(2), ""
		// The two kinds of unit have the same ids, and are still distinct.
		if r.User, r.Anonymous = unit, []string{"", "of " + unit}[random.IntN(2)]; random.IntN(3) == 0 {
			r.User, r.Anonymous = "", unit
		}
		if kind == 1 {
			r.Variant, scope = "v", r.Name
		}
		if random.IntN(4) > 0 {
			r.ID = fmt.Sprint(random.IntN(8))
		}
		if key := fmt.Sprint(r.User == "", unit, scope, "/", r.ID); r.ID == "" || !seen[key] {
			seen[key], counted = true, append(counted, r)
		}
		partition := random.Int32N(3)
		next := &positions[kind][partition]
		r.From, r.From.Partition = *next, partition
		if next.Index++; random.IntN(3) == 0 {
			*next = schemas.Position{Offset: next.Offset + 1 + random.Int64N(2)}
		}
		rows = append(rows, r)
	}
	for at := 0; at < len(rows); {
		end := min(len(rows), at+1+random.IntN(30))
		if log, at = append(log, shardtest.Batch(rows[at:end], 0, 1)), end; random.IntN(5) == 0 {
			at = max(0, at-random.IntN(50))
		}
	}
	return log, counted
}

func apply(t *testing.T, store *shard.Store, offset int64, arrived time.Time, b *schemas.Batch) []int {
	t.Helper()
	kept, err := store.Apply(offset, arrived, b)
	shardtest.Check(t, err)
	return kept
}

// patchy fails to open some files.
type patchy struct {
	shardtest.Folder
	random *rand.Rand
}

func (p patchy) Open(ctx context.Context, name string) (*os.File, error) {
	if p.random.IntN(8) == 0 {
		return nil, os.ErrNotExist
	}
	return p.Folder.Open(ctx, name)
}

func TestEveryRowCountsOnceThroughHandOffsAndReloads(t *testing.T) {
	for seed := range uint64(40) {
		random, folder, saved := rand.New(rand.NewPCG(seed, 0)), shardtest.Folder(t.TempDir()), new(shard.HandOff)
		log, want := newLog(random)
		store, steady := folder.Load(t, saved), folder.Load(t, saved)
		var kept [][]int
		for offset, b := range log {
			kept = append(kept, apply(t, steady, int64(offset), shardtest.Arrival, b))
		}
		var pending *shard.HandOff
		replica := shard.NewReplica(shardtest.Seed)
		for offset := int64(0); offset < int64(len(log)); {
			if got := apply(t, store, offset, shardtest.Arrival, log[offset]); !slices.Equal(got, kept[offset]) {
				t.Fatalf("seed %d, offset %d: kept %v, and without hand-offs %v", seed, offset, got, kept[offset])
			}
			switch offset++; {
			case random.IntN(12) == 0:
				store.Close()
				shardtest.Check(t, replica.CatchUp(t.Context(), folder, saved.Files, saved.Progress))
				store, offset, pending, replica = replica.Store, saved.Progress.Offset, nil, shard.NewReplica(shardtest.Seed)
			case random.IntN(2) == 0:
			case pending == nil:
				pending = store.Advance(true).HandOff
			default:
				folder.Complete(t, store, pending)
				saved, pending = pending, nil
				// A standby sees some hand-offs, and cannot have all files of some of those.
				_ = replica.CatchUp(t.Context(), patchy{folder, random}, saved.Files, saved.Progress)
			}
		}
		replica.Store.Close()
		for _, s := range []*shard.Store{steady, store} {
			if got := shardtest.Rows(t, s); !slices.Equal(got, want) {
				t.Fatalf("seed %d: %d rows, want %d or others", seed, len(got), len(want))
			}
			s.Close()
		}
	}
}

func TestIDsExpireByArrivalUnlessImported(t *testing.T) {
	folder, saved := shardtest.Folder(t.TempDir()), new(shard.HandOff)
	for offset, c := range []struct {
		after time.Duration
		want  []int
	}{{0, []int{0, 1}}, {24 * time.Hour, nil}, {-100 * time.Hour, nil}, {1000 * time.Hour, []int{0}}} {
		store := folder.Load(t, saved)
		kept := apply(t, store, int64(offset), shardtest.Arrival.Add(c.after), shardtest.Batch([]shardtest.Row{
			{ID: "live", User: "u", Name: "e", From: schemas.Position{Offset: int64(offset)}},
			{ID: "imported", User: "u", Name: "e", Import: "file", From: schemas.Position{Offset: int64(offset), Index: 1}},
		}, 0, 1))
		if !slices.Equal(kept, c.want) {
			t.Errorf("after %v: kept %v, want %v", c.after, kept, c.want)
		}
		saved = store.Advance(true).HandOff
		folder.Complete(t, store, saved)
		store.Close()
	}
}

func TestStepsReportEachRowOnceWhileReadersSeeWholeBatches(t *testing.T) {
	const batches = 300
	folder := shardtest.Folder(t.TempDir())
	store, applied := folder.Load(t, new(shard.HandOff)), make(chan error, 1)
	go func() {
		var err error
		for offset := int64(0); offset < batches && err == nil; offset++ {
			_, err = store.Apply(offset, shardtest.Arrival, shardtest.Batch([]shardtest.Row{
				{ID: "id", User: fmt.Sprint(offset), Name: "a", From: schemas.Position{Offset: offset}},
				{User: "u", Name: "b", From: schemas.Position{Offset: offset, Index: 1}},
			}, 0, 1))
			if rows := len(shardtest.Rows(t, store)); err == nil && rows != 2*int(offset+1) {
				err = fmt.Errorf("%d rows at offset %d", rows, offset)
			}
		}
		applied <- err
	}()
	for round, fresh, last := 0, 0, false; !last; round++ {
		last = len(applied) > 0
		step := store.Advance(round%2 == 0)
		for b, from := range step.Fresh {
			fresh += b.Len() - from
		}
		if fresh != 2*int(step.Offset) {
			t.Errorf("%d fresh rows by offset %d", fresh, step.Offset)
		}
		if step.HandOff != nil {
			folder.Complete(t, store, step.HandOff)
		}
	}
	shardtest.Check(t, <-applied)
	store.Close()
	if err := store.Read(func(*shard.Snapshot) error { return nil }); !errors.Is(err, shard.ErrClosed) {
		t.Errorf("reading a closed store: %v", err)
	}
}

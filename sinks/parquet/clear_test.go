package parquet

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/splitfold/splitfold/internal/bucket"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

func (w testWriter) refill() error {
	if err := w.Clear(w.t.Context()); err != nil {
		return err
	}
	return errors.Join(w.write(fact(0, "a", "b")), w.commit(1, nil))
}

func TestRivalRefillsLeaveEachRowOnce(t *testing.T) {
	root := t.TempDir()
	replaced := open(t, root, nil)
	tt.Check(t, replaced.Clear(t.Context()))
	tt.Check(t, open(t, root, nil).refill())
	if err := errors.Join(replaced.write(fact(0, "a", "b")), replaced.commit(1, nil)); !errors.Is(err, bucket.ErrChanged) {
		t.Errorf("got %v", err)
	}
	wantEvents(t, root, "0.a", "0.b")
}

func TestARefillThatWasClearedCannotCommit(t *testing.T) {
	root := t.TempDir()
	replaced := open(t, root, nil)
	tt.Check(t, errors.Join(replaced.Clear(t.Context()), open(t, root, nil).Clear(t.Context())))
	if err := replaced.commit(1, nil); !errors.Is(err, bucket.ErrChanged) {
		t.Errorf("got %v", err)
	}
}

// pausing is a store in which something else happens just before one change.
type pausing struct {
	bucket.Store
	changes   *atomic.Int64
	meanwhile func()
}

func (p pausing) change() {
	if p.changes.Add(-1) == 0 {
		p.meanwhile()
	}
}

func (p pausing) Swap(ctx context.Context, key, draft string, old bucket.Version) (bucket.Version, error) {
	p.change()
	return p.Store.Swap(ctx, key, draft, old)
}

func (p pausing) Delete(ctx context.Context, key string) error {
	p.change()
	return p.Store.Delete(ctx, key)
}

// overtake has a successor refill just before each of a writer's changes in turn.
func overtake(t *testing.T, prepare func(root string), work func(testWriter) error) {
	for before := int64(1); ; before++ {
		root, changes := t.TempDir(), new(atomic.Int64)
		prepare(root)
		replaced := open(t, root, nil)
		own := replaced.Writer.(*writer)
		tt.Check(t, own.race(t.Context()))
		own.drafts = t.TempDir() // As on S3, where a successor cannot clear them.
		var successorErr error
		changes.Store(before)
		own.Store = pausing{own.Store, changes, func() { successorErr = open(t, root, nil).refill() }}
		err := work(replaced)
		if changes.Load() > 0 {
			tt.Check(t, err)
			return
		}
		if tt.Check(t, successorErr); !errors.Is(err, bucket.ErrChanged) {
			t.Errorf("paused before change %d: %v", before, err)
		}
		wantEvents(t, root, "0.a", "0.b")
		if _, position, err := tryOpen(t, root, "installation", nil); err != nil || position.Offset != 1 {
			t.Errorf("paused before change %d, the feed resumes at %v: %v", before, position, err)
		}
	}
}

func TestAPausedRefillTakesNothingFromItsSuccessor(t *testing.T) {
	overtake(t, func(root string) { tt.Check(t, open(t, root, nil).refill()) }, testWriter.refill)
}

func TestAPausedWriterAddsNoFileToARefill(t *testing.T) {
	overtake(t, func(root string) {
		w := open(t, root, nil)
		w.Writer.(*writer).groupRows = 1
		for offset := range int64(fullGroups) {
			tt.Check(t, w.write(fact(offset, "a")))
		}
	}, func(w testWriter) error {
		return errors.Join(w.write(fact(fullGroups, "a")), w.commit(fullGroups+1, nil))
	})
}

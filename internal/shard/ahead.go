package shard

import (
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/idset"
	"github.com/splitfold/splitfold/schemas"
)

// openedAtOnce is how many files a load waits for at a time.
const openedAtOnce = 8

// ahead is storage of which some files are open already. A load reads its files in turn, and
// would otherwise wait for a remote bucket once for each.
type ahead struct {
	Storage
	opened map[string]opened
}

type opened struct {
	file *os.File
	err  error
}

// due lists the files that the next load will open, but for those that must not all be on disk at once.
func (r *Replica) due(files []File) []File {
	return slices.DeleteFunc(loadOrder(files), func(f File) bool {
		switch f.Type {
		case IDsFile:
			return slices.ContainsFunc(r.Store.ids.Runs(), func(run *idset.Run) bool { return run.Name == f.Name })
		case ProfilesFile:
			return slices.ContainsFunc(r.profiles[:], func(had []File) bool { return slices.Contains(had, f) })
		}
		return r.read[f.Name] != "" || (r.OnDemand != nil && f.Type == SegmentFile && f.Kind == schemas.Event)
	})
}

// openAhead opens files until one fails. The caller closes the result.
func openAhead(ctx context.Context, storage Storage, files []File) *ahead {
	a := &ahead{Storage: storage, opened: map[string]opened{}}
	var mu sync.Mutex
	var failed atomic.Bool
	var opening errgroup.Group
	opening.SetLimit(openedAtOnce)
	for _, f := range files {
		if failed.Load() {
			break
		}
		opening.Go(func() error {
			file, err := storage.Open(ctx, f.Name)
			failed.CompareAndSwap(false, err != nil)
			mu.Lock()
			defer mu.Unlock()
			a.opened[f.Name] = opened{file, err}
			return nil
		})
	}
	_ = opening.Wait() // Open reports a failure, when its turn comes.
	return a
}

// Open implements Storage, for one goroutine.
func (a *ahead) Open(ctx context.Context, name string) (*os.File, error) {
	if o, ok := a.opened[name]; ok {
		delete(a.opened, name)
		return o.file, o.err
	}
	return a.Storage.Open(ctx, name)
}

func (a *ahead) close() {
	for _, o := range a.opened {
		_ = o.file.Close() // It was not even read.
	}
}

package parquet

import (
	"context"
	"crypto/rand"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// mayBeFullBytes is less than the size of any full file.
const mayBeFullBytes = 64 * fullGroups

// Clear first stores that the rows are lost, so that no other writer can commit. It
// then empties the files, for the refill to use again. It deletes none: a deletion has
// no condition, so one from a writer that was paused could take its successor's file.
func (w *writer) Clear(ctx context.Context) error {
	if err := w.writeBookmark(ctx, bookmark{Position: warehouse.Position{Offset: -1}, Refill: rand.Text()}); err != nil {
		return err
	}
	w.emptied = map[string]bucket.Version{}
	var mu sync.Mutex
	for _, table := range w.feed.Tables() {
		keys, err := w.files(ctx, table.Name)
		if err != nil {
			return err
		}
		folders := map[string][]string{}
		for _, key := range keys {
			folders[path.Dir(key)] = append(folders[path.Dir(key)], key)
		}
		if err := each(ctx, maps.Values(folders), func(ctx context.Context, keys []string) error {
			emptied, err := w.empty(ctx, table, keys)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(w.emptied, emptied)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// empty takes the rows out of a series of files, and returns their new versions.
func (w *writer) empty(ctx context.Context, table *warehouse.Table, keys []string) (map[string]bucket.Version, error) {
	versions, last := map[string]bucket.Version{}, keys[len(keys)-1]
	for _, key := range keys {
		version, size, err := w.Store.Stat(ctx, key)
		if err != nil {
			return nil, err
		}
		if versions[key] = version; key == last && size >= mayBeFullBytes {
			// A writer that was paused may be about to add the next file, with rows that
			// the refill has too. Its name is taken before the reason for that is gone.
			versions[w.key(path.Dir(key), w.number(key)+1)] = bucket.Absent
		}
	}
	if err := w.fence(ctx); err != nil {
		return nil, err
	}
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(versions))) {
		d, err := w.newDraft(table, key, versions[key])
		if err == nil {
			versions[key], err = d.publish(ctx, w.Store)
		}
		if err != nil {
			return nil, err
		}
	}
	return versions, nil
}

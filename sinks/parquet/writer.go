package parquet

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// writer writes one feed's files. In each folder they are numbered from 1.
type writer struct {
	*Destination
	feed   warehouse.Feed
	drafts string
	// bookmark is the key of the feed's position, and version what the writer knows of it.
	bookmark string
	version  bucket.Version

	// series holds those that have had rows since the last commit.
	series    map[seriesKey]*series
	spill     *spill
	groupRows int
	// emptied is nil except in a refill, when it has the version of each file that Clear left.
	emptied map[string]bucket.Version
	// bounds holds the range of the locator in full files of a keyed table.
	bounds map[string]warehouse.Range
}

func (w *writer) prefix() string {
	if w.feed.Table != nil {
		return fmt.Sprintf("part-%04d-", w.feed.Partition)
	}
	return fmt.Sprintf("shard-%04d-", w.feed.Partition)
}

func (w *writer) key(folder string, number int) string {
	return fmt.Sprintf("%s/%s%06d.parquet", folder, w.prefix(), number)
}

// number returns the number of one of the feed's files, or 0.
func (w *writer) number(key string) int {
	number, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(path.Base(key), w.prefix()), ".parquet")) // Others give 0.
	if w.key(path.Dir(key), number) != key {
		return 0
	}
	return number
}

// files returns the keys of the feed's files under a folder, in order.
func (w *writer) files(ctx context.Context, folder string) ([]string, error) {
	names, err := w.Store.Walk(ctx, folder)
	for i := range names {
		names[i] = folder + "/" + names[i]
	}
	return slices.DeleteFunc(names, func(key string) bool { return w.number(key) == 0 }), err
}

// each works on several items at a time, to hide the store's delay.
func each[T any](ctx context.Context, items iter.Seq[T], work func(context.Context, T) error) error {
	working, ctx := errgroup.WithContext(ctx)
	working.SetLimit(4)
	for item := range items {
		working.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return work(ctx, item)
		})
	}
	return working.Wait()
}

func (w *writer) eachFile(ctx context.Context, work func(ctx context.Context, table *warehouse.Table, key string) error) error {
	for _, table := range w.feed.Tables() {
		keys, err := w.files(ctx, table.Name)
		if err == nil {
			err = each(ctx, slices.Values(keys), func(ctx context.Context, key string) error { return work(ctx, table, key) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) Write(ctx context.Context, all []warehouse.Rows) (bool, error) {
	if w.feed.Table != nil {
		return true, w.merge(ctx, all[0])
	}
	pending := map[*series][]warehouse.Rows{}
	for _, rows := range all {
		for day, part := range byDay(rows) {
			s := w.seriesOf(seriesKey{rows.Table, day})
			pending[s] = append(pending[s], part)
		}
	}
	return false, each(ctx, maps.Keys(pending), func(ctx context.Context, s *series) error { return s.add(ctx, pending[s]) })
}

func (w *writer) Commit(ctx context.Context, removals warehouse.Removals, position warehouse.Position) error {
	if len(w.series) > 0 {
		if err := w.fence(ctx); err != nil {
			return err
		}
	}
	if err := each(ctx, maps.Values(w.series), func(ctx context.Context, s *series) error { return s.publish(ctx) }); err != nil {
		return err
	}
	if clear(w.series); len(removals) > 0 {
		err := w.eachFile(ctx, func(ctx context.Context, table *warehouse.Table, key string) error {
			return w.remove(ctx, table, key, removals)
		})
		if err != nil {
			return err
		}
	}
	w.emptied = nil
	return cmp.Or(w.spill.reset(), w.writeBookmark(ctx, bookmark{Position: position}))
}

func (w *writer) Close() {
	_ = w.spill.file.Close() // Nothing in it is needed.
	for _, s := range w.series {
		if s.draft != nil {
			_ = os.Remove(s.draft.path) // The next Open clears what stays.
		}
	}
}

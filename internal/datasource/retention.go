package datasource

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/segment"
)

// OnDemand says which segments need no local copy.
type OnDemand struct {
	// After holds an age for some datasources, by name.
	After map[string]time.Duration
	Cache *segment.Cache
}

func (c *chain) shelve(f *segment.File) {
	if after, ok := c.onDemand.After[c.name]; ok {
		f.Shelve(after, func() segment.Origin {
			key := c.folder.key("files", f.Name)
			return segment.Origin{
				Cache: c.onDemand.Cache, Forget: func() { c.bucket.Drop(key) },
				Open: func(ctx context.Context) (*os.File, error) { return c.bucket.Open(ctx, key) },
			}
		})
	}
}

// within returns the tables that a query needs, pinned, or fails if it needs rows that were dropped.
func (v *version) within(ctx context.Context, need *query.Need, pins *segment.Pins) (tables query.Tables, _ error) {
	if from, to := need.Range(v.Horizon); v.Horizon != 0 && from < to && from < v.Horizon {
		return nil, segment.Dropped("the datasource", v.Horizon)
	}
	for i, t := range v.tables {
		if len(chrono.Clip(need.Intervals, t.Span)) == 0 {
			continue
		} else if err := pins.Add(ctx, v.files[i].Blocks[0]); err != nil {
			return nil, err
		}
		tables = append(tables, t)
	}
	return tables, nil
}

// Drop removes a datasource's rows from before a time in microseconds, if it has any. One
// that loses them all is gone.
func (s *Store) Drop(ctx context.Context, name string, before int64) error {
	c, err := s.chain(ctx, name, false)
	if c == nil {
		return err
	}
	old := []chrono.Interval{{Start: chrono.Eternity().Start, End: chrono.Millis(before)}}
	if err := c.change(ctx, func(v *version) (*manifest, error) {
		if !slices.ContainsFunc(v.tables, func(t *query.Table) bool { return len(chrono.Clip(old, t.Span)) > 0 }) {
			return v.manifest, nil
		}
		next, err := v.with(ctx, &Commit{Schema: v.Schema, Replace: true, Import: Import{Covers: old}}, new(Outcome))
		if err == nil {
			next.Imports, next.Horizon = next.Imports[:len(next.Imports)-1], before
		}
		return next, err
	}, func(_, _ *version) {}); err != nil {
		return err
	}
	return s.Tidy(ctx, name, false)
}

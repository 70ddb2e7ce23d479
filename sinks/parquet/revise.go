package parquet

import (
	"context"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// revision is a file in which some row groups are exchanged. Groups are visited
// in order, and nothing is written unless one changes.
type revision struct {
	*stored
	writer *writer
	draft  *draft
	// done is the number of the file's row groups that the draft has passed.
	done int
}

func (w *writer) revise(ctx context.Context, table *warehouse.Table, key string, edit func(*revision) error) error {
	s, err := w.open(ctx, table, key)
	if err != nil {
		return err
	}
	defer s.close()
	r := &revision{stored: s, writer: w}
	if err = edit(r); r.draft == nil {
		return err
	}
	defer os.Remove(r.draft.path)
	if err == nil {
		err = r.keepUpTo(len(s.footer.RowGroups))
	}
	if err == nil {
		err = w.fence(ctx)
	}
	if err == nil {
		_, err = r.draft.publish(ctx, w.Store)
	}
	return err
}

// keepUpTo copies the row groups before one.
func (r *revision) keepUpTo(group int) (err error) {
	if r.draft == nil {
		if r.draft, err = r.writer.newDraft(r.table, r.key, r.version); err != nil {
			return err
		}
		r.draft.position = r.position
	}
	first := r.done
	r.done = group
	return r.draft.copyGroups(r.stored, first, group)
}

// exchange puts rows, which may be none, in place of a row group.
func (r *revision) exchange(group int, all ...warehouse.Rows) error {
	if err := r.keepUpTo(group); err != nil {
		return err
	}
	r.done++
	return r.draft.add(all...)
}

// remove takes rows out of a file. One that loses them all stays, because its
// position keeps a writer that was paused from bringing them back.
func (w *writer) remove(ctx context.Context, table *warehouse.Table, key string, removals warehouse.Removals) error {
	if date, err := time.Parse(time.DateOnly, strings.TrimPrefix(path.Base(path.Dir(key)), "date=")); err == nil &&
		!removals.Touch(warehouse.Range{From: date.UnixMicro(), Through: date.UnixMicro() + chrono.DayMicros - 1}) {
		return nil
	}
	columns := append(slices.Collect(maps.Keys(removals)), table.Order())
	return w.revise(ctx, table, key, func(r *revision) error {
		for group := range r.footer.RowGroups {
			if !removals.Touch(r.bounds(group, table.Order())) {
				continue
			}
			rows, err := r.read(group, columns...)
			if err != nil {
				return err
			}
			if kept := removals.Spare(rows); len(kept) == 0 {
				err = r.exchange(group)
			} else if len(kept) < len(rows.Picked) {
				if rows, err = r.read(group); err == nil {
					err = r.exchange(group, rows.Pick(kept))
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

package parquet

import (
	"context"
	"iter"
	"slices"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// A file of events or exposures takes no more rows once it is this large, or has
// this many row groups.
const fullBytes, fullGroups = 32 << 20, 2048

// Rows wait in the spill until their series has this many, or this many bytes.
const groupRows, groupBytes = 4096, 1 << 20

type seriesKey struct {
	table *warehouse.Table
	day   int64
}

// series is one shard's files in one date's folder. Only the last one gains rows:
// a draft starts as a copy of it, gains row groups, and replaces it.
type series struct {
	writer *writer
	table  *warehouse.Table
	folder string
	// position is the offset in batches before which the series is known to have
	// every row, counting those in the draft and those that wait for it.
	position int64
	draft    *draft
	waiting  waiting
	// next is the number of the file to start, once this writer has filled one.
	next int
}

func (w *writer) seriesOf(key seriesKey) *series {
	if w.series[key] == nil {
		w.series[key] = &series{writer: w, table: key.table, folder: key.table.Name + "/date=" + chrono.Date(key.day)}
	}
	return w.series[key]
}

func byDay(rows warehouse.Rows) iter.Seq2[int64, warehouse.Rows] {
	return func(yield func(int64, warehouse.Rows) bool) {
		times := rows.Of(warehouse.TimeColumn).Ints
		first := chrono.Day(times[rows.Picked[0]])
		if !slices.ContainsFunc(rows.Picked, func(row int32) bool { return chrono.Day(times[row]) != first }) {
			yield(first, rows)
			return
		}
		order, picked := make([]int64, len(rows.Picked)), make([]int32, len(rows.Picked))
		for i, row := range rows.Picked {
			order[i] = chrono.Day(times[row])<<32 | int64(row)
		}
		slices.Sort(order)
		lo := 0
		for i, key := range order {
			if picked[i] = int32(key); i+1 < len(order) && order[i+1]>>32 == key>>32 {
				continue
			}
			if !yield(key>>32, rows.Pick(picked[lo:i+1])) {
				return
			}
			lo = i + 1
		}
	}
}

func full(c *content) bool { return c.size >= fullBytes || len(c.footer.RowGroups) >= fullGroups }

// unseen drops the rows that the series has.
func (s *series) unseen(all []warehouse.Rows) []warehouse.Rows {
	return slices.DeleteFunc(all, func(rows warehouse.Rows) bool { return rows.Offset < s.position && s.writer.emptied == nil })
}

// add appends the rows that the series lacks.
func (s *series) add(ctx context.Context, all []warehouse.Rows) error {
	if all = s.unseen(all); len(all) > 0 && s.draft == nil {
		if err := s.startDraft(ctx, all[len(all)-1].Offset); err != nil {
			return err
		}
		all = s.unseen(all)
	}
	if len(all) == 0 {
		return nil
	}
	s.position = all[len(all)-1].Offset + 1
	count := s.waiting.rows
	for _, rows := range all {
		count += len(rows.Picked)
	}
	if count < s.writer.groupRows && s.waiting.bytes < groupBytes {
		return s.writer.spill.put(&s.waiting, all)
	}
	if err := s.addGroup(all...); err != nil || !full(&s.draft.content) {
		return err
	}
	if err := s.writer.fence(ctx); err != nil {
		return err
	}
	s.next = s.writer.number(s.draft.key) + 1
	return s.publish(ctx)
}

// addGroup makes one row group of the rows that wait, and some more.
func (s *series) addGroup(more ...warehouse.Rows) error {
	if s.waiting.rows+len(more) == 0 {
		return nil
	}
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	waited, err := s.writer.spill.take(s.waiting, s.table, e)
	if s.waiting = (waiting{}); err != nil {
		return err
	}
	return s.draft.addWith(e, append([]warehouse.Rows{waited}, more...))
}

// startDraft reads the position, and starts a draft unless the series has an offset.
func (s *series) startDraft(ctx context.Context, offset int64) (err error) {
	w, number := s.writer, max(1, s.next)
	var keys []string
	if s.next == 0 && w.emptied == nil { // In a refill, a file that Clear did not leave would be a rival's.
		if keys, err = w.files(ctx, s.folder); err != nil {
			return err
		}
	}
	if len(keys) > 0 {
		last, err := w.open(ctx, s.table, keys[len(keys)-1])
		if err != nil {
			return err
		}
		defer last.close()
		if s.position = last.position; offset < s.position {
			return nil
		}
		if number = w.number(last.key) + 1; !full(&last.content) {
			if s.draft, err = w.newDraft(s.table, last.key, last.version); err != nil {
				return err
			}
			return s.draft.copyGroups(last, 0, len(last.footer.RowGroups))
		}
	}
	key := w.key(s.folder, number)
	s.draft, err = w.newDraft(s.table, key, w.emptied[key])
	return err
}

// publish puts the draft in place, if there is one. The writer must have passed its fence.
func (s *series) publish(ctx context.Context) error {
	d := s.draft
	if d == nil {
		return nil
	}
	err := s.addGroup()
	if d.position = s.position; err == nil {
		s.draft = nil
		_, err = d.publish(ctx, s.writer.Store)
	}
	return err
}

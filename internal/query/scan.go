package query

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/value"
)

// Scan lists rows in order of time, and those of one time in order of their bytes.
type Scan struct {
	Selection
	Columns    []string
	Descending bool
	// Limit is zero for none.
	Limit int
	// Encode appends a row, given its values of the columns.
	Encode func(dst []byte, values []value.Value) []byte
}

// Row is one row of a Scan.
type Row struct {
	// Time is in milliseconds.
	Time int64
	Data []byte
}

// lister is one worker's part of a Scan.
type lister struct {
	*worker
	*Scan
	// rows holds the best so far, with times that are negated for a descending scan.
	rows []Row
	// cutoff is the last such time that can still be among the first Limit.
	cutoff int64
	// held is the bytes of rows, and told how many of them the worker counts.
	held, told int
}

// rowCost is about what a Row takes beside its data.
const rowCost = 48

// Scan returns the selected rows.
func (r *Run) Scan(ctx context.Context, source Source, s *Scan) ([]Row, error) {
	r.passes++
	shares, err := r.shares(ctx, source, Heat{}, func(ctx context.Context, source Local) (*Share, error) { return r.scan(ctx, source, s) })
	if err != nil {
		return nil, err
	}
	all := &lister{Scan: s}
	for _, share := range shares {
		all.rows = append(all.rows, share.Rows...)
	}
	all.settle(func() bool { return r.Step(ctx) != nil })
	for i := range all.rows {
		all.rows[i].Time = s.rank(all.rows[i].Time)
	}
	return all.rows, cmp.Or(context.Cause(ctx), r.Allow(int64(len(all.rows))))
}

// scan returns at least the first of the rows that are in this process, in no order.
func (r *Run) scan(ctx context.Context, source Local, s *Scan) (*Share, error) {
	p := &pass[*lister]{
		run: r, read: (*lister).read,
		start: func(w *worker) *lister { return &lister{worker: w, Scan: s, cutoff: math.MaxInt64} },
		arrange: func(tables []*Table) {
			slices.SortFunc(tables, func(a, b *Table) int { return cmp.Compare(s.best(a), s.best(b)) })
		},
	}
	share, err := new(Share), p.over(ctx, source, s.need(s.Columns, nil))
	for _, l := range p.states {
		share.Rows = append(share.Rows, l.rows...)
	}
	return share, err
}

func (s *Scan) rank(millis int64) int64 {
	if s.Descending {
		return -millis
	}
	return millis
}

func (s *Scan) best(t *Table) int64 { return min(s.rank(t.Span.Start), s.rank(t.Span.End-1)) }

// settle sorts the rows and keeps the first, unless the query ends meanwhile.
func (l *lister) settle(ended func() bool) {
	slices.SortFunc(l.rows, func(a, b Row) int {
		if ended() {
			return 0
		} else if a.Time != b.Time {
			return cmp.Compare(a.Time, b.Time)
		}
		return bytes.Compare(a.Data, b.Data)
	})
	if l.Limit > 0 && len(l.rows) >= l.Limit {
		clear(l.rows[l.Limit:])
		l.rows, l.cutoff = l.rows[:l.Limit], l.rows[l.Limit-1].Time
	}
}

func (l *lister) read(t *Table) error {
	if l.best(t) > l.cutoff {
		return nil
	}
	t, err := l.prepare(t)
	if err != nil {
		return err
	}
	found, err := l.selectFrom(t, &l.Selection)
	if err != nil || found.expected == 0 {
		return err
	}
	readers, values := make([]func(uint32) value.Value, len(l.Columns)), make([]value.Value, len(l.Columns))
	perArm, lastOrigin := t.origins == nil || readsArms(l.Columns), uint32(math.MaxUint32)
	var data []byte
	for row := range found.inOrder(chrono.Clip(l.Intervals, t.Span), l.Descending) {
		rank := l.rank(chrono.Millis(t.Times[row]))
		if rank > l.cutoff || (rank == l.cutoff && len(l.Columns) == 0) {
			break
		}
		if !perArm {
			if t.origins[row] == lastOrigin {
				continue
			}
			lastOrigin = t.origins[row]
		}
		for i, name := range l.Columns {
			if readers[i] == nil {
				readers[i] = t.values(name)
			}
			values[i] = readers[i](row)
		}
		data = l.Encode(data[:0], values)
		if err := l.keep(Row{rank, slices.Clone(data)}); err != nil {
			return err
		}
	}
	return nil
}

func (l *lister) keep(row Row) error {
	l.rows, l.held = append(l.rows, row), l.held+rowCost+len(row.Data)
	if len(l.rows) == l.Limit || len(l.rows) == 2*l.Limit {
		l.settle(l.run.ended.Load)
		l.kept, l.held = l.kept-l.told, 0
		for _, row := range l.rows {
			l.held += rowCost + len(row.Data)
		}
		l.told = 0
	}
	if l.held-l.told < 1<<16 {
		return nil
	}
	if l.kept, l.told = l.kept+l.held-l.told, l.held; l.Limit > 0 && len(l.rows) > l.Limit {
		return l.check()
	}
	return cmp.Or(l.run.Allow(int64(len(l.rows))), l.check())
}

// inOrder yields the selected rows of some intervals, forwards or backwards.
func (s *selector) inOrder(intervals []chrono.Interval, backwards bool) func(yield func(uint32) bool) {
	const stretch = 4 * frameRows
	return func(yield func(uint32) bool) {
		var stretches [][2]int
		for _, interval := range intervals {
			for lo, hi := s.table.between(interval); lo < hi; lo += stretch {
				stretches = append(stretches, [2]int{lo, min(lo+stretch, hi)})
			}
		}
		if backwards {
			slices.Reverse(stretches)
		}
		var rows []uint32
		for _, bounds := range stretches {
			rows = rows[:0]
			for f := range s.frames(bounds[0], bounds[1]) {
				for i := range f.len {
					rows = append(rows, f.row(i))
				}
			}
			if backwards {
				slices.Reverse(rows)
			}
			for _, row := range rows {
				if !yield(row) {
					return
				}
			}
		}
	}
}

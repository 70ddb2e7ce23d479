package query

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/segment"
)

// Description is what the rows of some intervals hold.
type Description struct {
	// Columns lacks the fields that none of the rows has.
	Columns map[string]Column
	// Span is the time from the source's first row to its last.
	Span chrono.Interval
}

// Column is what one field holds. Fractions is reliable only where all values are numbers.
type Column struct {
	segment.Contents
	Fractions bool
}

func (c Column) with(other Column) Column {
	return Column{c.Contents | other.Contents, c.Fractions || other.Fractions}
}

// Describe looks at some fields, or with nil at all.
func (r *Run) Describe(ctx context.Context, source Source, intervals []chrono.Interval, fields []string) (*Description, error) {
	r.passes++
	shares, err := r.shares(ctx, source, Heat{}, func(ctx context.Context, source Local) (*Share, error) {
		return r.describe(ctx, source, intervals, fields)
	})
	if err != nil {
		return nil, err
	} else if r.errand != nil {
		return r.errand.Described, nil
	}
	r.described = &Description{Columns: map[string]Column{}, Span: chrono.Never()}
	for _, s := range shares {
		r.described.Span = r.described.Span.Hull(s.Span)
		addColumns(r.described.Columns, s.Columns)
	}
	return r.described, nil
}

func addColumns(to, columns map[string]Column) {
	for name, c := range columns {
		to[name] = to[name].with(c)
	}
}

// describe looks at the rows that are in this process.
func (r *Run) describe(ctx context.Context, source Local, intervals []chrono.Interval, fields []string) (*Share, error) {
	p := &pass[map[string]Column]{run: r, start: func(*worker) map[string]Column { return map[string]Column{} }}
	p.read = func(columns map[string]Column, t *Table) error {
		names, within, sorted := fields, chrono.Clip(intervals, t.Span), sync.OnceValue(t.sorted)
		if names == nil {
			names = t.Names()
		}
		for i := 0; i < len(names) && !r.ended.Load(); i++ {
			known, holds := columns[names[i]], t.Contents(names[i])
			numeric := holds&^segment.Huge == segment.Numbers
			all := known.with(Column{holds, numeric && !known.Fractions && !t.Num(names[i]).Whole()})
			// Rows that merely share the table must not show, or the answer would depend on the cuts.
			if all != known && (len(t.Hidden) > 0 || !slices.Equal(within, []chrono.Interval{t.Span})) {
				all = sorted().describe(names[i], within, known, all)
			}
			if all != known {
				columns[names[i]] = all
			}
		}
		return nil
	}
	// Sketches and arms are not asked for: what they hold is known without them.
	if err := p.over(ctx, source, &Need{Intervals: intervals, Unbounded: true}); err != nil {
		return nil, err
	}
	share := &Share{Columns: map[string]Column{}, Span: p.span}
	for _, columns := range p.states {
		addColumns(share.Columns, columns)
	}
	return share, nil
}

// describe adds a field's values in some intervals to what is known, until there is no more to find.
func (t *Table) describe(name string, intervals []chrono.Interval, known, most Column) Column {
	valueOf := t.values(name)
	for _, i := range intervals {
		for row, end := t.between(i); row < end && known.with(most) != known; row++ {
			if v := valueOf(uint32(row)); !t.Hidden.Has(uint32(row)) {
				known = known.with(Column{segment.ContentsOf(v), v.Num != math.Trunc(v.Num)})
			}
		}
	}
	return known
}

// Package query answers questions about rows in blocks: it filters, groups,
// aggregates and lists them. It knows no query language.
//
// A block is read a frame of rows at a time, in order of time. Its rows are
// grouped by their dictionary codes into dense arrays, and only then is each
// group named by its values and merged, as monoids, into the Groups of the
// whole query. No answer depends on how the rows are cut into blocks.
package query

import (
	"slices"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
)

// TimeField is each row's time, in milliseconds.
const TimeField = "__time"

// Columns gives whole columns by name. One that does not exist is all missing.
type Columns interface {
	Names() []string
	Contents(name string) segment.Contents
	Dim(name string) *segment.Dim
	Num(name string) *segment.Num
}

// Table is some rows of a Source.
type Table struct {
	Columns
	// ID stands for exactly these rows, for all time. It is empty if they may change.
	ID string
	// Times are in microseconds, and Span is the milliseconds from the first row to the last.
	Times []int64
	Span  chrono.Interval
	// Hidden lists, in order, the rows that do not count.
	Hidden segment.RowSet

	// order gives the rows in order of time, if they are not in it.
	order func() []uint32
	// expand, if set, returns the table that is to be read in place of this one.
	expand func(*worker, *Table) (*Table, error)
	// origins, if set, is equal for neighbouring rows that stand for one. Those
	// count once in each group.
	origins []uint32
	// echo marks rows that another table holds too. Only their arms are news.
	echo bool
}

type blockColumns struct {
	*segment.Block
	units *segment.Units
}

func (b blockColumns) Dim(name string) *segment.Dim { return b.Block.Dim(name, b.units) }
func (b blockColumns) Num(name string) *segment.Num { return b.Block.Num(name, b.units) }

// TableOf returns a block as a table. An unfiled block needs no units.
func TableOf(b *segment.Block, units *segment.Units) *Table {
	if units == nil {
		units = new(segment.Units)
	}
	t := &Table{Columns: blockColumns{b, units}, ID: b.ID, Times: b.Times}
	if !b.Sorted {
		t.order = b.Order
	}
	t.Span = chrono.Interval{Start: chrono.Millis(b.MinTime), End: chrono.Millis(b.MaxTime) + 1}
	return t.hide(b.Hidden)
}

// hide sets the rows that do not count, and returns the table.
func (t *Table) hide(rows []uint32) *Table {
	if t.Hidden = rows; len(rows) == 0 {
		return t
	}
	t.Span = chrono.Never()
	take := func(row int) bool {
		hidden := t.Hidden.Has(uint32(row))
		if at := chrono.Millis(t.Times[row]); !hidden {
			t.Span = t.Span.Hull(chrono.Interval{Start: at, End: at + 1})
		}
		return !hidden && t.order == nil
	}
	for row := 0; row < len(t.Times) && !take(row); {
		row++
	}
	for row := len(t.Times) - 1; row >= 0 && t.order == nil && !take(row); {
		row--
	}
	return t
}

// between returns the rows of an interval, in a table that is in order.
func (t *Table) between(i chrono.Interval) (lo, hi int) {
	lo, _ = slices.BinarySearch(t.Times, chrono.Micros(i.Start))
	hi, _ = slices.BinarySearch(t.Times, chrono.Micros(i.End))
	return lo, hi
}

// dim returns a field as codes. Times get one code for each step of that many
// milliseconds, and must be in order.
func (t *Table) dim(name string, step int64) *segment.Dim {
	if name != TimeField {
		return t.Dim(name)
	}
	codes, steps := make([]uint32, len(t.Times)), chrono.Every(max(step, 1), 0)
	var starts []int64
	var end int64
	for row, time := range t.Times {
		if row == 0 || time >= end {
			bucket := steps.Bucket(chrono.Millis(time))
			starts, end = append(starts, bucket.Start), chrono.Micros(bucket.End)
		}
		codes[row] = uint32(len(starts) - 1)
	}
	return &segment.Dim{Codes: segment.Packed{U32: codes}, Size: len(starts), Value: func(code uint32) value.Value { return value.OfInt(starts[code]) }}
}

func (t *Table) num(name string) *segment.Num {
	if name != TimeField {
		return t.Num(name)
	}
	millis := make([]float64, len(t.Times))
	for row, time := range t.Times {
		millis[row] = float64(chrono.Millis(time))
	}
	return &segment.Num{Floats: millis, Complete: true}
}

// values returns a reader of single rows, for a few of them.
func (t *Table) values(name string) func(row uint32) value.Value {
	switch {
	case name == TimeField:
		return func(row uint32) value.Value { return value.OfInt(chrono.Millis(t.Times[row])) }
	case t.Contents(name) == segment.Numbers:
		numbers := t.Num(name)
		return func(row uint32) value.Value { return value.OfFloat(numbers.At(int(row))) }
	}
	d := t.Dim(name)
	return func(row uint32) value.Value { return d.Value(d.Codes.At(int(row))) }
}

package warehouse

import (
	"slices"

	"github.com/splitfold/splitfold/schemas"
)

// Values is the cells of one column: strings or integers, by its type.
type Values struct {
	Texts schemas.Texts
	Ints  []int64
}

// Reset removes the cells, and keeps their memory.
func (v *Values) Reset() {
	v.Ints, v.Texts.Offsets, v.Texts.Data = v.Ints[:0], v.Texts.Offsets[:0], v.Texts.Data[:0]
}

// Rows is some rows of one table, by column.
type Rows struct {
	Table   *Table
	Columns []Values
	// Picked lists the rows of Columns that count.
	Picked []int32
	// Offset is where in batches events and exposures came from.
	Offset int64
}

// Of returns the values of a column.
func (r *Rows) Of(column string) *Values { return &r.Columns[r.Table.Index(column)] }

// Pick returns other rows of the same columns.
func (r Rows) Pick(rows []int32) Rows {
	r.Picked = rows
	return r
}

// Removals says which rows are to go: by column and then by value, those whose
// Table.Order is in one of some ranges.
type Removals map[string]map[string][]Range

// Range is the integers From to Through, both inclusive.
type Range struct{ From, Through int64 }

// Always is all integers.
var Always = Range{schemas.Earliest, schemas.Latest}

// Add notes one more removal.
func (r Removals) Add(column, value string, within Range) {
	if r[column] == nil {
		r[column] = map[string][]Range{}
	}
	r[column][value] = append(r[column][value], within)
}

// Touch reports whether a row whose order is in a range could have to go.
func (r Removals) Touch(order Range) bool {
	for _, values := range r {
		for _, ranges := range values {
			if overlap(ranges, order) {
				return true
			}
		}
	}
	return false
}

func overlap(ranges []Range, with Range) bool {
	for _, r := range ranges {
		if r.From <= with.Through && with.From <= r.Through {
			return true
		}
	}
	return false
}

// Spare returns the rows that stay. It reads only the columns that the removals
// name, and the table's Order.
func (r Removals) Spare(rows Rows) []int32 {
	kept, order := slices.Clone(rows.Picked), rows.Of(rows.Table.Order()).Ints
	for column, values := range r {
		texts := &rows.Of(column).Texts
		kept = slices.DeleteFunc(kept, func(row int32) bool {
			return overlap(values[string(texts.At(int(row)))], Range{order[row], order[row]})
		})
	}
	return kept
}

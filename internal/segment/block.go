// Package segment is the columnar store of events and exposures.
//
// Rows live in blocks, one for each event name or experiment, so a metric
// reads only its own event and each block has only the columns that its rows
// use. A Builder is an open block. Cut and Draft.Write seal blocks into
// immutable files, one for each time chunk, and Read opens those in place.
// docs/formats.md has the layout.
package segment

import (
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// Key is what all rows of a block share.
type Key struct {
	Kind   schemas.Kind   `json:"kind"`
	Filing schemas.Filing `json:"filing"`
	// Name is the event, or the experiment of an exposure.
	Name string `json:"name"`
}

// The columns that every block has, beside time and unit.
const (
	variantColumn = iota
	otherIDColumn // the id that the row is not filed under
	importColumn
	fixedColumns
)

// The strings that every block has. They are seldom read, so they are stored
// compressed and not as columns.
const (
	idText = iota
	// rawText is the properties' JSON, kept only where the columns cannot
	// restore it: with nested objects, nulls or a repeated name.
	rawText
	textColumns
)

// Block is an immutable run of rows.
type Block struct {
	Key
	// ID is unique to a sealed block, and empty for an open one.
	ID string
	// Times are microseconds since the epoch. They ascend if Sorted is set.
	Times            []int64
	Sorted           bool
	MinTime, MaxTime int64
	// Units are ordinals of the kind that Filing names. An unfiled block has none.
	Units []uint32
	// Hidden lists, in order, rows that are still stored but that no reader may count.
	Hidden RowSet
	// Band counts from 1 in what Bands returns, and is 0 in a whole block.
	Band int

	file *File // of a sealed block
	// An open block has fixed and properties, and a sealed one stored. Readers use fixedColumn and property.
	fixed       []column
	properties  map[string]*column
	stored      *storedColumns
	texts       [textColumns]intern.List // in an open block
	compressed  [textColumns][]byte      // in a sealed one
	byUnit      func() []uint32          // in a large sealed one: its rows, in order of unit
	bands       func() []*Block          // in a sealed one that has them
	storedBands []*Block                 // the same, with no row hidden
}

// Len returns the number of rows.
func (b *Block) Len() int { return len(b.Times) }

// Between returns a range of rows that holds all those with from <= time < to.
// In a Sorted block it holds no others.
func (b *Block) Between(from, to int64) (lo, hi int) {
	if b.MaxTime < from || b.MinTime >= to || from >= to {
		return 0, 0
	}
	if hi = b.Len(); !b.Sorted {
		return 0, hi
	}
	if from > b.MinTime {
		lo, _ = slices.BinarySearch(b.Times, from)
	}
	if to <= b.MaxTime {
		hi, _ = slices.BinarySearch(b.Times, to)
	}
	return lo, hi
}

// column holds one property. Numbers and other values are stored apart, so a
// property that changes type loses nothing and numbers stay plain arrays.
//
// Each part is dense, where value i belongs to row i and later rows have none,
// or sparse, with the ascending rows of its values listed.
type column struct {
	numberRows  []uint32
	floats      []float64 // NaN is missing
	ints        packed    // instead of floats: 0 is missing, and n is (base+n)/scale
	base, scale float64
	top         int  // the largest of ints, or 0 if that is not known
	complete    bool // whether every row is known to have a number

	codeRows []uint32
	codes    packed
	dict     value.Dict
	kinds    uint8 // a bit for each value.Kind in a property's dictionary
	index    intern.List
}

func (c *column) number(n uint32) float64 { return (c.base + float64(n)) / c.scale }

// propertyPrefix leads to a property that another field hides.
const propertyPrefix = "properties."

// resolve finds a field. It is a column, which may be nil, or the block's name,
// or the id that rows are filed under.
func (b *Block) resolve(name string) (c *column, isName, isUnit bool) {
	switch {
	case b.Filing == schemas.Unfiled:
		return b.property(name), false, false
	case name == "event" && b.Kind == schemas.Event, name == "experiment" && b.Kind == schemas.Exposure:
		return nil, true, false
	case name == "variant" && b.Kind == schemas.Exposure:
		return b.fixedColumn(variantColumn), false, false
	case name == "user_id" || name == "anonymous_id":
		if (name == "user_id") == (b.Filing == schemas.ByUser) {
			return nil, false, true
		}
		return b.fixedColumn(otherIDColumn), false, false
	}
	return b.property(strings.TrimPrefix(name, propertyPrefix)), false, false
}

// packed is unsigned integers in one of three widths.
type packed struct {
	u8  []uint8
	u16 []uint16
	u32 []uint32
}

func (p *packed) len() int { return len(p.u8) + len(p.u16) + len(p.u32) }

// selection is the rows lo to hi, or the listed ones, which never descend.
type selection struct {
	lo, hi int
	rows   []uint32
}

func (p *packed) gather(rows []uint32, from selection, out []uint32) {
	switch {
	case p.u8 != nil:
		gather(rows, p.u8, from, out, 0)
	case p.u16 != nil:
		gather(rows, p.u16, from, out, 0)
	default:
		gather(rows, p.u32, from, out, 0)
	}
}

type number interface {
	uint8 | uint16 | uint32 | int64 | float64
}

// gather copies the selected rows of one part of a column into out.
func gather[S, D number](rows []uint32, values []S, from selection, out []D, missing D) {
	switch {
	case rows == nil && from.rows == nil:
		present := values[min(from.lo, len(values)):min(from.hi, len(values))]
		head := out[:len(present)]
		for i, v := range present {
			head[i] = D(v)
		}
		fill(out[len(present):], missing)
	case rows == nil:
		for i, row := range from.rows {
			if out[i] = missing; int(row) < len(values) {
				out[i] = D(values[row])
			}
		}
	case from.rows == nil:
		fill(out, missing)
		k, _ := slices.BinarySearch(rows, uint32(from.lo))
		for ; k < len(rows) && int(rows[k]) < from.hi; k++ {
			out[int(rows[k])-from.lo] = D(values[k])
		}
	default:
		k, _ := slices.BinarySearch(rows, from.rows[0])
		for i, row := range from.rows {
			for k < len(rows) && rows[k] < row {
				k++
			}
			if out[i] = missing; k < len(rows) && rows[k] == row {
				out[i] = D(values[k])
			}
		}
	}
}

func fill[T any](s []T, v T) {
	for i := range s {
		s[i] = v
	}
}

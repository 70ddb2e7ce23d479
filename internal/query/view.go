package query

import (
	"slices"

	"github.com/splitfold/splitfold/internal/segment"
)

// view is the columns of listed rows, each copied when it is first read.
type view struct {
	Columns
	rows []uint32
	dims map[string]*segment.Dim
	nums map[string]*segment.Num
}

// viewRowCost is about what a view spends on a row, over a few columns.
const viewRowCost = 32

// pick returns the table of some rows, none of which is hidden.
func (t *Table) pick(rows []uint32) *Table {
	columns := &view{Columns: t.Columns, rows: rows, dims: map[string]*segment.Dim{}, nums: map[string]*segment.Num{}}
	return &Table{Columns: columns, Times: pickFrom(t.Times, rows), Span: t.Span, origins: pickFrom(t.origins, rows), echo: t.echo}
}

// sorted returns the table in order of time.
func (t *Table) sorted() *Table {
	if t.order == nil {
		return t
	}
	rows := t.order()
	if len(t.Hidden) > 0 {
		rows = slices.DeleteFunc(rows, t.Hidden.Has)
	}
	return t.pick(rows)
}

func (v *view) Dim(name string) *segment.Dim {
	if v.dims[name] == nil {
		v.dims[name] = pickDim(v.Columns.Dim(name), v.rows)
	}
	return v.dims[name]
}

func (v *view) Num(name string) *segment.Num {
	if v.nums[name] == nil {
		n := *v.Columns.Num(name)
		n.Ints, n.Floats = pickPacked(n.Ints, v.rows), pickFrom(n.Floats, v.rows)
		v.nums[name] = &n
	}
	return v.nums[name]
}

func pickDim(d *segment.Dim, rows []uint32) *segment.Dim {
	return &segment.Dim{Codes: pickPacked(d.Codes, rows), Size: d.Size, Value: d.Value, Dict: d.Dict, Lists: d.Lists, Shared: d.Shared}
}

func pickPacked(p segment.Packed, rows []uint32) segment.Packed {
	return segment.Packed{U8: pickFrom(p.U8, rows), U16: pickFrom(p.U16, rows), U32: pickFrom(p.U32, rows)}
}

func pickFrom[T any](values []T, rows []uint32) []T {
	if values == nil {
		return nil
	}
	return gather(values, rows, make([]T, len(rows)))
}

func gather[T any](values []T, rows []uint32, out []T) []T {
	out = out[:len(rows)]
	for i, row := range rows {
		out[i] = values[row]
	}
	return out
}

package segment

import (
	"math"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// FrameRows is how many rows to read at a time, so that the vectors of a few
// columns stay in the processor's cache.
const FrameRows = 4096

// Units holds the ids of a shard's units, by kind and ordinal.
type Units [schemas.UnitKinds]intern.List

// Frame reads some rows of a block by field name. It reuses its buffers each
// time it moves, and serves one goroutine.
//
// The fields are event (or experiment and variant), user_id, anonymous_id,
// and each property. "properties.event" is the property that "event" hides.
type Frame struct {
	block  *Block
	from   selection
	ids    [schemas.UnitKinds]value.Dict
	codes  buffers[uint32]
	floats buffers[float64]
}

// NewFrame returns a frame for the blocks of a shard with these units.
func NewFrame(units *Units) *Frame {
	f := new(Frame)
	for kind, list := range units {
		f.ids[kind] = value.Dict{List: list, Plain: true}
	}
	return f
}

// SetRange moves to the rows lo to hi of a block.
func (f *Frame) SetRange(b *Block, lo, hi int) { f.set(b, selection{lo: lo, hi: hi}) }

// SetRows moves to one or more listed rows, which may repeat but not descend.
func (f *Frame) SetRows(b *Block, rows []uint32) { f.set(b, selection{hi: len(rows), rows: rows}) }

func (f *Frame) set(b *Block, from selection) {
	f.block, f.from, f.codes.used, f.floats.used = b, from, 0, 0
}

// Len implements value.Frame.
func (f *Frame) Len() int { return f.from.hi - f.from.lo }

// Field implements value.Frame.
func (f *Frame) Field(name string) value.Vector {
	c, isName, isUnit := f.block.resolve(name)
	switch {
	case isName:
		return value.Vector{Const: value.OfString(f.block.Name)}
	case isUnit:
		return f.Unit()
	}
	return f.read(c)
}

// Unit returns the id that each row is filed under.
func (f *Frame) Unit() value.Vector {
	codes := f.codes.take(f.Len())
	gather(nil, f.block.Units, f.from, codes, 0)
	for i := range codes {
		codes[i]++
	}
	return value.Vector{Codes: codes, Dict: &f.ids[f.block.Filing.Unit()]}
}

func (f *Frame) read(c *column) value.Vector {
	var v value.Vector
	if c == nil {
		return v
	}
	if c.codes.len() > 0 {
		v.Codes, v.Dict = f.codes.take(f.Len()), &c.dict
		c.codes.gather(c.codeRows, f.from, v.Codes)
	}
	switch {
	case c.numberRows == nil && f.from.rows == nil && f.from.hi <= len(c.floats):
		v.Nums = c.floats[f.from.lo:f.from.hi]
	case len(c.floats) > 0:
		v.Nums = f.floats.take(f.Len())
		gather(c.numberRows, c.floats, f.from, v.Nums, math.NaN())
	case c.ints.len() > 0:
		v.Nums = f.floats.take(f.Len())
		ints := f.codes.take(f.Len())
		c.ints.gather(c.numberRows, f.from, ints)
		c.numbers(ints, v.Nums)
	}
	return v
}

// numbers turns some of the column's ints into what they stand for.
func (c *column) numbers(ints []uint32, out []float64) {
	out, base, scale := out[:len(ints)], c.base, c.scale
	for i, n := range ints {
		x := base + float64(n)
		if n == 0 {
			x = math.NaN()
		} else if scale != 1 {
			x /= scale
		}
		out[i] = x
	}
}

// buffers lends slices until used is reset.
type buffers[T any] struct {
	all  [][]T
	used int
}

func (b *buffers[T]) take(n int) []T {
	if b.used == len(b.all) {
		b.all = append(b.all, nil)
	}
	buffer := &b.all[b.used]
	if b.used++; len(*buffer) < n {
		*buffer = make([]T, max(n, 2*len(*buffer)))
	}
	return (*buffer)[:n]
}

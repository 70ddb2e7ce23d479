package segment

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// Read opens a segment's file in place: the blocks point into file, which must
// be aligned to eight bytes. It checks the checksum and every offset, code and
// ordinal, so that reading the blocks cannot fail.
func Read(file []byte, units *Units) ([]*Block, error) {
	body, err := format.Body(file)
	if err != nil {
		return nil, err
	}
	end := len(body) - 4
	if end < 0 || int(binary.LittleEndian.Uint32(body[end:])) > end {
		return nil, fmt.Errorf("%w: no directory", wire.ErrCorrupt)
	}
	start := end - int(binary.LittleEndian.Uint32(body[end:]))
	var dir directory
	if err := json.Unmarshal(body[start:end], &dir); err != nil {
		return nil, fmt.Errorf("%w: %w", wire.ErrCorrupt, err)
	}
	r := &reader{body: body[:start]}
	blocks := make([]*Block, len(dir.Blocks))
	for i := range dir.Blocks {
		if blocks[i] = r.block(&dir.Blocks[i], units); r.broken {
			return nil, fmt.Errorf("%w: block %q contradicts itself", wire.ErrCorrupt, dir.Blocks[i].Name)
		}
	}
	return blocks, nil
}

type reader struct {
	body   []byte
	broken bool
}

func (r *reader) check(ok bool) bool {
	r.broken = r.broken || !ok
	return ok
}

func slice[T wire.Scalar](r *reader, s section) []T {
	offset, size := s[0], s[1]
	inside := offset >= 0 && size >= 0 && offset <= len(r.body) && size <= len(r.body)-offset
	if !r.check(inside && offset%8 == 0 && size%int(unsafe.Sizeof(T(0))) == 0) {
		return nil
	}
	return wire.Cast[T](r.body[offset : offset+size])
}

func (r *reader) block(e *blockEntry, units *Units) *Block {
	b := &Block{
		Key: e.Key, Sorted: true, Times: slice[int64](r, e.Times), Units: slice[uint32](r, e.Units),
		properties: make(map[string]*column, len(e.Properties)),
	}
	filed := b.Filing != schemas.Unfiled
	if !r.check(b.Len() > 0 && (len(b.Units) == b.Len() || !filed) && b.Kind <= schemas.Exposure && b.Filing <= schemas.Unfiled) {
		return nil
	}
	r.check(slices.IsSorted(b.Times) && (!filed || largest(b.Units) < units[b.Filing.Unit()].Len()))
	b.MinTime, b.MaxTime = b.Times[0], b.Times[b.Len()-1]
	for i, c := range e.Fixed {
		b.fixed[i] = r.column(c, b.Len())
		b.fixed[i].dict.Plain = true
	}
	for name, c := range e.Properties {
		if b.properties[name] = new(r.column(c, b.Len())); !r.broken {
			b.properties[name].findKinds()
		}
	}
	for i, s := range e.Texts {
		b.compressed[i] = slice[byte](r, s)
	}
	r.bands(b, e.Bands, units)
	return b
}

func (r *reader) column(e columnEntry, rows int) column {
	c := column{
		numberRows: slice[uint32](r, e.NumberRows), floats: slice[float64](r, e.Floats), ints: r.packed(e.Ints),
		base: e.Base, scale: math.Pow10(e.Decimals), top: e.Top, complete: e.Complete,
		index:    intern.List{Ends: slice[uint32](r, e.IndexEnds), Data: slice[byte](r, e.IndexData)},
		codeRows: slice[uint32](r, e.CodeRows), codes: r.packed(e.Codes),
		dict: value.Dict{List: intern.List{Ends: slice[uint32](r, e.DictEnds), Data: slice[byte](r, e.DictData)}},
	}
	r.check(c.floats == nil || c.ints.len() == 0)
	r.check(fits(c.numberRows, len(c.floats)+c.ints.len(), rows) && fits(c.codeRows, c.codes.len(), rows))
	r.check(c.dict.Valid() && max(largest(c.codes.u8), largest(c.codes.u16), largest(c.codes.u32)) <= c.dict.Len())
	r.check(c.index.Valid() && (c.index.Len() == 0 || c.index.Len() == c.dict.Len()) && e.Decimals >= 0 && e.Decimals <= maxDecimals)
	r.check(c.top == 0 || max(largest(c.ints.u8), largest(c.ints.u16), largest(c.ints.u32)) <= c.top)
	return c
}

func (c *column) findKinds() {
	for i := range uint32(c.dict.Len()) {
		if entry := c.dict.At(i); len(entry) > 0 {
			c.kinds |= 1 << entry[0]
		}
	}
}

// fits reports whether one part of a column belongs in a block of that size.
func fits(rows []uint32, values, size int) bool {
	if rows == nil {
		return values <= size
	}
	return len(rows) == values && slices.IsSorted(rows) && largest(rows) < size
}

func largest[T uint8 | uint16 | uint32](values []T) int {
	if len(values) == 0 {
		return 0
	}
	return int(slices.Max(values))
}

func (r *reader) packed(e packedEntry) packed {
	switch e.Width {
	case 1:
		return packed{u8: slice[uint8](r, e.Data)}
	case 2:
		return packed{u16: slice[uint16](r, e.Data)}
	default:
		return packed{u32: slice[uint32](r, e.Data)}
	}
}

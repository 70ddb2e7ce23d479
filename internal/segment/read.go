package segment

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/splitfold/splitfold/internal/intern"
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
	r := &reader{body: body[:start], directory: wire.NewReader(body[start:end]), units: units}
	blocks := make([]*Block, r.directory.Count(1))
	for i := range blocks {
		blocks[i] = r.block()
		if r.bands(blocks[i]); r.broken {
			return nil, fmt.Errorf("%w: block %q contradicts itself", wire.ErrCorrupt, blocks[i].Name)
		}
	}
	if err := r.directory.Close(); err != nil {
		return nil, fmt.Errorf("%w: the directory is malformed", err)
	}
	return blocks, nil
}

type reader struct {
	body      []byte
	directory *wire.Reader
	units     *Units
	broken    bool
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

// block reads the next one of the directory, up to its bands.
func (r *reader) block() *Block {
	d := r.directory
	kind, filing := d.Uint(), d.Uint()
	b := &Block{
		Key: Key{Kind: schemas.Kind(kind), Filing: schemas.Filing(filing), Name: string(d.Bytes())}, Sorted: true,
		Times: slice[int64](r, readSection(d)), Units: slice[uint32](r, readSection(d)),
	}
	for i := range b.compressed {
		b.compressed[i] = slice[byte](r, readSection(d))
	}
	filed := b.Filing != schemas.Unfiled
	if !r.check(b.Len() > 0 && (len(b.Units) == b.Len() || !filed) && kind <= uint64(schemas.Exposure) && filing <= uint64(schemas.Unfiled)) {
		return b
	}
	r.check(slices.IsSorted(b.Times) && (!filed || largest(b.Units) < r.units[b.Filing.Unit()].Len()))
	b.MinTime, b.MaxTime, b.stored = b.Times[0], b.Times[b.Len()-1], r.columns(d.Bytes(), b.Len())
	return b
}

func (r *reader) columns(entries []byte, rows int) *storedColumns {
	s, d := &storedColumns{body: r.body, entries: intern.List{Data: bytes.Clone(entries)}}, wire.NewReader(entries)
	var last []byte
	for i := 0; d.More() && !r.broken; i++ {
		name, e := d.Bytes(), readColumnEntry(d)
		c := r.column(&e, i < fixedColumns)
		if r.checkColumn(&c, rows); !r.broken {
			r.check(e.Decimals >= 0 && e.Decimals <= maxDecimals && (i < fixedColumns || e.Kinds == kindsIn(&c.dict.List)))
		}
		r.check(i <= fixedColumns || bytes.Compare(last, name) < 0)
		last, s.entries.Ends = name, append(s.entries.Ends, uint32(len(entries)-d.Len()))
	}
	if r.check(d.Close() == nil && s.entries.Len() >= fixedColumns); rows >= keptFromRows {
		s.kept = make([]atomic.Pointer[column], s.entries.Len())
	}
	return s
}

func (r *reader) checkColumn(c *column, rows int) {
	r.check(c.floats == nil || c.ints.len() == 0)
	r.check(fits(c.numberRows, len(c.floats)+c.ints.len(), rows) && fits(c.codeRows, c.codes.len(), rows))
	r.check(c.dict.Valid() && max(largest(c.codes.u8), largest(c.codes.u16), largest(c.codes.u32)) <= c.dict.Len())
	r.check(c.index.Valid() && (c.index.Len() == 0 || c.index.Len() == c.dict.Len()))
	r.check(c.top == 0 || max(largest(c.ints.u8), largest(c.ints.u16), largest(c.ints.u32)) <= c.top)
}

// kindsIn returns a bit for each value.Kind in a property's dictionary.
func kindsIn(dict *intern.List) int {
	var kinds uint8
	for i := range uint32(dict.Len()) {
		if entry := dict.At(i); len(entry) > 0 {
			kinds |= 1 << entry[0]
		}
	}
	return int(kinds)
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

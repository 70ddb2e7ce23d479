package query

import (
	"sync"

	"github.com/splitfold/splitfold/internal/segment"
)

const frameRows = segment.FrameRows

// buffer has room for one number for each row of a frame.
type buffer = [frameRows]uint32

// code is the widths in which columns store integers.
type code interface{ uint8 | uint16 | uint32 }

// frame is up to frameRows rows of a table: those from lo, or the listed ones.
type frame struct {
	lo, len int
	rows    []uint32
}

func (f frame) row(i int) uint32 {
	if f.rows == nil {
		return uint32(f.lo + i)
	}
	return f.rows[i]
}

// narrow returns the frame of the rows at some positions. room may hold f's rows.
func (f frame) narrow(positions []uint32, room *buffer) frame {
	if len(positions) == f.len {
		return f
	}
	if f.rows != nil {
		return frame{len: len(positions), rows: gather(f.rows, positions, room[:])}
	}
	rows := room[:len(positions)]
	for i, position := range positions {
		rows[i] = uint32(f.lo) + position
	}
	return frame{len: len(rows), rows: rows}
}

// scratch holds the values of listed rows, until the next are read.
type scratch struct {
	u8     [frameRows]uint8
	u16    [frameRows]uint16
	u32    buffer
	floats [frameRows]float64
	times  [frameRows]int64
	hashes [frameRows]uint64

	// ids and keys are the grouper's, and buffers are those that a worker lends.
	ids     buffer
	keys    [frameRows]uint64
	buffers []*buffer
}

// scratches spares each pass fresh memory, which would cost a small query more than its rows do.
var scratches = sync.Pool{New: func() any { return new(scratch) }}

// read returns a column's values for a frame, without a copy where it can.
func read[T any](values []T, f frame, room *[frameRows]T) []T {
	switch {
	case values == nil:
		return nil
	case f.rows == nil:
		return values[f.lo : f.lo+f.len]
	}
	return gather(values, f.rows, room[:])
}

func (s *scratch) codes(p *segment.Packed, f frame) segment.Packed {
	return segment.Packed{U8: read(p.U8, f, &s.u8), U16: read(p.U16, f, &s.u16), U32: read(p.U32, f, &s.u32)}
}

// wide returns a frame's codes in 32 bits.
func (s *scratch) wide(p *segment.Packed, f frame) []uint32 {
	switch codes := s.codes(p, f); {
	case codes.U8 != nil:
		return widen(codes.U8, &s.u32)
	case codes.U16 != nil:
		return widen(codes.U16, &s.u32)
	case codes.U32 != nil:
		return codes.U32
	}
	clear(s.u32[:f.len])
	return s.u32[:f.len]
}

func widen[T code](codes []T, room *buffer) []uint32 {
	out, i := room[:len(codes)], 0
	for ; i+8 <= len(codes); i += 8 {
		from, to := (*[8]T)(codes[i:i+8]), (*[8]uint32)(out[i:i+8])
		to[0], to[1], to[2], to[3] = uint32(from[0]), uint32(from[1]), uint32(from[2]), uint32(from[3])
		to[4], to[5], to[6], to[7] = uint32(from[4]), uint32(from[5]), uint32(from[6]), uint32(from[7])
	}
	for ; i < len(codes); i++ {
		out[i] = uint32(codes[i])
	}
	return out
}

// numbers returns a frame's numbers, with NaN for a missing one, or nil if all are.
func (s *scratch) numbers(n *segment.Num, f frame) []float64 {
	if n.Ints.Len() == 0 {
		return read(n.Floats, f, &s.floats)
	}
	out := s.floats[:f.len]
	for i, c := range s.wide(&n.Ints, f) {
		out[i] = n.Of(c)
	}
	return out
}

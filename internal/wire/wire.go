// Package wire has the primitives of Splitfold's binary formats: varints,
// little-endian floats and length-prefixed bytes. Its Reader remembers the
// first fault, so a decoder checks once, at the end.
package wire

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrCorrupt reports bytes that no encoder of ours wrote.
var ErrCorrupt = errors.New("corrupt data")

// AppendBytes appends b behind its length.
func AppendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// AppendFloat appends the eight bytes of x.
func AppendFloat(dst []byte, x float64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(x))
}

// Reader consumes a byte slice. After a fault every read returns zero.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader reads from b, and returns slices that share its memory.
func NewReader(b []byte) *Reader { return &Reader{rest: b} }

// Fail marks the input as corrupt.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// More reports whether input is left.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Len returns how much input is left.
func (r *Reader) Len() int { return len(r.rest) }

// Close returns ErrCorrupt if a read failed or input is left.
func (r *Reader) Close() error {
	if r.failed || r.More() {
		return ErrCorrupt
	}
	return nil
}

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	x, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return x
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	x := r.Uint()
	return int64(x>>1) ^ -int64(x&1)
}

// Count reads how many items follow, each of at least size bytes.
func (r *Reader) Count(size int) int {
	n := r.Uint()
	if n > uint64(len(r.rest)/size) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte {
	n := r.Count(1)
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Fixed reads eight little-endian bytes.
func (r *Reader) Fixed() uint64 {
	if len(r.rest) < 8 {
		r.Fail()
		return 0
	}
	x := binary.LittleEndian.Uint64(r.rest)
	r.rest = r.rest[8:]
	return x
}

// Float reads what AppendFloat wrote.
func (r *Reader) Float() float64 { return math.Float64frombits(r.Fixed()) }

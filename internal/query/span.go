package query

import (
	"math/bits"
	"unsafe"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/segment"
)

// codeRange holds for the codes from first to last. It tests a word of them at a time.
type codeRange struct {
	*scratch
	column      segment.Packed
	first, last uint32
}

// rowBits has a bit for each row of a frame.
type rowBits = [frameRows / 64]uint64

func (c *codeRange) mark(f frame, marks *rowBits) {
	switch codes := c.codes(&c.column, f); {
	case codes.U8 != nil:
		markRange(codes.U8, c.first, c.last, marks)
	case codes.U16 != nil:
		markRange(codes.U16, c.first, c.last, marks)
	default:
		markRange(codes.U32, c.first, c.last, marks)
	}
}

func (c *codeRange) count(f frame) (n int) {
	var marks rowBits
	c.mark(f, &marks)
	for _, word := range marks[:(f.len+63)/64] {
		n += bits.OnesCount64(word)
	}
	return n
}

func (c *codeRange) pick(f frame, out *buffer) []uint32 {
	var marks rowBits
	c.mark(f, &marks)
	n := 0
	for i, word := range marks[:(f.len+63)/64] {
		for ; word != 0; word &= word - 1 {
			out[n&(frameRows-1)] = uint32(64*i + bits.TrailingZeros64(word))
			n++
		}
	}
	return out[:n]
}

// markRange sets the bits of the codes from first to last.
func markRange[T code](codes []T, first, last uint32, marks *rowBits) {
	whole, half := len(codes)&^63, uint32(^T(0))/2+1
	if first < half {
		markHalf(codes[:whole], first, min(last, half-1), marks)
	}
	if from, to := max(first, half), min(last, uint32(^T(0))); from <= to {
		markHalf(codes[:whole], from, to, marks)
	}
	for i := whole; i < len(codes); i++ {
		marks[i/64] |= uint64(branchless.OneIf(uint32(codes[i])-first <= last-first)) << (i % 64)
	}
}

// markHalf is markRange for a multiple of 64 codes, and a range whose ends have the same highest
// bit. That bit is taken out of each code, so that a sum can carry into it and no further.
func markHalf[T code](codes []T, first, last uint32, marks *rowBits) {
	words, _, _, low := lanes(codes)
	width := 8 * uint(unsafe.Sizeof(T(0)))
	perWord, half := 64/width, uint64(1)<<(width-1)
	high, side := low*half, low*(uint64(first)&half)
	toFirst, pastLast := low*(half-uint64(first)%half), low*(half-1-uint64(last)%half)
	// A product with this has the lanes' highest bits side by side, at its top.
	var together uint64
	for lane := range perWord {
		together |= 1 << (lane * (width - 1))
	}
	test := func(word uint64) uint64 {
		rest := word &^ high
		return ((rest + toFirst) &^ ((rest + pastLast) | (word ^ side)) & high) * together >> (64 - perWord)
	}
	for i := 0; len(words) > 0; i++ {
		var found uint64
		for shift := uint(0); shift < 64; shift += 8 * perWord {
			w := (*[8]uint64)(words)
			some := test(w[0]) | test(w[1])<<perWord | test(w[2])<<(2*perWord) | test(w[3])<<(3*perWord) |
				test(w[4])<<(4*perWord) | test(w[5])<<(5*perWord) | test(w[6])<<(6*perWord) | test(w[7])<<(7*perWord)
			found, words = found|some<<(shift&63), words[8:]
		}
		marks[i] |= found
	}
}

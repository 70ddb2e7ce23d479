// Package squeeze compresses the blocks that repay it. Random ids, which are much
// of an event, take Snappy and S2 longer than any text and come out no smaller.
package squeeze

import (
	"encoding/binary"

	"github.com/klauspost/compress/s2"
)

// sampleBytes of a block several times as long are compressed first, as a trial.
const sampleBytes = 8 << 10

// Snappy returns src as a block of Snappy, in dst's memory if that is enough.
func Snappy(dst, src []byte) []byte { return block(dst, src, s2.EncodeSnappy) }

// S2 is Snappy for S2's format.
func S2(dst, src []byte) []byte { return block(dst, src, s2.Encode) }

func block(dst, src []byte, encode func(dst, src []byte) []byte) []byte {
	if len(src) >= 4*sampleBytes {
		if dst = encode(dst[:cap(dst)], src[len(src)/2:][:sampleBytes]); len(dst) > sampleBytes-sampleBytes/8 {
			const literal = 63 << 2 // with a length of four bytes
			dst = append(binary.AppendUvarint(dst[:0], uint64(len(src))), literal)
			return append(binary.LittleEndian.AppendUint32(dst, uint32(len(src)-1)), src...)
		}
	}
	return encode(dst[:cap(dst)], src)
}

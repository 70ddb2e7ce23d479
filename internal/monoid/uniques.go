package monoid

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/axiomhq/hyperloglog"
	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/wire"
)

// ExactUniques is how many are counted exactly: their hashes take the room of a dense sketch.
const ExactUniques = 2048

// precision is that of the library's default sketch.
const precision = 14

// Uniques counts distinct values: exactly up to 2,048, and past that with a
// HyperLogLog of precision 14, whose standard error is 0.8%.
//
// Small sets are plain lists of hashes, and the sketch is always dense. The
// library's sparse form is slow to add to and to merge, and its estimate
// depends on the order of the input.
type Uniques struct {
	hashes []uint64
	sorted int // hashes[:sorted] ascend strictly
	dense  *hyperloglog.Sketch
}

// HashUnique returns the hash under which Uniques counts a value's text.
func HashUnique(text []byte) uint64 { return xxh3.Hash(text) }

// AddHash counts a value by its HashUnique.
func (u *Uniques) AddHash(hash uint64) {
	if u.dense != nil {
		u.dense.InsertHash(hash)
		return
	}
	if u.hashes = append(u.hashes, hash); len(u.hashes) >= 2*ExactUniques {
		u.settle()
	}
}

// settle drops repeats, and moves to the sketch if too many hashes remain.
func (u *Uniques) settle() {
	if u.sorted == len(u.hashes) {
		return
	}
	u.hashes = distinct(u.hashes)
	if u.sorted = len(u.hashes); u.sorted > ExactUniques {
		u.densify()
	}
}

// distinct sorts hashes and drops repeats. Hashes are spread evenly, so one
// pass into buckets by their top bits leaves little to sort.
func distinct(hashes []uint64) []uint64 {
	const buckets, shift = 1024, 54
	if len(hashes) < buckets/16 {
		slices.Sort(hashes)
		return slices.Compact(hashes)
	}
	var next [buckets + 1]int32
	for _, h := range hashes {
		next[h>>shift+1]++
	}
	for i := range buckets {
		next[i+1] += next[i]
	}
	out := make([]uint64, len(hashes))
	for _, h := range hashes {
		out[next[h>>shift]] = h
		next[h>>shift]++
	}
	start := int32(0)
	for _, end := range next[:buckets] {
		if end-start > 1 {
			slices.Sort(out[start:end])
		}
		start = end
	}
	return slices.Compact(out)
}

func (u *Uniques) densify() {
	u.dense = hyperloglog.NewNoSparse()
	for _, hash := range u.hashes {
		u.dense.InsertHash(hash)
	}
	u.hashes, u.sorted = nil, 0
}

// Count returns the number of distinct values.
func (u *Uniques) Count() int64 {
	if u.settle(); u.dense == nil {
		return int64(len(u.hashes))
	}
	return estimate(u.registers())
}

// registers returns a copy of those of a dense sketch.
func (u *Uniques) registers() []uint8 {
	data := u.Export() // It ends in them.
	return data[len(data)-1<<precision:]
}

// estimate is the library's, LogLog-Beta, without its call of math.Pow for each register.
func estimate(registers []uint8) int64 {
	const m = 1 << precision
	const alpha = 0.7213 / (1 + 1.079/m)
	var sum float64
	for _, r := range registers {
		sum += math.Float64frombits((1023 - uint64(r)) << 52) // 2 to the power -r
	}
	zeros := float64(bytes.Count(registers, []byte{0}))
	beta, power := -0.371009760230692*zeros, 1.0
	for _, c := range [...]float64{
		0.00978811941207509, 0.185796293324165, 0.203015527328432, -0.116710521803686, 0.0431106699492820, -0.00599583540511831, 0.000449704299509437,
	} {
		power *= math.Log(zeros + 1)
		beta += c * power
	}
	return int64(alpha*m*(m-zeros)/(sum+beta) + 0.5)
}

// Merge implements State.
func (u *Uniques) Merge(other State) {
	o := other.(*Uniques)
	for _, hash := range o.hashes {
		u.AddHash(hash)
	}
	if o.dense != nil {
		if u.dense == nil {
			u.densify()
		}
		_ = u.dense.Merge(o.dense) // Only unequal precisions fail, and Decode refuses those.
	}
}

// Export implements Sketch, in the format of axiomhq/hyperloglog.
func (u *Uniques) Export() []byte {
	if u.settle(); u.dense == nil {
		return exportSparse(u.hashes)
	}
	data, _ := u.dense.MarshalBinary() // Only a bad precision fails.
	return data
}

// exportSparse writes the library's sparse form of hashes that are in order. To build that
// in the library takes ten times as long, for it sorts its list again as it grows.
func exportSparse(hashes []uint64) []byte {
	// A key is the first indexBits of a hash. If those past the register's are all zero,
	// it also says where the next 1 is.
	const version, sparse, indexBits, headerSize = 2, 1, 25, 20
	keys := make([]uint32, len(hashes))
	for i, hash := range hashes {
		index := uint32(hash >> (64 - indexBits))
		if keys[i] = index << 1; index%(1<<(indexBits-precision)) == 0 {
			keys[i] = index<<7 | uint32(bits.LeadingZeros64(hash<<indexBits|(1<<indexBits-1))+1)<<1 | 1
		}
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	data, last := make([]byte, headerSize, headerSize+4*len(keys)), uint32(0)
	for _, key := range keys {
		data, last = binary.AppendUvarint(data, uint64(key-last)), key
	}
	copy(data, []byte{version, precision, 0, sparse})
	for i, field := range [...]uint32{0, uint32(len(keys)), last, uint32(len(data) - headerSize)} { // The first counts keys outside the list.
		binary.BigEndian.PutUint32(data[4+4*i:], field)
	}
	return data
}

// Append implements State.
func (u *Uniques) Append(dst []byte) []byte {
	u.settle()
	dst = binary.AppendUvarint(dst, uint64(len(u.hashes)))
	for _, hash := range u.hashes {
		dst = binary.LittleEndian.AppendUint64(dst, hash)
	}
	if u.dense == nil {
		return wire.AppendBytes(dst, "")
	}
	return wire.AppendBytes(dst, u.Export())
}

// Decode implements State.
func (u *Uniques) Decode(r *wire.Reader) {
	count := r.Count(8)
	u.hashes = slices.Grow(u.hashes, count)[:count]
	for i := range u.hashes {
		u.hashes[i] = r.Fixed()
	}
	if data := r.Bytes(); len(data) > 0 {
		sketch := new(hyperloglog.Sketch)
		if count > 0 || sketch.UnmarshalBinary(data) != nil || data[1] != precision || data[3] != 0 { // That marks the sparse form.
			r.Fail()
			return
		}
		u.dense = sketch
	}
}

// Result implements State.
func (u *Uniques) Result() any { return u.Count() }

// Size implements State.
func (u *Uniques) Size() int {
	if u.dense != nil {
		return 8 * ExactUniques
	}
	return 40 + 8*cap(u.hashes)
}

package query

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/segment"
)

// ints sums a column's stored integers, or finds the least or greatest, and turns
// the outcome into a number only once for each group.
type ints struct {
	*scratch
	op     Op
	column *segment.Num
	// totals holds the sum, the greatest integer, or the least one's negation. In
	// each, the 0 of a missing value changes nothing.
	totals []uint64
	// absent counts the missing values of a sum.
	absent []uint32
}

func bindInts(w *worker, op Op, column *segment.Num, last kernel) kernel {
	k, ok := last.(*ints)
	if !ok {
		k = &ints{scratch: w.scratch, op: op}
	}
	k.column = column
	return k
}

func (k *ints) add(f frame, ids []uint32, size int) error {
	if k.totals = grown(k.totals, size); !k.column.Complete {
		k.absent = grown(k.absent, len(k.totals)) // An earlier column, with none missing, may have had more groups.
	}
	switch codes := k.codes(&k.column.Ints, f); {
	case codes.U8 != nil:
		addInts(k, codes.U8, ids, size)
	case codes.U16 != nil:
		addInts(k, codes.U16, ids, size)
	default:
		addInts(k, codes.U32, ids, size)
	}
	return nil
}

func addInts[T code](k *ints, codes []T, ids []uint32, size int) {
	if k.op == Min || k.op == Max {
		greatest(k.totals, codes, ids, k.op == Min)
		return
	}
	switch {
	case ids == nil:
		if k.totals[0] += sum(codes); !k.column.Complete {
			k.absent[0] += zeros(codes)
		}
	case k.column.Complete:
		sumBy(k.totals[:size], codes, ids)
	default:
		sumPresentBy(k.totals, k.absent, codes, ids)
	}
}

// lanes views codes as words, each of which holds several. low has the lowest bit of each.
func lanes[T code](codes []T) (words []uint64, rest []T, width int, low uint64) {
	size := int(unsafe.Sizeof(T(0)))
	n := len(codes) * size / 8
	words = unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(codes))), n)
	return words, codes[n*8/size:], 8 * size, math.MaxUint64 / uint64(^T(0))
}

// sum adds a word at a time: its even and its odd codes, in lanes twice as wide.
func sum[T code](codes []T) (total uint64) {
	// That many words cannot overflow a lane of 16 bits.
	const stretch = 128
	words, rest, width, _ := lanes(codes)
	wide := uint64(math.MaxUint64) >> (64 - 2*width)
	even := math.MaxUint64 / wide * uint64(^T(0))
	for ; len(words) > 0; words = words[min(stretch, len(words)):] {
		var sums uint64
		for _, word := range words[:min(stretch, len(words))] {
			sums += word&even + word>>width&even
		}
		for shift := 0; shift < 64; shift += 2 * width {
			total += sums >> shift & wide
		}
	}
	for _, c := range rest {
		total += uint64(c)
	}
	return total
}

func zeros[T code](codes []T) uint32 {
	words, rest, width, low := lanes(codes)
	high, n := low<<(width-1), 0
	for _, word := range words {
		n += bits.OnesCount64(^(word&^high + ^high | word) & high)
	}
	for _, c := range rest {
		n += branchless.OneIf(c == 0)
	}
	return uint32(n)
}

// Among up to fewGroups, neighbouring rows are often in the same one, and each addition would
// wait for the last. So in a frame of manyRows they take turns at four copies of the totals.
const fewGroups, manyRows = 16, 256

func sumBy[T code](totals []uint64, codes []T, ids []uint32) {
	if len(totals) <= fewGroups && len(ids) >= manyRows {
		var copies [4][fewGroups]uint64
		for ; len(ids) >= 4 && len(codes) >= 4; ids, codes = ids[4:], codes[4:] {
			copies[0][ids[0]%fewGroups] += uint64(codes[0])
			copies[1][ids[1]%fewGroups] += uint64(codes[1])
			copies[2][ids[2]%fewGroups] += uint64(codes[2])
			copies[3][ids[3]%fewGroups] += uint64(codes[3])
		}
		for id := range totals {
			totals[id] += copies[0][id] + copies[1][id] + copies[2][id] + copies[3][id]
		}
	}
	codes = codes[:len(ids)]
	for i, id := range ids {
		totals[id] += uint64(codes[i])
	}
}

func sumPresentBy[T code](totals []uint64, absent []uint32, codes []T, ids []uint32) {
	codes, absent = codes[:len(ids)], absent[:len(totals)]
	for i, id := range ids {
		totals[id] += uint64(codes[i])
		absent[id] += uint32(branchless.OneIf(codes[i] == 0))
	}
}

// greatest branches on purpose: a new record is rare, and so well predicted.
func greatest[T code](records []uint64, codes []T, ids []uint32, negated bool) {
	factor := uint32(1)
	if negated {
		factor = math.MaxUint32
	}
	if ids == nil {
		record := uint32(records[0])
		for _, c := range codes {
			if x := uint32(c) * factor; x > record {
				record = x
				records[0] = uint64(x) // The store keeps this a branch.
			}
		}
		return
	}
	codes = codes[:len(ids)]
	for i, id := range ids {
		if x := uint64(uint32(codes[i]) * factor); x > records[id] {
			records[id] = x
		}
	}
}

// oneIn has a one in the byte of each id.
var oneIn = [8]uint64{1, 1 << 8, 1 << 16, 1 << 24, 1 << 32, 1 << 40, 1 << 48, 1 << 56}

// countIDs counts up to eight ids in the bytes of two words, and so stores nothing for a row.
func countIDs(counts, ids []uint32) {
	for ; len(counts) <= len(oneIn) && len(ids) >= manyRows; ids = ids[manyRows:] {
		var even, odd uint64
		for some := ids[:manyRows]; len(some) >= 4; some = some[4:] {
			even += oneIn[some[0]%8] + oneIn[some[2]%8]
			odd += oneIn[some[1]%8] + oneIn[some[3]%8]
		}
		for id := range counts {
			counts[id] += uint32(uint8(even)) + uint32(uint8(odd))
			even, odd = even>>8, odd>>8
		}
	}
	for _, id := range ids {
		counts[id]++
	}
}

func (k *ints) flush(into cells, from, to, counts []uint32) {
	for i, id := range from {
		if counts[id] == 0 {
			continue
		}
		total, n := k.totals[id], int64(counts[id])
		if k.totals[id] = 0; !k.column.Complete {
			n, k.absent[id] = n-int64(k.absent[id]), 0
		}
		if total == 0 {
			continue
		}
		switch state := into.at(to[i]).(type) {
		case *monoid.Whole:
			state.Merge(&monoid.Whole{Total: int64(k.column.Base)*n + int64(total), Any: true})
		case *monoid.Mean:
			state.Count.N += n
			state.Sum.Add(math.FMA(k.column.Base, float64(n), float64(total)) / k.column.Scale)
		case *monoid.Min:
			state.Add(k.column.Of(-uint32(total)))
		case *monoid.Max:
			state.Add(k.column.Of(uint32(total)))
		}
	}
}

func (k *ints) bytes() int { return 8*cap(k.totals) + 4*cap(k.absent) }

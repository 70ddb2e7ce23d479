// Package intern numbers byte strings densely, in order of first sight. Its
// tables hold no pointers, so millions of entries cost the collector nothing.
package intern

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"runtime"
	"slices"
	"unsafe"
)

// List is a sequence of byte strings. It only grows, so a copy of the struct
// is a snapshot that stays valid while the original is appended to.
type List struct {
	// Ends holds the end of each string in Data.
	Ends []uint32
	Data []byte
}

// Len returns the number of strings.
func (l *List) Len() int { return len(l.Ends) }

// At returns string i, which the caller must not change.
func (l *List) At(i uint32) []byte {
	start := uint32(0)
	if i > 0 {
		start = l.Ends[i-1]
	}
	return l.Data[start:l.Ends[i]]
}

// String returns string i without copying it.
func (l *List) String(i uint32) string {
	b := l.At(i)
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// Append adds a copy of s. The caller keeps Data under 4 GiB.
func (l *List) Append(s []byte) {
	if len(s) > 0 {
		l.Data = append(Room(l.Data, len(s)), s...)
	}
	l.Ends = append(Room(l.Ends, 1), uint32(len(l.Data)))
}

// Prefetch reads the starts of up to Together strings, counted from 1, in loops whose cache misses overlap.
func (l *List) Prefetch(numbers []uint32) {
	if len(l.Data) == 0 {
		return
	}
	var buffer [Together]uint32
	starts, last := buffer[:len(numbers)], len(l.Data)-1
	for i, number := range numbers {
		starts[i] = l.Ends[max(number, 2)-2]
	}
	var sum byte
	for _, start := range starts {
		sum += l.Data[min(int(start), last)] + l.Data[min(int(start)+15, last)]
	}
	runtime.KeepAlive(sum)
}

// Room returns s with capacity for n more elements. It grows by half, which
// for a long slice copies much less than append does.
func Room[T any](s []T, n int) []T {
	if cap(s)-len(s) >= n {
		return s
	}
	return grow(s, n)
}

//go:noinline
func grow[T any](s []T, n int) []T { return slices.Grow(slices.Clip(s), max(n, len(s)/2)) }

// Valid reports whether Ends describes Data.
func (l *List) Valid() bool {
	last := uint32(0)
	for _, end := range l.Ends {
		if end < last {
			return false
		}
		last = end
	}
	return int(last) == len(l.Data)
}

// seed is random, so that senders cannot choose ids that collide.
var seed = maphash.MakeSeed()

// Table is a List without repeats, with look-up by content. The zero value is
// empty. It is not safe for concurrent use, but snapshots of its List are.
type Table struct {
	List
	// A slot holds 32 bits of hash above the entry's number plus one.
	slots []uint64
	shift uint8
}

// Hash returns the hash that Prefetch and AddHashed take.
func Hash(s []byte) uint32 { return uint32(maphash.Bytes(seed, s)) }

// Together is how many look-ups to prefetch at once. More would push each other out of the cache.
const Together = 128

// Prefetch reads the memory that looking these hashes up will. A look-up in a
// large table is three cache misses, one after the other; in these tight loops
// the misses of many look-ups overlap.
func (t *Table) Prefetch(hashes []uint32) {
	if t.slots == nil {
		return
	}
	var found [Together]uint32
	var sum uint64
	for hashes := range slices.Chunk(hashes, Together) {
		for _, hash := range hashes {
			sum += t.slots[hash>>t.shift]
		}
		some, mask := found[:0], uint32(len(t.slots)-1)
		for _, hash := range hashes {
			i := hash >> t.shift
			for t.slots[i] != 0 && uint32(t.slots[i]>>32) != hash {
				i = (i + 1) & mask
			}
			some = append(some, uint32(t.slots[i]))
		}
		t.List.Prefetch(some)
	}
	runtime.KeepAlive(sum)
}

// Touch is Prefetch for one hash and a table of a few cache lines. None of its
// reads waits for another. It returns a sum of what it read, to be kept alive.
func (t *Table) Touch(hash uint32) int {
	if t.slots == nil || len(t.Data) == 0 {
		return 0
	}
	return int(t.slots[hash>>t.shift]) + int(t.Ends[0]+t.Ends[len(t.Ends)-1]) + int(t.Data[0]+t.Data[len(t.Data)-1])
}

// Find returns the number of s, if it has one.
func (t *Table) Find(s []byte) (uint32, bool) {
	if t.slots == nil {
		return 0, false
	}
	slot := t.probe(s, Hash(s))
	return uint32(*slot) - 1, *slot != 0
}

// Add returns the number of s, and gives it the next one if it is new.
func (t *Table) Add(s []byte) uint32 { return t.AddHashed(s, Hash(s)) }

// AddHashed is Add for a caller that has Hash(s).
func (t *Table) AddHashed(s []byte, hash uint32) uint32 {
	for t.Len()*4 >= len(t.slots)*3 {
		t.grow()
	}
	slot := t.probe(s, hash)
	if *slot == 0 {
		t.Append(s)
		*slot = uint64(hash)<<32 | uint64(t.Len())
	}
	return uint32(*slot) - 1
}

// Skip uses up the next number, which no string gets.
func (t *Table) Skip() { t.Append(nil) }

// Forget has a string count as new if it is added again. The List keeps it.
func (t *Table) Forget(s []byte) {
	if _, ok := t.Find(s); ok {
		*t.probe(s, Hash(s)) ^= 1 << 32 // The slot stays taken, and matches nothing.
	}
}

func (t *Table) probe(s []byte, hash uint32) *uint64 {
	mask := uint32(len(t.slots) - 1)
	for i := hash >> t.shift; ; i = (i + 1) & mask {
		slot := &t.slots[i]
		if *slot == 0 || uint32(*slot>>32) == hash && bytes.Equal(t.At(uint32(*slot)-1), s) {
			return slot
		}
	}
}

func (t *Table) grow() {
	old := t.slots
	t.slots = make([]uint64, max(8, 2*len(old)))
	t.shift = uint8(32 - bits.TrailingZeros(uint(len(t.slots))))
	mask := uint32(len(t.slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		i := uint32(slot>>32) >> t.shift
		for t.slots[i] != 0 {
			i = (i + 1) & mask
		}
		t.slots[i] = slot
	}
}

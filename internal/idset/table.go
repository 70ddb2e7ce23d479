package idset

import "math/bits"

// table is an open-addressed set that keeps its keys in order of hash, so
// that writing it out needs no sort.
type table struct {
	generation int64
	// A key lives at or after the slot that its top bits name. The last keys
	// run over the end instead of wrapping round.
	slots           []slot
	shift           uint8
	count, expected int
}

// slot is a Key in twelve bytes, as it is stored in a run.
type slot struct{ low, high, unit uint32 }

const slotSize = 12

func slotOf(k Key) slot     { return slot{uint32(k.Hash), uint32(k.Hash >> 32), k.Unit} }
func (s slot) hash() uint64 { return uint64(s.high)<<32 | uint64(s.low) }
func (s slot) key() Key     { return Key{s.hash(), s.unit} }

// touch reads each key's slot, and one that an insertion may push it to.
func (t *table) touch(keys []Key) (sum uint32) {
	for _, k := range keys {
		i := int(k.Hash >> t.shift)
		sum += t.slots[i].low + t.slots[min(i+3, len(t.slots)-1)].low
	}
	return sum
}

func (t *table) has(k Key) bool {
	for i := int(k.Hash >> t.shift); i < len(t.slots) && t.slots[i].low != 0; i++ {
		if t.slots[i] == slotOf(k) {
			return true
		}
	}
	return false
}

// add inserts a key that the table lacks.
func (t *table) add(k Key) {
	if t.count*3 >= len(t.slots)*2 {
		t.grow()
	}
	t.count++
	carried := slotOf(k)
	for i := int(k.Hash >> t.shift); i < len(t.slots); i++ {
		if s := &t.slots[i]; s.low == 0 {
			*s = carried
			return
		} else if s.hash() > carried.hash() {
			*s, carried = carried, *s
		}
	}
	t.slots = append(t.slots, carried)
}

func (t *table) grow() {
	const overrun = 256
	old, size := *t, 1024
	if old.slots != nil {
		size = max(2<<(64-old.shift), 1<<bits.Len(uint(t.expected*3/2)))
	}
	t.slots, t.count = make([]slot, size, size+overrun), 0
	t.shift = uint8(64 - bits.TrailingZeros(uint(size)))
	for k := range old.all {
		t.add(k)
	}
}

// all yields the keys in order of hash.
func (t *table) all(yield func(Key) bool) {
	for _, s := range t.slots {
		if s.low != 0 && !yield(s.key()) {
			return
		}
	}
}

package query

import (
	"math"
	"math/bits"

	"github.com/splitfold/splitfold/internal/segment"
)

// grouper numbers the combinations of a table's codes. A combination is a number
// with one digit for each column. Where there are few, that is the group's id.
// Elsewhere a hash table deals out ids, in stages if 64 bits cannot hold all digits.
type grouper struct {
	*scratch
	columns []*segment.Dim
	// dense is the number of combinations, if they serve as ids.
	dense int
	// rows is about how many are grouped at a time.
	rows   int
	stages []*stage
}

// stage has some of the digits, below the id that the stage before gave.
type stage struct {
	from, to int
	keys     []uint64 // by id
	slots    []uint32 // an id plus one
}

const maxDense = 1 << 22

// reset starts on other columns, of which about that many rows will be grouped at a time.
func (g *grouper) reset(columns []*segment.Dim, rows int) {
	g.columns, g.rows, g.dense, g.stages = columns, rows, 0, g.stages[:0]
	current, space := &stage{}, uint64(1)
	for i, c := range columns {
		if over, _ := bits.Mul64(space, uint64(c.Size)); over != 0 {
			g.stages, current, space = append(g.stages, current), &stage{from: i}, math.MaxUint32
		}
		current.to, space = i+1, space*uint64(c.Size)
	}
	if len(g.stages) == 0 && space <= uint64(min(max(2*rows, 16), maxDense)) {
		g.dense = int(space)
	} else {
		g.stages = append(g.stages, current)
	}
}

// size returns a number that is above every id so far.
func (g *grouper) size() int {
	if len(g.stages) == 0 {
		return g.dense
	}
	return len(g.stages[len(g.stages)-1].keys)
}

// group returns the id of each row, or nil if there can be only one.
func (g *grouper) group(f frame) []uint32 {
	ids, keys := g.ids[:f.len], g.keys[:f.len]
	switch {
	case g.dense == 1:
		return nil
	case g.dense > 1:
		started := false
		for _, c := range g.columns {
			if c.Size > 1 && started {
				addDigit(ids, g.codes(&c.Codes, f), uint32(c.Size))
			} else if c.Size > 1 {
				started = g.firstDigit(g.codes(&c.Codes, f))
			}
		}
		return ids
	}
	clear(keys)
	for i, s := range g.stages {
		for k := 0; i > 0 && k < len(keys); k++ {
			keys[k] = uint64(ids[k])
		}
		for _, c := range g.columns[s.from:s.to] {
			addDigit(keys, g.codes(&c.Codes, f), uint64(c.Size))
		}
		s.number(keys, ids)
	}
	return ids
}

func (g *grouper) firstDigit(codes segment.Packed) bool {
	widen(codes.U8, &g.ids)
	widen(codes.U16, &g.ids)
	copy(g.ids[:], codes.U32)
	return true
}

func addDigit[K uint32 | uint64](keys []K, codes segment.Packed, base K) {
	addCodes(keys, codes.U8, base)
	addCodes(keys, codes.U16, base)
	addCodes(keys, codes.U32, base)
}

func addCodes[K uint32 | uint64, T code](keys []K, codes []T, base K) {
	keys = keys[:len(codes)]
	for i, c := range codes {
		keys[i] = keys[i]*base + K(c)
	}
}

func (s *stage) number(keys []uint64, ids []uint32) {
	if need := 2 * (len(s.keys) + len(keys)); len(s.slots) < need {
		s.slots = make([]uint32, 1<<bits.Len(uint(need)))
		for id, key := range s.keys {
			*s.slot(key) = uint32(id + 1)
		}
	}
	for i, key := range keys {
		slot := s.slot(key)
		if *slot == 0 {
			s.keys = append(s.keys, key)
			*slot = uint32(len(s.keys))
		}
		ids[i] = *slot - 1
	}
}

func (s *stage) slot(key uint64) *uint32 {
	mask := uint64(len(s.slots) - 1)
	for i := (key ^ key>>29) * 0x9e3779b97f4a7c15 >> 32; ; i++ {
		if slot := &s.slots[i&mask]; *slot == 0 || s.keys[*slot-1] == key {
			return slot
		}
	}
}

// decode fills in the codes of an id's combination.
func (g *grouper) decode(id uint32, codes []uint32) {
	key := uint64(id)
	digits := func(from, to int) {
		for i := to - 1; i >= from; i-- {
			size := uint64(g.columns[i].Size)
			codes[i], key = uint32(key%size), key/size
		}
	}
	if len(g.stages) == 0 && len(codes) > 0 {
		digits(1, len(codes))
		codes[0] = uint32(key)
	}
	for i := len(g.stages) - 1; i >= 0; i-- {
		key = g.stages[i].keys[key]
		digits(g.stages[i].from, g.stages[i].to)
	}
}

// forget lets ids be dealt out anew.
func (g *grouper) forget() {
	for _, s := range g.stages {
		if len(s.slots) > 64*(len(s.keys)+1) {
			s.slots = nil
		}
		clear(s.slots)
		s.keys = s.keys[:0]
	}
}

func (g *grouper) bytes() (n int) {
	for _, s := range g.stages {
		n += 8*cap(s.keys) + 4*len(s.slots)
	}
	return n
}

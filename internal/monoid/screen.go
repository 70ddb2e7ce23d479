package monoid

import "math"

// Screen tells, far more quickly than adding them would, the hashes that a Uniques
// has no use for. It stays true while that grows. The zero value passes all.
type Screen struct{ registers [1 << precision]uint8 }

// Follow makes the screen that of a Uniques as it is now.
func (s *Screen) Follow(u *Uniques) {
	if u.dense == nil {
		clear(s.registers[:])
		return
	}
	copy(s.registers[:], u.registers())
}

// Passes reports whether adding a hash may change anything.
func (s *Screen) Passes(hash uint64) bool {
	return hash<<precision <= math.MaxUint64>>(s.registers[hash>>(64-precision)]&63)
}

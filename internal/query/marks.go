package query

import (
	"math/bits"
	"unsafe"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/monoid"
)

// marks counts the distinct values of a large dictionary for a few groups. A row only
// marks its code for its group. The dictionary is then read once, in its own order,
// and most of its hashes are too common to change a sketch that is already full.
type marks struct {
	*scratch
	of     *mapped
	groups []uint16
	// screens are by id.
	screens []monoid.Screen
}

const markedGroups = 16

func bindMarks(w *worker, of *mapped, last kernel) kernel {
	k, ok := last.(*marks)
	if !ok {
		k = &marks{scratch: w.scratch}
	}
	k.of, k.groups = of, grown(k.groups, of.column.Size)
	return k
}

func (k *marks) add(f frame, ids []uint32, _ int) error {
	codes, groups := k.wide(&k.of.column.Codes, f), k.groups
	if ids == nil {
		for _, code := range codes {
			groups[code] = 1
		}
	}
	codes = codes[:len(ids)]
	for i, id := range ids {
		groups[codes[i]] |= 1 << (id % markedGroups)
	}
	return nil
}

// sighting is a value's hash, and the groups that have yet to count it.
type sighting struct {
	hash   uint64
	groups uint16
}

func (k *marks) flush(into cells, from, to, _ []uint32) {
	const batch, codesPerScreen = 512, 1 << 16
	if len(from) == 0 {
		return
	}
	var sketches [markedGroups]*monoid.Uniques
	for i, id := range from {
		sketches[id], k.screens = into.at(to[i]).(*monoid.Uniques), grown(k.screens, int(id)+1)
	}
	var hashes []uint64
	seen, marked := make([]sighting, 0, batch), k.groups[:k.of.column.Size]
	for code, groups := range marked {
		for i := 0; code%codesPerScreen == 0 && i < len(from); i++ {
			k.screens[from[i]].Follow(sketches[from[i]])
		}
		if groups == 0 {
			continue
		}
		if entry := k.of.storedString(uint32(code)); entry != nil {
			seen = append(seen, sighting{monoid.HashUnique(entry[1:]), groups})
		} else {
			hashes = k.of.appendHashes(hashes[:0], uint32(code))
			for _, hash := range hashes {
				seen = append(seen, sighting{hash, groups})
			}
		}
		if len(seen) >= batch {
			k.count(seen, &sketches)
			seen = seen[:0]
		}
	}
	k.count(seen, &sketches)
	clear(marked)
}

// count offers each sighting to one of its groups, until none has any left. A loop over
// each one's groups would end where no processor can foresee.
func (k *marks) count(seen []sighting, sketches *[markedGroups]*monoid.Uniques) {
	for screens := k.screens; len(seen) > 0; {
		n := 0
		for _, s := range seen {
			if id := bits.TrailingZeros16(s.groups); screens[id].Passes(s.hash) {
				sketches[id].AddHash(s.hash)
			}
			s.groups &= s.groups - 1
			seen[n] = s
			n += branchless.OneIf(s.groups != 0)
		}
		seen = seen[:n]
	}
}

func (k *marks) bytes() int {
	return 2*cap(k.groups) + len(k.screens)*int(unsafe.Sizeof(monoid.Screen{}))
}

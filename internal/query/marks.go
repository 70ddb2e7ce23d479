package query

import (
	"math/bits"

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
	for i, code := range k.wide(&k.of.column.Codes, f) {
		k.groups[code] |= 1 << (idAt(ids, i) % markedGroups)
	}
	return nil
}

func (k *marks) flush(into cells, from, to, _ []uint32) {
	var sketches [markedGroups]*monoid.Uniques
	var limit uint64
	for i, id := range from {
		sketches[id] = into.at(to[i]).(*monoid.Uniques)
		limit = max(limit, sketches[id].Limit())
	}
	var hashes []uint64
	for code, groups := range k.groups[:k.of.column.Size*branchless.OneIf(len(from) > 0)] {
		if groups == 0 {
			continue
		}
		if entry := k.of.storedString(uint32(code)); entry != nil {
			hashes = append(hashes[:0], monoid.HashUnique(entry[1:]))
		} else {
			hashes = k.of.appendHashes(hashes[:0], uint32(code))
		}
		for _, hash := range hashes {
			for rest := groups; monoid.Rest(hash) <= limit && rest != 0; rest &= rest - 1 {
				sketches[bits.TrailingZeros16(rest)].AddHash(hash)
			}
		}
		k.groups[code] = 0
	}
}

func (k *marks) bytes() int { return 2 * cap(k.groups) }

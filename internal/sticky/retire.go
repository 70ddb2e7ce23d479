package sticky

import "github.com/splitfold/splitfold/schemas"

// removedAtOnce bounds the entries that one proposal removes, so that the next need not wait long.
const removedAtOnce = 4096

// retirement is an experiment that takes no more units, and how far this table has got in
// removing its entries: all before an ordinal of a kind, clusters first.
//
// The refusal is what keeps a server with old definitions from giving a unit a second variant.
// No verdict depends on which entries are left, so owners need not remove the same ones.
type retirement struct {
	kind    int
	ordinal uint32
}

func (t *Table) markRetired(experiment uint32) (isNew bool) {
	if isNew = t.retired[experiment] == nil; isNew {
		t.retired[experiment] = &retirement{kind: int(ClusterKind)}
	}
	return isNew
}

func (t *Table) retire(dst []Record, offset int64, experiment uint32) []Record {
	if t.markRetired(experiment) {
		dst = append(dst, Record{Key: appendUints([]byte{retired}, uint64(experiment)), Value: value(offset)})
	}
	at := t.retired[experiment]
	if at.kind < 0 { // A stale owner may have repeated some.
		*at = retirement{kind: int(ClusterKind)}
	}
	for most := len(dst) + removedAtOnce; at.kind >= 0 && len(dst) < most; {
		if int(at.ordinal) == t.units[at.kind].Len() {
			at.kind, at.ordinal = at.kind-1, 0
			continue
		}
		if unit := (Unit{schemas.UnitKind(at.kind), t.units[at.kind].At(at.ordinal)}); t.removeAt(unit.Kind, at.ordinal, experiment) {
			dst = append(dst, Record{Key: unit.Key(experiment)})
		}
		at.ordinal++
	}
	return dst
}

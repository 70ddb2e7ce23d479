package sticky

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// Erasure says that a user's entries from before an offset of proposals are void.
// Its record is followed by one without a value for each of them, with which
// compaction removes the id from the topic.
type Erasure struct {
	Offset int64
	// Time is in seconds since the epoch.
	Time int64
}

func (e Erasure) record(hash uint64) Record {
	return Record{Key: binary.LittleEndian.AppendUint64([]byte{erasure}, hash), Value: appendUints(value(e.Offset), uint64(e.Time))}
}

// Erasures returns the last erasure of each user, by the XXH3 of the id. The caller must not change it.
func (t *Table) Erasures() map[uint64]Erasure { return t.erasures }

func (t *Table) erasureOf(unit Unit) (Erasure, bool) {
	if len(t.erasures) == 0 || unit.Kind != schemas.UserUnit {
		return Erasure{}, false
	}
	e, ok := t.erasures[xxh3.Hash(unit.ID)]
	return e, ok
}

func (t *Table) erase(dst []Record, offset int64, p *Proposal) []Record {
	hash := xxh3.Hash(p.ID)
	t.erasures[hash] = Erasure{Offset: offset, Time: p.Erased}
	dst = append(dst, t.erasures[hash].record(hash))
	for _, arm := range t.Held(nil, p.Unit) {
		t.remove(p.Unit, arm.Experiment)
		dst = append(dst, Record{Key: p.Key(arm.Experiment)})
	}
	return dst
}

// applyRemoval takes in a record without a value. One that comes when the table has
// moved on from its erasure is a stale writer's, and the entry may be a new one.
func (t *Table) applyRemoval(key []byte) error {
	if len(key) == 0 {
		return wire.ErrCorrupt
	}
	experiment, size := binary.Uvarint(key[1:])
	if size <= 0 || key[0] > byte(ClusterKind) {
		return wire.ErrCorrupt
	}
	unit := Unit{schemas.UnitKind(key[0]), key[1+size:]}
	if e, ok := t.erasureOf(unit); (ok && t.Next <= e.Offset) || t.retired[uint32(experiment)] != nil {
		t.remove(unit, uint32(experiment))
	}
	return nil
}

// remove takes an arm away, and frees its place under a cap.
func (t *Table) remove(unit Unit, experiment uint32) {
	if ordinal, ok := t.units[unit.Kind].Find(unit.ID); ok {
		t.removeAt(unit.Kind, ordinal, experiment)
	}
}

func (t *Table) removeAt(kind schemas.UnitKind, ordinal, experiment uint32) (had bool) {
	start := t.starts[kind][ordinal]
	kept := slices.DeleteFunc(t.list(start), func(number uint32) bool { return t.arms[number].Experiment == experiment })
	if had = int(t.held[start]) > len(kept); had && kind != ClusterKind {
		t.account(experiment).Used--
	}
	t.held[start] = uint32(len(kept))
	return had
}

package shard

import (
	"bytes"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/schemas"
)

// ofImport, in place of a grave's time, makes it that of an import which was undone. Its hash
// is then that of the import's id, without the seed, which a reader of rows does not have.
const ofImport = math.MinInt64

func (y *graveyard) undid(id []byte) bool {
	return len(y.imports) > 0 && len(id) > 0 && y.imports[xxh3.Hash128(id)]
}

// Undo takes the rows of an import out of the shard, as an erasure does a user's, and
// refuses any that are yet to come. Their ids are free again, and a unit that had no
// other rows is no longer active. It returns the undo to send on facts, if one is due.
// After an error the store must be closed.
func (s *Store) Undo(id string) (*schemas.Undo, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.yard.undid([]byte(id)) {
		// It is repeated after a crash, and the sinks may not have heard of it.
		return &schemas.Undo{Import: id, From: schemas.Earliest, Through: schemas.Latest}, nil
	}
	s.mu.Lock()
	snapshot := s.current()
	s.mu.Unlock()
	g := grave{hash: xxh3.HashString128(id), through: ofImport}
	q, found := newSearch(s.seed, []grave{g}), map[*segment.Block][]uint32{}
	undo := &schemas.Undo{Import: id, From: math.MaxInt64, Through: math.MinInt64}
	var units [schemas.UnitKinds]bitset.Pages
	if snapshot.Horizon != 0 { // The warehouse has rows that the shard has dropped.
		undo.From, undo.Through = schemas.Earliest, snapshot.Horizon
	}
	for b := range snapshot.All() {
		found[b] = q.rows(b)
		for _, row := range found[b] {
			s.erased[b.Filing.Unit()].Add(b.Units[row])
			units[b.Filing.Unit()].Add(b.Units[row])
			undo.From, undo.Through = min(undo.From, b.Times[row]), max(undo.Through, b.Times[row])
		}
		if err := s.releaseIDs(snapshot, b, found[b], []byte(id+"-")); err != nil {
			return nil, err
		}
	}
	if s.bury(nil, g, func(b *segment.Block) []uint32 { return found[b] }); undo.From > undo.Through {
		return nil, s.Err() // No row has gone to facts.
	}
	s.deactivate(&units)
	if err := s.Err(); err != nil {
		return nil, err
	}
	return undo, nil
}

// releaseIDs lets the ids of some rows count again. Those that were derived from
// the import's own id cannot come again, so nothing need be stored for them.
func (s *Store) releaseIDs(snapshot *Snapshot, b *segment.Block, rows []uint32, derived []byte) error {
	if len(rows) == 0 {
		return nil
	}
	ids, err := b.IDs()
	kind, name := b.Filing.Unit(), []byte(b.Name)
	for i := 0; i < len(rows) && err == nil; i++ {
		if id, unit := ids.At(rows[i]), b.Units[rows[i]]; len(id) > 0 && !bytes.HasPrefix(id, derived) {
			err = s.ids.Release(s.keyOf(b.Kind, kind, unit, snapshot.Units[kind].At(unit), name, id))
		}
	}
	return err
}

// deactivate tells the profiles which of some units have no row left.
func (s *Store) deactivate(units *[schemas.UnitKinds]bitset.Pages) {
	s.mu.Lock()
	snapshot := s.current()
	s.mu.Unlock()
	var active [schemas.UnitKinds]bitset.Pages
	for b := range snapshot.All() {
		kind := b.Filing.Unit()
		for row, unit := range b.Units {
			if units[kind].Has(unit) && !active[kind].Has(unit) && !b.Hides(row) {
				active[kind].Add(unit)
			}
		}
	}
	for kind := range units {
		s.profiles[kind].Deactivate(units[kind], active[kind])
	}
}

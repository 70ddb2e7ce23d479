package shard

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/idset"
	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/schemas"
)

// ErrFull reports a shard whose ids no longer fit its dictionary.
var ErrFull = errors.New("the shard holds 4 GiB of unit ids, which is its limit; the installation needs more shards")

// changeCost is about what a change to a profile takes to store, beside its edits.
const changeCost = 16

// maxUnitBytes bounds a shard's ids of one kind.
const maxUnitBytes = math.MaxUint32

func (s *Store) hasRoom(bytes int) bool {
	return max(len(s.units[0].Data), len(s.units[1].Data))+bytes <= maxUnitBytes
}

// Apply takes in the batch at an offset, and returns the events and exposures that
// were new. After an error the store must be closed.
func (s *Store) Apply(offset int64, arrived time.Time, b *schemas.Batch) (kept []int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.Err(); err != nil {
		return nil, err
	}
	if kept, err = s.applyRows(offset, arrived, b); err == nil {
		err = s.applyProfiles(b, kept, arrived)
	}
	return slices.DeleteFunc(kept, func(i int) bool { return b.Kinds[i] == schemas.Profile }), err
}

// applyRows returns the rows that were new, and leaves their ordinals in the scratch.
func (s *Store) applyRows(offset int64, arrived time.Time, b *schemas.Batch) (kept []int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hasRoom(b.Size()) {
		return nil, ErrFull
	}
	if arrived.After(s.progress.Clock) {
		s.progress.Clock = arrived.UTC()
		s.ids.Advance(arrived)
	}
	s.snapshot, s.progress.Offset = nil, offset+1
	rows := s.unseen(b)
	if len(s.yard.graves) > 0 {
		if rows, err = s.admitted(b, rows); err != nil {
			return nil, err
		}
	}
	kept, s.ordinals = rows[:0], s.ordinals[:0]
	for some := range slices.Chunk(rows, intern.Together) {
		if kept, err = s.identify(b, some, kept); err != nil {
			return nil, err
		}
	}
	var record schemas.Record
	for k, i := range kept {
		if b.Record(i, &record); b.Kinds[i] == schemas.Profile {
			s.openSize += changeCost + len(record.Properties)
		} else {
			s.openSize += s.block(b.Kinds[i], b.Filings[i], record.Name).Append(s.ordinals[k], &record)
		}
	}
	return kept, nil
}

// Skip moves past a record of the partition that holds no rows.
func (s *Store) Skip(offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.snapshot, s.progress.Offset = nil, offset+1
}

// unseen returns the rows that are not replays. intake sends each partition's
// rows in order and without gaps, so one position for each tells them apart.
func (s *Store) unseen(b *schemas.Batch) []int {
	rows := make([]int, 0, b.Len())
	for i := range b.Len() {
		at := Source{Offset: b.Offsets[i], Row: 2*int64(b.Indexes[i]) + 1}
		if b.Filings[i] == schemas.Alias {
			at.Row++
		}
		if last := s.progress.last(b.Kinds[i], b.Partitions[i]); at.after(*last) {
			*last, rows = at, append(rows, i)
		}
	}
	return rows
}

func (s Source) after(last Source) bool {
	return s.Offset > last.Offset || (s.Offset == last.Offset && s.Row > last.Row)
}

// last returns the position kept for a partition.
func (p *Progress) last(kind schemas.Kind, partition int32) *Source {
	if sources := p.Sources[kind]; int(partition) < len(sources) {
		return &sources[partition]
	}
	return p.other(kind, partition)
}

// other returns the position kept for a partition that is new, or of an input.
func (p *Progress) other(kind schemas.Kind, partition int32) *Source {
	if partition < schemas.InputPartitions {
		p.Sources[kind] = append(p.Sources[kind], make([]Source, int(partition)+1-len(p.Sources[kind]))...)
		return &p.Sources[kind][partition]
	}
	if p.Inputs == nil {
		p.Inputs = map[int32]*Source{}
	}
	if p.Inputs[partition] == nil {
		p.Inputs[partition] = new(Source)
	}
	return p.Inputs[partition]
}

// identify appends the rows that repeat no id to kept, and their ordinals to the scratch.
// Each table is touched in a loop of its own first, so that the cache misses overlap.
func (s *Store) identify(b *schemas.Batch, rows, kept []int) ([]int, error) {
	var hashes, ordinals [intern.Together]uint32
	var keys [intern.Together]idset.Key
	var used [schemas.UnitKinds]bool
	for k, i := range rows {
		hashes[k], used[b.Filings[i].Unit()] = intern.Hash(b.UnitID(i)), true
	}
	for kind := range s.units {
		if used[kind] {
			s.units[kind].Prefetch(hashes[:len(rows)])
		}
	}
	for k, i := range rows {
		kind, unit := b.Filings[i].Unit(), b.UnitID(i)
		if ordinals[k] = s.units[kind].AddHashed(unit, hashes[k]); hasID(b, i) {
			keys[k] = s.keyOf(b.Kinds[i], kind, ordinals[k], unit, b.Names.At(i), b.IDs.At(i))
		}
	}
	s.ids.Prefetch(keys[:len(rows)])
	for k, i := range rows {
		if hasID(b, i) {
			if isNew, err := s.ids.Add(keys[k], len(b.Imports.At(i)) > 0); err != nil {
				return nil, err
			} else if !isNew {
				continue
			}
		}
		kept, s.ordinals = append(kept, i), append(s.ordinals, ordinals[k])
	}
	return kept, nil
}

func hasID(b *schemas.Batch, i int) bool {
	return len(b.IDs.At(i)) > 0 && b.Kinds[i] != schemas.Profile
}

// keyOf returns what the id of a record is remembered by.
func (s *Store) keyOf(of schemas.Kind, kind schemas.UnitKind, ordinal uint32, unit, name, id []byte) idset.Key {
	if g, _ := s.graveOf(unit); g.ordinal > 0 && kind == schemas.UserUnit {
		ordinal = g.ordinal - 1 // The ids from before the erasure still count as seen.
	}
	// An id is scoped by its unit, and an exposure's by its experiment too.
	// The hash leaves the ordinal out, because a reshard gives the unit another.
	scope := xxh3.HashSeed(unit, s.seed)
	if of == schemas.Exposure {
		scope = xxh3.HashSeed(name, scope)
	}
	return idset.Key{Hash: xxh3.HashSeed(id, scope), Unit: ordinal<<1 | uint32(kind)}
}

func (s *Store) block(kind schemas.Kind, filing schemas.Filing, name []byte) *openBlock {
	slot := &s.lately[(intern.Hash(name)+uint32(filing))%uint32(len(s.lately))]
	if b := *slot; b != nil && b.key.Name == string(name) && b.key.Kind == kind && b.key.Filing == filing {
		return b
	}
	if *slot = s.open[segment.Key{Kind: kind, Filing: filing, Name: string(name)}]; *slot == nil {
		const blockCost = 2048
		key := segment.Key{Kind: kind, Filing: filing, Name: string(name)}
		*slot = &openBlock{Builder: segment.NewBuilder(key), key: key}
		(*slot).Expect(s.expected[key])
		s.open[key] = *slot
		s.openSize += blockCost
	}
	return *slot
}

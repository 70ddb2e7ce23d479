package shard

import (
	"cmp"
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// gravesFormat's body is a row of graves.
var gravesFormat = wire.Format{Magic: "SFGR", Version: 1}

// grave is what stays of an erased user, or of an import that was undone, in every shard.
//
// An erasure hides the user's rows at once. Once a manifest covers it, and with
// it the rollup windows that it made owed, compaction leaves those rows out.
type grave struct {
	// hash is that of the user_id, with the store's seed.
	hash xxh3.Uint128
	// through is the time up to which the user's records are refused.
	through int64
	// ordinal is the user's plus one, or 0 if it had none here. It is never used again.
	ordinal uint32
}

// graveyard is all of a shard's graves.
type graveyard struct {
	// graves are in order of erasure. Files hold the first saved of them.
	graves []grave
	saved  int
	// byHash has each user's latest time and first ordinal.
	byHash map[xxh3.Uint128]grave
	dead   int
	// imports has the hashes of those that were undone.
	imports map[xxh3.Uint128]bool
}

func (y *graveyard) add(g grave) {
	if y.graves = append(y.graves, g); g.ordinal > 0 {
		y.dead++
	}
	if g.through == ofImport {
		if y.imports == nil {
			y.imports = map[xxh3.Uint128]bool{}
		}
		y.imports[g.hash] = true
		return
	}
	if before, ok := y.byHash[g.hash]; ok {
		if g.through = max(g.through, before.through); before.ordinal > 0 {
			g.ordinal = before.ordinal
		}
	} else if y.byHash == nil {
		y.byHash = map[xxh3.Uint128]grave{}
	}
	y.byHash[g.hash] = g
}

func (y *graveyard) read(content []byte) error {
	body, err := gravesFormat.Body(content)
	if err != nil {
		return err
	}
	r := wire.NewReader(body)
	for r.More() {
		y.add(grave{hash: xxh3.Uint128{Lo: r.Fixed(), Hi: r.Fixed()}, through: r.Int(), ordinal: uint32(r.Uint())})
	}
	y.saved = len(y.graves)
	return r.Close()
}

func writeGraves(out io.Writer, graves []grave) error {
	w := gravesFormat.NewWriter(out)
	for _, g := range graves {
		hash := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, g.hash.Lo), g.hash.Hi)
		w.Put(binary.AppendUvarint(binary.AppendVarint(hash, g.through), uint64(g.ordinal)))
	}
	return w.Close()
}

func (s *Store) graveOf(user []byte) (grave, bool) {
	if len(s.yard.byHash) == 0 || len(user) == 0 {
		return grave{}, false
	}
	g, ok := s.yard.byHash[xxh3.Hash128Seed(user, s.seed)]
	return g, ok
}

// gone reports whether a user was erased, and has had no record since.
func (s *Store) gone(user []byte) bool {
	if _, erased := s.graveOf(user); !erased {
		return false
	}
	_, back := s.units[schemas.UserUnit].Find(user)
	return !back
}

// refuses reports whether a row is from before its user's erasure, or of an undone import.
// The time of an imported row may be the import's own, so an import brings nobody back.
// Only the user's own shard knows of a return, so every shard refuses the alias of such a row.
func (s *Store) refuses(b *schemas.Batch, i int) bool {
	user, id := b.UserIDs.At(i), b.Imports.At(i)
	if g, erased := s.graveOf(user); erased && (b.Times[i] <= g.through || len(id) > 0 && (b.Filings[i] == schemas.Alias || s.gone(user))) {
		return true
	}
	return s.yard.undid(id)
}

// admitted leaves out the rows that the shard refuses, and an erased user's repeated
// ids. Those must go before units are numbered, which would store the user's id again.
func (s *Store) admitted(b *schemas.Batch, rows []int) ([]int, error) {
	kept := rows[:0]
	for _, i := range rows {
		user, dropped := b.UserIDs.At(i), s.refuses(b, i)
		if !dropped && b.Filings[i] == schemas.ByUser && b.Kinds[i] != schemas.Profile && len(b.IDs.At(i)) > 0 {
			if g, _ := s.graveOf(user); g.ordinal > 0 {
				var err error
				if dropped, err = s.ids.Has(s.keyOf(b.Kinds[i], schemas.UserUnit, g.ordinal-1, user, b.Names.At(i), b.IDs.At(i))); err != nil {
					return nil, err
				}
			}
		}
		if !dropped {
			kept = append(kept, i)
		}
	}
	return kept, nil
}

// search finds the rows of some graves' users and imports.
type search struct {
	seed     uint64
	ordinals bitset.Pages
	through  map[xxh3.Uint128]int64
	imports  map[xxh3.Uint128]bool
}

func newSearch(seed uint64, graves []grave) *search {
	q := &search{seed: seed, ordinals: ordinalsOf(graves), through: map[xxh3.Uint128]int64{}, imports: map[xxh3.Uint128]bool{}}
	for _, g := range graves {
		if before, ok := q.through[g.hash]; g.through == ofImport {
			q.imports[g.hash] = true
		} else if !ok || g.through > before {
			q.through[g.hash] = g.through
		}
	}
	return q
}

func ordinalsOf(graves []grave) (ordinals bitset.Pages) {
	for _, g := range graves {
		if g.ordinal > 0 {
			ordinals.Add(g.ordinal - 1)
		}
	}
	return ordinals
}

// rows returns those of a block that are not hidden yet.
func (q *search) rows(b *segment.Block) (rows []uint32) {
	if len(q.imports) > 0 {
		segment.ImportRows(b, func(id []byte) bool { return q.imports[xxh3.Hash128(id)] }, func(row int) {
			if !b.Hides(row) {
				rows = append(rows, uint32(row))
			}
		})
	}
	if len(q.through) == 0 {
		return rows
	}
	for row := 0; b.Filing == schemas.ByUser && q.ordinals != nil && row < b.Len(); row++ {
		if q.ordinals.Has(b.Units[row]) && !b.Hides(row) {
			rows = append(rows, uint32(row))
		}
	}
	segment.AliasRows(b, func(user []byte) (int64, bool) {
		through, ok := q.through[xxh3.Hash128Seed(user, q.seed)]
		return through, ok
	}, func(row int, through int64) {
		if b.Times[row] <= through && !b.Hides(row) {
			rows = append(rows, uint32(row))
		}
	})
	return rows
}

// hiding returns some blocks with more rows hidden, and whether there were any.
func hiding(blocks []*segment.Block, rowsOf func(*segment.Block) []uint32) (_ []*segment.Block, found bool) {
	blocks = slices.Clone(blocks)
	for i, b := range blocks {
		if rows := rowsOf(b); len(rows) > 0 {
			blocks[i], found = b.Hiding(rows), true
		}
	}
	return blocks, found
}

// veil is a sealed segment as readers see it, while it stores rows of erased users.
type veil struct {
	blocks []*segment.Block
	// since is the number of the first grave among them, or of one before.
	since int
}

func (s *Store) blocksOf(f *segment.File) []*segment.Block {
	if v := s.veils[f.Name]; v != nil {
		return v.blocks
	}
	return f.Blocks
}

// veilsFor hides, in segments that are new to the store, the rows of the graves from one on.
func (s *Store) veilsFor(files []*segment.File, from int) map[string]*veil {
	veils, q := map[string]*veil{}, newSearch(s.seed, s.yard.graves[from:])
	for _, f := range files {
		if blocks, found := hiding(f.Blocks, q.rows); found {
			veils[f.Name] = &veil{blocks: blocks, since: from}
		}
	}
	return veils
}

// nextPurge returns a segment with rows of an erasure that a hand-off has covered, if there is one.
func (s *Store) nextPurge() []File {
	for _, f := range s.files {
		if v := s.veils[f.Name]; v != nil && v.since < s.yard.saved {
			return []File{f}
		}
	}
	return nil
}

// Purging reports whether a compaction is due for the sake of an erasure.
func (s *Store) Purging() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nextPurge() != nil
}

// Erase takes a user out of the shard, and the user's aliases. If it hid rows that
// have gone to facts, it returns the erasure to send after them.
func (s *Store) Erase(e schemas.Erasure) *schemas.Erasure {
	s.writing.Lock()
	defer s.writing.Unlock()
	user := []byte(e.UserID)
	g := grave{hash: xxh3.Hash128Seed(user, s.seed), through: math.MaxInt64}
	s.mu.Lock()
	ordinal, known := s.units[schemas.UserUnit].Find(user)
	snapshot := s.current()
	s.mu.Unlock()
	if known {
		g.ordinal = ordinal + 1
		s.profiles[schemas.UserUnit].Erase(ordinal)
	}
	// Through covers the rows that were there when the erasure was asked for. It must reach any that came since.
	q, found := newSearch(s.seed, []grave{g}), map[*segment.Block][]uint32{}
	var aliases [schemas.UnitKinds]bitset.Pages
	e.From = math.MaxInt64
	for b := range snapshot.All() {
		found[b] = q.rows(b)
		for _, row := range found[b] {
			s.erased[b.Filing.Unit()].Add(b.Units[row])
			if e.Through = max(e.Through, b.Times[row]); b.Filing == schemas.ByUser {
				e.From = min(e.From, b.Times[row])
			} else {
				aliases[schemas.AnonymousUnit].Add(b.Units[row])
			}
		}
	}
	g.through = e.Through
	if s.bury(user, g, func(b *segment.Block) []uint32 { return found[b] }); aliases[schemas.AnonymousUnit] != nil {
		s.deactivate(&aliases)
	}
	if known && snapshot.Horizon != 0 {
		e.From = schemas.Earliest // The warehouse has rows that the shard has dropped.
	}
	if e.From == math.MaxInt64 || s.Err() != nil {
		return nil
	}
	return &e
}

func (s *Store) bury(user []byte, g grave, rowsOf func(*segment.Block) []uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.yard.add(g); user != nil {
		s.units[schemas.UserUnit].Forget(user)
	}
	s.frozen, _ = hiding(s.frozen, rowsOf)
	for _, f := range s.sealed {
		if blocks, found := hiding(s.blocksOf(f), rowsOf); found {
			s.veils[f.Name] = &veil{blocks: blocks, since: cmp.Or(s.veils[f.Name], &veil{since: len(s.yard.graves) - 1}).since}
		}
	}
	for _, block := range s.open {
		if rows := rowsOf(block.Snapshot()); len(rows) > 0 {
			block.Hide(rows)
		}
	}
	s.snapshot = nil
}

package shard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/idset"
	"github.com/splitfold/splitfold/internal/profile"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// Stored is a shard as a hand-off left it.
type Stored struct {
	Storage  Storage
	Files    []File
	Progress Progress
}

// Reshard deals the units of some shards out to new ones, with their rows, profiles and
// remembered ids. It holds one old shard in memory at a time, and stores some files that
// it does not list.
//
// A new shard's position in a source is the furthest of the old ones'. So no row before
// that may still be on its way to any of them.
func Reshard(ctx context.Context, from []Stored, to []Storage, seed uint64) ([]Stored, error) {
	d := &deal{seed: seed, tombs: map[xxh3.Uint128]uint32{}}
	progress, err := joinProgress(from)
	if err == nil {
		err = d.joinGraves(ctx, from)
	}
	if err != nil {
		return nil, err
	}
	progress.Purged = len(d.graves)
	for _, storage := range to {
		h := &heir{Stored: Stored{Storage: storage, Progress: progress.clone()}, runs: map[int64][]File{}}
		for range d.tombs {
			h.number(schemas.UserUnit, nil)
		}
		d.heirs = append(d.heirs, h)
	}
	for number, old := range from {
		if err := d.take(ctx, old); err != nil {
			return nil, fmt.Errorf("shard %d: %w", number, err)
		}
	}
	var shards []Stored
	for _, h := range d.heirs {
		if err := h.finish(ctx, d.graves); err != nil {
			return nil, err
		}
		shards = append(shards, h.Stored)
	}
	return shards, nil
}

func joinProgress(from []Stored) (Progress, error) {
	joined := Progress{Audiences: from[0].Progress.Audiences}
	advance := func(last *Source, at Source) {
		if at.after(*last) {
			*last = at
		}
	}
	for _, old := range from {
		p := old.Progress
		if p.Audiences != joined.Audiences {
			return joined, errors.New("the shards follow different plans of audiences")
		}
		joined.Horizon, joined.Dropped = max(joined.Horizon, p.Horizon), max(joined.Dropped, p.Dropped)
		if p.Clock.After(joined.Clock) {
			joined.Clock = p.Clock
		}
		for kind, sources := range p.Sources {
			for partition := len(sources) - 1; partition >= 0; partition-- {
				advance(joined.last(schemas.Kind(kind), int32(partition)), sources[partition])
			}
		}
		for partition, at := range p.Inputs {
			advance(joined.last(schemas.Event, partition), *at)
		}
	}
	return joined, nil
}

// deal is one Reshard.
type deal struct {
	seed   uint64
	graves []grave
	// tombs gives the retired ordinal of each erased user that had one. Nothing says which
	// shard such a user would now be in, so it has that ordinal, and its ids, in all of them.
	tombs map[xxh3.Uint128]uint32
	heirs []*heir
}

func (d *deal) joinGraves(ctx context.Context, from []Stored) error {
	var all graveyard
	undone := map[xxh3.Uint128]int{}
	for _, old := range from {
		var yard graveyard
		for _, file := range ofType(old.Files, GravesFile) {
			if err := readFiles(ctx, old.Storage, []File{file}, func(contents [][]byte) error { return yard.read(contents[0]) }); err != nil {
				return fmt.Errorf("%s: %w", file.Name, err)
			}
		}
		for _, g := range yard.byHash {
			all.add(g)
		}
		for hash := range yard.imports {
			// An undo that has not reached every shard is sent again, and must find its rows.
			if undone[hash]++; undone[hash] == len(from) {
				d.graves = append(d.graves, grave{hash: hash, through: ofImport})
			}
		}
		all.graves = nil
	}
	for _, g := range all.byHash {
		if g.ordinal > 0 {
			ordinal := uint32(len(d.tombs))
			d.tombs[g.hash], g.ordinal = ordinal, ordinal+1
		}
		d.graves = append(d.graves, g)
	}
	return nil
}

func ofType(files []File, fileType string) []File {
	return slices.DeleteFunc(slices.Clone(files), func(f File) bool { return f.Type != fileType })
}

// place is where a unit goes.
type place struct {
	heir    int32
	ordinal uint32
}

// The heirs of erased users.
const nowhere, everywhere = -1, -2

type places [schemas.UnitKinds][]place

func (d *deal) take(ctx context.Context, old Stored) error {
	s, err := Load(ctx, old.Storage, slices.DeleteFunc(slices.Clone(old.Files), func(f File) bool { return f.Type == IDsFile }), old.Progress, d.seed)
	if err != nil {
		return err
	}
	defer s.Close()
	at, err := d.takeUnits(ctx, s)
	if err != nil {
		return err
	}
	units := s.bare().Units
	for i, file := range ofType(old.Files, SegmentFile) { // Load opens them in this order.
		if err := errors.Join(d.takeRows(ctx, file, s.blocksOf(s.sealed[i]), &units, at), ctx.Err()); err != nil {
			return err
		}
		s.sealed[i].Shed()
	}
	return d.takeIDs(ctx, old, at)
}

func (d *deal) takeUnits(ctx context.Context, s *Store) (*places, error) {
	at := new(places)
	for kind := range schemas.UnitKinds {
		at[kind] = make([]place, s.units[kind].Len())
		for ordinal := range uint32(len(at[kind])) {
			p, id := place{heir: nowhere}, s.units[kind].At(ordinal)
			if len(id) > 0 {
				p.heir = int32(schemas.ShardOf(id, len(d.heirs)))
				h := d.heirs[p.heir]
				if p.ordinal = h.number(kind, id); h.bytes[kind] > maxUnitBytes {
					return nil, ErrFull
				}
				h.profiles[kind].Copy(p.ordinal, &s.profiles[kind], ordinal)
			}
			at[kind][ordinal] = p
		}
	}
	for hash, g := range s.yard.byHash {
		if g.ordinal > 0 {
			at[schemas.UserUnit][g.ordinal-1] = place{everywhere, d.tombs[hash]}
		}
	}
	for _, h := range d.heirs {
		if err := h.putUnits(ctx, false); err != nil {
			return nil, err
		}
	}
	return at, nil
}

func (d *deal) takeRows(ctx context.Context, file File, blocks []*segment.Block, units *segment.Units, at *places) error {
	dealt := make([][]*segment.Block, len(d.heirs))
	for _, b := range blocks {
		builders, row := make([]*segment.Builder, len(d.heirs)), -1
		if err := b.Records(units, func(r *schemas.Record) error {
			for row++; b.Hides(row); {
				row++
			}
			p := at[b.Filing.Unit()][b.Units[row]]
			if p.heir < 0 {
				return fmt.Errorf("%w: %s has a row of an erased user", wire.ErrCorrupt, file.Name)
			} else if builders[p.heir] == nil {
				builders[p.heir] = segment.NewBuilder(b.Key)
			}
			builders[p.heir].Append(p.ordinal, r)
			return nil
		}); err != nil {
			return err
		}
		for i, builder := range builders {
			if builder != nil {
				dealt[i] = append(dealt[i], builder.Snapshot())
			}
		}
	}
	for i, blocks := range dealt {
		if len(blocks) == 0 {
			continue
		}
		draft := segment.NewDraft(blocks, file.Start, file.End)
		file.Rows = draft.Rows()
		if err := d.heirs[i].put(ctx, file, draft.Write); err != nil {
			return err
		}
	}
	return nil
}

func (d *deal) takeIDs(ctx context.Context, old Stored, at *places) error {
	generations := map[int64][]File{}
	for _, file := range ofType(old.Files, IDsFile) {
		generations[file.Generation] = append(generations[file.Generation], file)
	}
	inherits := map[int32]bool{}
	for _, p := range slices.Concat(at[:]...) {
		inherits[p.heir] = true
	}
	for generation, files := range generations {
		if err := withRuns(ctx, old.Storage, files, func(runs []*idset.Run) (err error) {
			for i := int32(0); err == nil && int(i) < len(d.heirs); i++ {
				if !inherits[i] && !inherits[everywhere] {
					continue
				}
				h, file := d.heirs[i], File{Type: IDsFile, Generation: generation}
				file.Name, err = h.Storage.Put(ctx, IDsFile, func(w io.Writer) error {
					return idset.Renumber(w, runs, func(unit uint32) (uint32, bool) {
						p := at[unit&1][unit>>1]
						return p.ordinal<<1 | unit&1, p.heir == i || p.heir == everywhere
					})
				})
				h.runs[generation] = append(h.runs[generation], file)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func withRuns(ctx context.Context, storage Storage, files []File, use func([]*idset.Run) error) error {
	var runs []*idset.Run
	for _, file := range files {
		run, err := openRun(ctx, storage, file)
		if err != nil {
			return err
		}
		defer run.Close()
		runs = append(runs, run)
	}
	return use(runs)
}

// heir is a new shard.
type heir struct {
	Stored
	// fresh holds the units that its files lack, which are those from saved on.
	fresh        segment.Units
	saved, bytes [schemas.UnitKinds]int
	profiles     [schemas.UnitKinds]profile.Copier
	// runs holds, by generation, the ids that it has had from each old shard.
	runs map[int64][]File
}

func (h *heir) number(kind schemas.UnitKind, id []byte) uint32 {
	h.fresh[kind].Append(id)
	h.bytes[kind] += len(id)
	return uint32(h.saved[kind] + h.fresh[kind].Len() - 1)
}

func (h *heir) put(ctx context.Context, file File, write func(io.Writer) error) (err error) {
	file.Name, err = h.Storage.Put(ctx, file.Type, write)
	h.Files = append(h.Files, file)
	return err
}

func (h *heir) putUnits(ctx context.Context, last bool) error {
	file := File{Type: UnitsFile, From: h.saved}
	for kind := range schemas.UnitKinds {
		file.To[kind] = h.saved[kind] + h.fresh[kind].Len()
		if checkpoint := h.profiles[kind].Checkpoint(last); checkpoint != nil {
			if err := h.put(ctx, File{Type: ProfilesFile, Unit: kind}, checkpoint.Write); err != nil {
				return err
			}
		}
	}
	if file.To == file.From {
		return nil
	}
	fresh := h.fresh
	h.fresh, h.saved = segment.Units{}, file.To
	return h.put(ctx, file, func(w io.Writer) error {
		return writeUnits(w, file, func(kind schemas.UnitKind, ordinal uint32) []byte {
			return fresh[kind].At(ordinal - uint32(file.From[kind]))
		})
	})
}

func (h *heir) finish(ctx context.Context, graves []grave) error {
	if err := h.putUnits(ctx, true); err != nil {
		return err
	}
	for _, generation := range slices.Sorted(maps.Keys(h.runs)) {
		if err := withRuns(ctx, h.Storage, h.runs[generation], func(runs []*idset.Run) error {
			return h.put(ctx, File{Type: IDsFile, Generation: generation}, func(w io.Writer) error { return idset.Renumber(w, runs, nil) })
		}); err != nil {
			return err
		}
	}
	if len(graves) == 0 {
		return nil
	}
	return h.put(ctx, File{Type: GravesFile}, func(w io.Writer) error { return writeGraves(w, graves) })
}

package shard

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/splitfold/splitfold/internal/idset"
	"github.com/splitfold/splitfold/internal/profile"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/schemas"
)

// HandOff moves frozen rows from memory to storage, while newer rows keep
// arriving and queries see them all.
type HandOff struct {
	// Progress and, after Write, Files are what Load needs.
	Progress Progress
	Files    []File

	blocks    []*segment.Block
	units     segment.Units
	unitsFrom [schemas.UnitKinds]int
	ids       *idset.Frozen
	sealed    []*segment.File
	profiles  [schemas.UnitKinds]*profile.Checkpoint
	// Files lack the graves from gravesFrom on.
	graves     []grave
	gravesFrom int
}

func (p Progress) clone() Progress {
	for kind := range p.Sources {
		p.Sources[kind] = slices.Clone(p.Sources[kind])
	}
	p.Inputs = maps.Clone(p.Inputs)
	for partition, last := range p.Inputs {
		p.Inputs[partition] = new(*last)
	}
	return p
}

func (s *Store) freeze(snapshot *Snapshot) *HandOff {
	if s.progress.Audiences = s.audiences.Load(); s.nextPurge() == nil {
		s.progress.Purged = s.yard.saved
	}
	h := &HandOff{
		graves: s.yard.graves, gravesFrom: s.yard.saved,
		Progress: s.progress.clone(), Files: slices.Clone(s.files),
		units: snapshot.Units, unitsFrom: s.savedUnits, ids: s.ids.Freeze(),
	}
	s.expected = make(map[segment.Key]segment.Extent, len(s.open))
	for key, block := range s.open {
		s.expected[key] = block.Extent()
		h.blocks = append(h.blocks, block.Snapshot())
	}
	s.frozen, s.open, s.openSize = h.blocks, map[segment.Key]*openBlock{}, 0
	clear(s.lately[:])
	return h
}

// Write stores what is new: units, graves, profiles, segments and ids. After an error the store
// must be closed.
func (h *HandOff) Write(ctx context.Context, storage Storage) error {
	err := h.write(ctx, storage)
	if err != nil {
		h.ids.Discard()
		release(h.sealed)
	}
	return err
}

func (h *HandOff) write(ctx context.Context, storage Storage) error {
	if err := h.writeUnits(ctx, storage); err != nil {
		return err
	}
	for kind, checkpoint := range h.profiles {
		if checkpoint == nil {
			continue
		}
		file := File{Type: ProfilesFile, Unit: schemas.UnitKind(kind)}
		h.Files = slices.DeleteFunc(h.Files, func(f File) bool { return checkpoint.Whole && f.Type == file.Type && f.Unit == file.Unit })
		if err := h.put(ctx, storage, file, checkpoint.Write); err != nil {
			return err
		}
	}
	clear(h.profiles[:])
	blocks := slices.Clone(h.blocks)
	for i, b := range blocks {
		if len(b.Hidden) > 0 {
			blocks[i], _ = segment.Merge(blocks[i : i+1]) // Only a sealed block can fail to be read.
		}
	}
	for _, draft := range segment.Cut(blocks) {
		name, err := storage.Put(ctx, SegmentFile, draft.Write)
		if err != nil {
			return err
		}
		f, err := openSegment(ctx, storage, name, &h.units)
		if err != nil {
			return err
		}
		h.sealed = append(h.sealed, f)
		h.Files = append(h.Files, File{Name: name, Type: SegmentFile, Kind: draft.Kind, Start: draft.Start, End: draft.End, Rows: draft.Rows()})
	}
	return h.writeIDs(ctx, storage)
}

func (h *HandOff) put(ctx context.Context, storage Storage, file File, write func(io.Writer) error) (err error) {
	file.Name, err = storage.Put(ctx, file.Type, write)
	h.Files = append(h.Files, file)
	return err
}

// writeUnits stores the new units and graves, and replaces the files that hold those graves' ids.
func (h *HandOff) writeUnits(ctx context.Context, storage Storage) error {
	var due []File
	if h.unitsFrom != h.unitCounts() {
		due = append(due, File{Type: UnitsFile, From: h.unitsFrom, To: h.unitCounts()})
	}
	fresh := h.graves[h.gravesFrom:]
	h.Files = slices.DeleteFunc(h.Files, func(f File) bool {
		stale := slices.ContainsFunc(fresh, func(g grave) bool {
			return f.From[schemas.UserUnit] < int(g.ordinal) && int(g.ordinal) <= f.To[schemas.UserUnit]
		})
		if stale {
			due = append(due, f)
		}
		return stale
	})
	dead := ordinalsOf(h.graves)
	idOf := func(kind schemas.UnitKind, ordinal uint32) []byte {
		if kind == schemas.UserUnit && dead.Has(ordinal) {
			return nil
		}
		return h.units[kind].At(ordinal)
	}
	for _, file := range due {
		if err := h.put(ctx, storage, file, func(w io.Writer) error { return writeUnits(w, file, idOf) }); err != nil {
			return err
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	return h.put(ctx, storage, File{Type: GravesFile}, func(w io.Writer) error { return writeGraves(w, fresh) })
}

func (h *HandOff) writeIDs(ctx context.Context, storage Storage) error {
	err := h.ids.Write(func(generation int64, write func(io.Writer) error) (*idset.Run, error) {
		name, err := storage.Put(ctx, IDsFile, write)
		if err != nil {
			return nil, err
		}
		file := File{Name: name, Type: IDsFile, Generation: generation}
		h.Files = append(h.Files, file)
		return openRun(ctx, storage, file)
	})
	h.Files = slices.DeleteFunc(h.Files, func(f File) bool {
		return f.Type == IDsFile && !slices.ContainsFunc(h.ids.Runs, func(r *idset.Run) bool { return r.Name == f.Name })
	})
	return err
}

func (h *HandOff) unitCounts() [schemas.UnitKinds]int {
	return [...]int{h.units[0].Len(), h.units[1].Len()}
}

// Install swaps a written hand-off's frozen rows for its files.
func (s *Store) Install(h *HandOff) {
	s.writing.Lock()
	defer s.writing.Unlock()
	veils := s.veilsFor(h.sealed, len(h.graves))
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.veils, veils)
	s.yard.saved, s.savedOffset = len(h.graves), h.Progress.Offset
	s.progress.Dropped = h.Progress.Dropped
	s.ids.Install(h.ids)
	s.sealed = slices.Concat(s.sealed, h.sealed)
	s.files, s.savedUnits, s.frozen, s.snapshot = h.Files, h.unitCounts(), nil, nil
}

// Shed takes the pages of the last Step's segments out of the process's resident
// memory, after a pass over rows that will not soon be read again.
func (s *Store) Shed() {
	for _, f := range s.stepped {
		f.Shed()
	}
}

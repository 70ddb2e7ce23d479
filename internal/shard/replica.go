package shard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/idset"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// Replica loads a shard, and then each later hand-off at the cost of the files that are new.
// It serves one goroutine.
type Replica struct {
	// Store is as Load would return it, after a CatchUp that succeeded. Once anything is
	// applied to it, the Replica is used up. The caller closes it.
	Store *Store
	// OnDemand, if it is to be set, is set before the first CatchUp.
	OnDemand *OnDemand

	// read holds the type of each file of units, graves and segments that the store has.
	read map[string]string
	// active holds the units with rows that the profiles have yet to be told of.
	active   [schemas.UnitKinds]bitset.Pages
	profiles [schemas.UnitKinds][]File
	// whole says that the last CatchUp succeeded.
	whole bool
}

// NewReplica returns one that has read nothing.
func NewReplica(seed uint64) *Replica {
	store := &Store{seed: seed, open: map[segment.Key]*openBlock{}, veils: map[string]*veil{}, ids: new(idset.Set)}
	return &Replica{Store: store, read: map[string]string{}}
}

// Is reports whether the replica has caught up with exactly these files.
func (r *Replica) Is(files []File) bool { return r.whole && slices.Equal(files, r.Store.files) }

// restart puts an empty store in place of the one there is.
func (r *Replica) restart() {
	r.Store.Close()
	onDemand := r.OnDemand
	*r = *NewReplica(r.Store.seed)
	r.OnDemand = onDemand
}

// CatchUp brings the store to a hand-off. If a file could not be had, the next call goes on
// from there. After an erasure, or damage, it starts again with another store.
func (r *Replica) CatchUp(ctx context.Context, storage Storage, files []File, progress Progress) error {
	if !r.leadsTo(files) {
		r.restart()
	}
	r.Store.onDemand, r.Store.storage = r.OnDemand, storage
	opened := openAhead(ctx, storage, r.due(files))
	defer opened.close()
	err := r.load(ctx, opened, files, progress)
	if r.whole = err == nil; errors.Is(err, wire.ErrCorrupt) {
		r.restart()
	}
	return err
}

// leadsTo reports whether some files only add to what has been read, but for merged segments.
func (r *Replica) leadsTo(files []File) bool {
	lacking := maps.Clone(r.read)
	for _, f := range files {
		if f.Type == GravesFile && r.read[f.Name] == "" && len(r.read) > 0 {
			return false
		}
		delete(lacking, f.Name)
	}
	maps.DeleteFunc(lacking, func(_, fileType string) bool { return fileType == SegmentFile })
	return len(lacking) == 0
}

func (r *Replica) load(ctx context.Context, storage Storage, files []File, progress Progress) error {
	s := r.Store
	for _, file := range loadOrder(files) {
		if err := r.loadFile(ctx, storage, file, progress.Purged); err != nil {
			return &fs.PathError{Op: "loading", Path: file.Name, Err: err}
		} else if err := ctx.Err(); err != nil {
			return err
		}
	}
	if progress.Purged > len(s.yard.graves) {
		return fmt.Errorf("%w: the manifest counts erasures that its files lack", wire.ErrCorrupt)
	}
	r.dropSegmentsBut(files)
	if err := r.loadProfiles(ctx, storage, files); err != nil {
		return fmt.Errorf("loading profiles: %w", err)
	}
	r.activate()
	s.progress, s.files, s.snapshot = progress.clone(), files, nil
	s.audiences.Store(progress.Audiences)
	return r.loadIDs(ctx, storage, files)
}

func (r *Replica) loadFile(ctx context.Context, storage Storage, file File, purged int) (err error) {
	s := r.Store
	switch {
	case r.read[file.Name] != "", file.Type == ProfilesFile, file.Type == IDsFile:
		return nil
	case file.Type == UnitsFile:
		err = readFiles(ctx, storage, []File{file}, func(contents [][]byte) error { return s.readUnits(contents[0]) })
	case file.Type == GravesFile:
		err = readFiles(ctx, storage, []File{file}, func(contents [][]byte) error { return s.yard.read(contents[0]) })
	case file.Type == SegmentFile:
		if err = s.loadSegment(ctx, storage, file.Name); err == nil {
			r.search(s.sealed[len(s.sealed)-1], min(purged, len(s.yard.graves)))
		}
	default:
		err = fmt.Errorf("this release does not know files of type %q", file.Type)
	}
	if err == nil {
		r.read[file.Name] = file.Type
	}
	return err
}

func (r *Replica) dropSegmentsBut(files []File) {
	s, listed := r.Store, map[string]bool{}
	for _, f := range files {
		listed[f.Name] = true
	}
	gone := func(f *segment.File) bool { return !listed[f.Name] }
	for _, f := range s.sealed {
		if gone(f) {
			delete(r.read, f.Name)
			delete(s.veils, f.Name)
			f.Release()
		}
	}
	s.sealed = slices.DeleteFunc(slices.Clone(s.sealed), gone)
}

func (r *Replica) loadProfiles(ctx context.Context, storage Storage, files []File) error {
	s := r.Store
	for kind := range schemas.UnitKinds {
		all := slices.DeleteFunc(slices.Clone(files), func(f File) bool { return f.Type != ProfilesFile || f.Unit != kind })
		due, had := all, r.profiles[kind]
		further := len(had) <= len(all) && slices.Equal(had, all[:len(had)])
		if further {
			due = all[len(had):]
		}
		if err := readFiles(ctx, storage, due, func(contents [][]byte) error { return s.profiles[kind].Load(contents, s.units[kind].Len(), further) }); err != nil {
			return err
		}
		r.profiles[kind] = all
	}
	return nil
}

// search reads all that a load needs of a segment, whose copy may then go.
func (r *Replica) search(f *segment.File, purged int) {
	s := r.Store
	maps.Copy(s.veils, s.veilsFor([]*segment.File{f}, purged))
	for _, b := range s.blocksOf(f) {
		active := &r.active[b.Filing.Unit()]
		for row, unit := range b.Units {
			if !b.Hides(row) {
				active.Add(unit)
			}
		}
	}
	f.Shed()
	s.shelve(f)
}

func (r *Replica) activate() {
	for kind, units := range r.active {
		for unit := range units.All {
			r.Store.profiles[kind].Activate(unit)
		}
	}
	clear(r.active[:])
	r.Store.Shelve()
}

func (r *Replica) loadIDs(ctx context.Context, storage Storage, files []File) error {
	s := r.Store
	var runs, opened []*idset.Run
	for _, file := range files {
		if file.Type != IDsFile {
			continue
		}
		if i := slices.IndexFunc(s.ids.Runs(), func(run *idset.Run) bool { return run.Name == file.Name }); i >= 0 {
			runs = append(runs, s.ids.Runs()[i])
			continue
		}
		run, err := openRun(ctx, storage, file)
		if err != nil {
			for _, run := range opened {
				run.Close()
			}
			return &fs.PathError{Op: "loading", Path: file.Name, Err: err}
		}
		runs, opened = append(runs, run), append(opened, run)
	}
	err := s.ids.Adopt(runs, s.progress.Clock)
	if err != nil {
		r.restart()
	}
	return err
}

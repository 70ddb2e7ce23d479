package shard

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"math"
	"os"
	"slices"

	"github.com/splitfold/splitfold/internal/idset"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// The types of file that make up a shard.
const (
	SegmentFile  = "segment"
	UnitsFile    = "units"
	IDsFile      = "ids"
	ProfilesFile = "profiles"
	GravesFile   = "graves"
)

// File describes one immutable file of a shard.
type File struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// A segment has a kind of record, a time chunk in microseconds, and rows.
	Kind  schemas.Kind `json:"kind,omitempty"`
	Start int64        `json:"start,omitempty"`
	End   int64        `json:"end,omitempty"`
	Rows  int          `json:"rows,omitempty"`
	// Generation is that of a run of ids.
	Generation int64 `json:"generation,omitempty"`
	// A file of units has the ordinals From up to To, by kind.
	From [schemas.UnitKinds]int `json:"from,omitzero"`
	To   [schemas.UnitKinds]int `json:"to,omitzero"`
	// Unit is the kind that a file of profiles is about.
	Unit schemas.UnitKind `json:"unit,omitempty"`
}

// Storage keeps a shard's files.
type Storage interface {
	// Put durably stores a file of a type, under a name never used before.
	Put(ctx context.Context, fileType string, write func(io.Writer) error) (name string, err error)
	Open(ctx context.Context, name string) (*os.File, error)
}

// unitsFormat's body has, for each kind of unit, the first ordinal, a count,
// and that many ids. That of an erased user is empty.
var unitsFormat = wire.Format{Magic: "SFUN", Version: 1}

// Load opens the shard that a hand-off left. With no files and no progress it
// is empty. The seed salts the hashes of ids, and must never change.
func Load(ctx context.Context, storage Storage, files []File, progress Progress, seed uint64) (*Store, error) {
	r := NewReplica(seed)
	if err := r.CatchUp(ctx, storage, files, progress); err != nil {
		r.Store.Close()
		return nil, err
	}
	return r.Store, nil
}

// loadOrder puts the units first, by ordinal, and segments last. An erasure lists files of units out of turn.
func loadOrder(files []File) []File {
	place := func(f File) int {
		if f.Type == SegmentFile {
			return math.MaxInt
		} else if f.Type != UnitsFile {
			return math.MaxInt - 1
		}
		return f.From[0] + f.From[1]
	}
	return slices.SortedStableFunc(slices.Values(files), func(a, b File) int { return cmp.Compare(place(a), place(b)) })
}

// LoadRows is Load for a reader that applies nothing. It leaves out the
// remembered ids and the profiles, whose files the shard's owner may be replacing.
func LoadRows(ctx context.Context, storage Storage, files []File, progress Progress) (*Store, error) {
	files = slices.DeleteFunc(slices.Clone(files), func(f File) bool { return f.Type == IDsFile || f.Type == ProfilesFile })
	return Load(ctx, storage, files, progress, 0) // Without the seed, aliases of erased users may show.
}

func mapFile(ctx context.Context, storage Storage, name string) (wire.Mapping, error) {
	file, err := storage.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return wire.Map(file)
}

// readFiles calls read with the contents of some files, which last until it returns.
func readFiles(ctx context.Context, storage Storage, files []File, read func(contents [][]byte) error) error {
	var contents [][]byte
	for _, file := range files {
		mapping, err := mapFile(ctx, storage, file.Name)
		if err != nil {
			return err
		}
		defer mapping.Close()
		contents = append(contents, mapping)
	}
	return read(contents)
}

func (s *Store) readUnits(content []byte) error {
	body, err := unitsFormat.Body(content)
	if err != nil {
		return err
	}
	r := wire.NewReader(body)
	for kind := range s.units {
		first, count := r.Uint(), r.Count(1)
		for i := range uint64(count) {
			if id := r.Bytes(); len(id) == 0 {
				s.units[kind].Skip()
			} else {
				s.units[kind].Add(id)
			}
			if uint64(s.units[kind].Len()) != first+i+1 {
				r.Fail()
			}
		}
		s.savedUnits[kind] = s.units[kind].Len()
	}
	return r.Close()
}

func writeUnits(out io.Writer, file File, idOf func(kind schemas.UnitKind, ordinal uint32) []byte) error {
	w := unitsFormat.NewWriter(out)
	var buffer []byte
	for kind := range schemas.UnitKinds {
		w.Put(binary.AppendUvarint(binary.AppendUvarint(nil, uint64(file.From[kind])), uint64(file.To[kind]-file.From[kind])))
		for i := uint32(file.From[kind]); int(i) < file.To[kind]; i++ {
			buffer = wire.AppendBytes(buffer[:0], idOf(kind, i))
			w.Put(buffer)
		}
	}
	return w.Close()
}

func (s *Store) loadSegment(ctx context.Context, storage Storage, name string) error {
	f, err := openSegment(ctx, storage, name, &segment.Units{s.units[0].List, s.units[1].List})
	if err == nil {
		s.sealed = append(s.sealed, f)
	}
	return err
}

func openSegment(ctx context.Context, storage Storage, name string, units *segment.Units) (*segment.File, error) {
	file, err := storage.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return segment.Open(name, file, units)
}

func openRun(ctx context.Context, storage Storage, file File) (*idset.Run, error) {
	content, err := storage.Open(ctx, file.Name)
	if err != nil {
		return nil, err
	}
	return idset.OpenRun(file.Name, file.Generation, content)
}

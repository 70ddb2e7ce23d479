// Package shard holds all rows of the units that hash to one shard: it gives
// each unit a dense ordinal, drops replays and repeated ids, and keeps the
// open and the sealed blocks and the profiles. Its state is a function of the
// batches and the control records applied.
package shard

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/idset"
	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/profile"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/schemas"
)

// Progress is how far a shard has read. With its files, it is the whole state.
type Progress struct {
	// Offset is the next offset of the shard's partition of batches.
	Offset int64 `json:"offset"`
	// Clock is the latest time of arrival seen.
	Clock time.Time `json:"clock"`
	// Sources holds the last row taken from each partition, by kind of record.
	Sources [3][]Source `json:"sources"`
	// Inputs holds the same for the partitions of other people's topics.
	Inputs map[int32]*Source `json:"inputs,omitempty"`
	// Audiences is the revision of the last plan of audiences.
	Audiences int64 `json:"audiences,omitempty"`
	// Purged counts the erasures, from the first, of which no segment has a row left.
	Purged int `json:"purged,omitempty"`
	// Horizon, unless it is 0, is the time before which events count as dropped. Those before
	// Dropped may be deleted too, since no window that is owed needs them.
	Horizon int64 `json:"horizon,omitempty"`
	Dropped int64 `json:"dropped,omitempty"`
}

// Source is the last position taken from one partition of a public topic.
type Source struct {
	Offset int64 `json:"offset"`
	// Row is twice the record's index in its message, plus one for an alias,
	// plus one, so that the zero Source is before every row.
	Row int64 `json:"row"`
}

// Store is one shard. Its methods are safe for concurrent use, with one caller
// of Apply and one of Advance.
type Store struct {
	seed uint64
	// onDemand is nil if every segment has a local copy. broken is why a fetch from storage failed.
	onDemand *OnDemand
	storage  Storage
	broken   atomic.Pointer[error]

	// writing is held by whatever changes the store, and mu only while that shows
	// to readers. The profiles have locks of their own.
	writing   sync.Mutex
	profiles  [schemas.UnitKinds]profile.Store
	audiences atomic.Int64
	// erased holds the units with rows that were hidden since the last Step.
	erased [schemas.UnitKinds]bitset.Pages

	mu   sync.Mutex
	yard graveyard
	// veils holds, by name, the segments that have hidden rows.
	veils    map[string]*veil
	progress Progress
	units    [schemas.UnitKinds]intern.Table
	ids      *idset.Set
	open     map[segment.Key]*openBlock
	openSize int
	// expected holds how large each block was at the last hand-off.
	expected map[segment.Key]segment.Extent
	frozen   []*segment.Block
	// sealed is never changed in place. stepped is what the last Step holds of it.
	sealed, stepped []*segment.File
	files           []File
	// savedUnits counts the units that files hold.
	savedUnits  [schemas.UnitKinds]int
	savedOffset int64
	snapshot    *Snapshot
	closed      bool
	readers     sync.WaitGroup

	// Scratch for Apply.
	ordinals []uint32
	// lately holds open blocks by a cheap hash of their keys.
	lately [64]*openBlock
}

type openBlock struct {
	*segment.Builder
	key segment.Key
	// advanced counts the rows that an earlier Advance has reported.
	advanced int
}

// OpenSize returns about how many bytes the rows not yet handed off take.
func (s *Store) OpenSize() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.openSize
}

// Snapshot is a shard as of one offset. It is immutable.
type Snapshot struct {
	Offset int64
	// Blocks are in no particular order, and none is empty. The rows of events are read by way of Events.
	Blocks []*segment.Block
	Units  segment.Units
	// Erased counts the user ids among Units that were erased.
	Erased int
	// Audiences is the revision of the last plan that the profiles follow, or Moving.
	Audiences int64
	// Horizon is Progress's.
	Horizon int64

	store *Store
	pins  *segment.Pins
}

// ErrClosed reports a store that has been given up.
var ErrClosed = errors.New("the shard is closed")

// Read calls use with the shard as it is now. Nothing that points into the
// snapshot may outlive the call.
func (s *Store) Read(use func(*Snapshot) error) error { return s.read(false, use) }

// read with force is for the shard's own work, which a full cache must not refuse.
func (s *Store) read(force bool, use func(*Snapshot) error) error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return ErrClosed
	}
	snapshot, files := s.current(), s.hold()
	s.readers.Add(1)
	s.mu.Unlock()
	defer s.readers.Done()
	defer release(files)
	snapshot, unpin := snapshot.pinning(force)
	defer unpin()
	if err := cmp.Or(s.Err(), check(files)); err != nil {
		return err
	}
	if err := use(snapshot); err != nil {
		return err
	}
	return check(files) // What use found is wrong if a file was damaged meanwhile.
}

func (s *Store) hold() []*segment.File {
	for _, f := range s.sealed {
		f.Hold()
	}
	return s.sealed
}

func check(files []*segment.File) error {
	for _, f := range files {
		if err := f.Check(); err != nil {
			return err
		}
	}
	return nil
}

// Check fails if a segment of the last Step has been damaged.
func (s *Store) Check() error { return cmp.Or(s.Err(), check(s.stepped)) }

// Verify reads every segment against its checksum.
func (s *Store) Verify(ctx context.Context) error {
	s.mu.Lock()
	files := s.hold()
	s.mu.Unlock()
	defer release(files)
	for _, f := range files {
		if err := errors.Join(f.Verify(), ctx.Err()); err != nil {
			return err
		}
		f.Shed()
	}
	return nil
}

func (s *Store) current() *Snapshot {
	if s.snapshot == nil {
		s.snapshot = s.bare()
		s.snapshot.Blocks = slices.Clone(s.frozen)
		for _, f := range s.sealed {
			s.snapshot.Blocks = append(s.snapshot.Blocks, s.blocksOf(f)...)
		}
		for block := range maps.Values(s.open) {
			s.snapshot.Blocks = append(s.snapshot.Blocks, block.Snapshot())
		}
	}
	return s.snapshot
}

func (s *Store) bare() *Snapshot {
	return &Snapshot{
		Offset: s.progress.Offset, Units: segment.Units{s.units[0].List, s.units[1].List}, Erased: s.yard.dead, Audiences: s.audiences.Load(),
		Horizon: s.progress.Horizon, store: s,
	}
}

// Step is a snapshot, and which of its rows came since the previous Step.
type Step struct {
	*Snapshot
	// Fresh gives the first new row of each block that has any.
	Fresh map[*segment.Block]int
	// Hidden holds the units that have had rows hidden, by kind.
	Hidden [schemas.UnitKinds]bitset.Pages
	// HandOff is set if one was asked for.
	HandOff *HandOff
}

// Advance returns the next Step, which is valid until the one after. With handOff it
// also freezes the open rows; that hand-off must be installed before the next.
func (s *Store) Advance(handOff bool) Step {
	s.writing.Lock()
	defer s.writing.Unlock()
	step := s.advance(handOff)
	for kind := 0; handOff && kind < len(s.profiles); kind++ {
		step.HandOff.profiles[kind] = s.profiles[kind].Checkpoint()
	}
	return step
}

func (s *Store) advance(handOff bool) Step {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer release(s.stepped)
	s.stepped = s.hold()
	step := Step{Snapshot: s.current(), Fresh: map[*segment.Block]int{}, Hidden: s.erased}
	clear(s.erased[:])
	for _, block := range s.open {
		if block.advanced < block.Len() {
			step.Fresh[block.Snapshot()], block.advanced = block.advanced, block.Len()
		}
	}
	if handOff {
		step.HandOff = s.freeze(step.Snapshot)
	}
	return step
}

// Close waits for readers and releases the shard's files. Apply and Advance
// must have returned.
func (s *Store) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.readers.Wait()
	s.ids.Close()
	release(s.stepped)
	release(s.sealed)
}

package shard

import (
	"context"
	"fmt"
	"iter"
	"math"
	"os"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/profile"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/schemas"
)

// OnDemand says which segments of events need no local copy. Exposures always have one,
// since they give every later event its variant.
type OnDemand struct {
	After time.Duration
	Cache *segment.Cache
	// Forget removes the local copy of a file.
	Forget func(name string)
}

// fetchTimeout bounds the fetch of one segment for the shard's own work.
const fetchTimeout = 2 * time.Minute

func holdsEvents(f *segment.File) bool { return len(f.Blocks) > 0 && f.Blocks[0].Kind == schemas.Event }

// Shelve applies the rule of OnDemand to the segments that have grown old enough.
func (s *Store) Shelve() {
	if s.onDemand == nil {
		return
	}
	s.mu.Lock()
	files := s.hold()
	s.mu.Unlock()
	defer release(files)
	for _, f := range files {
		s.shelve(f)
	}
}

func (s *Store) shelve(f *segment.File) {
	if rule, storage := s.onDemand, s.storage; rule != nil && holdsEvents(f) {
		f.Shelve(rule.After, func() segment.Origin {
			return segment.Origin{
				Cache: rule.Cache, Forget: func() { rule.Forget(f.Name) },
				Open: func(ctx context.Context) (*os.File, error) { return storage.Open(ctx, f.Name) },
			}
		})
	}
}

func overlaps(b *segment.Block, from, to int64) bool {
	return from < to && b.MaxTime >= from && b.MinTime < to
}

// Events returns a snapshot of Read's in which the events with from <= time < to can be
// read, or fails if some were dropped. Other blocks of events may be left out. No rows of
// events may be read but by way of it, or of Each.
func (s *Snapshot) Events(ctx context.Context, from, to int64) (*Snapshot, error) {
	if from < to && from < s.Horizon && s.Horizon != 0 {
		return nil, segment.Dropped(schemas.Event.String(), s.Horizon)
	} else if s.pins == nil {
		return s, nil
	}
	narrow := *s
	narrow.Blocks = nil
	for _, b := range s.Blocks {
		if b.Kind != schemas.Event {
			narrow.Blocks = append(narrow.Blocks, b)
		} else if overlaps(b, from, to) {
			if err := s.pins.Add(ctx, b); err != nil {
				return nil, err
			}
			narrow.Blocks = append(narrow.Blocks, b)
		}
	}
	return &narrow, nil
}

// Each is for the shard's own work. It yields the blocks that may have rows with from <= time < to,
// each readable until the next. If one cannot be fetched it ends early, and Err is set for good.
func (s *Snapshot) Each(from, to int64) iter.Seq[*segment.Block] {
	return func(yield func(*segment.Block) bool) {
		pins := segment.Pins{Force: true}
		defer pins.Release()
		for _, b := range s.Blocks {
			if overlaps(b, from, to) && (!s.store.fetch(&pins, b) || !yield(b)) {
				return
			}
		}
	}
}

// All is Each for all time.
func (s *Snapshot) All() iter.Seq[*segment.Block] { return s.Each(math.MinInt64, math.MaxInt64) }

func (s *Store) fetch(pins *segment.Pins, b *segment.Block) bool {
	if s == nil || s.onDemand == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	if err := pins.Only(ctx, b); err != nil {
		s.broken.CompareAndSwap(nil, new(fmt.Errorf("%w, after it failed: %w", ErrClosed, err)))
	}
	return s.Err() == nil
}

// Err reports whether some pass of Each was cut short. Nothing that came of it may be used,
// and the store must be closed.
func (s *Snapshot) Err() error { return s.store.Err() }

// Err is that of its snapshots.
func (s *Store) Err() error {
	if s == nil || s.broken.Load() == nil {
		return nil
	}
	return *s.broken.Load()
}

// pinning returns a snapshot in which Events pins what it returns, until release.
func (s *Snapshot) pinning(force bool) (_ *Snapshot, release func()) {
	if s.store.onDemand == nil {
		return s, func() {}
	}
	own := *s
	own.pins = &segment.Pins{Force: force}
	return &own, own.pins.Release
}

// drop moves the horizon up to a time, if there are events before that. Their units stay known.
func (s *Store) drop(before int64) error {
	s.mu.Lock()
	snapshot := s.current()
	s.mu.Unlock()
	if before <= snapshot.Horizon {
		return nil
	}
	var units [schemas.UnitKinds]bitset.Pages
	for b := range snapshot.Each(math.MinInt64, before) {
		for row, end := b.Between(math.MinInt64, before); b.Kind == schemas.Event && row < end; row++ {
			if b.Times[row] < before && !b.Hides(row) {
				units[b.Filing.Unit()].Add(b.Units[row])
			}
		}
	}
	if units[schemas.UserUnit] == nil && units[schemas.AnonymousUnit] == nil {
		return s.Err()
	}
	for kind := range units {
		for unit := range units[kind].All {
			s.remember(schemas.UnitKind(kind), unit)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.progress.Horizon, s.snapshot = before, nil
	return s.Err()
}

// remember keeps a unit known when its events are gone.
func (s *Store) remember(kind schemas.UnitKind, unit uint32) {
	s.profiles[kind].Stage(unit, time.Unix(0, 0), profile.Dropped)
}

// nextDrop returns a segment with events that are due to go, if there is one.
func (s *Store) nextDrop() []File {
	for i := 0; s.progress.Dropped != 0 && i < len(s.sealed); i++ {
		if f := s.sealed[i]; holdsEvents(f) {
			if first, _ := f.Span(); first < s.progress.Dropped {
				return slices.DeleteFunc(slices.Clone(s.files), func(file File) bool { return file.Name != f.Name })
			}
		}
	}
	return nil
}

// expired returns the rows of a sealed block that a compaction drops.
func (c *Compaction) expired(b *segment.Block) (rows []uint32) {
	for row, end := b.Between(math.MinInt64, c.dropped); c.dropped != 0 && b.Kind == schemas.Event && row < end; row++ {
		if b.Times[row] < c.dropped {
			rows = append(rows, uint32(row))
		}
	}
	return rows
}

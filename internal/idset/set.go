// Package idset remembers record ids, exactly, in bounded memory.
//
// New ids sit in a table until the next hand-off writes them to a sorted run
// in the bucket. One Bloom filter covers everything, so a new id costs one
// cache miss, and only a repeat or a rare false alarm reads the runs.
//
// Ids are grouped in generations by their time of arrival, which the log
// states. Which ids are remembered thus depends on the log alone, and never on
// when hand-offs happened.
package idset

import (
	"math"
	"runtime"
	"slices"
	"time"
)

// An id is remembered for 24 to 30 hours.
const (
	generationLength = 6 * time.Hour
	generationsKept  = 5
)

// Forever is the generation that never expires.
const Forever = math.MaxInt64

// Key is an id's hash and a number for its unit. Two ids are confused only if
// they share both.
type Key struct {
	Hash uint64
	Unit uint32
}

// Set is the ids of one shard. It is not safe for concurrent use, except that
// Frozen.Write may run beside Add.
type Set struct {
	now    int64 // the current generation
	filter filter
	recent []*table
	frozen []*table
	runs   []*Run
	// expected is how many ids the last hand-off took. A table that grows goes straight to that.
	expected int
}

// Runs returns the runs that the set holds.
func (s *Set) Runs() []*Run { return s.runs }

// Adopt takes the runs of a later hand-off by another set, at a cost that follows the new
// ones. Nothing may have been added. After an error the set must be closed.
func (s *Set) Adopt(runs []*Run, clock time.Time) (err error) {
	before, generation := s.runs, s.now
	s.Advance(clock)
	s.Install(&Frozen{Runs: runs})
	if len(s.filter) != blocksFor(runs) || s.now != generation { // Else expired ids would clog it.
		s.filter, err = buildFilter(runs)
		return err
	}
	return s.filter.addRuns(slices.DeleteFunc(slices.Clone(runs), func(r *Run) bool { return slices.Contains(before, r) }))
}

// Advance tells the set when the next ids arrived. Time never runs backwards.
func (s *Set) Advance(clock time.Time) {
	s.now = max(s.now, clock.Unix()/int64(generationLength/time.Second))
}

func alive(generation, now int64) bool { return generation > now-generationsKept }

// Prefetch reads the memory that adding some keys will, in loops whose cache misses overlap.
func (s *Set) Prefetch(keys []Key) {
	var sum uint32
	for _, k := range keys {
		sum += s.filter.block(k.Hash)[0]
	}
	if n := len(s.recent); n > 0 {
		sum += s.recent[n-1].touch(keys)
	}
	runtime.KeepAlive(sum)
}

// add is Add for one key.
func (s *Set) add(k Key, forever bool) (bool, error) {
	k.Hash |= 1 // Zero marks an empty slot.
	generation := s.now
	if forever {
		generation = Forever
	}
	newest := int64(math.MinInt64)
	if s.filter.add(k.Hash) {
		var err error
		if newest, err = s.find(k, forever); err != nil {
			return false, err
		}
	}
	isNew := !alive(newest, s.now)
	if isNew || (forever && newest != Forever) {
		s.table(generation).add(k)
	}
	return isNew, nil
}

// find returns a living generation that holds k, and Forever if it is in that
// one and thorough is set.
func (s *Set) find(k Key, thorough bool) (int64, error) {
	found := int64(math.MinInt64)
	wanted := func(generation int64) bool {
		return alive(generation, s.now) && (found == math.MinInt64 || (thorough && generation > found))
	}
	for _, tables := range [][]*table{s.recent, s.frozen} {
		for _, t := range tables {
			if wanted(t.generation) && t.has(k) {
				found = t.generation
			}
		}
	}
	for _, run := range slices.Backward(s.runs) {
		if !wanted(run.Generation) {
			continue
		}
		if has, err := run.has(k); err != nil {
			return 0, err
		} else if has {
			found = run.Generation
		}
	}
	return found, nil
}

func (s *Set) table(generation int64) *table {
	for _, t := range slices.Backward(s.recent) {
		if t.generation == generation {
			return t
		}
	}
	t := &table{generation: generation, expected: s.expected}
	s.recent = append(s.recent, t)
	return t
}

// Freeze sets the recent ids aside for a hand-off. They stay remembered. The
// hand-off must be installed before the next Freeze.
func (s *Set) Freeze() *Frozen {
	s.frozen, s.recent, s.expected = s.recent, nil, 0
	for _, t := range s.frozen {
		s.expected = max(s.expected, t.count)
	}
	return &Frozen{now: s.now, tables: s.frozen, Runs: slices.Clone(s.runs), filterBlocks: len(s.filter)}
}

// Install puts the runs that a hand-off wrote in place of its frozen ids.
func (s *Set) Install(f *Frozen) {
	for _, run := range s.runs {
		if !slices.Contains(f.Runs, run) {
			run.Close()
		}
	}
	s.runs, s.frozen = f.Runs, nil
	if f.filter == nil {
		return
	}
	s.filter = f.filter
	for _, t := range s.recent {
		for k := range t.all {
			s.filter.add(k.Hash)
		}
	}
}

// Close releases the runs' files.
func (s *Set) Close() {
	for _, run := range s.runs {
		run.Close()
	}
}

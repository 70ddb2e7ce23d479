package shard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/schemas"
)

const (
	// compactedRows bounds a merged segment, and so the memory of a merge.
	compactedRows = 2_000_000
	// While a chunk takes rows, it waits for fanIn segments of like size, so a row
	// is rewritten only a few times. One that ended coldAfter ago merges what it has.
	fanIn     = 4
	coldAfter = time.Hour
)

// Compaction replaces some segments of one time chunk by one, with indexes and
// without the rows of erased users or those that are dropped.
type Compaction struct {
	// Old lists the segments that are replaced, and after Write, New their successor.
	// That has no name if no row is left.
	Old []File
	New File
	// Offset is that of the hand-off which must be published first.
	Offset int64

	units  segment.Units
	inputs []*segment.File
	output *segment.File
	// erased finds the rows to leave out, which are those of the graves before purged.
	erased *search
	purged int
	// dropped is Progress's.
	dropped int64
}

// Compactable returns the segments that are worth merging next, if any.
func Compactable(files []File, now time.Time) []File {
	chunks := map[File][]File{}
	for _, f := range files {
		if f.Type == SegmentFile {
			chunk := File{Kind: f.Kind, Start: f.Start, End: f.End}
			chunks[chunk] = append(chunks[chunk], f)
		}
	}
	var best []File
	for _, chunk := range slices.SortedFunc(maps.Keys(chunks), func(a, b File) int { return cmp.Compare(a.Start, b.Start) }) {
		segments := chunks[chunk]
		slices.SortStableFunc(segments, func(a, b File) int { return a.Rows - b.Rows })
		least := fanIn
		if chunk.End < now.Add(-coldAfter).UnixMicro() {
			least = 2
		}
		for first := range segments {
			if run := likeSized(segments[first:]); len(run) >= least && len(run) > len(best) {
				best = run
			}
		}
	}
	return best
}

// likeSized returns the longest start of a list, in order of size, that fits in
// one segment and in which the largest is not most of the work.
func likeSized(segments []File) (run []File) {
	// Below this size a rewrite costs less than keeping a file apart.
	const small = 4096
	total := 0
	for i, f := range segments {
		if total+f.Rows > compactedRows {
			break
		}
		if f.Rows <= max(small, 2*total) {
			run = segments[:i+1]
		}
		total += f.Rows
	}
	return run
}

// PlanCompaction returns the next compaction, or nil. The caller ends it with
// Replace or Discard, before the store is closed.
func (s *Store) PlanCompaction(now time.Time) *Compaction {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &Compaction{Old: Compactable(s.files, now), units: s.current().Units, dropped: s.progress.Dropped}
	if purge := s.nextPurge(); purge != nil {
		c.Old = purge
	} else if drop := s.nextDrop(); drop != nil {
		c.Old = drop
	} else if len(c.Old) == 0 {
		return nil
	}
	c.erased, c.purged, c.Offset = newSearch(s.seed, s.yard.graves[s.progress.Purged:s.yard.saved]), s.yard.saved, s.savedOffset
	for _, f := range s.sealed {
		if c.replaces(f.Name) {
			f.Hold()
			c.inputs = append(c.inputs, f)
		}
	}
	return c
}

func (c *Compaction) replaces(name string) bool {
	return slices.ContainsFunc(c.Old, func(f File) bool { return f.Name == name })
}

// Write stores the merged segment. It may run beside anything else.
func (c *Compaction) Write(ctx context.Context, storage Storage) error {
	chunk, pins := c.Old[0], segment.Pins{Force: true}
	if chunk.Kind == schemas.Event && c.dropped != 0 && chunk.End <= c.dropped {
		return nil
	}
	defer pins.Release()
	for _, f := range c.inputs {
		if err := pins.Add(ctx, f.Blocks[0]); err != nil {
			return err
		}
	}
	draft, err := segment.Compact(c.inputs, func(f *segment.File) []*segment.Block {
		blocks, _ := hiding(f.Blocks, func(b *segment.Block) []uint32 { return append(c.erased.rows(b), c.expired(b)...) })
		return blocks
	}, chunk.Start, chunk.End)
	if draft == nil {
		return err
	}
	c.New = File{Type: SegmentFile, Kind: chunk.Kind, Start: chunk.Start, End: chunk.End, Rows: draft.Rows()}
	if c.New.Name, err = storage.Put(ctx, SegmentFile, draft.Write); err != nil {
		return err
	}
	c.output, err = openSegment(ctx, storage, c.New.Name, &c.units)
	return err
}

// Apply returns a list of files with the compaction made.
func (c *Compaction) Apply(files []File) []File {
	if files = slices.DeleteFunc(slices.Clone(files), func(f File) bool { return c.replaces(f.Name) }); c.output == nil {
		return files
	}
	return append(files, c.New)
}

// Discard gives a compaction up.
func (c *Compaction) Discard() {
	release(c.inputs)
	if c.output != nil {
		c.output.Release()
	}
}

// Replace puts a written compaction's segment in place of the old ones, at once
// for all queries. It calls remove with each old one's name when the last query
// that reads it has ended. No hand-off may be under way.
func (s *Store) Replace(c *Compaction, remove func(name string)) {
	s.writing.Lock()
	defer s.writing.Unlock()
	outputs := slices.DeleteFunc([]*segment.File{c.output}, func(f *segment.File) bool { return f == nil })
	veils := s.veilsFor(outputs, c.purged)
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.veils, func(name string, _ *veil) bool { return c.replaces(name) })
	maps.Copy(s.veils, veils)
	s.files, s.snapshot = c.Apply(s.files), nil
	s.sealed = append(slices.DeleteFunc(slices.Clone(s.sealed), func(f *segment.File) bool { return c.replaces(f.Name) }), outputs...)
	release(c.inputs) // The store's own holds remain, for Retire.
	for _, f := range c.inputs {
		f.Retire(func() { remove(f.Name) })
	}
}

func release(files []*segment.File) {
	for _, f := range files {
		f.Release()
	}
}

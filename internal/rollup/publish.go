package rollup

import (
	"cmp"
	"slices"
	"sort"

	"github.com/splitfold/splitfold/internal/segment"
)

const (
	// One Refold takes on at most this many windows, and about this many rows.
	refoldWindows = 2048
	refoldRows    = 200_000
	// hotBytes is the memory for windows that have not just changed.
	hotBytes = 4 << 20
	// Rough costs in memory.
	windowCost, cellCost = 400, 150
)

// Owes reports whether any window waits for Refold.
func (f *Folder) Owes() bool {
	return slices.ContainsFunc(f.states, func(s *state) bool { return !s.due.IsEmpty() || !s.owed.IsEmpty() })
}

// Settled returns an offset before which every change has been returned by
// Publish. It must be called right after Publish.
func (f *Folder) Settled() int64 {
	for !slices.ContainsFunc(f.states, func(s *state) bool { return !s.due.IsEmpty() }) {
		if f.settled = f.settling; f.settled == f.snapshot.Offset && !f.Owes() {
			break
		}
		f.settling = f.snapshot.Offset
		for _, s := range f.states {
			s.due, s.owed = s.owed, s.due
		}
	}
	return f.settled
}

// Refold folds a bounded number of owed windows from the store, oldest debts
// first. If the snapshot then has an Err, the Folder must be given up.
func (f *Folder) Refold() {
	f.Settled()
	i := slices.IndexFunc(f.states, func(s *state) bool { return !s.due.IsEmpty() })
	if i < 0 {
		return
	}
	s := f.states[i]
	var blocks []*segment.Block
	for _, b := range f.snapshot.Blocks {
		if s.reads(b) && !s.retired {
			blocks = append(blocks, b)
		}
	}
	windows := s.takeDue(blocks)
	for b := range f.snapshot.Each(windows[0].number*s.shape.Length, (windows[len(windows)-1].number+1)*s.shape.Length) {
		if s.reads(b) && !s.retired {
			f.pass.start(s, b)
			f.refoldBlock(s, b, windows)
			f.pass.flush()
		}
	}
}

// takeDue makes the next due windows hot and empty, and returns them in order.
func (s *state) takeDue(blocks []*segment.Block) []*window {
	var numbers []int64
	for it := s.due.Iterator(); it.HasNext() && len(numbers) < refoldWindows; {
		numbers = append(numbers, numberOf(it.Next()))
	}
	tooMany := sort.Search(len(numbers), func(last int) bool {
		return estimateRows(blocks, numbers[0]*s.shape.Length, (numbers[last]+1)*s.shape.Length)*
			float64(last+1)/float64(numbers[last]-numbers[0]+1) > refoldRows
	})
	var windows []*window
	for _, number := range numbers[:max(1, tooMany)] {
		s.due.Remove(bit(number))
		s.owed.Remove(bit(number))
		s.hot[number] = &window{number: number, cells: map[string]*cell{}, whole: true}
		windows = append(windows, s.hot[number])
	}
	return windows
}

// estimateRows takes each block's rows to be spread evenly over its time.
func estimateRows(blocks []*segment.Block, from, to int64) (rows float64) {
	for _, b := range blocks {
		if overlap := min(to, b.MaxTime+1) - max(from, b.MinTime); overlap > 0 {
			rows += float64(b.Len()) * float64(overlap) / float64(b.MaxTime+1-b.MinTime)
		}
	}
	return rows
}

func (f *Folder) refoldBlock(s *state, b *segment.Block, windows []*window) {
	length := s.shape.Length
	row, end := b.Between(windows[0].number*length, (windows[len(windows)-1].number+1)*length)
	var last locator
	next := 0
	for row < end {
		if time := b.Times[row]; !last.holds(time) {
			var found bool
			next, found = slices.BinarySearchFunc(windows, last.move(s, time), func(w *window, n int64) int { return cmp.Compare(w.number, n) })
			if last.window = nil; found {
				last.window = windows[next]
			}
		}
		switch {
		case last.window != nil:
			f.pass.add(row, last.window)
			row++
		case b.Sorted:
			skip, _ := slices.BinarySearch(b.Times[row:end], windows[next].number*length)
			row += skip
		default:
			row++
		}
	}
}

// Publish returns what has changed in the hot windows, and lets idle ones go.
func (f *Folder) Publish() []*Partial {
	f.round++
	var partials []*Partial
	for _, s := range f.states {
		first := len(partials)
		for _, w := range s.hot {
			if w.whole || len(w.changed) > 0 {
				partials = append(partials, f.publish(s, w))
			}
		}
		// gather reads its table, and the warehouse its files, fastest in order.
		slices.SortFunc(partials[first:], func(a, b *Partial) int { return cmp.Compare(a.Start, b.Start) })
	}
	f.evict()
	f.states = slices.DeleteFunc(f.states, func(s *state) bool { return s.retired && s.due.IsEmpty() && s.owed.IsEmpty() })
	return partials
}

func (f *Folder) publish(s *state, w *window) *Partial {
	p, version := newPartial(&s.shape, w.number*s.shape.Length), f.snapshot.Offset
	cells := make([]Cell, len(w.changed))
	var states []byte
	for i, c := range w.changed {
		size := cellCost + len(c.group)
		states = states[:0]
		for _, state := range c.states {
			states = state.Append(states)
			size += state.Size()
		}
		cells[i] = Cell{Shard: f.shard, Version: version, States: slices.Clone(states)}
		p.Cells[c.group] = cells[i : i+1 : i+1]
		w.size, c.size, c.changed = w.size+size-c.size, size, false
	}
	if w.whole {
		p.Resets[f.shard] = version
	} else {
		w.used = f.round // It takes rows as they come, so it is worth keeping.
	}
	w.whole, w.changed = false, nil
	return p
}

// evict forgets windows until the rest fit in hotBytes. Those that took rows
// most lately stay, then the latest in time. Each rollup keeps its best window,
// and any that has just taken rows, whatever their size: folding those again in
// every round would cost far more.
func (f *Folder) evict() {
	budget := hotBytes / len(f.states)
	for _, s := range f.states {
		windows, total := make([]*window, 0, len(s.hot)), 0
		for _, w := range s.hot {
			windows, total = append(windows, w), total+windowCost+w.size
		}
		if total <= budget {
			continue
		}
		slices.SortFunc(windows, func(a, b *window) int { return cmp.Or(a.used-b.used, cmp.Compare(a.number, b.number)) })
		latest := slices.MaxFunc(windows, func(a, b *window) int { return cmp.Compare(a.number, b.number) })
		for _, w := range windows[:len(windows)-1] {
			if total > budget && w != latest && w.used != f.round {
				delete(s.hot, w.number)
				total -= windowCost + w.size
			}
		}
	}
}

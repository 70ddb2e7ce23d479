package query

import (
	"slices"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/filter"
)

// Selection says which rows a query is about.
type Selection struct {
	// Unbounded is as in Need.
	Unbounded bool
	// Intervals are condensed.
	Intervals []chrono.Interval
	// Filter is nil for all rows. Tests that are pointers are made on whole columns.
	Filter filter.Node
}

func (s *Selection) need(selecting, others []string) *Need {
	if s.Filter != nil {
		selecting = s.Filter.Fields(slices.Clone(selecting))
	}
	return &Need{Fields: slices.Concat([]string{TimeField}, selecting, others), Selecting: selecting, Filter: s.Filter, Intervals: s.Intervals, Unbounded: s.Unbounded}
}

// selector finds a table's selected rows.
type selector struct {
	w     *worker
	table *Table
	// candidates, if indexed is set, are the only rows that may pass the condition.
	indexed    bool
	candidates []uint32
	condition  condition
	// expected is at most how many rows there are.
	expected int
	// The intervals have no rows before lo, or from hi on.
	lo, hi          int
	positions, rows *buffer
}

// indexBelow is how many times fewer rows make an index quicker than a scan.
const indexBelow = 12

// selectFrom binds a selection to a table that is in order of time.
func (w *worker) selectFrom(t *Table, s *Selection) (*selector, error) {
	found := &selector{w: w, table: t, condition: w.bind(s.Filter, t), positions: w.buffer(), rows: w.buffer()}
	if found.condition == constant(false) {
		return found, nil
	}
	for _, i := range chrono.Clip(s.Intervals, t.Span) {
		lo, hi := t.between(i)
		if found.expected == 0 {
			found.lo = lo
		}
		found.expected, found.hi = found.expected+hi-lo, hi
	}
	if indexedRows(found.condition) < found.expected/indexBelow {
		rows, rest, err := w.lookUp(found.condition, w.candidates[:0])
		if err != nil {
			return nil, err
		}
		w.candidates = ascending(rows, len(t.Times))
		found.indexed, found.candidates, found.condition, found.expected = true, w.candidates, rest, len(w.candidates)
	}
	return found, w.check()
}

// next returns the first row from lo on that may be selected.
func (s *selector) next(lo int) int {
	if !s.indexed {
		return lo
	}
	if at, _ := slices.BinarySearch(s.candidates, uint32(lo)); at < len(s.candidates) {
		return int(s.candidates[at])
	}
	return len(s.table.Times)
}

// frames yields the selected rows from lo up to hi, in frames that are not empty.
// It ends early if the query has.
func (s *selector) frames(lo, hi int) func(yield func(frame) bool) {
	return func(yield func(frame) bool) {
		if s.indexed {
			lo, _ = slices.BinarySearch(s.candidates, uint32(lo))
			hi, _ = slices.BinarySearch(s.candidates, uint32(hi))
		}
		for ; lo < hi && s.expected > 0 && !s.w.run.ended.Load(); lo += frameRows {
			f := frame{lo: lo, len: min(frameRows, hi-lo)}
			if s.indexed {
				f.rows = s.candidates[lo : lo+f.len]
			}
			if s.condition != constant(true) {
				f = f.narrow(s.condition.pick(f, s.positions), s.rows)
			}
			if f.len > 0 && len(s.table.Hidden) > 0 {
				f = s.withoutHidden(f)
			}
			if f.len > 0 && !yield(f) {
				return
			}
		}
	}
}

func (s *selector) withoutHidden(f frame) frame {
	at, _ := slices.BinarySearch(s.table.Hidden, f.row(0))
	hidden := s.table.Hidden[at:]
	if len(hidden) == 0 || hidden[0] > f.row(f.len-1) {
		return f
	}
	positions := s.positions[:0]
	for i := range f.len {
		for len(hidden) > 0 && hidden[0] < f.row(i) {
			hidden = hidden[1:]
		}
		if len(hidden) == 0 || hidden[0] != f.row(i) {
			positions = append(positions, uint32(i))
		}
	}
	return f.narrow(positions, s.rows)
}

// once lets through, of the rows with one origin, the first in each group.
type once struct {
	origin uint32
	groups []uint32
}

// pick returns the positions to keep. ids is nil if there is only one group.
func (o *once) pick(origins []uint32, f frame, ids []uint32, out *buffer) []uint32 {
	positions := out[:0]
	for i := range f.len {
		if origin := origins[f.row(i)]; origin != o.origin {
			o.origin, o.groups = origin, o.groups[:0]
		}
		var group uint32
		if ids != nil {
			group = ids[i]
		}
		if !slices.Contains(o.groups, group) {
			o.groups, positions = append(o.groups, group), append(positions, uint32(i))
		}
	}
	return positions
}

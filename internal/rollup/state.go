package rollup

import (
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
)

// state is one definition of a rollup in one shard. Each window that has rows
// is in one of three conditions: published and forgotten, hot, or owed.
type state struct {
	definition schemas.PlannedRollup
	shape      Shape
	where      filter.Node
	aggregates []schemas.Aggregate
	// attributed is set if the rollup reads experiment or variant. It then
	// sees an event once for each experiment that the event belongs to.
	attributed bool
	// retired is set for a definition that was replaced or deleted. Its windows
	// fold to nothing.
	retired bool

	// horizon, unless it is 0, is the time before which rows may be gone. Windows that begin
	// before it stay as they were published, but for those that were owed already.
	horizon int64

	// hot holds the windows that are in memory and take rows as they come.
	hot map[int64]*window
	// The windows that must be folded from the store: due holds those that the
	// Folder's next settled offset waits for, and owed the later ones.
	due, owed *roaring64.Bitmap
}

// window is one shard's groups in one window of time.
type window struct {
	number int64
	cells  map[string]*cell
	// whole is set until the window has been published with all its cells.
	whole   bool
	changed []*cell
	size    int
	// used is the Folder's round in which the window last changed.
	used int
}

type cell struct {
	group   string
	states  []monoid.State
	changed bool
	size    int
}

func newState(definition schemas.PlannedRollup) (*state, error) {
	s := &state{
		definition: definition,
		shape:      Shape{Name: definition.Name, Generation: definition.Generation, Length: definition.WindowMicros(), By: definition.By},
		hot:        map[int64]*window{}, due: roaring64.New(), owed: roaring64.New(),
	}
	var err error
	if s.where, err = filter.Parse(definition.Where); err == nil {
		s.aggregates, err = definition.ParseAggregates()
	}
	if err != nil {
		return nil, fmt.Errorf("rollup %s: %w", definition.Name, err)
	}
	fields := s.where.Fields(slices.Clone(definition.By))
	for _, a := range s.aggregates {
		s.shape.Aggregates, s.shape.Kinds = append(s.shape.Aggregates, a.Name), append(s.shape.Kinds, a.Kind)
		fields = append(fields, a.Field)
	}
	s.attributed = slices.Contains(fields, "experiment") || slices.Contains(fields, "variant")
	return s, nil
}

// reads reports whether the rollup takes rows from a block.
func (s *state) reads(b *segment.Block) bool {
	return b.Kind == schemas.Event && (s.attributed || b.Filing != schemas.Alias)
}

// number returns the window that holds a time.
func (s *state) number(time int64) int64 { return chrono.FloorDiv(time, s.shape.Length) }

// bit maps window numbers to unsigned ones in the same order, and back.
func bit(number int64) uint64   { return uint64(number) ^ 1<<63 }
func numberOf(bit uint64) int64 { return int64(bit ^ 1<<63) }

func (s *state) frozen(number int64) bool { return s.horizon != 0 && number*s.shape.Length < s.horizon }

// owe notes that a window must be folded again.
func (s *state) owe(number int64) {
	if s.frozen(number) {
		return
	}
	if w := s.hot[number]; w != nil {
		delete(s.hot, number)
		if w.whole || len(w.changed) > 0 {
			s.due.Add(bit(number)) // What it had not published is still waited for.
		}
	}
	s.owed.Add(bit(number))
}

// oweAll owes every window that has rows.
func (s *state) oweAll(snapshot *shard.Snapshot) {
	for b := range snapshot.All() {
		if !s.reads(b) {
			continue
		}
		var last locator
		for _, time := range b.Times {
			if !last.holds(time) {
				s.owe(last.move(s, time))
			}
		}
	}
}

// locator remembers the last window looked up, since rows tend to stay in one.
type locator struct {
	start, end int64
	window     *window
}

func (l *locator) holds(time int64) bool { return time >= l.start && time < l.end }

func (l *locator) move(s *state, time int64) (number int64) {
	number = s.number(time)
	l.start, l.end = number*s.shape.Length, (number+1)*s.shape.Length
	return number
}

// hotOrOwe returns the window of a time if it is hot, and else owes it.
func (l *locator) hotOrOwe(s *state, time int64) *window {
	if !l.holds(time) {
		number := l.move(s, time)
		if l.window = s.hot[number]; s.frozen(number) {
			l.window = nil
		} else if l.window == nil {
			s.owed.Add(bit(number))
		}
	}
	return l.window
}

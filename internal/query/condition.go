package query

import (
	"math"
	"slices"
	"sort"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
)

// condition is a filter, bound to one table.
type condition interface {
	// pick returns the positions in a frame of the rows that match, in out.
	pick(f frame, out *buffer) []uint32
}

// countOf returns how many rows a condition would pick, where it can without listing them.
func countOf(c condition, f frame, room *buffer) int {
	switch c := c.(type) {
	case *codeRange:
		return c.count(f)
	case *codeSet:
		if c.span != nil {
			return c.span.count(f)
		}
	case *allOf:
		last := len(c.parts) - 1
		positions := c.pickBy(c.parts[:last], f, room)
		if len(positions) == 0 {
			return 0
		}
		return countOf(c.parts[last], f.narrow(positions, c.rows), c.kept)
	}
	return len(c.pick(f, room))
}

// constant holds for all rows of the table, or for none.
type constant bool

var everyPosition = func() (positions buffer) {
	for i := range positions {
		positions[i] = uint32(i)
	}
	return positions
}()

func (c constant) pick(f frame, out *buffer) []uint32 {
	return out[:copy(out[:], everyPosition[:f.len*branchless.OneIf(bool(c))])]
}

// bind returns a filter's condition on a table that is in order of time.
func (w *worker) bind(node filter.Node, t *Table) condition {
	switch node := node.(type) {
	case nil:
		return constant(true)
	case filter.Const:
		return constant(node)
	case *filter.Test:
		return w.bindTest(node, t)
	case filter.Junction:
		return w.bindJunction(node, t)
	}
	readers := map[string]func(uint32) value.Value{}
	for _, field := range node.Fields(nil) {
		readers[field] = t.values(field)
	}
	return &rowByRow{node: node, readers: readers}
}

func (w *worker) bindJunction(j filter.Junction, t *Table) condition {
	var parts []condition
	for pending := []filter.Node{j}; len(pending) > 0; {
		node := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if inner, ok := node.(filter.Junction); ok && inner.Any == j.Any {
			pending = append(pending, inner.Right, inner.Left)
		} else if part := w.bind(node, t); part == constant(j.Any) {
			return part
		} else if part != constant(!j.Any) {
			parts = append(parts, part)
		}
	}
	if j.Any && len(parts) > 1 {
		return &anyOf{parts: parts, found: w.buffer()}
	} else if j.Any && len(parts) == 0 {
		return constant(false)
	}
	return w.allOf(parts)
}

func (w *worker) allOf(parts []condition) condition {
	switch len(parts) {
	case 0:
		return constant(true)
	case 1:
		return parts[0]
	}
	// What the indexes say is rarest goes first, and leaves the least to the rest.
	slices.SortStableFunc(parts, func(a, b condition) int { return indexedRows(a) - indexedRows(b) })
	return &allOf{parts: parts, rows: w.buffer(), kept: w.buffer()}
}

func (w *worker) bindTest(test *filter.Test, t *Table) condition {
	if test.Numbers != nil && !test.Holds(value.Value{}) {
		low, high := test.Numbers[0], test.Numbers[1]
		if test.Field == TimeField {
			all := chrono.Eternity()
			clamp := func(x float64) int64 { return int64(min(max(x, float64(all.Start)), float64(all.End))) }
			lo, hi := t.between(chrono.Interval{Start: clamp(math.Ceil(low)), End: clamp(math.Floor(high) + 1)})
			return rowRange{uint32(lo), uint32(max(0, hi-lo))}
		}
		if t.Contents(test.Field) == segment.Numbers {
			return w.bindNumbers(t.Num(test.Field), low, high)
		}
	}
	d := t.dim(test.Field, 1)
	if d.Size == 1 {
		return constant(test.Holds(d.Value(0)))
	}
	return w.bindCodes(test, d)
}

func (w *worker) bindNumbers(n *segment.Num, low, high float64) condition {
	if n.Floats != nil {
		return &floatRange{w.scratch, n.Floats, low, high}
	}
	first := sort.Search(math.MaxUint32, func(i int) bool { return n.Of(uint32(i+1)) >= low })
	end := sort.Search(math.MaxUint32, func(i int) bool { return n.Of(uint32(i+1)) > high })
	if n.Top > 0 {
		end = min(end, n.Top)
	}
	if end <= first {
		return constant(false)
	}
	return &codeRange{w.scratch, n.Ints, uint32(first + 1), uint32(end)}
}

type allOf struct {
	parts      []condition
	rows, kept *buffer
}

func (c *allOf) pick(f frame, out *buffer) []uint32 { return c.pickBy(c.parts, f, out) }

func (c *allOf) pickBy(parts []condition, f frame, out *buffer) []uint32 {
	positions := parts[0].pick(f, out)
	for _, part := range parts[1:] {
		if len(positions) == 0 {
			break
		}
		positions = gather(positions, part.pick(f.narrow(positions, c.rows), c.kept), positions)
	}
	return positions
}

type anyOf struct {
	parts []condition
	found *buffer
}

func (c *anyOf) pick(f frame, out *buffer) []uint32 {
	found := c.found[:f.len]
	clear(found)
	for _, part := range c.parts {
		for _, position := range part.pick(f, out) {
			found[position] = 1
		}
	}
	return pickRange(found, 1, 1, out)
}

// rowRange holds for count rows from the first.
type rowRange struct{ first, count uint32 }

func (c rowRange) pick(f frame, out *buffer) []uint32 {
	if f.rows != nil {
		return pickRange(f.rows, c.first, c.count, out)
	}
	return pickRange(everyPosition[:f.len], c.first-uint32(f.lo), c.count, out)
}

// pickRange writes every position and then decides
// whether to keep it, since a branch would be mispredicted.
func pickRange(codes []uint32, first, count uint32, out *buffer) []uint32 {
	n := 0
	for i, c := range codes {
		out[n&(frameRows-1)] = uint32(i)
		n += branchless.OneIf(c-first < count)
	}
	return out[:n]
}

type floatRange struct {
	*scratch
	column    []float64
	low, high float64
}

func (c *floatRange) pick(f frame, out *buffer) []uint32 {
	n, low, high := 0, c.low, c.high
	for i, x := range read(c.column, f, &c.floats) {
		out[n&(frameRows-1)] = uint32(i)
		n += branchless.OneIf(x >= low) & branchless.OneIf(x <= high)
	}
	return out[:n]
}

// rowByRow serves the conditions that read several fields at once.
type rowByRow struct {
	node    filter.Node
	readers map[string]func(uint32) value.Value
	row     uint32
}

// Get implements filter.Row.
func (c *rowByRow) Get(field string) value.Value { return c.readers[field](c.row) }

func (c *rowByRow) pick(f frame, out *buffer) []uint32 {
	positions := out[:0]
	for i := range f.len {
		if c.row = f.row(i); c.node.Match(c) {
			positions = append(positions, uint32(i))
		}
	}
	return positions
}

package query

import (
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/segment"
)

// Op is a way to aggregate. Each has the monoid of its name as its state, but for
// those noted.
type Op int

// The ways to aggregate.
const (
	Count Op = iota
	Whole
	Mean
	Min
	Max
	First // a monoid.First, whose content is a value's entry
	Last  // the same
	Least // a monoid.First, whose content is the least text of Of[0]
	Moments
	Quantiles
	Uniques
)

// Aggregator is one thing to compute for each group.
type Aggregator struct {
	Op    Op
	Field string
	// Stored says that the field holds encoded states, which are merged.
	Stored bool
	// Of, in place of Field, is what Uniques counts: the values of all, or with
	// Together their combinations.
	Of       []Dimension
	Together bool
	// Filter, if set, narrows the group's rows for this aggregator.
	Filter filter.Node
}

// Inputs returns the fields that are aggregated.
func (a *Aggregator) Inputs() (fields []string) {
	if a.Field != "" {
		fields = append(fields, a.Field)
	}
	for _, d := range a.Of {
		fields = append(fields, d.Field)
	}
	return fields
}

// Fields appends all that the aggregator reads.
func (a *Aggregator) Fields(dst []string) []string {
	if dst = append(dst, a.Inputs()...); a.Filter != nil {
		dst = a.Filter.Fields(dst)
	}
	return dst
}

func cellsOf[S any, P state[S]]() cells { return new(states[S, P]) }

func (a *Aggregator) newCells() cells {
	return [...]func() cells{
		Count: cellsOf[monoid.Count], Whole: cellsOf[monoid.Whole], Mean: cellsOf[monoid.Mean],
		Min: cellsOf[monoid.Min], Max: cellsOf[monoid.Max], First: cellsOf[monoid.First], Last: cellsOf[monoid.First],
		Least: cellsOf[monoid.First], Moments: cellsOf[monoid.Moments], Quantiles: cellsOf[monoid.Quantiles], Uniques: cellsOf[monoid.Uniques],
	}[a.Op]()
}

// kernel aggregates one table's rows by their ids in a grouper.
type kernel interface {
	// add takes in a frame. With no ids, all its rows are in group 0. size is above every id.
	add(f frame, ids []uint32, size int) error
	// flush moves what each id of from holds into the group at the same place in to.
	// counts gives each id's number of rows.
	flush(into cells, from, to, counts []uint32)
	bytes() int
}

// bind returns an aggregator's kernel for a table, or nil if that has nothing for it.
// It takes over the memory of the last one, which must have been flushed.
func (a *Aggregator) bind(found *selector, groups *grouper, last kernel) kernel {
	w, t := found.w, found.table
	switch {
	case a.Op == Count:
		return counter{}
	case a.Stored:
		return &merger{sketches: a.newSketches(w), aggregator: a, column: t.Dim(a.Field)}
	case a.Op == Uniques:
		return a.bindUniques(w, t, found.expected, groups, last)
	case a.Op == Least:
		return &least{sketches: a.newSketches(w), of: a.Of[0].on(t)}
	case a.Op == First || a.Op == Last:
		return &edge{sketches: a.newSketches(w), table: t, values: t.values(a.Field), last: a.Op == Last}
	}
	n := t.num(a.Field)
	switch {
	case n.Floats == nil && n.Ints.Len() == 0:
		return nil
	case a.Op == Quantiles && n.Top > 0 && groups.dense > 0 && groups.dense*n.Top < min(len(t.Times), maxDense):
		return &histogram{scratch: w.scratch, column: n, counts: make([]uint32, groups.dense*(n.Top+1))}
	case a.Op >= Moments || n.Floats != nil || (a.Op == Whole && n.Scale != 1):
		return &adder{sketches: a.newSketches(w), column: n}
	}
	return bindInts(w, a.Op, n, last)
}

type counter struct{}

func (counter) add(frame, []uint32, int) error { return nil }
func (counter) bytes() int                     { return 0 }

func (counter) flush(into cells, from, to, counts []uint32) {
	totals := *into.(*states[monoid.Count, *monoid.Count])
	for i, id := range from {
		totals[to[i]].N += int64(counts[id])
	}
}

// histogram counts each integer in each group, so that a sketch sees it only once.
type histogram struct {
	*scratch
	column *segment.Num
	counts []uint32
}

func (k *histogram) add(f frame, ids []uint32, _ int) error {
	width := uint32(k.column.Top + 1)
	switch codes := k.codes(&k.column.Ints, f); {
	case codes.U8 != nil:
		countCodes(k.counts, width, codes.U8, ids)
	case codes.U16 != nil:
		countCodes(k.counts, width, codes.U16, ids)
	default:
		countCodes(k.counts, width, codes.U32, ids)
	}
	return nil
}

func countCodes[T code](counts []uint32, width uint32, codes []T, ids []uint32) {
	if ids == nil {
		for _, c := range codes {
			counts[c]++
		}
	}
	codes = codes[:len(ids)]
	for i, id := range ids {
		counts[id*width+uint32(codes[i])]++
	}
}

func (k *histogram) flush(into cells, from, to, _ []uint32) {
	width := uint32(k.column.Top + 1)
	for i, id := range from {
		counts, sketch := k.counts[id*width:][:width], into.at(to[i]).(*monoid.Quantiles)
		for code, count := range counts {
			if count > 0 && code > 0 {
				sketch.AddMany(k.column.Of(uint32(code)), int(count))
			}
		}
		clear(counts)
	}
}

func (k *histogram) bytes() int { return 4 * len(k.counts) }

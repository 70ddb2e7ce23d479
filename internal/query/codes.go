package query

import (
	"math"
	"math/bits"
	"slices"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
)

// codeSet is a test of a dictionary's entries. A small dictionary is tested at
// once, and a large one as its entries are met.
type codeSet struct {
	*scratch
	dim   *segment.Dim
	holds func(value.Value) bool
	// verdicts has one for each code. It is nil until it is first needed.
	verdicts []uint8
	// listed says that matching has all codes that match, and rows then counts
	// their rows if an index has them.
	listed   bool
	matching []uint32
	rows     int
	// span is set if the codes that match are neighbours.
	span *codeRange
}

const (
	untested, fails, passes = 0, 2, 3
	// testAtOnce is the size of the largest small dictionary.
	testAtOnce = 4096
	unindexed  = math.MaxInt32
)

type sharedTest struct {
	test       *filter.Test
	dictionary *intern.List
}

func (w *worker) bindCodes(test *filter.Test, d *segment.Dim) condition {
	// A test may be slow, and what a query that has ended finds is not used.
	holds := func(v value.Value) bool { return !w.run.ended.Load() && test.Holds(v) }
	c := &codeSet{scratch: w.scratch, dim: d, holds: holds, rows: unindexed}
	var candidates []uint32
	switch {
	case d.Indexed() && test.Strings != nil && !d.Lists:
		candidates = append(d.Candidates(test.Strings), 0)
	case d.Shared != nil:
		key := sharedTest{test, d.Shared}
		if w.verdicts[key] == nil {
			w.verdicts[key] = make([]uint8, d.Size)
			w.kept += d.Size
		}
		c.verdicts = w.verdicts[key]
		return c
	case d.Size <= testAtOnce:
		candidates = everyPosition[:d.Size]
	default:
		w.temporary += d.Size
		return c
	}
	for _, code := range candidates {
		if holds(d.Value(code)) {
			c.matching = append(c.matching, code)
		}
	}
	if len(c.matching) == 0 || len(c.matching) == d.Size {
		return constant(len(c.matching) > 0)
	}
	if c.listed = true; d.Indexed() && !slices.Contains(c.matching, 0) {
		c.rows = 0
		for _, code := range c.matching {
			c.rows += d.Count(code)
		}
	}
	if first, last := slices.Min(c.matching), slices.Max(c.matching); int(last-first) == len(c.matching)-1 {
		c.span = &codeRange{w.scratch, d.Codes, first, last}
	} else {
		w.temporary += d.Size
	}
	return c
}

func (c *codeSet) pick(f frame, out *buffer) []uint32 {
	if c.span != nil {
		return c.span.pick(f, out)
	}
	if c.verdicts == nil {
		c.verdicts = make([]uint8, max(c.dim.Size, 1<<8))
		for _, code := range c.matching {
			c.verdicts[code] = passes
		}
	}
	switch codes := c.codes(&c.dim.Codes, f); {
	case codes.U8 != nil:
		return pickCodes(c, codes.U8, out)
	case codes.U16 != nil:
		return pickCodes(c, codes.U16, out)
	default:
		return pickCodes(c, codes.U32, out)
	}
}

func pickCodes[T code](c *codeSet, codes []T, out *buffer) []uint32 {
	n, verdicts := 0, c.verdicts
	if !c.listed {
		for _, code := range codes {
			if verdicts[code] == untested {
				verdicts[code] = fails + uint8(branchless.OneIf(c.holds(c.dim.Value(uint32(code)))))
			}
		}
	}
	for i, code := range codes {
		out[n&(frameRows-1)] = uint32(i)
		n += int(verdicts[code] & 1)
	}
	return out[:n]
}

// indexedRows returns at most how many rows the indexes list for a condition.
func indexedRows(c condition) (rows int) {
	switch c := c.(type) {
	case *codeSet:
		return c.rows
	case *allOf:
		return indexedRows(c.parts[0])
	case *anyOf:
		for _, part := range c.parts {
			rows += indexedRows(part)
		}
		return min(rows, unindexed)
	}
	return unindexed
}

// lookUp appends, in no order, rows among which are all that match. It returns
// what they have yet to pass.
func (w *worker) lookUp(c condition, rows []uint32) (_ []uint32, rest condition, err error) {
	switch c := c.(type) {
	case *allOf:
		rows, rest, err = w.lookUp(c.parts[0], rows)
		if rest != constant(true) {
			return rows, c, err
		}
		return rows, w.allOf(c.parts[1:]), err
	case *anyOf:
		exact := true
		for _, part := range c.parts {
			if rows, rest, err = w.lookUp(part, rows); err != nil {
				return nil, nil, err
			}
			exact = exact && rest == constant(true)
		}
		if !exact {
			return rows, c, nil
		}
	case *codeSet:
		for _, code := range c.matching {
			if rows, err = c.dim.Rows(rows, code); err != nil {
				return nil, nil, err
			}
		}
	}
	return rows, constant(true), nil
}

// ascending sorts rows of a table of some size, and drops repeats.
func ascending(rows []uint32, size int) []uint32 {
	if slices.IsSorted(rows) || len(rows) < size/1024 {
		slices.Sort(rows)
		return slices.Compact(rows)
	}
	words := make([]uint64, size/64+1)
	for _, row := range rows {
		words[row/64] |= 1 << (row % 64)
	}
	rows = rows[:0]
	for i, word := range words {
		for ; word != 0; word &= word - 1 {
			rows = append(rows, uint32(64*i+bits.TrailingZeros64(word)))
		}
	}
	return rows
}

package segment

import "slices"

// trialRows show what the rows of a block are like.
const trialRows = 1024

// Extent is about how large an open block is.
type Extent struct{ rows, bytes int }

// Extent returns the block's.
func (b *Builder) Extent() Extent { return Extent{b.Len(), b.total} }

// Expect says how large the block will probably grow, which spares copying its rows as it does.
func (b *Builder) Expect(e Extent) { b.expected = e }

// reserve makes room for the expected rows, going by those so far.
func (b *Builder) reserve() {
	rows := min(b.expected.rows+b.expected.rows/16, 2*b.expected.bytes*trialRows/b.total)
	if rows < 2*trialRows {
		return
	}
	block := &b.block
	block.Times, block.Units = extend(block.Times, rows), extend(block.Units, rows)
	for i := range block.texts {
		t := &block.texts[i]
		t.Ends, t.Data = extend(t.Ends, rows), extend(t.Data, rows)
	}
	for _, c := range b.properties {
		c.codes.values, c.numbers.values = extend(c.codes.values, rows), extend(c.numbers.values, rows)
	}
}

// extend gives what the trial's rows have filled the room for some number of rows.
func extend[T any](s []T, rows int) []T { return slices.Grow(s, len(s)*(rows-trialRows)/trialRows) }

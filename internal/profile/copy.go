package profile

import (
	"github.com/splitfold/splitfold/internal/bitset"
)

// Copier makes the files of a new store from units of others, in order of their new
// ordinals. It holds one page, and the images of those that are full. The zero value is empty.
type Copier struct {
	page   *Page
	number int
	full   Checkpoint
}

// Copy gives an ordinal all that a unit has in a store that nothing writes to.
func (c *Copier) Copy(to uint32, store *Store, from uint32) {
	number, row := bitset.Split(from)
	if number >= len(store.Pages()) {
		return
	}
	source := store.Pages()[number]
	number, at := bitset.Split(to)
	if c.page == nil || number != c.number {
		c.seal()
		c.page, c.number = newPage(), number
	}
	p := c.page
	if p.touched.set(at, source.touched.get(row)); source.profiled.Has(row) {
		p.profiled.Add(at)
	}
	for name, list := range source.lists {
		// An audience exists even when it has lost its last member.
		if own := entry(p.lists, []byte(name)); list.Has(row) {
			own.Add(at)
		}
	}
	for name, column := range source.columns {
		if column.rows.Has(row) {
			entry(p.columns, []byte(name)).set(at, column.get(row), column.point(row))
		}
	}
}

func (c *Copier) seal() {
	if c.page != nil {
		c.full.add(c.number, imageSection, c.page.appendImage(nil))
	}
	c.page = nil
}

// Checkpoint returns a file with the pages that have been filled since the one
// before, and with last all the rest. It returns nil if there are none.
func (c *Copier) Checkpoint(last bool) *Checkpoint {
	if last {
		c.seal()
	}
	file := c.full
	if c.full = (Checkpoint{}); len(file.sections) == 0 {
		return nil
	}
	return &file
}

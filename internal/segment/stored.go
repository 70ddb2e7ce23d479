package segment

import (
	"maps"
	"math"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/internal/wire"
)

// keptFromRows is the size from which a block keeps what it has made for a reader.
// In a smaller one that would outweigh the rows.
const keptFromRows = 512

// storedColumns is those of a sealed block, as its directory describes them. A shard has a column for
// each event or experiment, property and day, and one takes ten times the memory of
// its description. So one is made only when it is asked for.
type storedColumns struct {
	body []byte
	// entries has the fixed columns, and then the properties in order of name. It is a copy,
	// since a file that is fetched on demand may be away.
	entries intern.List
	// kept is nil in a small block.
	kept []atomic.Pointer[column]
}

// noColumn stands for a fixed column without values.
var noColumn = &column{dict: value.Dict{Plain: true}}

func (s *storedColumns) name(i int) []byte { return wire.NewReader(s.entries.At(uint32(i))).Bytes() }

// at returns a column by its place in entries.
func (s *storedColumns) at(i int) *column {
	if s.kept != nil && s.kept[i].Load() != nil {
		return s.kept[i].Load()
	}
	entry := wire.NewReader(s.entries.At(uint32(i)))
	entry.Bytes()
	e := readColumnEntry(entry)
	if i < fixedColumns && e == (columnEntry{}) {
		return noColumn
	}
	c := new((&reader{body: s.body}).column(&e, i < fixedColumns))
	if s.kept != nil && !s.kept[i].CompareAndSwap(nil, c) {
		return s.kept[i].Load()
	}
	return c
}

// column finds an entry's sections, and reads none of them.
func (r *reader) column(e *columnEntry, fixed bool) column {
	c := column{
		numberRows: slice[uint32](r, e.NumberRows), floats: slice[float64](r, e.Floats), ints: r.packed(e.Ints),
		base: e.Base, scale: math.Pow10(e.Decimals), top: e.Top, complete: e.Complete,
		index:    intern.List{Ends: slice[uint32](r, e.IndexEnds), Data: slice[byte](r, e.IndexData)},
		codeRows: slice[uint32](r, e.CodeRows), codes: r.packed(e.Codes),
		dict: value.Dict{List: intern.List{Ends: slice[uint32](r, e.DictEnds), Data: slice[byte](r, e.DictData)}, Plain: fixed},
	}
	if !fixed {
		c.kinds = uint8(e.Kinds)
	}
	return c
}

func (b *Block) fixedColumn(i int) *column {
	if b.stored == nil {
		return &b.fixed[i]
	}
	return b.stored.at(i)
}

// property returns nil if no row has it.
func (b *Block) property(name string) *column {
	s := b.stored
	if s == nil {
		return b.properties[name]
	}
	i := fixedColumns + sort.Search(s.entries.Len()-fixedColumns, func(i int) bool { return string(s.name(fixedColumns+i)) >= name })
	if i == s.entries.Len() || string(s.name(i)) != name {
		return nil
	}
	return s.at(i)
}

// propertyNames returns them in order.
func (b *Block) propertyNames() (names []string) {
	if b.stored == nil {
		return slices.Sorted(maps.Keys(b.properties))
	}
	for i := fixedColumns; i < b.stored.entries.Len(); i++ {
		names = append(names, string(b.stored.name(i)))
	}
	return names
}

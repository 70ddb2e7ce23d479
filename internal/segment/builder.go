package segment

import (
	"math"
	"unsafe"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// Rough costs in memory, for Append's estimate.
const rowCost, columnCost = 24, 400

// Builder is an open block. It only appends, so its snapshots share its memory
// and stay valid. It is not safe for concurrent use, but its snapshots are.
type Builder struct {
	block      Block
	fixed      [fixedColumns]columnBuilder
	properties map[string]*columnBuilder
	// order lists the columns as the previous row named them, which is nearly
	// always how the next row does.
	order    []*columnBuilder
	position int
	scratch  []byte
	// size is what the block has grown by since a row was last appended.
	size     int
	snapshot *Block
	// total is about how many bytes all rows take.
	total    int
	expected Extent
}

// NewBuilder returns an empty block.
func NewBuilder(key Key) *Builder {
	return &Builder{
		block:      Block{Key: key, Sorted: true, MinTime: math.MaxInt64, MaxTime: math.MinInt64},
		properties: map[string]*columnBuilder{},
	}
}

// Len returns the number of rows.
func (b *Builder) Len() int { return b.block.Len() }

// Append copies a record in, and returns about how many bytes that took.
func (b *Builder) Append(unit uint32, r *schemas.Record) int {
	if b.Len() == trialRows {
		b.reserve()
	}
	block, row := &b.block, b.startRow(r.Time)
	b.size, block.Units = b.size+len(r.ID), push(block.Units, unit)

	other := r.UserID
	if block.Filing == schemas.ByUser {
		other = r.AnonymousID
	}
	b.addFixed(row, variantColumn, r.Variant)
	b.addFixed(row, otherIDColumn, other)
	b.addFixed(row, importColumn, r.Import)
	var raw []byte
	if len(r.Properties) > 0 && !b.addObject(row, nil, r.Properties) {
		raw = r.Properties
	}
	block.texts[idText].Append(r.ID)
	block.texts[rawText].Append(raw)
	b.size += len(raw)
	return b.grown()
}

func (b *Builder) addFixed(row uint32, column int, text []byte) {
	if len(text) > 0 {
		b.size += b.fixed[column].addEntry(row, text)
	}
}

func (b *Builder) startRow(time int64) uint32 {
	block := &b.block
	b.snapshot, b.position, b.size = nil, 0, b.size+rowCost
	block.Sorted = block.Sorted && time >= block.MaxTime
	block.MinTime, block.MaxTime = min(block.MinTime, time), max(block.MaxTime, time)
	block.Times = push(block.Times, time)
	return uint32(block.Len() - 1)
}

// AppendValues is Append for an unfiled block: a row with these fields. Of two
// with one name the first counts. A string may hold any bytes.
func (b *Builder) AppendValues(time int64, names []string, values []value.Value) int {
	row := b.startRow(time)
	for i, name := range names {
		if c := b.column(unsafe.Slice(unsafe.StringData(name), len(name))); values[i].Kind != value.Missing && c.rows <= row {
			b.addValue(row, c, values[i])
		}
	}
	return b.grown()
}

func (b *Builder) grown() (size int) {
	size, b.size, b.total = b.size, 0, b.total+b.size
	return size
}

func (b *Builder) addValue(row uint32, c *columnBuilder, v value.Value) {
	if c.rows = row + 1; v.Kind == value.Number && v.Text == "" {
		c.numbers.add(row, v.Num, math.NaN())
		b.size += 8
	} else {
		b.scratch = value.AppendEntry(b.scratch[:0], v)
		b.size += c.addEntry(row, b.scratch)
		c.kinds |= 1 << v.Kind
	}
}

func push[T any](s []T, v T) []T { return append(intern.Room(s, 1), v) }

// addObject stores an object's members under prefix, and reports whether the
// columns alone can restore it. Of two members with one name the first counts.
func (b *Builder) addObject(row uint32, prefix, object []byte) (flat bool) {
	flat = true
	it := jsonscan.Open(object, 0) // In the loop's clause it would be copied for each member.
	for it.Next() {
		name := it.Name()
		if prefix != nil {
			name = append(prefix, name...)
		}
		if it.Value[0] == '{' && len(name) <= schemas.MaxFlatName {
			b.addObject(row, append(name[:len(name):len(name)], '.'), it.Value)
			flat = false
			continue
		}
		c := b.column(name)
		recent, spelling := c.recall(it.Value)
		if recent != nil && recent.spelling == spelling && c.rows <= row {
			c.rows, b.size = row+1, b.size+4
			c.codes.add(row, recent.code, 0)
			continue
		}
		v := value.FromJSON(it.Value)
		if v.Kind == value.Missing || c.rows > row {
			flat = false
			continue
		}
		flat = flat && (v.Kind != value.String || it.Value[0] == '"')
		if b.addValue(row, c, v); recent != nil {
			*recent = recalled{spelling, c.codes.values[len(c.codes.values)-1]}
		}
	}
	return flat
}

func (b *Builder) column(name []byte) *columnBuilder {
	if b.position == len(b.order) {
		b.order = append(b.order, nil)
	}
	c := b.order[b.position]
	if c == nil || c.name != string(name) {
		if c = b.properties[string(name)]; c == nil {
			c = &columnBuilder{name: string(name)}
			b.properties[c.name] = c
			b.size += columnCost + len(name)
		}
		b.order[b.position] = c
	}
	b.position++
	return c
}

// Snapshot returns the rows so far.
func (b *Builder) Snapshot() *Block {
	if b.snapshot == nil {
		block := b.block
		block.fixed = make([]column, fixedColumns)
		block.properties = make(map[string]*column, len(b.properties))
		for name, c := range b.properties {
			b.size += c.settle()
			block.properties[name] = new(c.snapshot())
		}
		for i := range b.fixed {
			b.size += b.fixed[i].settle()
			block.fixed[i] = b.fixed[i].snapshot()
			block.fixed[i].dict.Plain = true
		}
		b.snapshot = &block
	}
	return b.snapshot
}

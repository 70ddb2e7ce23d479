package segment

import (
	"cmp"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/intern"
)

// Merge returns the rows of some blocks with one key, as an open block. It leaves
// out the hidden rows, and the values that only those have.
func Merge(blocks []*Block) (*Block, error) {
	m := NewBuilder(blocks[0].Key)
	all := &m.block
	m.makeRoom(blocks)
	for _, b := range blocks {
		// moved gives each row's number in the result.
		moved := make([]uint32, b.Len())
		for row, time := range b.Times {
			if moved[row] = dropped; b.Hides(row) {
				continue
			}
			if moved[row] = m.startRow(time); b.Units != nil {
				all.Units = append(all.Units, b.Units[row])
			}
		}
		for i := range fixedColumns {
			m.fixed[i].addColumn(moved, b.fixedColumn(i))
		}
		for _, name := range b.propertyNames() {
			m.position = 0
			m.column([]byte(name)).addColumn(moved, b.property(name))
		}
		for i := range all.texts {
			texts, err := b.text(i)
			if err != nil {
				return nil, err
			}
			for row := range uint32(b.Len()) {
				if moved[row] != dropped {
					all.texts[i].Append(texts.At(row))
				}
			}
		}
	}
	return m.Snapshot(), nil
}

// makeRoom sizes the arrays that every row is in.
func (b *Builder) makeRoom(blocks []*Block) {
	rows, texts := 0, [textColumns]int{}
	for _, from := range blocks {
		rows += from.Len() - len(from.Hidden)
		for i := range texts {
			size, _ := from.packedTextBytes(i) // Reading the text fails too.
			texts[i] += size + len(from.texts[i].Data)
		}
	}
	if b.block.Times = make([]int64, 0, rows); blocks[0].Units != nil {
		b.block.Units = make([]uint32, 0, rows)
	}
	for i, size := range texts {
		b.block.texts[i] = intern.List{Ends: make([]uint32, 0, rows), Data: make([]byte, 0, size)}
	}
}

const dropped = math.MaxUint32

func (c *columnBuilder) addColumn(moved []uint32, from *column) {
	rowOf := func(rows []uint32, k int) uint32 {
		if rows == nil {
			return moved[k]
		}
		return moved[rows[k]]
	}
	for k, x := range from.floats {
		if row := rowOf(from.numberRows, k); !math.IsNaN(x) && row != dropped {
			c.numbers.add(row, x, math.NaN())
		}
	}
	ints, codes := from.ints.whole(nil, from.ints.len()), from.codes.whole(nil, from.codes.len())
	for k := range ints.Len() {
		if n, row := ints.At(k), rowOf(from.numberRows, k); n != 0 && row != dropped {
			c.numbers.add(row, from.number(n), math.NaN())
		}
	}
	renamed := make([]uint32, from.dict.Len()+1)
	c.kinds |= from.kinds
	for k := range codes.Len() {
		if code, row := codes.At(k), rowOf(from.codeRows, k); code != 0 && row != dropped {
			if renamed[code] == 0 {
				renamed[code] = c.dict.Add(from.dict.At(code-1)) + 1
			}
			c.codes.add(row, renamed[code], 0)
		}
	}
}

// Compact returns one segment with the rows of some segments of a time chunk, as
// shown by blocksOf, or nil if all are hidden. It verifies them first, since it would
// give damage a new checksum. They are read when the draft is written.
func Compact(files []*File, blocksOf func(*File) []*Block, start, end int64) (*Draft, error) {
	var keys []Key
	byKey := map[Key][]*Block{}
	for _, f := range files {
		if err := f.Verify(); err != nil {
			return nil, err
		}
		f.Shed()
		for _, b := range blocksOf(f) {
			if len(b.Hidden) == b.Len() {
				continue
			}
			if byKey[b.Key] == nil {
				keys = append(keys, b.Key)
			}
			byKey[b.Key] = append(byKey[b.Key], b)
		}
	}
	if len(keys) == 0 {
		return nil, nil //nolint:nilnil // No segment is left.
	}
	d := &Draft{Kind: keys[0].Kind, Start: start, End: end, indexed: true, sources: files}
	for _, key := range keys {
		slices.SortStableFunc(byKey[key], func(a, b *Block) int { return cmp.Compare(a.MinTime, b.MinTime) })
		d.merges = append(d.merges, byKey[key])
	}
	return d, nil
}

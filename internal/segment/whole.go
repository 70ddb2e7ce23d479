package segment

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// Packed is one unsigned integer for each row, in one of three widths, or none.
type Packed struct {
	U8  []uint8
	U16 []uint16
	U32 []uint32
}

// Len returns the number of integers.
func (p *Packed) Len() int { return len(p.U8) + len(p.U16) + len(p.U32) }

// At returns a row's integer, which is 0 if there are none.
func (p *Packed) At(row int) uint32 {
	switch {
	case p.U8 != nil:
		return uint32(p.U8[row])
	case p.U16 != nil:
		return uint32(p.U16[row])
	case p.U32 != nil:
		return p.U32[row]
	}
	return 0
}

// Dim is a whole column as codes, for grouping and filtering.
type Dim struct {
	Codes Packed
	// Size is above every code. Some codes may have no row.
	Size  int
	Value func(code uint32) value.Value
	// Dict, if set, is what Value reads.
	Dict *value.Dict
	// Lists says that some values may be lists.
	Lists bool
	// Shared, if set, is the same for all columns whose codes mean the same.
	Shared *intern.List

	stored *column // if the codes are those of its dictionary
}

// Constant returns the column in which every row has one value.
func Constant(v value.Value) *Dim {
	return &Dim{Size: 1, Value: func(uint32) value.Value { return v }}
}

// Num is a whole column as numbers, for aggregating. With neither Ints nor
// Floats, every row is missing.
type Num struct {
	// In Ints, 0 is missing and n is (Base+n)/Scale. In Floats, NaN is missing.
	Ints        Packed
	Base, Scale float64
	// Top is the largest of Ints, or 0 if that is not known.
	Top    int
	Floats []float64
	// Complete promises that no row is missing.
	Complete bool
}

// At returns a row's number, or NaN.
func (n *Num) At(row int) float64 {
	if n.Floats != nil {
		return n.Floats[row]
	}
	return n.Of(n.Ints.At(row))
}

// Of returns the number that an integer of Ints stands for, or NaN.
func (n *Num) Of(code uint32) float64 {
	if code == 0 {
		return math.NaN()
	}
	return (n.Base + float64(code)) / n.Scale
}

// Whole reports whether no number has a fraction.
func (n *Num) Whole() bool {
	return (n.Ints.Len() == 0 || n.Scale == 1) && !slices.ContainsFunc(n.Floats, func(x float64) bool { return present(x) && x != math.Trunc(x) })
}

// Names returns the fields that any row of the block may have, in order.
func (b *Block) Names() []string {
	names := b.propertyNames()
	if b.Filing == schemas.Unfiled {
		return names
	}
	own := [...][]string{{"event", "user_id", "anonymous_id"}, {"experiment", "variant", "user_id", "anonymous_id"}}[b.Kind]
	for i, name := range names {
		if slices.Contains(own, name) || strings.HasPrefix(name, propertyPrefix) {
			names[i] = propertyPrefix + name
		}
	}
	names = append(names, own...)
	slices.Sort(names)
	return names
}

// Contents is a set of the sorts of value that a field holds.
type Contents uint8

// The sorts of value. Booleans are texts, and Huge numbers are whole ones that a
// float cannot hold.
const (
	Numbers Contents = 1 << iota
	Huge
	Texts
	Lists
)

// sorts gives that of each kind of value in a dictionary.
var sorts = [...]Contents{value.Bool: Texts, value.Number: Huge, value.String: Texts, value.List: Lists}

// ContentsOf returns the sort of one value, which is none for the missing one.
func ContentsOf(v value.Value) Contents {
	if v.Kind == value.Number && v.Text == "" {
		return Numbers
	}
	return sorts[v.Kind]
}

// Contents returns what a field holds.
func (b *Block) Contents(name string) (holds Contents) {
	c, isName, isUnit := b.resolve(name)
	if isName || isUnit || (c != nil && c.dict.Plain && c.dict.Len() > 0) {
		return Texts
	} else if c == nil {
		return 0
	}
	for kind, sort := range sorts {
		if c.kinds>>kind&1 != 0 {
			holds |= sort
		}
	}
	if len(c.floats)+c.ints.len() > 0 {
		holds |= Numbers
	}
	return holds
}

// maxDirectCodes is the largest range of integers that serve as their own codes.
const maxDirectCodes = 1 << 20

// Dim returns a field as codes. For a sealed column of one type it copies nothing.
func (b *Block) Dim(name string, units *Units) *Dim {
	c, isName, isUnit := b.resolve(name)
	switch {
	case isName:
		return Constant(value.OfString(b.Name))
	case isUnit:
		ids := &units[b.Filing.Unit()]
		return &Dim{Codes: Packed{U32: b.Units}, Size: ids.Len(), Shared: ids, Value: func(code uint32) value.Value { return value.OfString(ids.String(code)) }}
	case c == nil || c.codes.len()+c.ints.len()+len(c.floats) == 0:
		return Constant(value.Value{})
	case c.ints.len()+len(c.floats) == 0:
		return &Dim{Codes: c.codes.whole(c.codeRows, b.Len()), Size: c.dict.Len() + 1, Value: c.dict.Value, Dict: &c.dict, Lists: c.hasLists(), stored: c}
	case c.codes.len() == 0 && c.top > 0 && c.top < maxDirectCodes:
		return &Dim{Codes: c.ints.whole(c.numberRows, b.Len()), Size: c.top + 1, Value: func(code uint32) value.Value {
			if code == 0 {
				return value.Value{}
			}
			return value.OfNumber(c.number(code))
		}}
	}
	return b.codeNumbers(c)
}

func (c *column) hasLists() bool { return c.kinds>>value.List&1 != 0 }

// codeNumbers gives a column's numbers codes after those of its dictionary.
func (b *Block) codeNumbers(c *column) *Dim {
	var frame Frame
	frame.SetRange(b, 0, b.Len())
	vector, first := frame.read(c), uint32(c.dict.Len()+1)
	codes := vector.Codes
	if codes == nil {
		codes = make([]uint32, b.Len())
	}
	var numbers intern.Table
	var key [8]byte
	for i, x := range vector.Nums {
		if !math.IsNaN(x) {
			binary.LittleEndian.PutUint64(key[:], math.Float64bits(x))
			codes[i] = first + numbers.Add(key[:])
		}
	}
	return &Dim{Codes: Packed{U32: codes}, Size: int(first) + numbers.Len(), Lists: c.hasLists(), Value: func(code uint32) value.Value {
		if code < first {
			return c.dict.Value(code)
		}
		return value.OfNumber(math.Float64frombits(binary.LittleEndian.Uint64(numbers.At(code - first))))
	}}
}

// whole returns one integer for each of that many rows.
func (p *packed) whole(rows []uint32, n int) Packed {
	if rows == nil && p.len() == n {
		return Packed{p.u8, p.u16, p.u32}
	}
	out := make([]uint32, n)
	p.gather(rows, selection{hi: n}, out)
	return Packed{U32: out}
}

// Num returns each row's value.Value.Float. For a sealed column of numbers it
// copies nothing.
func (b *Block) Num(name string, units *Units) *Num {
	c, isName, isUnit := b.resolve(name)
	switch {
	case c == nil && !isName && !isUnit:
		return &Num{}
	case c != nil && c.codes.len() == 0 && c.ints.len() > 0:
		return &Num{Ints: c.ints.whole(c.numberRows, b.Len()), Base: c.base, Scale: c.scale, Top: c.top, Complete: c.complete}
	}
	frame := NewFrame(units)
	frame.SetRange(b, 0, b.Len())
	vector := frame.Field(name)
	if vector.Codes == nil && vector.Nums != nil {
		return &Num{Floats: vector.Nums, Complete: c.complete}
	}
	return &Num{Floats: vector.Floats(make([]float64, b.Len()))}
}

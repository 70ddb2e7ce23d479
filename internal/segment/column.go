package segment

import (
	"encoding/binary"
	"math/bits"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/value"
)

// columnBuilder is one column of an open block.
type columnBuilder struct {
	name    string
	rows    uint32 // one past the last row that has a value
	numbers part[float64]
	codes   part[uint32]
	dict    intern.Table
	kinds   uint8
	recent  *[1 << recentBits]recalled

	// A dictionary past largeDictionary is out of the cache. Entries wait here, with
	// their places in codes, until enough can be looked up together.
	waiting intern.List
	places  []uint32
}

const largeDictionary = 256

// recalled is a short string's code. Most properties repeat a few such strings,
// which are thus found without being unquoted, hashed or compared.
type recalled struct {
	spelling [2]uint64
	code     uint32
}

const recentBits = 6

// recall returns the slot for a JSON value, or nil if it is not a short string,
// or the column is still small, or its dictionary large.
func (c *columnBuilder) recall(raw []byte) (*recalled, [2]uint64) {
	if raw[0] != '"' || len(raw) > 16 || c.codes.present < 1<<recentBits || c.dict.Len() > largeDictionary {
		return nil, [2]uint64{}
	}
	if c.recent == nil {
		c.recent = new([1 << recentBits]recalled)
	}
	spelling := spell(raw)
	return &c.recent[(spelling[0]+bits.RotateLeft64(spelling[1], 29))*0x9e3779b97f4a7c15>>(64-recentBits)], spelling
}

// spell returns up to 16 bytes as two words, padded with zeros.
func spell(raw []byte) [2]uint64 {
	const all = ^uint64(0)
	padded, n := raw, uint(len(raw))*8
	if cap(raw) < 16 {
		padded = append(make([]byte, 0, 16), raw...)
	}
	padded = padded[:16]
	return [2]uint64{binary.LittleEndian.Uint64(padded) &^ (all << n), binary.LittleEndian.Uint64(padded[8:]) & (all >> (128 - n))}
}

// addEntry returns about how many bytes the column grew by.
func (c *columnBuilder) addEntry(row uint32, entry []byte) (size int) {
	before := c.dict.Len()
	if before <= largeDictionary {
		c.codes.add(row, c.dict.Add(entry)+1, 0)
		return 4 + (c.dict.Len()-before)*(rowCost+len(entry))
	}
	c.codes.add(row, 0, 0)
	c.waiting.Append(entry)
	c.places = append(c.places, uint32(len(c.codes.values)-1))
	if len(c.places) < intern.Together && len(c.waiting.Data) < 16*1024 {
		return 4
	}
	return 4 + c.settle()
}

// settle gives the entries that wait their codes, and returns about how many bytes that took.
func (c *columnBuilder) settle() (size int) {
	entries, bytes := c.dict.Len(), len(c.dict.Data)
	var buffer [intern.Together]uint32
	hashes := buffer[:len(c.places)]
	for i := range hashes {
		hashes[i] = intern.Hash(c.waiting.At(uint32(i)))
	}
	c.dict.Prefetch(hashes)
	for i, hash := range hashes {
		c.codes.values[c.places[i]] = c.dict.AddHashed(c.waiting.At(uint32(i)), hash) + 1
	}
	c.waiting.Ends, c.waiting.Data, c.places = c.waiting.Ends[:0], c.waiting.Data[:0], c.places[:0]
	return (c.dict.Len()-entries)*rowCost + len(c.dict.Data) - bytes
}

func (c *columnBuilder) snapshot() column {
	return column{
		numberRows: c.numbers.rows, floats: c.numbers.values,
		codeRows: c.codes.rows, codes: packed{u32: c.codes.values}, dict: value.Dict{List: c.dict.List}, kinds: c.kinds,
	}
}

// part grows one part of a column. It stays dense while a quarter of the rows
// have a value, so memory follows the values and not rows times columns.
type part[T any] struct {
	rows    []uint32
	values  []T
	present int
}

func (p *part[T]) add(row uint32, v, missing T) {
	p.present++
	if p.rows == nil && int(row) > 4*p.present+16 {
		p.rows = make([]uint32, len(p.values), len(p.values)+1)
		for i := range p.rows {
			p.rows[i] = uint32(i)
		}
	}
	if p.rows != nil {
		p.rows = push(p.rows, row)
	} else {
		for len(p.values) < int(row) {
			p.values = push(p.values, missing)
		}
	}
	p.values = push(p.values, v)
}

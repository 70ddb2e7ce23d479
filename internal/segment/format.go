package segment

import (
	"encoding/binary"
	"maps"
	"math/bits"
	"slices"

	"github.com/splitfold/splitfold/internal/wire"
)

// format's body is sections, each aligned to eight bytes, then a directory of
// blocks, then the directory's length in four bytes.
var format = wire.Format{Magic: "SFSG", Version: 1}

// section is an offset into the body and a length. The zero value is empty.
type section [2]int

type blockEntry struct {
	Key
	Times, Units section
	Texts        [textColumns]section
	Fixed        [fixedColumns]columnEntry
	Properties   map[string]columnEntry
	Bands        []blockEntry
}

type columnEntry struct {
	NumberRows, Floats   section
	Ints                 packedEntry
	Base                 float64 // a whole number
	Decimals, Top        int
	Complete             bool
	CodeRows             section
	Codes                packedEntry
	DictEnds, DictData   section
	Kinds                int
	IndexEnds, IndexData section
}

type packedEntry struct {
	Width int
	Data  section
}

func appendBlocks(dst []byte, blocks []blockEntry) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(blocks)))
	var columns []byte
	for _, b := range blocks {
		dst = wire.AppendBytes(append(dst, byte(b.Kind), byte(b.Filing)), b.Name)
		for _, s := range [...]section{b.Times, b.Units, b.Texts[idText], b.Texts[rawText]} {
			dst = binary.AppendUvarint(binary.AppendUvarint(dst, uint64(s[0])), uint64(s[1]))
		}
		columns = columns[:0]
		for _, c := range b.Fixed {
			columns = c.append(wire.AppendBytes(columns, ""))
		}
		for _, name := range slices.Sorted(maps.Keys(b.Properties)) {
			columns = b.Properties[name].append(wire.AppendBytes(columns, name))
		}
		dst = appendBlocks(wire.AppendBytes(dst, columns), b.Bands)
	}
	return dst
}

func readSection(r *wire.Reader) section { return section{int(r.Uint()), int(r.Uint())} }

// numbers lists an entry's as they are stored. Two of them stand for fields of other types.
func (e *columnEntry) numbers(base, complete *int) [25]*int {
	return [...]*int{
		&e.Codes.Width, &e.Codes.Data[0], &e.Codes.Data[1], &e.DictEnds[0], &e.DictEnds[1], &e.DictData[0], &e.DictData[1], &e.Kinds,
		&e.Ints.Width, &e.Ints.Data[0], &e.Ints.Data[1], base, &e.Decimals, &e.Top, complete, &e.Floats[0], &e.Floats[1],
		&e.CodeRows[0], &e.CodeRows[1], &e.NumberRows[0], &e.NumberRows[1], &e.IndexEnds[0], &e.IndexEnds[1], &e.IndexData[0], &e.IndexData[1],
	}
}

// append writes a bit for each number that is not zero, and then those numbers.
func (e columnEntry) append(dst []byte) []byte {
	base, complete, present := int(e.Base), 0, uint64(0)
	if e.Complete {
		complete = 1
	}
	numbers := e.numbers(&base, &complete)
	for i, n := range numbers {
		if *n != 0 {
			present |= 1 << i
		}
	}
	for dst = binary.AppendUvarint(dst, present); present != 0; present &= present - 1 {
		dst = binary.AppendVarint(dst, int64(*numbers[bits.TrailingZeros64(present)]))
	}
	return dst
}

func readColumnEntry(r *wire.Reader) (e columnEntry) {
	var base, complete int
	numbers, present := e.numbers(&base, &complete), r.Uint()
	if bits.Len64(present) > len(numbers) {
		r.Fail()
		return e
	}
	for ; present != 0; present &= present - 1 {
		*numbers[bits.TrailingZeros64(present)] = int(r.Int())
	}
	e.Base, e.Complete = float64(base), complete != 0
	return e
}

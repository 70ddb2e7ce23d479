package segment

import (
	"encoding/binary"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/squeeze"
	"github.com/splitfold/splitfold/internal/wire"
)

// Rows returns the number of rows in the draft.
func (d *Draft) Rows() int {
	rows := 0
	for _, p := range d.pieces {
		rows += p.hi - p.lo
	}
	for _, b := range slices.Concat(d.merges...) {
		rows += b.Len() - len(b.Hidden)
	}
	return rows
}

// Write writes the segment's file.
func (d *Draft) Write(out io.Writer) error {
	w := &writer{file: format.NewWriter(out), indexed: d.indexed}
	blocks := make([]blockEntry, len(d.pieces))
	for i, p := range d.pieces {
		blocks[i] = w.block(p)
	}
	for _, parts := range d.merges {
		merged, err := Merge(parts)
		if err != nil {
			return err
		}
		blocks = append(blocks, w.block(piece{orderByTime(merged), 0, merged.Len()}))
	}
	for _, f := range d.sources {
		if err := f.Check(); err != nil {
			return err
		}
		f.Shed()
	}
	text := appendBlocks(nil, blocks)
	w.file.Put(binary.LittleEndian.AppendUint32(text, uint32(len(text))))
	return w.file.Close()
}

type writer struct {
	file              *wire.FileWriter
	indexed           bool
	plain, compressed []byte
}

func (w *writer) section(data []byte) section {
	if len(data) == 0 {
		return section{}
	}
	var padding [8]byte
	s := section{w.file.Len(), len(data)}
	w.file.Put(data)
	w.file.Put(padding[:-len(data)&7])
	return s
}

func (w *writer) block(p piece) blockEntry {
	_, times := reorder(p, nil, p.Times, 0)
	_, units := reorder(p, nil, p.Units, 0)
	entry := blockEntry{
		Key: p.Key, Times: w.section(wire.Raw(times)), Units: w.section(wire.Raw(units)),
		Properties: map[string]columnEntry{},
	}
	for i := range p.fixed {
		entry.Fixed[i] = w.column(p, &p.fixed[i])
	}
	for _, name := range slices.Sorted(maps.Keys(p.properties)) {
		if c := w.column(p, p.properties[name]); c != (columnEntry{}) {
			entry.Properties[name] = c
		}
	}
	for i := range p.texts {
		entry.Texts[i] = w.texts(p, &p.texts[i])
	}
	entry.Bands = w.bands(p, units, &entry)
	return entry
}

func (w *writer) column(p piece, c *column) columnEntry {
	var entry columnEntry
	if rows, floats := reorder(p, c.numberRows, c.floats, math.NaN()); slices.ContainsFunc(floats, present) {
		entry.NumberRows, entry.Complete = w.section(wire.Raw(rows)), rows == nil && !slices.ContainsFunc(floats, math.IsNaN)
		if ints := asInts(floats, &entry); ints != nil {
			entry.Ints = w.pack(ints, int64(entry.Top))
		} else {
			entry.Floats = w.section(wire.Raw(floats))
		}
	}
	rows, codes := reorder(p, c.codeRows, c.codes.u32, 0)
	dict := recode(codes, &c.dict.List)
	if dict.Len() == 0 {
		return entry
	}
	if w.indexed && p.hi-p.lo >= minIndexedRows {
		dict = sortDictionary(codes, dict)
		index := buildIndex(rows, codes, dict.Len(), p.hi-p.lo)
		entry.IndexEnds, entry.IndexData = w.section(wire.Raw(index.Ends)), w.section(index.Data)
	}
	entry.CodeRows, entry.Codes = w.section(wire.Raw(rows)), w.pack(codes, int64(dict.Len()))
	entry.DictEnds, entry.DictData, entry.Kinds = w.section(wire.Raw(dict.Ends)), w.section(dict.Data), kindsIn(dict)
	return entry
}

func present(x float64) bool { return !math.IsNaN(x) }

// maxDecimals is the most decimal places of numbers that are stored as integers.
const maxDecimals = 4

// asInts returns numbers as small integers, and says in the entry how to read
// them. It returns nil unless each comes back exactly.
func asInts(floats []float64, entry *columnEntry) []uint32 {
	decimals, scale := 0, 1.0
	for again := true; again; {
		again = false
		for _, x := range floats {
			if present(x) && math.RoundToEven(x*scale)/scale != x {
				if decimals == maxDecimals {
					return nil
				}
				decimals, scale, again = decimals+1, scale*10, true
				break
			}
		}
	}
	low, high := math.Inf(1), math.Inf(-1)
	for _, x := range floats {
		if x < low {
			low = x
		}
		if x > high {
			high = x
		}
	}
	if low, high = math.RoundToEven(low*scale), math.RoundToEven(high*scale); low <= -1<<52 || high >= 1<<52 || high-low >= math.MaxUint32 {
		return nil
	}
	entry.Base, entry.Decimals, entry.Top = low-1, decimals, int(high-low+1)
	ints := make([]uint32, len(floats))
	for i, x := range floats {
		if present(x) {
			ints[i] = uint32(math.RoundToEven(x*scale) - entry.Base)
		}
	}
	return ints
}

// recode renumbers codes in place, for a dictionary of only the entries in use.
func recode(codes []uint32, from *intern.List) *intern.List {
	dict, renamed := new(intern.List), make([]uint32, from.Len()+1)
	for i, code := range codes {
		if code != 0 && renamed[code] == 0 {
			dict.Append(from.At(code - 1))
			renamed[code] = uint32(dict.Len())
		}
		codes[i] = renamed[code]
	}
	return dict
}

func (w *writer) pack(values []uint32, largest int64) packedEntry {
	switch {
	case largest <= math.MaxUint8:
		return packedEntry{1, w.section(narrow[uint8](values))}
	case largest <= math.MaxUint16:
		return packedEntry{2, w.section(narrow[uint16](values))}
	default:
		return packedEntry{4, w.section(wire.Raw(values))}
	}
}

func narrow[T uint8 | uint16](values []uint32) []byte {
	out := make([]T, len(values))
	for i, v := range values {
		out[i] = T(v)
	}
	return wire.Raw(out)
}

func (w *writer) texts(p piece, texts *intern.List) section {
	if len(texts.Data) == 0 {
		return section{}
	}
	w.plain = slices.Grow(w.plain[:0], len(texts.Data)+texts.Len())
	for _, row := range p.order[p.lo:p.hi] {
		w.plain = wire.AppendBytes(w.plain, texts.At(row))
	}
	w.compressed = squeeze.S2(w.compressed, w.plain)
	return w.section(w.compressed)
}

package rollup

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/wire"
)

const (
	partialFormat = 1
	// partBytes is the size past which a partial goes on in another record.
	partBytes = 512 << 10

	cellItem, resetItem = 0, 1
)

// Shape is what a reader needs to know of one definition of a rollup.
type Shape struct {
	Name       string
	Generation int64
	// Length is that of a window, in microseconds.
	Length     int64
	By         []string
	Aggregates []string
	Kinds      []monoid.Kind
}

// Key names the window that starts at a time.
func (s *Shape) Key(start int64) string {
	var small [64]byte
	return string(appendTime(s.appendKeyPrefix(small[:0]), start))
}

// KeyPrefix is what the keys of all windows of the definition start with.
func (s *Shape) KeyPrefix() string { return string(s.appendKeyPrefix(nil)) }

func (s *Shape) appendKeyPrefix(b []byte) []byte {
	return append(strconv.AppendInt(append(append(b, s.Name...), '/'), s.Generation, 10), '/')
}

func appendTime(b []byte, micros int64) []byte {
	return time.UnixMicro(micros).UTC().AppendFormat(b, time.RFC3339)
}

func (s *Shape) newStates() []monoid.State {
	states := make([]monoid.State, len(s.Kinds))
	for i, kind := range s.Kinds {
		states[i] = monoid.New(kind)
	}
	return states
}

// Cell is the absolute value of one group in one shard's window.
type Cell struct {
	Shard int
	// Version is the offset in batches that the value reflects.
	Version int64
	// States holds the encoded aggregates.
	States []byte
}

// Partial is what is known of one window, from one shard or from many. Merge
// is associative, commutative and idempotent, so partials may be split, repeated
// and reordered.
type Partial struct {
	*Shape
	Start int64
	// Cells is keyed by the group's values as a JSON array. A group has at most
	// one cell of each shard.
	Cells map[string][]Cell
	// Resets gives, for a shard, a version at which it stated all its cells.
	// Its older cells are void.
	Resets map[int]int64
}

func newPartial(shape *Shape, start int64) *Partial {
	return &Partial{Shape: shape, Start: start, Cells: map[string][]Cell{}, Resets: map[int]int64{}}
}

// Empty returns a partial of the same window that knows nothing.
func (p *Partial) Empty() *Partial { return newPartial(p.Shape, p.Start) }

// Merge folds in another partial of the window, and calls changed with each group whose value
// that may have changed. A window that is folded again mostly says what it said before.
func (p *Partial) Merge(other *Partial, changed func(group string)) {
	for group, cells := range other.Cells {
		for _, cell := range cells {
			p.put(group, cell, changed)
		}
	}
	for shard, version := range other.Resets {
		p.reset(shard, version, changed)
	}
}

func (p *Partial) put(group string, cell Cell, changed func(group string)) {
	if cell.Version < p.Resets[cell.Shard] {
		return
	}
	cells := p.Cells[group]
	i, found := slices.BinarySearchFunc(cells, cell.Shard, func(c Cell, shard int) int { return c.Shard - shard })
	if !found {
		p.Cells[group] = slices.Insert(cells, i, cell)
		changed(group)
	} else if old := cells[i]; cell.Version > old.Version {
		if cells[i] = cell; !bytes.Equal(cell.States, old.States) {
			changed(group)
		}
	}
}

func (p *Partial) reset(shard int, version int64, changed func(group string)) {
	if version <= p.Resets[shard] {
		return
	}
	p.Resets[shard] = version
	for group, cells := range p.Cells {
		live := slices.DeleteFunc(cells, func(c Cell) bool { return c.Shard == shard && c.Version < version })
		if len(live) == len(cells) {
			continue
		}
		if p.Cells[group] = live; len(live) == 0 {
			delete(p.Cells, group)
		}
		changed(group)
	}
}

// Size returns about how many bytes the cells take when they are encoded.
func (p *Partial) Size() (size int) {
	const numbers = 12
	for group, cells := range p.Cells {
		for _, cell := range cells {
			size += numbers + len(group) + len(cell.States)
		}
	}
	return size
}

// Encode returns the partial as records of bounded size. They must be stored
// in order: the resets come last, so that no prefix voids a cell without
// stating its successor.
func (p *Partial) Encode() [][]byte {
	var small [128]byte
	header, left := p.appendHeader(small[:0]), p.Size()+8*len(p.Resets)
	start := func() []byte { return append(make([]byte, 0, len(header)+min(left, partBytes+partBytes/8)), header...) }
	var parts [][]byte
	part := start()
	for group, cells := range p.Cells {
		for _, cell := range cells {
			if len(part) > partBytes {
				parts, left = append(parts, part), max(0, left+len(header)-len(part))
				part = start()
			}
			part = appendItem(part, cellItem, cell.Shard, cell.Version)
			part = wire.AppendBytes(wire.AppendBytes(part, group), cell.States)
		}
	}
	for shard, version := range p.Resets {
		part = appendItem(part, resetItem, shard, version)
	}
	return append(parts, part)
}

func appendItem(dst []byte, item byte, shard int, version int64) []byte {
	return binary.AppendVarint(binary.AppendUvarint(append(dst, item), uint64(shard)), version)
}

func (p *Partial) appendHeader(b []byte) []byte {
	b = wire.AppendBytes(append(b, partialFormat), p.Name)
	for _, n := range []int64{p.Generation, p.Length, p.Start} {
		b = binary.AppendVarint(b, n)
	}
	b = binary.AppendUvarint(b, uint64(len(p.By)))
	for _, field := range p.By {
		b = wire.AppendBytes(b, field)
	}
	b = binary.AppendUvarint(b, uint64(len(p.Aggregates)))
	for i, name := range p.Aggregates {
		b = append(wire.AppendBytes(b, name), byte(p.Kinds[i]))
	}
	return b
}

// Decoder reads the records of Encode. It keeps the shapes that it has met, for the windows of
// each to share. The zero value is ready, and serves one goroutine.
type Decoder struct {
	// shapes is keyed by a header without its start.
	shapes map[string]*Shape
	key    []byte
}

// Merge is Partial.Merge for one record, of which it keeps no memory. It returns the partial,
// which is a new one if into is nil. After an error that may hold a part of the record.
func (d *Decoder) Merge(into *Partial, record []byte, changed func(group string)) (*Partial, error) {
	r := wire.NewReader(record)
	if format := r.Uint(); format != partialFormat {
		return nil, fmt.Errorf("partial format %d is unknown to this release, which reads format %d", format, partialFormat)
	}
	if shape, start := d.header(r, record); into == nil {
		into = newPartial(shape, start)
	}
	for r.More() {
		switch item, shard, version := r.Uint(), int(r.Uint()), r.Int(); item {
		case cellItem:
			into.put(string(r.Bytes()), Cell{Shard: shard, Version: version, States: slices.Clone(r.Bytes())}, changed)
		case resetItem:
			into.reset(shard, version, changed)
		default:
			r.Fail()
		}
	}
	if err := r.Close(); err != nil {
		return nil, fmt.Errorf("reading a partial: %w", err)
	}
	return into, nil
}

func (d *Decoder) header(r *wire.Reader, record []byte) (_ *Shape, start int64) {
	at := func() int { return len(record) - r.Len() }
	name, generation, length := r.Bytes(), r.Int(), r.Int()
	head := record[:at()]
	start = r.Int()
	from, again := at(), *r
	readFields(r, nil)
	d.key = append(append(d.key[:0], head...), record[from:at()]...)
	if shape := d.shapes[string(d.key)]; shape != nil {
		return shape, start
	} else if d.shapes == nil {
		d.shapes = map[string]*Shape{}
	}
	shape := &Shape{Name: string(name), Generation: generation, Length: length}
	readFields(&again, shape)
	d.shapes[string(d.key)] = shape
	return shape, start
}

// readFields reads the end of a header, into a shape unless that is nil.
func readFields(r *wire.Reader, into *Shape) {
	for range r.Count(1) {
		if field := r.Bytes(); into != nil {
			into.By = append(into.By, string(field))
		}
	}
	for range r.Count(2) {
		if name, kind := r.Bytes(), monoid.Kind(r.Uint()); !kind.Valid() {
			r.Fail()
		} else if into != nil {
			into.Aggregates, into.Kinds = append(into.Aggregates, string(name)), append(into.Kinds, kind)
		}
	}
}

package query

import (
	"encoding/binary"
	"unsafe"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/internal/wire"
)

// Groups is the result of an Aggregation: numbered groups, in no order, each with
// one state for each aggregator. It points into no table.
type Groups struct {
	// Span is the time from the source's first row to its last, selected or not.
	Span chrono.Interval

	// A key is the start of a bucket, and then each dimension's entry behind its length.
	keys    intern.Table
	columns []cells
}

// cells is one aggregator's state for each group.
type cells interface {
	resize(groups int)
	at(group uint32) monoid.State
	reset(group uint32)
	bytes() int
}

type state[S any] interface {
	*S
	monoid.State
}

type states[S any, P state[S]] []S

func (s *states[S, P]) resize(groups int)            { *s = grown(*s, groups) }
func (s *states[S, P]) at(group uint32) monoid.State { return P(&(*s)[group]) }
func (s *states[S, P]) reset(group uint32)           { (*s)[group] = *new(S) }

// bytes looks at a sample, since sketches differ in size and can be many.
func (s *states[S, P]) bytes() int {
	total, seen := 0, 0
	for i := 0; i < len(*s); i += 1 + len(*s)/32 {
		total, seen = total+P(&(*s)[i]).Size(), seen+1
	}
	return max(total*len(*s)/max(seen, 1), cap(*s)*int(unsafe.Sizeof(*new(S))))
}

// grown returns s with at least n elements. New ones are zero.
func grown[T any](s []T, n int) []T {
	if n <= len(s) {
		return s
	}
	return intern.Room(s, n-len(s))[:n]
}

func newGroups(aggregators []Aggregator) *Groups {
	g := new(Groups)
	for _, a := range aggregators {
		g.columns = append(g.columns, a.newCells())
	}
	return g
}

// Len returns the number of groups.
func (g *Groups) Len() int { return g.keys.Len() }

// Time returns the start of a group's bucket.
func (g *Groups) Time(group uint32) int64 { return int64(binary.LittleEndian.Uint64(g.keys.At(group))) }

// Dimension returns a group's value of one dimension.
func (g *Groups) Dimension(group uint32, which int) value.Value {
	return dimensionOf(g.keys.At(group), which)
}

func dimensionOf(key []byte, which int) value.Value {
	r := wire.NewReader(key[8:])
	for range which {
		r.Bytes()
	}
	return value.FromEntry(r.Bytes())
}

// State returns a group's state of one aggregator.
func (g *Groups) State(group uint32, which int) monoid.State { return g.columns[which].at(group) }

// Bucket returns the group of a bucket, in a result without dimensions. It adds an
// empty one if need be.
func (g *Groups) Bucket(start int64) uint32 {
	group := g.keys.Add(binary.LittleEndian.AppendUint64(nil, uint64(start)))
	g.resize()
	return group
}

func (g *Groups) resize() {
	for _, c := range g.columns {
		c.resize(g.Len())
	}
}

// batchKeys is how many keys are looked up together, so that their cache misses overlap.
const batchKeys = 256

// number appends the group of each key from one up to another, and adds those that are new.
func (g *Groups) number(groups []uint32, keys *intern.List, from, to int) []uint32 {
	hashes := make([]uint32, 0, batchKeys)
	for i := from; i < to; i++ {
		hashes = append(hashes, intern.Hash(keys.At(uint32(i))))
	}
	if g.Len() > 1<<14 {
		g.keys.Prefetch(hashes)
	}
	for i, hash := range hashes {
		groups = append(groups, g.keys.AddHashed(keys.At(uint32(from+i)), hash))
	}
	g.resize()
	return groups
}

// merge folds in other groups, which keep their value.
func (g *Groups) merge(other *Groups) {
	var groups []uint32
	for from := 0; from < other.Len(); from += batchKeys {
		groups = g.number(groups[:0], &other.keys.List, from, min(from+batchKeys, other.Len()))
		for which, c := range g.columns {
			for i, group := range groups {
				c.at(group).Merge(other.columns[which].at(uint32(from + i)))
			}
		}
	}
}

// encode returns each group's key and states, for another process.
func (g *Groups) encode() (data []byte) {
	for group := range uint32(g.Len()) {
		data = wire.AppendBytes(data, g.keys.At(group))
		for _, c := range g.columns {
			data = c.at(group).Append(data)
		}
	}
	return data
}

// decode reads an encoding into empty groups.
func (g *Groups) decode(data []byte) error {
	r := wire.NewReader(data)
	for r.More() {
		group := g.keys.Add(r.Bytes())
		g.resize()
		for _, c := range g.columns {
			c.at(group).Decode(r)
		}
	}
	return r.Close()
}

func (g *Groups) bytes() int {
	total := cap(g.keys.Data) + 24*g.Len()
	for _, c := range g.columns {
		total += c.bytes()
	}
	return total
}

package schemas

import (
	"bytes"

	"github.com/zeebo/xxh3"
)

// UnitKind says which id names a unit.
type UnitKind uint8

// The kinds of unit. Each has ordinals of its own in a shard.
const (
	UserUnit UnitKind = iota
	AnonymousUnit
	UnitKinds
)

// Filing says under which id a row is filed. The numbers are stored.
type Filing uint8

// A record is filed under its user_id if it has one, and else under its
// anonymous_id. One with both has a second row, its Alias, under the
// anonymous_id. An Alias serves only experiments on that kind of unit.
const (
	ByUser Filing = iota
	ByAnonymous
	Alias
	// Unfiled is for the rows of a datasource that has no units.
	Unfiled
)

// Unit returns the kind of unit that rows so filed belong to.
func (f Filing) Unit() UnitKind {
	if f == ByUser {
		return UserUnit
	}
	return AnonymousUnit
}

// ShardOf returns the shard that holds a unit. Stored data depends on it.
func ShardOf(id []byte, shards int) int { return ShardOfHash(xxh3.Hash(id), shards) }

// ShardOfHash is ShardOf for the XXH3 of an id.
func ShardOfHash(hash uint64, shards int) int { return int((hash >> 16) % uint64(shards)) }

// Position is a row's place in the public topic of its kind or, from partition
// InputPartitions up, in a source's input.
type Position struct {
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	Index     int32 `json:"index"`
}

// Texts is a column of strings in Arrow's layout.
type Texts struct {
	// Offsets has one element more than there are strings, once there is any.
	Offsets []int32
	Data    []byte
}

// At returns string i.
func (t *Texts) At(i int) []byte { return t.Data[t.Offsets[i]:t.Offsets[i+1]] }

// Append adds a copy of a string.
func (t *Texts) Append(s []byte) {
	if len(t.Offsets) == 0 {
		t.Offsets = append(t.Offsets, 0)
	}
	if len(s) > 0 {
		t.Data = append(t.Data, s...)
	}
	t.Offsets = append(t.Offsets, int32(len(t.Data)))
}

func (t *Texts) appendRange(from *Texts, lo, hi int) {
	if len(t.Offsets) == 0 {
		t.Offsets = append(t.Offsets, 0)
	}
	by := int32(len(t.Data)) - from.Offsets[lo]
	t.Data = append(t.Data, from.Data[from.Offsets[lo]:from.Offsets[hi]]...)
	t.Offsets = append(t.Offsets, from.Offsets[lo+1:hi+1]...)
	added := t.Offsets[len(t.Offsets)-(hi-lo):]
	for i := range added {
		added[i] += by
	}
}

// Batch is rows of one shard, by column. It is the value of a record on the
// batches and facts topics. An absent string is empty.
type Batch struct {
	Kinds   []Kind
	Filings []Filing
	Times   []int64

	IDs, UserIDs, AnonymousIDs, Names, Variants, Properties, Imports Texts

	Partitions []int32
	Offsets    []int64
	Indexes    []int32

	// stream holds the columns of a decoded batch.
	stream *bytes.Buffer
}

func (b *Batch) texts() [7]*Texts {
	return [...]*Texts{&b.IDs, &b.UserIDs, &b.AnonymousIDs, &b.Names, &b.Variants, &b.Properties, &b.Imports}
}

// Len returns the number of rows.
func (b *Batch) Len() int { return len(b.Kinds) }

// Size returns the bytes that the columns hold.
func (b *Batch) Size() int {
	const fixed = 1 + 1 + 8 + 4 + 8 + 4 + 7*4
	return fixed*b.Len() + len(b.IDs.Data) + len(b.UserIDs.Data) + len(b.AnonymousIDs.Data) +
		len(b.Names.Data) + len(b.Variants.Data) + len(b.Properties.Data) + len(b.Imports.Data)
}

// Append adds a copy of a record.
func (b *Batch) Append(kind Kind, filing Filing, r *Record, from Position) {
	b.Kinds = append(b.Kinds, kind)
	b.Filings = append(b.Filings, filing)
	b.Times = append(b.Times, r.Time)
	b.IDs.Append(r.ID)
	b.UserIDs.Append(r.UserID)
	b.AnonymousIDs.Append(r.AnonymousID)
	b.Names.Append(r.Name)
	b.Variants.Append(r.Variant)
	b.Properties.Append(r.Properties)
	b.Imports.Append(r.Import)
	b.Partitions = append(b.Partitions, from.Partition)
	b.Offsets = append(b.Offsets, from.Offset)
	b.Indexes = append(b.Indexes, from.Index)
}

// AppendRows adds a copy of the rows lo to hi of another batch, at least one.
func (b *Batch) AppendRows(from *Batch, lo, hi int) {
	b.Kinds = append(b.Kinds, from.Kinds[lo:hi]...)
	b.Filings = append(b.Filings, from.Filings[lo:hi]...)
	b.Times = append(b.Times, from.Times[lo:hi]...)
	b.Partitions = append(b.Partitions, from.Partitions[lo:hi]...)
	b.Offsets = append(b.Offsets, from.Offsets[lo:hi]...)
	b.Indexes = append(b.Indexes, from.Indexes[lo:hi]...)
	theirs := from.texts()
	for i, t := range b.texts() {
		t.appendRange(theirs[i], lo, hi)
	}
}

// Record points r at row i.
func (b *Batch) Record(i int, r *Record) {
	r.ID, r.UserID, r.AnonymousID = b.IDs.At(i), b.UserIDs.At(i), b.AnonymousIDs.At(i)
	r.Name, r.Variant = b.Names.At(i), b.Variants.At(i)
	r.Properties, r.Import, r.Time = b.Properties.At(i), b.Imports.At(i), b.Times[i]
}

// UnitID returns the id under which row i is filed.
func (b *Batch) UnitID(i int) []byte {
	if b.Filings[i] == ByUser {
		return b.UserIDs.At(i)
	}
	return b.AnonymousIDs.At(i)
}

// Position returns where row i came from.
func (b *Batch) Position(i int) Position {
	return Position{Partition: b.Partitions[i], Offset: b.Offsets[i], Index: b.Indexes[i]}
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	b.Kinds, b.Filings, b.Times = b.Kinds[:0], b.Filings[:0], b.Times[:0]
	b.Partitions, b.Offsets, b.Indexes = b.Partitions[:0], b.Offsets[:0], b.Indexes[:0]
	for _, t := range b.texts() {
		t.Offsets, t.Data = t.Offsets[:0], t.Data[:0]
	}
}

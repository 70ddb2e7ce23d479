package sticky

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// format starts every proposal, and every value of the table.
const format = 1

// A key of the table starts with a kind of unit, or with one of these.
const retired, erasure, gift, position = 0xfc, 0xfd, 0xfe, 0xff

// Record is one record of the table's topic.
type Record struct{ Key, Value []byte }

// Entry is a unit's arm, with what round robin needs to count it.
type Entry struct {
	Arm
	// Stratum is 0 if the experiment is not balanced by counts.
	Stratum uint64
}

func (e *Entry) append(dst []byte) []byte {
	exclusive := uint64(0)
	if e.Exclusive {
		exclusive = 1
	}
	return appendUints(dst, uint64(e.Experiment), uint64(e.Variant), uint64(e.Phase), e.Layer, exclusive, e.Stratum)
}

func (e *Entry) read(r *wire.Reader) {
	e.Experiment, e.Variant, e.Phase = uint32(r.Uint()), uint32(r.Uint()), uint32(r.Uint())
	e.Layer, e.Exclusive, e.Stratum = r.Uint(), r.Uint() == 1, r.Uint()
}

func appendUints(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func open(data []byte) (*wire.Reader, error) {
	r := wire.NewReader(data)
	if got := r.Uint(); got != format {
		return nil, fmt.Errorf("assignment format %d is unknown to this release, which reads format %d", got, format)
	}
	return r, nil
}

// value starts a record's value with the offset of the proposal that made it.
func value(offset int64) []byte { return appendUints(make([]byte, 0, 32), format, uint64(offset)) }

// Position returns the record which says that the table is complete up to Next.
func (t *Table) Position() Record { return Record{Key: []byte{position}, Value: value(t.Next)} }

// IsPosition reports whether the record is one that Position returned.
func (r Record) IsPosition() bool { return len(r.Key) == 1 && r.Key[0] == position }

// Change is what a record of the table says.
type Change struct {
	// Offset is that of the proposal that made the record.
	Offset int64
	// Entry is the Unit's, if IsEntry is set. The unit's id lies in the record's key.
	IsEntry bool
	Unit    Unit
	Entry   Entry
	// Erasure is that of the user with the Hash, if IsErasure is set.
	IsErasure bool
	Hash      uint64
	Erasure   Erasure

	// given is the total of a gift, if isGift is set.
	isGift       bool
	isRetirement bool
	experiment   uint32
	to           int32
	given        int64
}

// Decode reads a record that has a value.
func (r Record) Decode() (c Change, err error) {
	rest, err := open(r.Value)
	if err != nil {
		return c, err
	}
	if c.Offset = int64(rest.Uint()); len(r.Key) == 0 {
		return c, wire.ErrCorrupt
	}
	switch kind, key := r.Key[0], wire.NewReader(r.Key[1:]); {
	case kind == position:
	case kind == erasure:
		c.IsErasure, c.Hash, c.Erasure = true, key.Fixed(), Erasure{Offset: c.Offset, Time: int64(rest.Uint())}
		err = key.Close()
	case kind == retired:
		c.isRetirement, c.experiment = true, uint32(key.Uint())
		err = key.Close()
	case kind == gift:
		c.isGift, c.experiment, c.to, c.given = true, uint32(key.Uint()), int32(key.Uint()), int64(key.Uint())
		err = key.Close()
	case kind <= byte(ClusterKind):
		c.Entry.read(rest)
		experiment, size := binary.Uvarint(r.Key[1:])
		if size <= 0 || experiment != uint64(c.Entry.Experiment) {
			return c, wire.ErrCorrupt
		}
		c.IsEntry, c.Unit = true, Unit{schemas.UnitKind(kind), r.Key[1+size:]}
	default:
		err = wire.ErrCorrupt
	}
	return c, cmp.Or(err, rest.Close())
}

// Apply takes in a record of the table's topic, any number of times. It calls
// added if the record is an entry that the table lacked.
func (t *Table) Apply(record Record, added func(Unit, Entry)) error {
	if len(record.Value) == 0 {
		return t.applyRemoval(record.Key)
	}
	c, err := record.Decode()
	switch {
	case err != nil:
		return err
	case c.IsErasure && c.Offset >= t.erasures[c.Hash].Offset:
		t.erasures[c.Hash] = c.Erasure
	case c.isRetirement:
		t.markRetired(c.experiment)
	case c.isGift:
		given := t.account(c.experiment).Given
		given[c.to] = max(given[c.to], c.given)
	case c.IsEntry:
		if erased, _ := t.erasureOf(c.Unit); c.Offset >= erased.Offset && t.add(c.Unit, c.Entry.Arm) && added != nil {
			added(c.Unit, c.Entry)
		}
	}
	t.Next = max(t.Next, c.Offset)
	return nil
}

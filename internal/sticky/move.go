package sticky

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// Extract calls keep once with each erasure and each entry that holds in a partition, and
// returns the partition's position. read goes through its records, and is called twice.
func Extract(read func(use func(Record) error) error, keep func(Record) error) (next int64, err error) {
	t := NewTable()
	if err := read(func(r Record) error {
		if len(r.Key) == 0 || (r.Key[0] != erasure && r.Key[0] != retired) {
			return nil
		}
		return t.Apply(r, nil)
	}); err != nil {
		return 0, err
	}
	for _, hash := range slices.Sorted(maps.Keys(t.erasures)) {
		if err := keep(t.erasures[hash].record(hash)); err != nil {
			return 0, err
		}
	}
	err = read(func(r Record) error {
		if len(r.Value) == 0 {
			return nil // What it removes was not added.
		}
		added := false
		if err := t.Apply(r, func(_ Unit, e Entry) { added = t.retired[e.Experiment] == nil }); err != nil || !added {
			return err
		}
		return keep(r)
	})
	return t.Next, err
}

// Dealer deals what Extract kept out to the partitions of a new table.
type Dealer struct {
	partitions int
	// used counts each experiment's units, by partition.
	used map[uint32][]int64
}

// NewDealer returns a dealer for that many partitions.
func NewDealer(partitions int) *Dealer {
	return &Dealer{partitions: partitions, used: map[uint32][]int64{}}
}

// Deal returns the partition of a record.
func (d *Dealer) Deal(r Record) (int, error) {
	if len(r.Key) == 9 && r.Key[0] == erasure {
		return schemas.ShardOfHash(binary.LittleEndian.Uint64(r.Key[1:]), d.partitions), nil
	} else if len(r.Key) == 0 || r.Key[0] > byte(ClusterKind) {
		return 0, wire.ErrCorrupt
	}
	number, size := binary.Uvarint(r.Key[1:])
	if size <= 0 {
		return 0, wire.ErrCorrupt
	}
	experiment, partition := uint32(number), schemas.ShardOf(r.Key[1+size:], d.partitions)
	if d.used[experiment] == nil {
		d.used[experiment] = make([]int64, d.partitions)
	}
	if r.Key[0] != byte(ClusterKind) {
		d.used[experiment][partition]++
	}
	return partition, nil
}

// Close returns the last records of each partition, for a table whose proposals
// are numbered from origin.
//
// Those are its position, and gifts of quota. A partition that has more than an even share
// of an experiment's units gets the difference from those that have fewer. Whatever the cap
// is, the room that the partitions have left then adds up to the room under it.
func (d *Dealer) Close(origin int64) [][]Record {
	records := make([][]Record, d.partitions)
	for _, experiment := range slices.Sorted(maps.Keys(d.used)) {
		over, total := slices.Clone(d.used[experiment]), int64(0)
		for _, used := range over {
			total += used
		}
		for partition := range over {
			over[partition] -= Allowance(total, partition, d.partitions)
		}
		for to, from := 0, 0; to < len(over) && from < len(over); {
			switch amount := min(over[to], -over[from]); {
			case over[to] <= 0:
				to++
			case over[from] >= 0:
				from++
			default:
				records[from] = append(records[from], giftRecord(experiment, int32(to), amount, origin))
				over[to], over[from] = over[to]-amount, over[from]+amount
			}
		}
	}
	for partition := range records {
		records[partition] = append(records[partition], (&Table{Next: origin}).Position())
	}
	return records
}

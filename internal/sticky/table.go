// Package sticky is the table of who has which variant, and the rules by which
// a proposal gets into it. A partition's table is a function of its proposals
// in log order: a proposal carries all that is needed to judge it.
//
// No record of the table is ever given another value, apart from the position
// and what an erasure or a retirement removes. A stale writer can thus only repeat what its successor wrote.
package sticky

import (
	"encoding/binary"
	"math/bits"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/schemas"
)

// ClusterKind is the kind of unit of a cluster's own entry.
const ClusterKind = schemas.UnitKinds

// Unit is what an entry belongs to.
type Unit struct {
	Kind schemas.UnitKind
	ID   []byte
}

// Isolation says which experiments cannot share a unit.
type Isolation struct {
	// Layer is the hash of a layer's name, or 0.
	Layer     uint64
	Exclusive bool
}

// Excludes reports whether two different experiments are rivals.
func (a Isolation) Excludes(b Isolation) bool {
	return a.Exclusive || b.Exclusive || (a.Layer != 0 && a.Layer == b.Layer)
}

// Arm is what a unit holds in one experiment. The numbers are those of the
// experiment's catalog.Life.
type Arm struct {
	Experiment, Variant, Phase uint32
	Isolation
}

// ArmIn returns the one of some arms that is in an experiment, or nil.
func ArmIn(arms []Arm, experiment uint32) *Arm {
	for i := range arms {
		if arms[i].Experiment == experiment {
			return &arms[i]
		}
	}
	return nil
}

// Table is one partition. It is not safe for concurrent use.
type Table struct {
	// Next is an offset of proposals before which all verdicts are in the table.
	Next int64

	units [ClusterKind + 1]intern.Table
	// starts gives each unit's place in held, where a count is followed by that
	// many numbers of arms. A list's room is a power of two.
	starts [ClusterKind + 1][]uint32
	held   []uint32
	// free heads the chains of places that were outgrown, by the log of their room.
	free [32]uint32

	arms     []Arm
	armIndex map[Arm]uint32
	accounts map[uint32]*Account
	erasures map[uint64]Erasure
	retired  map[uint32]*retirement
}

// Account is one experiment's use of a partition.
type Account struct {
	// Used counts the units that were enrolled.
	Used int64
	// Given holds all the quota that was ever given to each other partition.
	Given map[int32]int64
}

// TotalGiven returns the quota given to all other partitions.
func (a *Account) TotalGiven() (total int64) {
	for _, given := range a.Given {
		total += given
	}
	return total
}

// NewTable returns an empty table.
func NewTable() *Table {
	return &Table{
		held: []uint32{0}, armIndex: map[Arm]uint32{}, accounts: map[uint32]*Account{},
		erasures: map[uint64]Erasure{}, retired: map[uint32]*retirement{},
	}
}

// Held appends a unit's arms, in the order of their entry.
func (t *Table) Held(dst []Arm, unit Unit) []Arm {
	if ordinal, ok := t.units[unit.Kind].Find(unit.ID); ok {
		for _, number := range t.list(t.starts[unit.Kind][ordinal]) {
			dst = append(dst, t.arms[number])
		}
	}
	return dst
}

func (t *Table) list(start uint32) []uint32 { return t.held[start+1:][:t.held[start]] }

// Account returns an experiment's account, which the caller must not change.
func (t *Table) Account(experiment uint32) Account {
	if a := t.accounts[experiment]; a != nil {
		return *a
	}
	return Account{}
}

func (t *Table) account(experiment uint32) *Account {
	if t.accounts[experiment] == nil {
		t.accounts[experiment] = &Account{Given: map[int32]int64{}}
	}
	return t.accounts[experiment]
}

// add gives a unit an arm, unless it has one of that experiment.
func (t *Table) add(unit Unit, arm Arm) bool {
	ordinal := t.units[unit.Kind].Add(unit.ID)
	if starts := &t.starts[unit.Kind]; int(ordinal) == len(*starts) {
		*starts = append(intern.Room(*starts, 1), 0)
	}
	start := &t.starts[unit.Kind][ordinal]
	for _, number := range t.list(*start) {
		if t.arms[number].Experiment == arm.Experiment {
			return false
		}
	}
	number, known := t.armIndex[arm]
	if !known {
		number = uint32(len(t.arms))
		t.arms, t.armIndex[arm] = append(t.arms, arm), number
	}
	count := t.held[*start]
	if count&(count+1) == 0 { // The list fills its room.
		*start = t.move(*start, count)
	}
	t.held[*start], t.held[*start+1+count] = count+1, number
	if unit.Kind != ClusterKind {
		t.account(arm.Experiment).Used++
	}
	return true
}

// move copies a full list to a place with twice the room.
func (t *Table) move(from, count uint32) (to uint32) {
	class := bits.Len32(count)
	if to = t.free[class+1]; to != 0 {
		t.free[class+1] = t.held[to]
	} else {
		to = uint32(len(t.held))
		t.held = append(t.held, make([]uint32, 2<<class)...)
	}
	copy(t.held[to:], t.held[from:][:count+1])
	if from != 0 {
		t.held[from], t.free[class] = t.free[class], from
	}
	return to
}

// Key returns a text that is the same only for one unit in one experiment.
func (u Unit) Key(experiment uint32) []byte {
	return append(binary.AppendUvarint(append(make([]byte, 0, 6+len(u.ID)), byte(u.Kind)), uint64(experiment)), u.ID...)
}

package warehouse

import (
	"slices"

	"github.com/splitfold/splitfold/schemas"
)

// Type is the type of a column.
type Type uint8

// The types. A Time is in microseconds since the epoch.
const (
	Text Type = iota
	JSON
	Time
	Integer
)

// IsText reports whether values of the type are strings, and not integers.
func (t Type) IsText() bool { return t <= JSON }

// Column declares one column.
type Column struct {
	Name string
	Type Type
	// Optional columns hold null for an empty string. Elsewhere empty JSON is {}.
	Optional bool
	// Few says that values repeat.
	Few bool
}

// Table declares one table, for every destination.
type Table struct {
	Name    string
	Columns []Column
	// Locator is set if the table has one row for each key, in its highest version.
	// It names an integer column in which all versions of a row agree.
	Locator string
}

// Keyed reports whether rows replace each other.
func (t *Table) Keyed() bool { return t.Locator != "" }

// Order names the integer column whose range a removal gives.
func (t *Table) Order() string {
	if t.Keyed() {
		return VersionColumn
	}
	return TimeColumn
}

// Index returns the place of a column, or -1.
func (t *Table) Index(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
}

// Columns that the sinks act on. A keyed table starts with its key and version.
const (
	KeyColumn     = "key"
	VersionColumn = "version"
	TimeColumn    = "time"
	UserColumn    = "user_id"
	ImportColumn  = "import"
	HashColumn    = "user_hash"
)

func keyed(name, locator string, own ...Column) *Table {
	return &Table{Name: name, Locator: locator, Columns: append([]Column{{Name: KeyColumn}, {Name: VersionColumn, Type: Integer}}, own...)}
}

func records(name string, own ...Column) *Table {
	return &Table{Name: name, Columns: slices.Concat(
		[]Column{{Name: "id", Optional: true}, {Name: UserColumn, Optional: true}, {Name: "anonymous_id", Optional: true}},
		own,
		[]Column{{Name: TimeColumn, Type: Time}, {Name: "properties", Type: JSON}, {Name: ImportColumn, Optional: true, Few: true}},
	)}
}

// The tables. docs/warehouse.md says what each column holds.
var (
	Events      = records("events", Column{Name: "event", Few: true})
	Exposures   = records("exposures", Column{Name: "experiment", Few: true}, Column{Name: "variant", Few: true})
	Assignments = keyed("assignments", VersionColumn,
		Column{Name: "experiment", Few: true}, Column{Name: "variant", Few: true},
		Column{Name: UserColumn, Optional: true}, Column{Name: "anonymous_id", Optional: true}, Column{Name: "cluster", Optional: true},
		Column{Name: TimeColumn, Type: Time}, Column{Name: "experiment_id", Type: Integer}, Column{Name: "phase", Type: Integer},
		Column{Name: HashColumn, Optional: true})
	Rollups = keyed("rollups", "window_start",
		Column{Name: "rollup", Few: true}, Column{Name: "generation", Type: Integer},
		Column{Name: "window_start", Type: Time}, Column{Name: "window_end", Type: Time},
		Column{Name: "dimensions", Type: JSON, Optional: true}, Column{Name: "aggregates", Type: JSON, Optional: true})
	Definitions = keyed("definitions", "revision",
		Column{Name: "revision", Type: Integer}, Column{Name: TimeColumn, Type: Time},
		Column{Name: "kind", Few: true}, Column{Name: "name"}, Column{Name: "definition", Type: JSON, Optional: true})
)

// Tables lists the tables.
func Tables() []*Table { return []*Table{Events, Exposures, Assignments, Rollups, Definitions} }

// RowsOf returns rows first to end of a batch, which came from one offset of
// batches, by table, without some. They share the batch's memory.
func RowsOf(b *schemas.Batch, first, end int, offset int64, without ...int) []Rows {
	var picked [2][]int32
	for row := first; row < end; row++ {
		for len(without) > 0 && without[0] < row {
			without = without[1:]
		}
		if len(without) > 0 && without[0] == row {
			continue
		}
		kind := b.Kinds[row]
		if picked[kind] == nil {
			picked[kind] = make([]int32, 0, end-row)
		}
		picked[kind] = append(picked[kind], int32(row))
	}
	var all []Rows
	for kind, table := range []*Table{schemas.Event: Events, schemas.Exposure: Exposures} {
		if picked[kind] == nil {
			continue
		}
		columns := []Values{{Texts: b.IDs}, {Texts: b.UserIDs}, {Texts: b.AnonymousIDs}, {Texts: b.Names}}
		if table == Exposures {
			columns = append(columns, Values{Texts: b.Variants})
		}
		columns = append(columns, Values{Ints: b.Times}, Values{Texts: b.Properties}, Values{Texts: b.Imports})
		all = append(all, Rows{Table: table, Columns: columns, Picked: picked[kind], Offset: offset})
	}
	return all
}

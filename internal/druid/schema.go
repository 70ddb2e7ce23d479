package druid

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
)

// Type is that of a column, as Druid names it.
type Type string

// The types. A column of the last three holds encoded monoids.
const (
	String    Type = "STRING"
	Long      Type = "LONG"
	Double    Type = "DOUBLE"
	Float     Type = "FLOAT"
	Uniques   Type = "hyperUnique"
	Quantiles Type = "quantilesDoublesSketch"
	Moments   Type = "variance"
)

func (t Type) plain() bool { return t == String || t == Long || t == Double || t == Float }

// Sketch reports whether a column of the type holds encoded monoids.
func (t Type) Sketch() bool { return t == Uniques || t == Quantiles || t == Moments }

func (t Type) signature() string {
	if t.Sketch() {
		return "COMPLEX<" + string(t) + ">"
	}
	return string(t)
}

// Cast returns a single value as one of a plain type, or null if it is none.
func (t Type) Cast(v value.Value) value.Value {
	if t == String {
		return asText(v)
	}
	switch n, ok := numberOf(v); {
	case !ok:
		return value.Value{}
	case t == Long && n.Text != "":
		return n
	case t == Long:
		return value.OfNumber(math.Trunc(n.Num) + 0)
	default:
		return value.OfNumber(n.Num)
	}
}

// Schema is what is declared of a datasource. Columns need no declaration.
type Schema struct {
	Columns []Column `json:"columns,omitempty"`
	Rollup  bool     `json:"rollup,omitempty"`
	// Granularity is that to which times were rounded down, as a query spells it.
	Granularity json.RawMessage `json:"granularity,omitempty"`

	// sketches gives the kind of each column of an inner query that has a sketch behind it.
	sketches map[string]query.Op
}

// Column is one that is declared.
type Column struct {
	Name string `json:"name"`
	// Type is empty if the values tell it.
	Type Type `json:"type,omitempty"`
	// Aggregator is the type of the one that combines a metric's rows.
	Aggregator string `json:"aggregator,omitempty"`
}

// Datasource is rows and their schema.
type Datasource struct {
	query.Source
	Schema
	Joined Join
}

// Join is columns of strings that come from another datasource. A query sees them only by naming them.
type Join struct {
	From    string
	Columns []string
}

func (s *Schema) typeOf(name string) Type {
	if i := slices.IndexFunc(s.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return s.Columns[i].Type
	}
	return ""
}

// Absorb adds the columns of other rows of the datasource, and returns the name of
// one that cannot be shared. Where plain types differ, the values tell.
func (s *Schema) Absorb(other *Schema) (conflict string) {
	s.Columns = slices.Clone(s.Columns)
	for _, c := range other.Columns {
		switch i := slices.IndexFunc(s.Columns, func(own Column) bool { return own.Name == c.Name }); {
		case i < 0:
			s.Columns = append(s.Columns, c)
		case s.Columns[i].Type != c.Type && (c.Type.Sketch() || s.Columns[i].Type.Sketch()):
			return c.Name
		case s.Columns[i] != c:
			s.Columns[i] = Column{Name: c.Name}
		}
	}
	if s.Rollup = s.Rollup && other.Rollup; string(s.Granularity) != string(other.Granularity) {
		s.Granularity = nil
	}
	return ""
}

// plain returns the name of a column that is not a sketch.
func (s *Schema) plain(n node) string {
	name := n.text()
	if t := s.typeOf(name); t.Sketch() {
		n.fail("%q holds sketches, which only the aggregator %s reads", name, t)
	}
	return name
}

// signature returns the names and types of some columns, or with nil of all.
func (s *Schema) signature(found map[string]query.Column, names []string) []Column {
	if names == nil {
		names = []string{query.TimeField}
		for _, c := range s.Columns {
			names = append(names, c.Name)
		}
		declared := len(names)
		for name := range found {
			if !slices.Contains(names[:declared], name) {
				names = append(names, name)
			}
		}
		slices.Sort(names[declared:])
	}
	columns := make([]Column, len(names))
	for i, name := range names {
		switch c := found[name]; {
		case name == query.TimeField:
			columns[i] = Column{Name: name, Type: Long}
		case s.typeOf(name) != "":
			columns[i] = Column{Name: name, Type: s.typeOf(name)}
		case c.Contents == 0 || c.Contents&(segment.Texts|segment.Lists) != 0:
			columns[i] = Column{Name: name, Type: String}
		case c.Fractions:
			columns[i] = Column{Name: name, Type: Double}
		default:
			columns[i] = Column{Name: name, Type: Long}
		}
	}
	return columns
}

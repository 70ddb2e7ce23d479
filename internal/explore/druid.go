package explore

import (
	"math"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/monoid"
)

// object is a part of a query.
type object = map[string]any

// groupBy has its members in the order in which people read them.
type groupBy struct {
	QueryType        string   `json:"queryType"`
	DataSource       string   `json:"dataSource"`
	Intervals        []string `json:"intervals"`
	Granularity      any      `json:"granularity"`
	Filter           object   `json:"filter,omitempty"`
	Dimensions       []string `json:"dimensions"`
	Aggregations     []object `json:"aggregations"`
	PostAggregations []object `json:"postAggregations,omitempty"`
	LimitSpec        object   `json:"limitSpec,omitempty"`

	measures []Measure
}

var functions = map[string]struct {
	label, aggregator string
	quantile          float64
	// additive says that no rows make zero, and not a missing value.
	additive bool
}{
	"count": {"Count", "count", 0, true}, "sum": {"Sum of", "doubleSum", 0, true}, "unique": {"Unique", "HLLSketchBuild", 0, true},
	"mean": {"Average", "doubleMean", 0, false}, "min": {"Lowest", "doubleMin", 0, false}, "max": {"Highest", "doubleMax", 0, false},
	"p50": {"Median", "quantilesDoublesSketch", 0.5, false}, "p95": {"95th percentile of", "quantilesDoublesSketch", 0.95, false},
}

// Column is one column of a datasource.
type Column struct {
	Name string
	Type druid.Type
	// Aggregator is set on a column that was aggregated as it was stored.
	Aggregator string
}

// Splits reports whether rows can be grouped by the column.
func (c Column) Splits() bool { return c.Aggregator == "" }

// Groups reports whether the column is likely to have a few values, each of many rows.
func (c Column) Groups() bool {
	return c.Splits() && c.Type == druid.String && !slices.Contains([]string{"user_id", "anonymous_id", "experiment", "variant"}, c.Name)
}

// Numeric reports whether the column holds plain numbers.
func (c Column) Numeric() bool {
	return c.Type == druid.Long || c.Type == druid.Double || c.Type == druid.Float
}

// Measures lists what can be measured of the column, the most usual first.
func (c Column) Measures() (measures []Measure) {
	names := []string{"unique"}
	switch {
	case c.Type == druid.Quantiles:
		names = []string{"p50", "p95"}
	case c.Type == druid.Moments:
		names = []string{"mean"}
	case c.Numeric() && c.Aggregator == "":
		names = []string{"sum", "mean", "p50", "p95", "min", "max"}
	case c.Numeric():
		names = map[string][]string{"Sum": {"sum"}, "Min": {"min"}, "Max": {"max"}}[c.Aggregator[max(0, len(c.Aggregator)-3):]]
	}
	for _, name := range names {
		measures = append(measures, Measure{name, c.Name})
	}
	return measures
}

// Estimates reports whether any of the view's measures comes from a sketch.
func (v View) Estimates() bool {
	return slices.ContainsFunc(v.Measures, func(m Measure) bool { return m.Estimated(math.Inf(1)) })
}

// Estimated reports whether a value of the measure is an estimate.
func (m Measure) Estimated(x float64) bool {
	return (m.Function == "unique" && x > monoid.ExactUniques) || (functions[m.Function].quantile > 0 && !math.IsNaN(x))
}

// output is the measure's name in a query, which a column is unlikely to have.
func (m Measure) output() string { return m.Function + "(" + m.Column + ")" }

func (q *groupBy) measure(m Measure, columns []Column) {
	f := functions[m.Function]
	aggregation := object{"type": f.aggregator, "name": m.output()}
	if m.Column != "" {
		aggregation["fieldName"] = m.Column
	}
	if m.Function == "unique" {
		if aggregation["round"] = true; slices.ContainsFunc(columns, func(c Column) bool { return c.Name == m.Column && c.Type == druid.Uniques }) {
			aggregation["type"] = "hyperUnique"
		}
	}
	if f.quantile > 0 {
		aggregation["name"] = m.output() + " sketch"
		q.PostAggregations = append(q.PostAggregations, object{
			"type": "quantilesDoublesSketchToQuantile", "name": m.output(), "fraction": f.quantile,
			"field": object{"type": "fieldAccess", "fieldName": aggregation["name"]},
		})
	}
	q.Aggregations, q.measures = append(q.Aggregations, aggregation), append(q.measures, m)
}

func junction(kind string, fields []object) object {
	switch len(fields) {
	case 0:
		return nil
	case 1:
		return fields[0]
	}
	return object{"type": kind, "fields": fields}
}

func all(filters []Filter, more ...object) object {
	var fields []object
	for _, f := range filters {
		fields = append(fields, f.druid())
	}
	return junction("and", append(fields, more...))
}

func (f Filter) druid() object {
	among := object{"type": "in", "dimension": f.Column, "values": f.Values}
	switch {
	case f.Test == "is":
		return among
	case f.Test == "is not" && slices.Contains(f.Values, nil):
		return object{"type": "not", "field": among}
	case f.Test == "is not": // Druid's not would drop the rows that lack the column too.
		return junction("or", []object{{"type": "not", "field": among}, {"type": "null", "column": f.Column}})
	}
	var tests []object
	for _, value := range f.Values {
		tests = append(tests, map[string]object{
			"contains": {"type": "search", "dimension": f.Column, "query": object{"type": "insensitive_contains", "value": value}},
			"at least": {"type": "bound", "dimension": f.Column, "lower": value, "ordering": "numeric"},
			"at most":  {"type": "bound", "dimension": f.Column, "upper": value, "ordering": "numeric"},
		}[f.Test])
	}
	return junction("or", tests)
}

func stamp(t time.Time) string { return chrono.Format(t.UnixMilli(), time.UTC) }

func interval(from, to time.Time) []string { return []string{stamp(from) + "/" + stamp(to)} }

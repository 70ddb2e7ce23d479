// Package explore is the pivot: it turns a view of a datasource into Druid's queries, and
// their answers into a table and series. A view is plain data, and fits in a URL.
package explore

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/splitfold/splitfold/internal/druid"
)

// Limits on a view.
const (
	MaxSplits   = 4
	MaxMeasures = 8
	MaxRows     = 10_000
	DefaultRows = 50
)

// View is one question about a datasource.
type View struct {
	Source string
	// Last is a duration up to now. From and To, if either is set, replace it. With none, it is all time.
	Last, From, To string
	Filters        []Filter
	Splits         []string
	// Measures has a default if it is empty. The first one is charted, and orders the rows.
	Measures []Measure
	// Bars leaves out the splits' series over time, whose step is Grain, or chosen to fit.
	Bars  bool
	Grain string
	Rows  int
}

// Filter keeps the rows whose column passes a test against any of some values. Nil is the missing value.
type Filter struct {
	Column, Test string
	Values       []*string
}

// Tests lists the tests of a Filter.
var Tests = []string{"is", "is not", "contains", "at least", "at most"}

// Measure is a function of a column, or with no column the count of rows.
type Measure struct{ Function, Column string }

// Count is the measure of every datasource.
var Count = Measure{Function: "count"}

// String is its name in a URL.
func (m Measure) String() string {
	if m.Column == "" {
		return m.Function
	}
	return m.Function + ":" + m.Column
}

// Label is its name for people.
func (m Measure) Label() string {
	return strings.TrimSpace(functions[m.Function].label + " " + m.Column)
}

func (f Filter) String() string {
	text, _ := json.Marshal(append([]*string{&f.Column, &f.Test}, f.Values...)) // Strings cannot fail.
	return string(text)
}

// Parse reads a view from the parameters of a URL.
func Parse(query url.Values) (View, error) {
	v := View{
		Source: query.Get("source"), Last: query.Get("last"), From: query.Get("from"), To: query.Get("to"),
		Bars: query.Get("chart") == "bars", Grain: query.Get("grain"),
	}
	v.Rows, _ = strconv.Atoi(query.Get("rows")) // Anything else is the default.
	v.Rows = min(max(v.Rows, 0), MaxRows)
	if len(query["split"]) > MaxSplits || len(query["measure"]) > MaxMeasures {
		return v, druid.Invalid("a view may have %d splits and %d measures", MaxSplits, MaxMeasures)
	}
	for _, text := range query["filter"] {
		var parts []*string
		if json.Unmarshal([]byte(text), &parts) != nil || len(parts) < 3 || parts[0] == nil || parts[1] == nil || !slices.Contains(Tests, *parts[1]) {
			return v, druid.Invalid(`the filter %.100s is not of the form ["country","is","JP"]`, text)
		}
		v.Filters = append(v.Filters, Filter{*parts[0], *parts[1], parts[2:]})
	}
	for _, column := range query["split"] {
		v = v.Split(column)
	}
	for _, text := range query["measure"] {
		function, column, _ := strings.Cut(text, ":")
		if _, known := functions[function]; !known || (function == Count.Function) != (column == "") {
			return v, druid.Invalid("the measure %.100q is not count, or of the form sum:revenue", text)
		}
		v = v.Add(Measure{function, column})
	}
	return v, nil
}

// Query returns the parameters that Parse reads.
func (v View) Query() url.Values {
	query := url.Values{}
	add := func(name, value string, set bool) {
		if set {
			query.Add(name, value)
		}
	}
	for name, value := range map[string]string{"source": v.Source, "last": v.Last, "from": v.From, "to": v.To, "grain": v.Grain} {
		add(name, value, value != "")
	}
	add("chart", "bars", v.Bars)
	add("rows", fmt.Sprint(v.Rows), v.Rows > 0)
	for _, f := range v.Filters {
		query.Add("filter", f.String())
	}
	for _, m := range v.Measures {
		query.Add("measure", m.String())
	}
	for _, column := range v.Splits {
		query.Add("split", column)
	}
	return query
}

func with[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clip(list), item)
}

func without[T any](list []T, i int) []T { return slices.Delete(slices.Clone(list), i, i+1) }

// Split returns the view with one more split. This method and the next ones leave their receiver as it is.
func (v View) Split(column string) View {
	v.Splits = with(v.Splits, column)
	return v
}

// Add returns the view with one more measure.
func (v View) Add(m Measure) View {
	v.Measures = with(v.Measures, m)
	return v
}

// Lead returns the view with one of its measures first.
func (v View) Lead(i int) View {
	v.Measures = append([]Measure{v.Measures[i]}, without(v.Measures, i)...)
	return v
}

// Where returns the view with one more filter.
func (v View) Where(f Filter) View {
	v.Filters = append(slices.Clip(v.Filters), f)
	return v
}

// WithoutFilter returns the view with one filter less.
func (v View) WithoutFilter(i int) View {
	v.Filters = without(v.Filters, i)
	return v
}

// WithoutSplit returns the view with one split less.
func (v View) WithoutSplit(i int) View {
	v.Splits = without(v.Splits, i)
	return v
}

// WithoutMeasure returns the view with one measure less.
func (v View) WithoutMeasure(i int) View {
	v.Measures = without(v.Measures, i)
	return v
}

// Drill turns the first splits into filters on some values. If no split is left, it takes
// the first column that groups and is not yet pinned.
func (v View) Drill(values []*string, columns []Column) View {
	for i, value := range values {
		v = v.Where(Filter{v.Splits[i], "is", []*string{value}})
	}
	v.Splits = v.Splits[len(values):]
	for _, c := range columns {
		pinned := slices.ContainsFunc(v.Filters, func(f Filter) bool { return f.Column == c.Name && f.Test == "is" && len(f.Values) == 1 })
		if len(v.Splits) == 0 && c.Groups() && !pinned {
			return v.Split(c.Name)
		}
	}
	return v
}

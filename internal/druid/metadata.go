package druid

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
)

// boundaries answers with the times of the first or the last selected row, under some names.
func (c *call) boundaries(ctx context.Context, names ...string) ([]byte, error) {
	s := &query.Scan{Selection: c.selectionOrAll(), Limit: 1, Encode: func(dst []byte, _ []value.Value) []byte { return dst }}
	if c.err != nil {
		return nil, c.err
	}
	result := map[string]string{}
	for _, name := range names {
		s.Descending = name != "minTime"
		rows, err := c.run.Scan(ctx, c.Source, s)
		if err != nil {
			return nil, err
		} else if len(rows) > 0 {
			result[name] = chrono.Format(rows[0].Time, time.UTC)
		}
	}
	if len(result) < len(names) {
		return []byte("[]"), nil
	}
	return json.Marshal([]any{map[string]any{"timestamp": result[names[0]], "result": result}})
}

func (c *call) timeBoundary(ctx context.Context) ([]byte, error) {
	switch bound := c.get("bound").textOr(""); bound {
	case "minTime", "maxTime":
		return c.boundaries(ctx, bound)
	case "":
	default:
		c.get("bound").fail("must be minTime or maxTime")
	}
	return c.boundaries(ctx, "minTime", "maxTime")
}

func (c *call) dataSourceMetadata(ctx context.Context) ([]byte, error) {
	return c.boundaries(ctx, "maxIngestedEventTime")
}

type analysis struct {
	ID               string          `json:"id"`
	Intervals        []string        `json:"intervals"`
	Columns          json.RawMessage `json:"columns"`
	Size             int             `json:"size"`
	NumRows          int64           `json:"numRows"`
	Aggregators      map[string]any  `json:"aggregators"`
	TimestampSpec    any             `json:"timestampSpec"`
	QueryGranularity json.RawMessage `json:"queryGranularity"`
	Rollup           *bool           `json:"rollup"`
}

type columnAnalysis struct {
	TypeSignature     string      `json:"typeSignature"`
	Type              Type        `json:"type"`
	HasMultipleValues bool        `json:"hasMultipleValues"`
	HasNulls          bool        `json:"hasNulls"`
	Size              int         `json:"size"`
	Cardinality       *int64      `json:"cardinality"`
	MinValue          value.Value `json:"minValue"`
	MaxValue          value.Value `json:"maxValue"`
	ErrorMessage      *string     `json:"errorMessage"`
}

func parseAnalyses(n node) map[string]bool {
	if !n.present() {
		return map[string]bool{"cardinality": true, "interval": true, "minmax": true}
	}
	wanted := map[string]bool{}
	for _, item := range n.list() {
		name := strings.ToLower(item.text())
		if wanted[name] = true; !slices.Contains([]string{"cardinality", "interval", "minmax", "aggregators", "timestampspec", "querygranularity", "rollup"}, name) {
			item.refuse("the analysis " + item.text())
		}
	}
	return wanted
}

func parseIncluded(n node) func(name string) bool {
	if !n.present() {
		return func(string) bool { return true }
	}
	kind, listed := n.part(""), map[string]bool{}
	if kind != "all" && kind != "none" && kind != "list" {
		n.refuseType("toInclude")
	}
	for _, column := range n.get("columns").list() {
		listed[column.text()] = true
	}
	return func(name string) bool { return kind == "all" || (kind == "list" && listed[name]) }
}

// segmentMetadata describes the rows of the intervals as one segment.
func (c *call) segmentMetadata(ctx context.Context) ([]byte, error) {
	wanted, included, merged := parseAnalyses(c.get("analysisTypes")), parseIncluded(c.get("toInclude")), c.get("merge").flag()
	g := &grouping{Aggregation: query.Aggregation{Selection: c.selectionOrAll(), Aggregators: []query.Aggregator{{Op: query.Count}}}}
	if c.err != nil {
		return nil, c.err
	}
	found, err := c.run.Describe(ctx, c.Source, g.Intervals, nil)
	if err != nil {
		return nil, err
	}
	for _, name := range c.Joined.Columns {
		found.Columns[name] = query.Column{Contents: segment.Texts}
	}
	columns := slices.DeleteFunc(c.signature(found.Columns, nil), func(c Column) bool { return !included(c.Name) })
	var analyses []func() *columnAnalysis
	joined := &grouping{Aggregation: query.Aggregation{Selection: query.Selection{Intervals: []chrono.Interval{chrono.Eternity()}, Unbounded: true}}}
	for _, column := range columns {
		if slices.Contains(c.Joined.Columns, column.Name) {
			analyses = append(analyses, joined.analyse(column, found.Columns[column.Name], wanted, true))
		} else {
			analyses = append(analyses, g.analyse(column, found.Columns[column.Name], wanted, false))
		}
	}
	if err := c.aggregateJoined(ctx, joined); err != nil {
		return nil, err
	}
	if err := c.aggregate(ctx, g); err != nil || g.Len() == 0 {
		return []byte("[]"), err
	}
	result := analysis{ID: "merged", NumRows: g.State(0, 0).(*monoid.Count).N, Columns: []byte{'{'}}
	for i, column := range columns { // In order, which a map would lose.
		member, err := json.Marshal(map[string]any{column.Name: analyses[i]()})
		if err != nil {
			return nil, err
		}
		result.Columns = append(append(result.Columns, member[1:len(member)-1]...), ',')
	}
	result.Columns = closeWith(result.Columns, '}')
	if !merged {
		result.ID = c.name + "_" + strings.ReplaceAll(days(g.Span).String(), "/", "_")
	}
	c.describe(&result, wanted, days(g.Span))
	return json.Marshal([]analysis{result})
}

// aggregateJoined reads joined columns where they come from. The join would make a row for each
// experiment of each event.
func (c *call) aggregateJoined(ctx context.Context, g *grouping) error {
	if len(g.Aggregators) == 0 {
		return nil
	}
	from, err := c.catalog(ctx, c.Joined.From)
	if err != nil {
		return err
	}
	if g.Groups, err = c.run.Aggregate(ctx, from.Source, &g.Aggregation); err == nil && g.Len() == 0 {
		g.Bucket(0)
	}
	return err
}

func (s *Schema) describe(result *analysis, wanted map[string]bool, span chrono.Interval) {
	if wanted["interval"] {
		result.Intervals = []string{span.String()}
	}
	if wanted["rollup"] {
		result.Rollup = &s.Rollup
	}
	if wanted["timestampspec"] {
		result.TimestampSpec = map[string]any{"column": query.TimeField, "format": "millis", "missingValue": nil}
	}
	if wanted["querygranularity"] {
		if result.QueryGranularity = s.Granularity; s.Granularity == nil {
			result.QueryGranularity = []byte(`{"type":"none"}`)
		}
	}
	if wanted["aggregators"] {
		result.Aggregators = map[string]any{}
		for _, c := range s.Columns {
			if c.Aggregator != "" {
				result.Aggregators[c.Name] = map[string]string{"type": c.Aggregator, "name": c.Name, "fieldName": c.Name}
			}
		}
	}
}

// analyse adds the aggregators that describe a column, and returns what reads them. A
// joined one is taken to have nulls.
func (g *grouping) analyse(c Column, found query.Column, wanted map[string]bool, joined bool) func() *columnAnalysis {
	result := &columnAnalysis{TypeSignature: c.Type.signature(), Type: c.Type, HasMultipleValues: found.Contents&segment.Lists != 0}
	var steps []func()
	add := func(a query.Aggregator, read func(monoid.State)) {
		which := len(g.Aggregators)
		g.Aggregators, steps = append(g.Aggregators, a), append(steps, func() { read(g.State(0, which)) })
	}
	switch {
	case joined:
		result.HasNulls = true
	case c.Type == String:
		isNull := &filter.Test{Field: c.Name, Strings: []string{}, Holds: func(v value.Value) bool {
			return slices.Contains(slices.Collect(query.Elements(v)), value.Value{})
		}}
		add(query.Aggregator{Op: query.Count, Filter: isNull}, func(s monoid.State) { result.HasNulls = s.(*monoid.Count).N > 0 })
	case c.Type.plain() && c.Name != query.TimeField:
		add(query.Aggregator{Op: query.Mean, Field: c.Name}, func(s monoid.State) {
			result.HasNulls = s.(*monoid.Mean).Count.N < g.State(0, 0).(*monoid.Count).N
		})
	}
	if c.Type == String && wanted["cardinality"] {
		add(query.Aggregator{Op: query.Uniques, Of: []query.Dimension{{Field: c.Name}}}, func(s monoid.State) {
			if result.Cardinality = new(s.(*monoid.Uniques).Count()); result.HasNulls {
				*result.Cardinality++
			}
		})
	}
	for i, into := range []*value.Value{&result.MinValue, &result.MaxValue} {
		if flip := byte(i * 0xff); c.Type == String && wanted["minmax"] {
			add(extremeText(c.Name, flip), func(s monoid.State) { *into = textOfKey(s.(*monoid.First).Content, flip) })
		}
	}
	return func() *columnAnalysis {
		for _, step := range steps {
			step()
		}
		return result
	}
}

// extremeText finds the least string or, with every bit flipped, the greatest. It
// compares keys whose bytes are in the order of UTF-16, and end in a zero.
func extremeText(field string, flip byte) query.Aggregator {
	return query.Aggregator{Op: query.Least, Of: []query.Dimension{{Field: field, Map: func(v value.Value) (value.Value, bool) {
		key := append([]byte(textOf(v)), 0)
		for i, c := range key {
			key[i] = rankUTF16(c) ^ flip
		}
		return value.OfString(string(key)), v.Kind != value.Missing
	}}}}
}

func textOfKey(key []byte, flip byte) value.Value {
	if len(key) == 0 {
		return value.Value{}
	}
	text := make([]byte, len(key)-1)
	for i := range text {
		if text[i] = key[i] ^ flip; text[i] >= rankUTF16(0xee) {
			text[i] -= rankUTF16(0xee) - 0xee
		}
	}
	return value.OfString(string(text))
}

package explore

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/schemas"
)

const (
	// MaxSeries is how many of the top rows are followed over time.
	MaxSeries = 6
	// A chart has about usualSteps, unless it is asked for more.
	usualSteps, maxSteps = 90, 1500
)

// Ask answers one of Druid's queries.
type Ask func(ctx context.Context, query []byte) ([]byte, error)

func (ask Ask) into(ctx context.Context, query, answer any) (string, error) {
	text, err := json.MarshalIndent(query, "", "  ")
	if err != nil {
		return "", err
	}
	raw, err := ask(ctx, text)
	if err != nil {
		return "", err
	}
	return string(text), json.Unmarshal(raw, answer)
}

// Schema is what a datasource has, over all time.
type Schema struct {
	Columns []Column
	// Window is the length of a rollup's rows, or zero.
	Window time.Duration
	Rollup bool
}

// Describe returns no columns of a datasource without rows. The schema is never nil. It takes the
// columns from a scan of one row, since segmentMetadata would read every row of each.
func (ask Ask) Describe(ctx context.Context, source string) (*Schema, error) {
	var scanned []struct{ RowSignature []struct{ Name, Type string } }
	s := new(Schema)
	if _, err := ask.into(ctx, object{"queryType": "scan", "dataSource": source, "intervals": interval(ever[0], ever[1]), "limit": 1}, &scanned); err != nil || len(scanned) == 0 {
		return s, err
	}
	var described []struct {
		Aggregators map[string]struct{ Type string }
		Rollup      bool
		Granularity json.RawMessage `json:"queryGranularity"`
	}
	if _, err := ask.into(ctx, object{
		"queryType": "segmentMetadata", "dataSource": source, "toInclude": object{"type": "none"}, "analysisTypes": []string{"aggregators", "rollup", "queryGranularity"},
	}, &described); err != nil || len(described) == 0 {
		return s, err
	}
	var granularity struct{ Duration int64 }
	_ = json.Unmarshal(described[0].Granularity, &granularity) // Other forms have no fixed length.
	s.Rollup, s.Window = described[0].Rollup, time.Duration(granularity.Duration)*time.Millisecond
	if source == schemas.Event.String() { // A scan has these only if it names them.
		s.Columns = []Column{{Name: query.ExperimentField, Type: druid.String}, {Name: query.VariantField, Type: druid.String}}
	}
	for _, c := range scanned[0].RowSignature {
		if c.Name != query.TimeField {
			s.Columns = append(s.Columns, Column{c.Name, druid.Type(strings.TrimSuffix(strings.TrimPrefix(c.Type, "COMPLEX<"), ">")), described[0].Aggregators[c.Name].Type})
		}
	}
	slices.SortStableFunc(s.Columns, func(a, b Column) int { return cmp.Compare(a.Name, b.Name) })
	s.Columns = slices.CompactFunc(s.Columns, func(a, b Column) bool { return a.Name == b.Name })
	return s, nil
}

// usual returns the measure to start with. A rollup's rows are windows, which nobody counts.
func (s *Schema) usual() Measure {
	for _, c := range s.Columns {
		if measures := c.Measures(); s.Rollup && c.Type == druid.Long && !c.Splits() && len(measures) > 0 {
			return measures[0]
		}
	}
	return Count
}

// Row is one group: a value for each split, and a number for each measure. NaN is missing.
type Row struct {
	Values  []*string
	Numbers []float64
	// Time has a meaning in a step of a Series.
	Time time.Time
}

// Series is the steps of one of the top rows, or with no splits of the total.
type Series struct {
	Values []*string
	Steps  []Row
}

// Result is the answer to a view.
type Result struct {
	// View has its source and its measures filled in.
	View
	*Schema
	Start, End time.Time
	// Total is nil if no row passes the filters.
	Total  *Row
	Groups []Row
	// More says that there are other groups than those.
	More   bool
	Step   time.Duration
	Series []Series
	// Queries holds what was asked: the total, the groups and the series.
	Queries []string
}

// Run answers a view as of a time.
func (ask Ask) Run(ctx context.Context, v View, now time.Time) (r *Result, err error) {
	r = &Result{View: v}
	r.Source = cmp.Or(v.Source, schemas.Event.String())
	if r.Schema, err = ask.Describe(ctx, r.Source); err != nil {
		return nil, err
	}
	if len(r.Measures) == 0 {
		r.Measures = []Measure{r.usual()}
	}
	if err = ask.span(ctx, r, now); err != nil || len(r.Columns) == 0 {
		return r, err
	}
	counted := with(r.Measures, Count) // That tells no rows from rows whose measures are zero.
	totals, err := ask.rows(ctx, r, r.query(nil, counted))
	if err != nil || len(totals) == 0 || totals[0].Numbers[slices.Index(counted, Count)] == 0 {
		return r, err
	}
	r.Total = &Row{Numbers: totals[0].Numbers[:len(r.Measures)]}
	if limit := cmp.Or(r.Rows, DefaultRows); len(r.Splits) > 0 {
		if r.Groups, err = ask.top(ctx, r, limit+1); err != nil {
			return nil, err
		}
		r.Groups, r.More = r.Groups[:min(limit, len(r.Groups))], len(r.Groups) > limit
	}
	if r.Bars && len(r.Splits) > 0 {
		return r, nil
	}
	return r, ask.series(ctx, r)
}

func (ask Ask) span(ctx context.Context, r *Result, now time.Time) error {
	if r.Last != "" && r.From+r.To == "" {
		length, err := schemas.Duration(r.Last).Parse()
		if r.Start, r.End = now.Add(-length).Truncate(time.Second), now; err != nil {
			return druid.Invalid("last: %v", err)
		}
		return nil
	}
	var answer []struct {
		Result struct{ MinTime, MaxTime time.Time }
	}
	if _, err := ask.into(ctx, object{"queryType": "timeBoundary", "dataSource": r.Source}, &answer); err != nil {
		return err
	}
	if r.Start, r.End = now, now; len(answer) > 0 {
		r.Start, r.End = answer[0].Result.MinTime, answer[0].Result.MaxTime.Add(time.Millisecond)
	}
	for bound, text := range map[*time.Time]string{&r.Start: r.From, &r.End: r.To} {
		if micros := schemas.Instant(text).Micros(schemas.Earliest); micros != schemas.Earliest {
			*bound = time.UnixMicro(micros)
		} else if text != "" {
			return druid.Invalid("%.40q is not a time such as 2026-03-01T10:00", text)
		}
	}
	if r.End.Before(r.Start) {
		r.End = r.Start
	}
	return nil
}

func (r *Result) query(splits []string, measures []Measure) *groupBy {
	q := &groupBy{
		QueryType: "groupBy", DataSource: r.Source, Intervals: interval(r.Start, r.End), Granularity: "all",
		Filter: all(r.Filters), Dimensions: append([]string{}, splits...),
	}
	for _, m := range measures {
		q.measure(m, r.Columns)
	}
	return q
}

func (ask Ask) rows(ctx context.Context, r *Result, q *groupBy) ([]Row, error) {
	var answer []struct {
		Timestamp time.Time
		Event     map[string]json.RawMessage
	}
	text, err := ask.into(ctx, q, &answer)
	if err != nil {
		return nil, err
	}
	r.Queries = append(r.Queries, text)
	rows := make([]Row, len(answer))
	for i, group := range answer {
		rows[i].Time = group.Timestamp
		for _, column := range q.Dimensions {
			rows[i].Values = append(rows[i].Values, textOf(group.Event[column]))
		}
		for _, m := range q.measures {
			number := m.none()
			_ = json.Unmarshal(group.Event[m.output()], &number) // Null and "NaN" leave it.
			rows[i].Numbers = append(rows[i].Numbers, number)
		}
	}
	return rows, nil
}

// none is the measure of no rows.
func (m Measure) none() float64 {
	if functions[m.Function].additive {
		return 0
	}
	return math.NaN()
}

func textOf(raw json.RawMessage) (text *string) {
	if raw != nil && json.Unmarshal(raw, &text) != nil {
		return new(string(raw))
	}
	return text
}

func (ask Ask) top(ctx context.Context, r *Result, limit int) ([]Row, error) {
	q := r.query(r.Splits, r.Measures)
	q.LimitSpec = object{"type": "default", "limit": limit, "columns": []object{
		{"dimension": r.Measures[0].output(), "direction": "descending", "dimensionOrder": "numeric"},
	}}
	return ask.rows(ctx, r, q)
}

// Fits reports whether a grain makes few enough steps to draw, each of whole rows.
func (r *Result) Fits(grain string) bool {
	step, _ := schemas.Duration(grain).Parse() // One that is not valid is zero.
	return step >= max(time.Second, r.Window) && step%time.Second == 0 && (r.End.Unix()-r.Start.Unix())/int64(step.Seconds()) < maxSteps
}

func (ask Ask) series(ctx context.Context, r *Result) error {
	if r.Step = max(chrono.Stride(r.Start, r.End, usualSteps), r.Window); r.Fits(r.Grain) {
		r.Step, _ = schemas.Duration(r.Grain).Parse() // It fits.
	}
	first, q := r.Start.UTC().Truncate(r.Step), r.query(r.Splits, r.Measures)
	q.Granularity = object{"type": "duration", "duration": r.Step.Milliseconds(), "origin": stamp(first)}
	if len(r.Splits) == 0 {
		r.Series = []Series{{}}
	}
	var leaders []object
	for _, group := range r.Groups[:min(len(r.Groups), MaxSeries)] {
		r.Series = append(r.Series, Series{Values: group.Values})
		leaders = append(leaders, all(View{Splits: r.Splits}.Drill(group.Values, nil).Filters))
	}
	if len(r.Groups) > MaxSeries || r.More {
		q.Filter = all(r.Filters, junction("or", leaders))
	}
	rows, err := ask.rows(ctx, r, q)
	none := make([]float64, len(r.Measures))
	for i, m := range r.Measures {
		none[i] = m.none()
	}
	for i := range r.Series {
		s := &r.Series[i]
		for t := first; t.Before(r.End); t = t.Add(r.Step) {
			s.Steps = append(s.Steps, Row{Numbers: none, Time: t})
		}
		for _, row := range rows {
			at, found := slices.BinarySearchFunc(s.Steps, row.Time, func(step Row, t time.Time) int { return step.Time.Compare(t) })
			if found && slices.EqualFunc(row.Values, s.Values, same) {
				s.Steps[at].Numbers = row.Numbers
			}
		}
	}
	return err
}

func same(a, b *string) bool { return a == b || (a != nil && b != nil && *a == *b) }

// Common returns the top values of a column among a result's rows, by its first measure.
func (ask Ask) Common(ctx context.Context, r Result, column string, limit int) ([]Row, error) {
	r.Splits, r.Measures, r.Queries = []string{column}, r.Measures[:1], nil
	return ask.top(ctx, &r, limit)
}

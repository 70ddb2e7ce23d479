package console

import (
	"context"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/console/chart"
	"github.com/splitfold/splitfold/internal/console/form"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/explore"
)

// maxChoices is how many values a filter offers, and maxBars how many groups are drawn.
const maxChoices, maxBars = 20, 12

// ask runs queries in the name of the visitor.
func (c *Console) ask(v *visit) explore.Ask {
	name := v.caller.Name
	return func(ctx context.Context, query []byte) ([]byte, error) {
		_, answer, err := c.Analytics.Query(ctx, name, query)
		return answer, err
	}
}

// pivot is the page Explore.
type pivot struct {
	*explore.Result
	Sources []string
	Error   string
	// Picked is the column for which a filter is being made, and Choices its common values.
	Picked  string
	Choices []explore.Row
}

func (c *Console) explore(ctx context.Context, v *visit) (any, error) {
	sources, err := c.Analytics.Names(ctx)
	if err != nil {
		return nil, err
	}
	p := &pivot{Sources: sources, Picked: v.FormValue("pick")}
	answer := &page{Template: "explore", Title: "Explore", Section: "explore", Data: p}
	view, err := explore.Parse(v.Form)
	if err == nil && v.Form.Has("test") {
		return redirect(p.Link(picked(view, v))), nil
	} else if err == nil {
		p.Result, err = c.ask(v).Run(ctx, view, time.Now())
	}
	if err == nil && p.Picked != "" && p.Total != nil {
		p.Choices, err = c.ask(v).Common(ctx, *p.Result, p.Picked, maxChoices)
	}
	if err != nil {
		// What can be taken out of the view is still shown.
		p.Result, p.Error, answer.Status = &explore.Result{View: view, Schema: new(explore.Schema)}, sentence(err.Error()), druid.Classify(err).Status
	}
	return answer, nil
}

// picked adds the filter that a form has put together, if it has any value.
func picked(view explore.View, v *visit) explore.View {
	f := explore.Filter{Column: v.FormValue("pick"), Test: v.FormValue("test")}
	for _, value := range v.Form["value"] {
		f.Values = append(f.Values, &value)
	}
	if typed := strings.TrimSpace(v.FormValue("typed")); typed != "" {
		f.Values = append(f.Values, &typed)
	}
	if v.Form.Has("unset") && strings.HasPrefix(f.Test, "is") {
		f.Values = append(f.Values, nil)
	}
	if f.Values == nil {
		return view
	}
	return view.Where(f)
}

// Link returns the URL of a view.
func (p *pivot) Link(view explore.View) string {
	return address{root + "/explore", view.Query()}.With()
}

// Set returns the URL of the view with some parameters changed.
func (p *pivot) Set(pairs ...any) string { return address{root + "/explore", p.Query()}.With(pairs...) }

// File returns the URL of the table as CSV.
func (p *pivot) File() string { return address{root + "/explore.csv", p.Query()}.With() }

// Kept returns the parameters that a form must carry along, as names and values.
func (p *pivot) Kept(except ...string) (kept [][2]string) {
	query := p.Query()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		for _, value := range query[name] {
			if !slices.Contains(except, name) {
				kept = append(kept, [2]string{name, value})
			}
		}
	}
	return kept
}

// Down returns the URL that drills into a group, as far as one of its splits.
func (p *pivot) Down(group explore.Row, split int) string {
	return p.Link(p.Drill(group.Values[:min(split+1, len(group.Values))], p.Columns))
}

// Zoom returns the URL of one step of time.
func (p *pivot) Zoom(start time.Time) string {
	from, to := slices.MaxFunc([]time.Time{start, p.Start}, time.Time.Compare), slices.MinFunc([]time.Time{start.Add(p.Step), p.End}, time.Time.Compare)
	return p.Set("from", from.UTC().Format(time.RFC3339Nano), "to", to.UTC().Format(time.RFC3339Nano), "last", "", "grain", "")
}

// Bounds returns the range, as its inputs take it.
func (p *pivot) Bounds() [2]string {
	return [2]string{p.Start.UTC().Format(form.LocalTime), p.End.Add(time.Minute - 1).UTC().Format(form.LocalTime)}
}

// Room says whether another split, and another measure, may be added.
func (p *pivot) Room() [2]bool {
	return [2]bool{len(p.Splits) < explore.MaxSplits, len(p.Measures) < explore.MaxMeasures}
}

// Offered lists the measures that the view does not have.
func (p *pivot) Offered() []explore.Measure {
	offered := []explore.Measure{explore.Count}
	for _, c := range p.Columns {
		offered = append(offered, c.Measures()...)
	}
	return slices.DeleteFunc(offered, func(m explore.Measure) bool { return slices.Contains(p.Measures, m) })
}

// Tests lists the tests of a filter.
func (*pivot) Tests() []string { return explore.Tests }

// Label names a group, or the values of a filter.
func (*pivot) Label(separator string, values []*string) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = valueLabel(value)
	}
	return strings.Join(texts, separator)
}

func valueLabel(value *string) string {
	switch {
	case value == nil:
		return notSet
	case *value == "":
		return "(empty)"
	}
	return *value
}

// Figure writes a value of one of the measures, and marks it if it is an estimate.
func (p *pivot) Figure(measure int, x float64) string {
	if p.Measures[measure].Estimated(x) {
		return "≈" + number(x)
	}
	return number(x)
}

// Top returns the groups that are drawn as bars.
func (p *pivot) Top() []explore.Row { return first(p.Groups, maxBars) }

// Largest is what the bars are measured against.
func (p *pivot) Largest() (largest float64) {
	for _, group := range p.Groups {
		if !math.IsNaN(group.Numbers[0]) {
			largest = max(largest, math.Abs(group.Numbers[0]))
		}
	}
	return largest
}

// Chart draws the first measure over time.
func (p *pivot) Chart() *chart.Drawing {
	if len(p.Series) == 0 {
		return nil
	}
	lines := chart.Lines{Title: p.Measures[0].Label() + " over time", Value: func(x float64) string { return p.Figure(0, x) }, Tick: brief}
	for _, step := range p.Series[0].Steps {
		lines.Times, lines.Links = append(lines.Times, step.Time), append(lines.Links, p.Zoom(step.Time))
	}
	for i, series := range p.Series {
		s := chart.Series{Name: p.Label(" · ", series.Values), Style: i + 1}
		if len(p.Splits) == 0 {
			s.Name = p.Measures[0].Label()
		}
		for _, step := range series.Steps {
			s.Values = append(s.Values, step.Numbers[0])
		}
		lines.Series = append(lines.Series, s)
	}
	return lines.Draw()
}

func (c *Console) exploreFile(ctx context.Context, v *visit) (any, error) {
	view, err := explore.Parse(v.Form)
	var r *explore.Result
	if view.Rows, view.Bars = explore.MaxRows, true; err == nil {
		r, err = c.ask(v).Run(ctx, view, time.Now())
	}
	if err != nil {
		return nil, refusal(druid.Classify(err).Status, err.Error())
	} else if r.More {
		return nil, refusal(http.StatusBadRequest, "the table has more than "+count(explore.MaxRows)+" rows; filter it, or send its query to /druid/v2")
	}
	return sheet(r.Source, func(add func(...any)) {
		var header []any
		rows := r.Groups
		for _, split := range r.Splits {
			header = append(header, split)
		}
		if len(r.Series) > 0 {
			header, rows = []any{"time"}, r.Series[0].Steps
		}
		for _, m := range r.Measures {
			header = append(header, m.Label())
		}
		add(header...)
		for _, row := range rows {
			add(cellsOf(row)...)
		}
	}), nil
}

func cellsOf(row explore.Row) (cells []any) {
	if row.Values == nil {
		cells = append(cells, row.Time.Format(time.RFC3339))
	}
	for _, value := range row.Values {
		cells = append(cells, value)
	}
	for _, x := range row.Numbers {
		cells = append(cells, x)
	}
	return cells
}

package readout

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/stats"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// Results reads the experiment out.
func (q *Query) Results(ctx context.Context, shards Shards) (*Results, error) {
	r := q.newReading(shards, schemas.Latest)
	groups, err := r.gather(ctx)
	if err != nil {
		return nil, err
	}
	e := q.Experiment
	results := &Results{
		Experiment: e.Name, Status: cmp.Or(e.Status, schemas.Running), AsOf: time.UnixMicro(q.Now).UTC(),
		Excluded: r.tally.Excluded, Analysis: r.analyse("", groups[""]), By: q.By,
	}
	judge(&results.Analysis)
	if q.By != "" {
		results.Groups = r.analyseGroups(groups)
	}
	if results.SRM.Alarm { // A group may be too small to show what is wrong with the whole.
		for i := range results.Groups {
			results.Groups[i].invalidate()
		}
	}
	if q.Daily {
		if results.Days, err = r.days(ctx, results.Analysis); err != nil {
			return nil, err
		}
	}
	results.SRM.Days = r.splitByDay()
	results.Warnings = r.warnings(results)
	return results, nil
}

// gather runs all rounds, and returns the cells of each group.
func (r *reading) gather(ctx context.Context) (map[string]arms, error) {
	if err := r.findCaps(ctx); err != nil {
		return nil, err
	}
	ranks := slices.ContainsFunc(r.measures, func(m measure) bool { return m.listed })
	answer, err := r.ask(ctx, Request{Tally: true, Caps: r.caps, Last: !ranks})
	if err != nil {
		return nil, err
	}
	r.tally = &answer.Tally
	r.settleClusters()
	groups, err := r.groups()
	if err != nil {
		return nil, err
	}
	return groups, r.findQuantiles(ctx, groups)
}

// analyseGroups lists numbers by size, then other values, then the null group.
// All groups are one family, since the reader will pick the one that stands out.
func (r *reading) analyseGroups(cells map[string]arms) []Group {
	place := func(name string) float64 {
		switch v := value.FromJSON([]byte(name)); v.Kind {
		case value.Number:
			return v.Num
		case value.Missing:
			return math.Inf(1)
		default:
			return math.MaxFloat64
		}
	}
	names := slices.DeleteFunc(slices.Collect(maps.Keys(cells)), func(name string) bool { return name == "" })
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(place(a), place(b)), strings.Compare(a, b)) })
	groups, family := make([]Group, len(names)), make([]*Analysis, len(names))
	for i, name := range names {
		groups[i] = Group{Value: json.RawMessage(name), Analysis: r.analyse(name, cells[name])}
		family[i] = &groups[i].Analysis
	}
	judge(family...)
	return groups
}

// maxDays bounds the points of the results day by day. Each is a readout.
const maxDays = 100

// days reads the experiment out again as of each midnight, up to its last record.
// A long one gets evenly spaced days.
func (r *reading) days(ctx context.Context, now Analysis) ([]Day, error) {
	days := []Day{}
	if len(r.tally.Cells) == 0 {
		return days, nil
	}
	latest := r.tally.Latest
	for _, seen := range r.tally.LastSeen {
		latest = max(latest, min(seen, r.Experiment.End.Micros(schemas.Latest)-1))
	}
	if r.Fine {
		return r.steps(ctx, now, latest)
	}
	first, last := chrono.Day(r.tally.Earliest), chrono.Day(latest)
	step := (last-first)/maxDays + 1
	for day := first + (last-first)%step; day < last; day += step {
		analysis, err := r.before(ctx, (day+1)*chrono.DayMicros)
		if err != nil {
			return nil, err
		}
		days = append(days, Day{Date: chrono.Date(day), Analysis: analysis})
	}
	return append(days, Day{Date: chrono.Date(last), Analysis: now}), nil
}

// before reads the experiment out from the records before a time.
func (r *reading) before(ctx context.Context, until int64) (Analysis, error) {
	then := r.newReading(r.shards, until)
	groups, err := then.gather(ctx)
	if err != nil {
		return Analysis{}, err
	}
	analysis := then.analyse("", groups[""])
	judge(&analysis)
	return analysis, nil
}

// steps is days under Options.Fine. The last step ends at the latest record.
func (r *reading) steps(ctx context.Context, now Analysis, latest int64) (days []Day, _ error) {
	const most = 30
	step := chrono.Stride(time.UnixMicro(r.tally.Earliest), time.UnixMicro(latest), most).Microseconds()
	for until := (chrono.FloorDiv(r.tally.Earliest, step) + 1) * step; until < latest; until += step {
		analysis, err := r.before(ctx, until)
		if err != nil {
			return nil, err
		}
		days = append(days, Day{chrono.Date(chrono.Day(until - 1)), time.UnixMicro(until), analysis})
	}
	return append(days, Day{chrono.Date(chrono.Day(latest)), time.UnixMicro(latest), now}), nil
}

// analyse gives all but the verdicts.
func (r *reading) analyse(group string, cells arms) Analysis {
	e := r.Experiment
	a := Analysis{SRM: r.split(cells), Metrics: []MetricResult{}}
	for v, share := range r.currentShares() {
		variant := VariantUnits{Name: e.Variants[v].Name, Share: share}
		for _, cell := range cells[v] {
			variant.Units += cell.Units
			variant.Clusters += int64(branchless.OneIf(cell.Cluster != ""))
		}
		a.Variants = append(a.Variants, variant)
	}
	for m, recipe := range r.recipes {
		result := MetricResult{
			Name: recipe.Name, Kind: recipe.Kind, Role: e.Metrics.Role(recipe.Name), Direction: cmp.Or(recipe.Direction, schemas.Higher),
			Quantile: recipe.Quantile, Cap: r.capOf(recipe.columns[stats.Value]), DenominatorCap: r.capOf(recipe.columns[stats.Denominator]),
		}
		for v := range cells {
			row := r.describe(pairing{m, group, [2]int{v, v}}, cells[v])
			if v > 0 {
				row.compare(r.compare(pairing{m, group, [2]int{0, v}}, cells), result.Better(), r.tuning())
			}
			result.Variants = append(result.Variants, row)
		}
		a.Metrics = append(a.Metrics, result)
	}
	return a
}

func (r *reading) capOf(measure int) *float64 {
	if limit, capped := r.caps[measure]; capped {
		return &limit
	}
	return nil
}

func (r *reading) compare(p pairing, cells arms) *outcome {
	if o := r.quantiles[p]; o != nil {
		return o
	}
	shape := r.recipes[p.metric].shape
	strata, _ := stratify([2][]Cell{cells[p.variants[0]], cells[p.variants[1]]}, p.metric, byStratum, shape.Clustered)
	c := stats.Compare(strata, shape)
	return &outcome{c, c.Evidence(r.tuning())}
}

// describe gives the plain figures of a variant.
func (r *reading) describe(p pairing, cells []Cell) VariantResult {
	recipe := &r.recipes[p.metric]
	var units monoid.Comoments
	row := VariantResult{Name: r.Experiment.Variants[p.variants[0]].Name, Steps: make([]int64, len(recipe.Steps))}
	for i := range cells {
		units.Merge(&cells[i].Moments[p.metric])
		for step, reached := range cells[i].Steps[p.metric] {
			row.Steps[step] += reached
		}
	}
	sample, why := recipe.shape.Describe(&units), stats.ErrOverflow
	if o := r.quantiles[p]; o != nil {
		row.Events = int64(math.Round(units.Mean()[stats.Value] * float64(units.N)))
		if sample.Mean, sample.Variance = o.Control.Mean, o.Control.Variance*float64(units.N); o.Control.Err != nil {
			sample.Variance, why = math.NaN(), o.Control.Err
		}
	} else if recipe.shape.Ratio && units.Mean()[stats.Denominator] == 0 {
		why = stats.ErrZeroDenominator
	}
	row.Units, row.Mean, row.Variance = sample.N, figure(sample.Mean), figure(sample.Variance)
	switch {
	case len(cells) == 0:
		row.Reason = "the variant has no units"
	case units.N == 0:
		row.Reason = "no unit has reached the end of the metric's window yet"
	case units.N == 1 && row.Mean != nil:
		row.Reason = "a variance needs at least two units"
	case row.Mean == nil || row.Variance == nil:
		row.Reason = why.Error()
	}
	return row
}

func (row *VariantResult) compare(o *outcome, better stats.Direction, tuning float64) {
	difference := o.Treatment.Mean - o.Control.Mean
	row.Comparison = &Comparison{
		Difference: figure(difference), Lift: figure(difference / math.Abs(o.Control.Mean)), Unmatched: o.Unmatched, evidence: o.evidence,
	}
	lacks := func(err error) { row.Reason = cmp.Or(row.Reason, err.Error()) }
	sequential := func(e stats.Estimate) *stats.Test {
		if test := e.Sequential(tuning); figure(test.Interval[1]-test.Interval[0]) != nil {
			return &test
		}
		row.Reason = cmp.Or(row.Reason, "there are too few units to bound the effect at every look")
		return nil
	}
	if estimate, err := stats.Difference(o.Control, o.Treatment); err != nil {
		lacks(err)
	} else {
		row.Fixed, row.Sequential, row.Bayesian = new(estimate.Fixed()), sequential(estimate), new(estimate.Posterior(better))
	}
	if lift, err := stats.Lift(o.Control, o.Treatment); err != nil {
		lacks(err)
	} else {
		row.LiftInterval = new(lift.Fixed().Interval)
		if test := sequential(lift); test != nil {
			row.LiftSequential = &test.Interval
		}
	}
	if a := o.Adjustment; a != nil {
		row.CUPED = &CUPED{Theta: a.Theta, VarianceReduction: a.Reduction}
		if before, err := stats.Difference(a.Before[0], a.Before[1]); err == nil {
			test := before.Fixed()
			row.CUPED.Before = &Imbalance{Difference: before.Value, Test: test, Alarm: test.PValue < stats.SampleRatioAlarm}
		}
	}
}

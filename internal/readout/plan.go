package readout

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/stats"
	"github.com/splitfold/splitfold/schemas"
)

// PlanOptions is what an experiment should be able to find.
type PlanOptions struct {
	// Lift is the size of the effect, over the control's mean.
	Lift float64
	// Power is 0.8 if it is zero.
	Power float64
	// Metric, if set, stands in for the primary metrics.
	Metric string
	// Entry is the event that stands in for an exposure while there are none. If it
	// is empty, any event does.
	Entry string
	// Draft, if set, stands in for the experiment's definition, which need not exist.
	Draft *schemas.Experiment
	// Share, if set, is the share of those events' units that are in the cohort.
	Share float64
}

// Plan is how many units and days an experiment needs.
type Plan struct {
	Experiment string  `json:"experiment"`
	Lift       float64 `json:"lift"`
	Power      float64 `json:"power"`
	// Basis is where the figures come from: exposures, or else recent events.
	Basis string `json:"basis"`
	// Units counts those that the experiment has so far.
	Units       int64        `json:"units"`
	UnitsPerDay *float64     `json:"units_per_day"`
	Reason      string       `json:"reason,omitempty"`
	Metrics     []MetricPlan `json:"metrics"`
}

// MetricPlan is what one metric needs.
type MetricPlan struct {
	Name string   `json:"name"`
	Mean *float64 `json:"mean"`
	// Variance is for one unit, after caps, CUPED, strata and clusters.
	Variance   *float64 `json:"variance"`
	Fixed      *Need    `json:"fixed"`
	Sequential *Need    `json:"sequential"`
	Reason     string   `json:"reason,omitempty"`
}

// Need is the units in all variants, and the days from now until they are there.
type Need struct {
	Units float64  `json:"units"`
	Days  *float64 `json:"days"`
}

const (
	// lookBack is the time whose events stand in for exposures.
	lookBack = 14 * chrono.DayMicros
	// recentDays is how many dates show a running experiment's traffic.
	recentDays = 8
)

// Planner works out a Plan.
type Planner struct {
	query   *Query
	options PlanOptions
}

// NewPlanner checks the options against an experiment in a catalog.
func NewPlanner(c *catalog.Catalog, experiment string, options PlanOptions, now int64) (_ *Planner, err error) {
	if options.Draft != nil {
		if c, err = c.With(options.Draft, time.UnixMicro(now)); err != nil {
			return nil, err
		}
	}
	q, err := NewQuery(c, experiment, Options{}, now)
	if err != nil {
		return nil, err
	}
	metrics := q.Metrics[:len(q.Experiment.Metrics.Primary)]
	if options.Metric != "" {
		metrics = []*schemas.Metric{c.Metrics[options.Metric]}
	}
	shares := q.currentShares()
	switch options.Power = cmp.Or(options.Power, 0.8); {
	case options.Lift == 0 || figure(options.Lift) == nil:
		return nil, invalid("lift: is required, as in 0.05 for an effect of 5%%")
	case !(options.Power >= 0.5 && options.Power < 1):
		return nil, invalid("power: must be at least 0.5, and below 1")
	case len(metrics) == 0:
		return nil, invalid("metric: is required, since the experiment has no primary one")
	case metrics[0] == nil:
		return nil, invalid("metric: none is named %q", options.Metric)
	case shares[0] == 0 || shares[0] == 1:
		return nil, invalid("the control and another variant must have weight")
	}
	q.setMetrics(c, metrics)
	return &Planner{q, options}, nil
}

// Plan takes the control's variance and the recent traffic. Until the control has
// units, it takes those of the units with recent events. open returns the shards
// for a query.
func (p *Planner) Plan(ctx context.Context, open func(*Query) Shards) (*Plan, error) {
	q := p.query
	r := q.newReading(open(q), schemas.Latest)
	groups, err := r.gather(ctx)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Experiment: q.Experiment.Name, Lift: p.options.Lift, Power: p.options.Power, Basis: "exposures"}
	for _, cell := range r.tally.Cells {
		plan.Units += cell.Units
	}
	perDay := r.unitsPerDay((chrono.Day(r.tally.Latest) - recentDays + 1) * chrono.DayMicros)
	if len(groups[""][0]) == 0 {
		past := *q
		past.Experiment, past.Phases, past.Entry = new(*q.Experiment), nil, &p.options.Entry
		past.Experiment.Start, past.Experiment.End = schemas.InstantOf(time.UnixMicro(q.Now-lookBack)), ""
		r = past.newReading(open(&past), schemas.Latest)
		if groups, err = r.gather(ctx); err != nil {
			return nil, err
		}
		plan.Basis, perDay = "events", r.unitsPerDay(schemas.Earliest)*cmp.Or(p.options.Share, 1)*q.Experiment.TrafficAt(schemas.Latest)/100
	}
	if plan.UnitsPerDay = figure(perDay); !(perDay > 0) {
		plan.UnitsPerDay, plan.Reason = nil, "days need a traffic above zero, and units that came over at least an hour"
	}
	for m := range r.recipes {
		plan.Metrics = append(plan.Metrics, p.planMetric(plan, r.recipes[m].Name, r.compare(pairing{metric: m}, groups[""]).Control))
	}
	return plan, nil
}

// unitsPerDay is the rate of new units from a midnight to the last of them, or NaN.
func (r *reading) unitsPerDay(from int64) float64 {
	if len(r.tally.Cells) == 0 {
		return math.NaN()
	}
	from = max(from, r.tally.Earliest)
	var units int64
	for _, a := range r.tally.Arrivals {
		if a.Day >= chrono.Day(from) {
			units += a.Units
		}
	}
	if elapsed := r.tally.Latest - from; elapsed >= time.Hour.Microseconds() {
		return float64(units) * chrono.DayMicros / float64(elapsed)
	}
	return math.NaN()
}

// planMetric sizes the comparison with the smallest variant, at the level that a
// verdict needs if it is the only one of its family to pass.
func (p *Planner) planMetric(plan *Plan, name string, control stats.Arm) MetricPlan {
	out := MetricPlan{Name: name, Mean: figure(control.Mean)}
	if _, err := stats.Lift(control, control); err != nil {
		out.Reason = err.Error()
		return out
	}
	e, shares := p.query.Experiment, p.query.currentShares()
	goal := stats.Goal{
		Effect: p.options.Lift * control.Mean, Variance: control.Variance * float64(control.N), Power: p.options.Power,
		Control: shares[0], Treatment: slices.Min(slices.DeleteFunc(shares[1:], func(share float64) bool { return share == 0 })),
		Alpha: stats.Alpha / float64(max(1, len(e.Metrics.Primary))*(len(e.Variants)-1)),
	}
	need := func(units float64) *Need {
		if figure(units) == nil {
			out.Reason = "the lift is too small for any number of units"
			return nil
		}
		n := &Need{Units: units}
		if plan.UnitsPerDay != nil {
			n.Days = figure(math.Ceil(max(0, units-float64(plan.Units)) / *plan.UnitsPerDay))
		}
		return n
	}
	out.Variance, out.Fixed, out.Sequential = figure(goal.Variance), need(goal.Fixed()), need(goal.Sequential(p.query.tuning()))
	return out
}

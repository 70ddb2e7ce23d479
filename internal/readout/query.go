// Package readout computes an experiment's results. All rows of a unit are in
// one shard, so a readout is a scan and not a join.
//
// A readout is a few rounds on snapshots that stay pinned. Each round is a plain
// Request, which a Scan of each shard turns into an Answer that merges. Most
// readouts take one round; percentile caps and quantiles take more. The methods
// of Query drive the rounds, and internal/stats does the arithmetic.
package readout

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/stats"
	"github.com/splitfold/splitfold/schemas"
)

// ErrInvalid reports a question that has no answer as it was put.
var ErrInvalid = errors.New("invalid request")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Options vary a readout.
type Options struct {
	// By is a property of units' first exposures, to group them by.
	By string
	// Control is the variant that the others are compared with, if not the first.
	Control string
	// Daily adds the results as they stood at the end of each day.
	Daily bool
	// Fine makes those about 30 steps, which are shorter than a day while the experiment is young.
	Fine bool
}

// Query is all that a readout depends on, beside the shards. It is plain data.
type Query struct {
	Experiment *schemas.Experiment
	// Metrics are those to report, and Parts those that their ratios name.
	Metrics []*schemas.Metric
	Parts   map[string]*schemas.Metric
	// Phases may be left out if the weights never changed.
	Phases []catalog.Phase
	Options
	// Now is the time of the readout, in microseconds.
	Now int64
	// Entry, if set, has events stand in for exposures to the control: those of
	// that name, or all if it is empty.
	Entry *string
}

// NewQuery returns the query of an experiment in a catalog.
func NewQuery(c *catalog.Catalog, experiment string, options Options, now int64) (*Query, error) {
	e, metrics, err := c.Experiment(experiment)
	if err != nil {
		return nil, err
	}
	if options.Control != "" {
		at := slices.Index(e.VariantNames(), options.Control)
		if at < 0 {
			return nil, invalid("control: no variant is named %q", options.Control)
		}
		e = new(*e)
		e.Variants = slices.Concat(e.Variants[at:at+1], e.Variants[:at], e.Variants[at+1:])
	}
	q := &Query{Experiment: e, Phases: c.Life(experiment).Phases, Options: options, Now: now}
	q.setMetrics(c, metrics)
	return q, nil
}

func (q *Query) setMetrics(c *catalog.Catalog, metrics []*schemas.Metric) {
	q.Metrics, q.Parts = metrics, map[string]*schemas.Metric{}
	for _, m := range metrics {
		if m.Kind == schemas.Ratio {
			q.Parts[m.Numerator], q.Parts[m.Denominator] = c.Metrics[m.Numerator], c.Metrics[m.Denominator]
		}
	}
}

func (q *Query) tuning() float64 { return cmp.Or(float64(q.Experiment.Tuning), stats.DefaultTuning) }

// shares returns each variant's share of the units of a phase.
func (q *Query) shares(phase int) []float64 {
	shares, total := q.Experiment.Weights(), 0.0
	for v, variant := range q.Experiment.Variants {
		if len(q.Phases) > 0 {
			shares[v] = q.Phases[phase].Shares[variant.Name]
		}
		total += shares[v]
	}
	for v := range shares {
		shares[v] /= total
	}
	return shares
}

func (q *Query) currentShares() []float64 { return q.shares(len(q.Phases) - 1) }

// source is the events of one name that meet every condition.
type source struct {
	event      string
	conditions []string
}

// measure gives each unit one number, from its events in a period.
type measure struct {
	// steps has one source, unless the number is how far the unit got in a funnel.
	steps []source
	// value is the property to add up. Without one, events are counted.
	value string
	// The period starts from after the unit's start, or if before is set after its
	// exposure, and lasts length.
	from, length int64
	before       bool
	// goal, if set, turns the number into whether it is that high.
	goal float64
	// listed is set if the events' values are ranked, and not added up.
	listed bool
	cap    schemas.Cap
}

// recipe makes a metric of measures.
type recipe struct {
	*schemas.Metric
	shape stats.Shape
	// columns holds the measure of each of stats' columns, or unused.
	columns [monoid.Width]int
	// wait is how long after its start a unit begins to count.
	wait int64
}

const unused = -1

// program is a query's metrics in terms of measures, which they may share.
type program struct {
	measures []measure
	recipes  []recipe
}

func (q *Query) compile() *program {
	p := new(program)
	for _, m := range q.Metrics {
		r := recipe{
			Metric: m, columns: [...]int{unused, unused, unused, unused},
			shape: stats.Shape{Ratio: m.Kind == schemas.Ratio || m.Kind == schemas.Quantile, CUPED: m.CUPED != "", Clustered: q.Experiment.Cluster != ""},
		}
		parts := []measure{measureOf(m)}
		switch m.Kind {
		case schemas.Ratio:
			parts = []measure{partOf(m, q.Parts[m.Numerator], m.Cap), partOf(m, q.Parts[m.Denominator], nil)}
		case schemas.Retention:
			r.wait = m.Delay.Micros(0) + m.Window.Micros(0)
		}
		for i, part := range parts {
			if q.Entry != nil {
				part.from = max(part.from, 1) // The event that stands in for an exposure is no outcome of it.
			}
			if r.columns[stats.Value+i] = p.add(part); r.shape.CUPED {
				part.before, part.length, part.cap = true, m.CUPED.Micros(0), schemas.Cap{}
				part.from = -part.length
				r.columns[stats.ValueBefore+i] = p.add(part)
			}
		}
		p.recipes = append(p.recipes, r)
	}
	return p
}

func (p *program) add(m measure) int {
	if at := slices.IndexFunc(p.measures, func(other measure) bool { return reflect.DeepEqual(m, other) }); at >= 0 {
		return at
	}
	p.measures = append(p.measures, m)
	return len(p.measures) - 1
}

func sourceOf(event string, conditions ...string) source {
	return source{event, slices.DeleteFunc(conditions, func(text string) bool { return text == "" })}
}

func measureOf(m *schemas.Metric) measure {
	out := measure{
		steps: []source{sourceOf(m.Event, m.Where)}, value: m.Value, listed: m.Kind == schemas.Quantile,
		from: m.Delay.Micros(0), length: m.Window.Micros(schemas.Unlimited), cap: *cmp.Or(m.Cap, new(schemas.Cap)),
	}
	switch m.Kind {
	case schemas.Conversion, schemas.Retention:
		out.goal = 1
	case schemas.Funnel:
		out.steps, out.goal = nil, float64(len(m.Steps))
		for _, step := range m.Steps {
			out.steps = append(out.steps, sourceOf(step.Event, m.Where, step.Where))
		}
	}
	return out
}

// partOf adds a ratio's condition to that of one of its parts. Its delay, window
// and the cap given replace the part's.
func partOf(ratio, part *schemas.Metric, limit *schemas.Cap) measure {
	own := *part
	own.Delay, own.Window, own.Cap = cmp.Or(ratio.Delay, part.Delay), cmp.Or(ratio.Window, part.Window), cmp.Or(limit, part.Cap)
	out := measureOf(&own)
	out.steps[0] = sourceOf(part.Event, part.Where, ratio.Where)
	return out
}

package readout

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Summary is an experiment's results in a line.
type Summary struct {
	AsOf  time.Time `json:"as_of"`
	Units int64     `json:"units"`
	// Verdict is that of Variant, the one that matters most. It is Worse only if all are.
	Verdict string `json:"verdict"`
	Variant string `json:"variant,omitempty"`
	// Metric is the one that the verdict rests on, and Lift and Interval the variant's on it.
	Metric   string      `json:"metric,omitempty"`
	Lift     *float64    `json:"lift,omitempty"`
	Interval *[2]float64 `json:"sequential_lift_interval,omitempty"`
	Warnings int         `json:"warnings"`
}

var precedence = []string{Invalid, Better, Harmful, Mixed, Undecided, Worse}

// Summary picks the variant to speak of. Of several with one verdict, that is the one that does best.
func (r *Results) Summary() *Summary {
	s := &Summary{AsOf: r.AsOf, Verdict: Undecided, Warnings: len(r.Warnings)}
	rank, gain := len(precedence), math.Inf(-1)
	for v, variant := range r.Variants {
		if s.Units += variant.Units; v == 0 {
			continue
		}
		ownRank, ownGain, metric := slices.Index(precedence, variant.Verdict), math.Inf(-1), r.decisive(v)
		if metric != nil && metric.Variants[v].Difference != nil {
			ownGain = *metric.Variants[v].Difference * float64(metric.Better())
		}
		if cmp.Or(cmp.Compare(ownRank, rank), cmp.Compare(gain, ownGain)) >= 0 {
			continue
		}
		rank, gain, s.Verdict, s.Variant = ownRank, ownGain, variant.Verdict, variant.Name
		if s.Metric, s.Lift, s.Interval = "", nil, nil; metric != nil {
			s.Metric, s.Lift, s.Interval = metric.Name, metric.Variants[v].Lift, metric.Variants[v].LiftSequential
		}
	}
	return s
}

// decisive returns the metric that gave a variant its verdict, else the first primary one, else nil.
func (r *Results) decisive(v int) (metric *MetricResult) {
	for i := range r.Metrics {
		m, verdict := &r.Metrics[i], r.Variants[v].Verdict
		if primary := m.Role == "primary"; (verdict == Harmful && m.Variants[v].Harmed) || (primary && m.Variants[v].Verdict == verdict) {
			return m
		} else if primary && metric == nil {
			metric = m
		}
	}
	return metric
}

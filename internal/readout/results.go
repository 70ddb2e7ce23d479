package readout

import (
	"cmp"
	"encoding/json"
	"math"
	"time"

	"github.com/splitfold/splitfold/internal/stats"
	"github.com/splitfold/splitfold/schemas"
)

// Results is the answer of the results route. A figure that cannot be computed
// is null, beside a reason. Several callers may share one, so none may change it.
type Results struct {
	Experiment string `json:"experiment"`
	Status     string `json:"status"`
	// AsOf is when the shards were read.
	AsOf     time.Time `json:"as_of"`
	Excluded Excluded  `json:"excluded"`
	Warnings []Warning `json:"warnings"`
	Analysis
	By     string  `json:"by,omitempty"`
	Groups []Group `json:"groups,omitzero"`
	Days   []Day   `json:"days,omitzero"`
}

// Analysis is the results of some units.
type Analysis struct {
	Variants []VariantUnits `json:"variants"`
	SRM      SampleRatio    `json:"srm"`
	Metrics  []MetricResult `json:"metrics"`
}

// Group is the units whose first exposure has one value of a property.
type Group struct {
	Value json.RawMessage `json:"value"`
	Analysis
}

// Day is the results as they stood at the end of a UTC date.
type Day struct {
	Date string `json:"date"`
	// Until is the end of the step, under Options.Fine.
	Until time.Time `json:"-"`
	Analysis
}

// VariantUnits is one variant, over all metrics.
type VariantUnits struct {
	Name     string `json:"name"`
	Units    int64  `json:"units"`
	Clusters int64  `json:"clusters,omitempty"`
	// Share is its share of new units now. A bandit moves it.
	Share float64 `json:"share"`
	// Verdict is empty for the control.
	Verdict string `json:"verdict,omitempty"`
}

// SampleRatio is the check of the variants' sizes against their weights.
type SampleRatio struct {
	PValue *float64 `json:"p_value"`
	Alarm  bool     `json:"alarm"`
	Reason string   `json:"reason,omitempty"`
	// Days checks each date's new units. Only the whole experiment has it.
	Days []DaySplit `json:"days,omitempty"`

	evidence float64
}

// DaySplit is the check of the units that were first exposed on one UTC date.
type DaySplit struct {
	Date string `json:"date"`
	// Units is in the order of the variants.
	Units []int64 `json:"units"`
	SampleRatio
}

// MetricResult is one metric in every variant, the control first.
type MetricResult struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	Role string `json:"role"`
	// Direction is the way in which the metric is better: higher or lower.
	Direction string  `json:"direction"`
	Quantile  float64 `json:"quantile,omitempty"`
	// Cap is the one that was used, on a ratio's numerator.
	Cap            *float64        `json:"cap,omitempty"`
	DenominatorCap *float64        `json:"denominator_cap,omitempty"`
	Variants       []VariantResult `json:"variants"`
}

// Better returns the metric's direction.
func (m *MetricResult) Better() stats.Direction {
	if m.Direction == schemas.Lower {
		return stats.LowerIsBetter
	}
	return stats.HigherIsBetter
}

// Samples returns each variant's units, mean and variance, with NaN for a missing figure.
func (m *MetricResult) Samples() []stats.Sample {
	samples, missing := make([]stats.Sample, len(m.Variants)), new(math.NaN())
	for v, row := range m.Variants {
		samples[v] = stats.Sample{N: row.Units, Mean: *cmp.Or(row.Mean, missing), Variance: *cmp.Or(row.Variance, missing)}
	}
	return samples
}

// VariantResult is one metric in one variant.
type VariantResult struct {
	Name string `json:"name"`
	// Units leaves out those whose retention is still open.
	Units int64 `json:"units"`
	// Mean is a quantile metric's quantile.
	Mean     *float64 `json:"mean"`
	Variance *float64 `json:"variance"`
	// Events counts those that a quantile ranks.
	Events int64 `json:"events,omitempty"`
	// Steps counts the units that reached each step of a funnel.
	Steps []int64 `json:"steps,omitempty"`
	// Comparison is nil for the control.
	*Comparison
	Reason string `json:"reason,omitempty"`
}

// Comparison is a variant against the control.
type Comparison struct {
	Difference   *float64         `json:"difference"`
	Lift         *float64         `json:"lift"`
	LiftInterval *[2]float64      `json:"lift_interval"`
	Fixed        *stats.Test      `json:"fixed"`
	Sequential   *stats.Test      `json:"sequential"`
	Bayesian     *stats.Posterior `json:"bayesian"`
	// LiftSequential is the lift's interval that is valid at every look.
	LiftSequential *[2]float64 `json:"sequential_lift_interval"`
	CUPED          *CUPED      `json:"cuped,omitempty"`
	// Unmatched counts the units of the two that came in a phase without the other.
	Unmatched int64  `json:"unmatched_units,omitempty"`
	Verdict   string `json:"verdict"`
	// Harmed is set on a guardrail that is worse, even if the verdict is Invalid.
	Harmed bool `json:"harmed,omitempty"`

	evidence float64
}

// CUPED is how a comparison was adjusted by the time before exposure.
type CUPED struct {
	Theta             float64 `json:"theta"`
	VarianceReduction float64 `json:"variance_reduction"`
	// Before is left out if that time shows nothing to test.
	Before *Imbalance `json:"before,omitempty"`
}

// Imbalance is the difference between two variants before exposure, which should be none.
type Imbalance struct {
	Difference float64 `json:"difference"`
	stats.Test
	Alarm bool `json:"alarm"`
}

func figure(x float64) *float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return nil
	}
	return &x
}

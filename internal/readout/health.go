package readout

import (
	"fmt"
	"maps"
	"slices"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/stats"
	"github.com/splitfold/splitfold/schemas"
)

// Warning is a reason to doubt results.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Metric  string `json:"metric,omitempty"`
}

// census counts what was assigned, beside what each phase's weights would have given.
type census struct {
	counts   []int64
	expected []float64
}

func (r *reading) count(c *census, variant, phase int, units int64) {
	if c.counts == nil {
		c.counts, c.expected = make([]int64, len(r.Experiment.Variants)), make([]float64, len(r.Experiment.Variants))
	}
	c.counts[variant] += units
	for v, share := range r.shares(phase) {
		c.expected[v] += float64(units) * share
	}
}

func (c *census) check() SampleRatio {
	p, err := stats.SampleRatio(c.counts, c.expected)
	if err != nil {
		return SampleRatio{Reason: err.Error()}
	}
	return SampleRatio{PValue: &p, Alarm: p < stats.SampleRatioAlarm, evidence: max(p, stats.SampleRatioByLikelihood(c.counts, c.expected))}
}

// standsOut reports whether a split is off even for one of many, of which some
// may have only a few units.
func (s *SampleRatio) standsOut(checks int) bool {
	return s.Alarm && s.evidence < stats.SampleRatioAlarm/float64(checks)
}

// split checks the units, or the clusters if those are what was drawn.
func (r *reading) split(cells arms) SampleRatio {
	e := r.Experiment
	if e.Cluster != "" && (len(e.ClusterMap) > 0 || (e.Method != "" && e.Method != schemas.Random)) {
		return SampleRatio{Reason: "clusters are placed by hand or by size, so their numbers need not match the weights"}
	}
	var c census
	for _, own := range cells {
		for _, cell := range own {
			if e.Cluster == "" {
				r.count(&c, cell.Variant, cell.Phase, cell.Units)
			} else if cell.Cluster != "" {
				r.count(&c, cell.Variant, cell.Phase, 1)
			}
		}
	}
	return c.check()
}

func (r *reading) splitByDay() (splits []DaySplit) {
	if r.Experiment.Cluster != "" {
		return nil
	}
	days := map[int64]*census{}
	for _, a := range r.tally.Arrivals {
		if days[a.Day] == nil {
			days[a.Day] = new(census)
		}
		r.count(days[a.Day], a.Variant, a.Phase, a.Units)
	}
	for _, day := range slices.Sorted(maps.Keys(days)) {
		split := DaySplit{chrono.Date(day), days[day].counts, days[day].check()}
		split.Alarm = split.standsOut(len(days))
		splits = append(splits, split)
	}
	return splits
}

type warnings []Warning

func (w *warnings) add(applies bool, code, metric, format string, args ...any) {
	if applies {
		*w = append(*w, Warning{Code: code, Metric: metric, Message: fmt.Sprintf(format, args...)})
	}
}

func (r *reading) warnings(results *Results) []Warning {
	w, e, excluded := warnings{}, r.Experiment, results.Excluded
	w.add(results.SRM.Alarm, "sample_ratio", "", "The split does not match the weights. Find out why before you trust these results.")
	for _, day := range results.SRM.Days {
		w.add(day.Alarm && len(results.SRM.Days) > 1, "sample_ratio_day", "", "The split of the units that came on %s does not match the weights.", day.Date)
	}
	for _, group := range results.Groups {
		w.add(group.SRM.standsOut(len(results.Groups)), "sample_ratio_group", "", "The split does not match the weights where %q is %s.", r.By, group.Value)
	}
	w.add(excluded.MultipleVariants > 0, "multiple_variants", "", "Units that were seen in several variants are left out: %d.", excluded.MultipleVariants)
	w.add(excluded.UnknownVariant > 0, "unknown_variant", "", "Units that were seen only in variants that are not defined are left out: %d.", excluded.UnknownVariant)
	w.add(excluded.OtherUnit > 0, "other_unit", "", "Units that were exposed without the id that the experiment is on are left out: %d.", excluded.OtherUnit)
	if e.Cluster != "" {
		r.warnOfClusters(&w)
	}
	if step := e.Activation; step != nil {
		_, seen := r.tally.LastSeen[step.Event]
		w.add(!seen, "event_never_seen", "", "The activation event %q has never arrived for this kind of unit.", step.Event)
	}
	for m := range results.Metrics {
		r.warnOfMetric(&w, &r.recipes[m], &results.Metrics[m])
	}
	return w
}

func (r *reading) warnOfClusters(w *warnings) {
	var adrift int64
	variantOf, divided := map[string]int{}, map[string]bool{}
	for _, cell := range r.tally.Cells {
		if cell.Cluster == "" {
			adrift += cell.Units
		} else if variant, seen := variantOf[cell.Cluster]; !seen {
			variantOf[cell.Cluster] = cell.Variant
		} else if variant != cell.Variant {
			divided[cell.Cluster] = true
		}
	}
	w.add(adrift > 0, "no_cluster", "", "Units whose first exposure lacks %q count as one cluster in each variant: %d.", r.Experiment.Cluster, adrift)
	w.add(len(divided) > 0, "divided_cluster", "", "Clusters that have units in several variants count in each: %d.", len(divided))
}

func (r *reading) warnOfMetric(w *warnings, recipe *recipe, result *MetricResult) {
	var missing distinct[string]
	for _, index := range recipe.columns {
		for i := 0; index != unused && i < len(r.measures[index].steps); i++ {
			event := r.measures[index].steps[i].event
			if _, seen := r.tally.LastSeen[event]; !seen {
				missing.add(event)
			}
		}
	}
	for _, event := range missing.list {
		w.add(true, "event_never_seen", recipe.Name, "The metric %q needs the event %q, which has never arrived for this kind of unit.", recipe.Name, event)
	}
	var units int64
	flat := len(missing.list) == 0
	for _, row := range result.Variants {
		units += row.Units
		flat = flat && (row.Mean == nil || *row.Mean == 0) && (row.Variance == nil || *row.Variance == 0) && row.Events == 0
		if row.Comparison != nil && row.CUPED != nil && row.CUPED.Before != nil {
			w.add(row.CUPED.Before.Alarm, "imbalance", recipe.Name, "Variant %q differed from the control in %q before exposure.", row.Name, recipe.Name)
		}
	}
	w.add(flat && units > 0, "nothing_counted", recipe.Name, "The metric %q has counted nothing, though its event arrives. Check its condition, value and window.", recipe.Name)
}

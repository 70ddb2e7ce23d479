package console

import (
	"cmp"
	"context"
	"slices"

	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/schemas"
)

// maxGroups bounds the groups that a breakdown shows. Its export has them all.
const maxGroups = 50

// chosenMetric returns the index of the metric that a visit asks for, or else of the first.
func chosenMetric(v *visit, r *readout.Results) int {
	return max(0, slices.IndexFunc(r.Metrics, func(m readout.MetricResult) bool { return m.Name == v.FormValue("metric") }))
}

func (c *Console) results(ctx context.Context, v *visit) (any, error) {
	e, err := c.openExperiment(ctx, v, "results")
	if err != nil {
		return nil, err
	}
	r, err := c.Pipeline.Results(ctx, e.Name, readout.Options{Control: v.FormValue("control")})
	if err != nil {
		// The buttons must be there when a shard is not.
		return e.page(map[string]any{"Error": err.Error()}), nil
	}
	summary := r.Summary()
	if v.FormValue("control") == "" {
		e.Standing = summary
	}
	data := map[string]any{
		"Results": r, "Summary": summary, "Verdict": verdictOf(e, r, summary), "Warnings": advise(r.Warnings),
		"Variants": e.variants(&r.Analysis), "Weights": e.weights(), "Alerts": e.life.Alerts, "Split": splitText(r.SRM),
	}
	if summary.Units == 0 {
		return e.page(data), nil
	}
	plot := newPlot(e)
	for i := range r.Metrics {
		plot.add(r.Metrics[i].Name, &r.Metrics[i]).Metric = &r.Metrics[i]
	}
	data["Plot"] = plot.finish()
	ctx, cancel := v.patience(ctx)
	defer cancel()
	days, err := c.Overview.Timeline(ctx, e.Name, v.FormValue("control"))
	if err != nil {
		data["TimelineError"] = err.Error()
	} else if days = upTo(days, r); days != nil {
		data["Units"] = e.unitsOver(days)
	}
	if len(r.Metrics) > 0 && len(r.Variants) > 1 {
		metric := chosenMetric(v, r)
		data["Metric"], data["Effect"] = r.Metrics[metric].Name, e.effectOver(days, metric)
	}
	return e.page(data), nil
}

// upTo ends a timeline with the results that the page shows, so that the two agree. It
// returns nil if an edit has come between them.
func upTo(days []readout.Day, r *readout.Results) []readout.Day {
	if len(days) == 0 || len(days[0].Variants) != len(r.Variants) || len(days[0].Metrics) != len(r.Metrics) {
		return nil
	}
	days = slices.Clone(days)
	days[len(days)-1].Analysis = r.Analysis
	return days
}

func (c *Console) breakdown(ctx context.Context, v *visit) (any, error) {
	e, err := c.openExperiment(ctx, v, "breakdown")
	if err != nil {
		return nil, err
	}
	by := v.FormValue("by")
	data := map[string]any{"By": by, "Properties": c.properties(ctx, v, schemas.Exposure)}
	if by == "" {
		return e.page(data), nil
	}
	r, err := c.Pipeline.Results(ctx, e.Name, readout.Options{By: by})
	if err != nil {
		data["Error"] = err.Error()
		return e.page(data), nil //nolint:nilerr // The page shows it.
	}
	data["Results"], data["Warnings"] = r, advise(r.Warnings)
	if len(r.Metrics) == 0 || len(r.Groups) == 0 {
		return e.page(data), nil
	}
	groups, metric, plot := slices.Clone(r.Groups), chosenMetric(v, r), newPlot(e)
	slices.SortStableFunc(groups, func(a, b readout.Group) int { return cmp.Compare(unitsOf(&b.Analysis), unitsOf(&a.Analysis)) })
	for _, g := range groups[:min(len(groups), maxGroups)] {
		plot.add(valueText(g.Value), &g.Metrics[metric]).SplitOff = g.SRM.Alarm
	}
	data["Plot"], data["Metric"], data["More"] = plot.finish(), r.Metrics[metric].Name, max(0, len(groups)-maxGroups)
	return e.page(data), nil
}

func unitsOf(a *readout.Analysis) (units int64) {
	for _, variant := range a.Variants {
		units += variant.Units
	}
	return units
}

package render

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/stats"
	"github.com/splitfold/splitfold/schemas"
)

const none = "-"

// Results writes an experiment's results as tables.
func Results(out io.Writer, r *readout.Results) {
	fmt.Fprintf(out, "%s (%s), as of %s\n\n", Text(r.Experiment), r.Status, r.AsOf.Format(time.RFC3339))
	variants(out, &r.Analysis)
	if r.Excluded.Forced > 0 {
		fmt.Fprintf(out, "  Testers with a forced variant are left out: %s.\n", Count(r.Excluded.Forced))
	}
	if r.Excluded.NotActivated > 0 {
		fmt.Fprintf(out, "  Units that were not activated are left out: %s.\n", Count(r.Excluded.NotActivated))
	}
	for _, w := range r.Warnings {
		fmt.Fprintf(out, "  WARNING: %s\n", Text(w.Message))
	}
	if len(r.Metrics) == 0 {
		fmt.Fprintln(out, "\nThe experiment names no metrics.")
	}
	metrics(out, r.Metrics)
	for _, group := range r.Groups {
		fmt.Fprintf(out, "\n== Where %s is %s ==\n\n", Text(r.By), setting(group.Value))
		variants(out, &group.Analysis)
		metrics(out, group.Metrics)
	}
	for m := 0; len(r.Days) > 0 && m < len(r.Metrics); m++ {
		fmt.Fprintf(out, "\n== %s, day by day ==\n", Text(r.Metrics[m].Name))
		rows := [][]string{{"DATE", "VARIANT", "UNITS", "DIFFERENCE", "SEQUENTIAL INTERVAL", "VERDICT"}}
		for _, day := range r.Days {
			amount := Amount(day.Metrics[m].Kind)
			for _, v := range day.Metrics[m].Variants[1:] {
				rows = append(rows, []string{day.Date, Text(v.Name), Count(v.Units), optional(v.Difference, amount), interval(v.Sequential, amount), v.Verdict})
			}
		}
		table(out, "  ", rows)
	}
}

func variants(out io.Writer, a *readout.Analysis) {
	rows := [][]string{{"VARIANT", "UNITS", "SHARE NOW", "VERDICT"}}
	for _, v := range a.Variants {
		units := Count(v.Units)
		if v.Clusters > 0 {
			units += " in " + Count(v.Clusters) + " clusters"
		}
		rows = append(rows, []string{Text(v.Name), units, fmt.Sprintf("%.1f%%", 100*v.Share), v.Verdict})
	}
	if table(out, "  ", rows); a.SRM.PValue == nil {
		fmt.Fprintf(out, "\n  The split is not checked: %s.\n", a.SRM.Reason)
	} else if a.SRM.Alarm {
		fmt.Fprintf(out, "\n  The split is off (p = %s).\n", PValue(*a.SRM.PValue))
	} else {
		fmt.Fprintf(out, "\n  The split is consistent with the weights (p = %s).\n", PValue(*a.SRM.PValue))
	}
}

func metrics(out io.Writer, all []readout.MetricResult) {
	for _, m := range all {
		about, level := []string{m.Kind, m.Role}, "MEAN"
		if m.Kind == schemas.Quantile {
			level = "P" + strconv.FormatFloat(100*m.Quantile, 'g', 6, 64)
		}
		if m.Direction == schemas.Lower {
			about = append(about, "lower is better")
		}
		if m.Cap != nil {
			about = append(about, "capped at "+Number(*m.Cap))
		}
		if m.DenominatorCap != nil {
			about = append(about, "denominator capped at "+Number(*m.DenominatorCap))
		}
		fmt.Fprintf(out, "\n%s (%s)\n", Text(m.Name), strings.Join(about, ", "))
		rows := [][]string{{"VARIANT", level, "LIFT", "DIFFERENCE", "95% INTERVAL", "P", "SEQUENTIAL P", "CHANCE TO WIN", "VERDICT"}}
		for _, v := range m.Variants {
			rows = append(rows, variantRow(Amount(m.Kind), v))
		}
		table(out, "  ", rows)
		for _, v := range m.Variants {
			notes(out, v)
		}
	}
}

func percent(x float64) string { return Number(100*x) + "%" }

// Amount returns how the values of a kind of metric are written.
func Amount(kind string) func(float64) string {
	if slices.Contains([]string{schemas.Conversion, schemas.Retention, schemas.Funnel}, kind) {
		return percent
	}
	return Number
}

func variantRow(amount func(float64) string, v readout.VariantResult) []string {
	row := []string{Text(v.Name), optional(v.Mean, amount)}
	if v.Comparison == nil {
		return append(row, make([]string, 7)...)
	}
	p := func(t *stats.Test) string { return optional(t, func(t stats.Test) string { return PValue(t.PValue) }) }
	return append(row,
		optional(v.Lift, func(x float64) string { return fmt.Sprintf("%+.2f%%", 100*x) }), optional(v.Difference, amount),
		interval(v.Fixed, amount), p(v.Fixed), p(v.Sequential),
		optional(v.Bayesian, func(b stats.Posterior) string { return fmt.Sprintf("%.1f%%", 100*b.ChanceToWin) }), v.Verdict)
}

func notes(out io.Writer, v readout.VariantResult) {
	note := func(format string, args ...any) {
		fmt.Fprintf(out, "  %s: %s\n", Text(v.Name), fmt.Sprintf(format, args...))
	}
	if v.Reason != "" {
		note("%s", v.Reason)
	}
	if len(v.Steps) > 0 {
		reached := make([]string, len(v.Steps))
		for i, units := range v.Steps {
			reached[i] = Count(units)
		}
		note("units at each step: %s", strings.Join(reached, " > "))
	}
	if v.Comparison != nil && v.CUPED != nil {
		note("CUPED removed %.1f%% of the variance", 100*v.CUPED.VarianceReduction)
	}
	if v.Comparison != nil && v.Unmatched > 0 {
		note("units not compared, since their phase had only one of the two variants: %s", Count(v.Unmatched))
	}
}

// Plan writes what an experiment needs.
func Plan(out io.Writer, p *readout.Plan) {
	fmt.Fprintf(out, "%s: to find a lift of %s with a chance of %s\n\n", Text(p.Experiment), percent(p.Lift), percent(p.Power))
	pace := fmt.Sprintf("Judging by %s, it gets %s new ones a day.", p.Basis, optional(p.UnitsPerDay, Number))
	if p.Reason != "" {
		pace = fmt.Sprintf("Its pace cannot be told from %s: %s.", p.Basis, p.Reason)
	}
	fmt.Fprintf(out, "  It has %s. %s\n\n", Counted(p.Units, "unit"), pace)
	whole := func(x float64) string { return english.Sprintf("%.0f", x) }
	need := func(n readout.Need) string { return whole(n.Units) + " units, days to go: " + optional(n.Days, whole) }
	rows := [][]string{{"METRIC", "MEAN", "VARIANCE", "ONE LOOK AT THE END", "SEQUENTIAL", ""}}
	for _, m := range p.Metrics {
		rows = append(rows, []string{Text(m.Name), optional(m.Mean, Number), optional(m.Variance, Number), optional(m.Fixed, need), optional(m.Sequential, need), m.Reason})
	}
	table(out, "  ", rows)
}

func interval(t *stats.Test, amount func(float64) string) string {
	return optional(t, func(t stats.Test) string { return "[" + amount(t.Interval[0]) + ", " + amount(t.Interval[1]) + "]" })
}

func optional[T any](x *T, format func(T) string) string {
	if x == nil {
		return none
	}
	return format(*x)
}

// PValue gives two significant digits.
func PValue(p float64) string { return strconv.FormatFloat(p, 'g', 2, 64) }

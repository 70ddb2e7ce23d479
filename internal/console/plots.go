package console

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/console/chart"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/render"
	"github.com/splitfold/splitfold/internal/stats"
	"github.com/splitfold/splitfold/schemas"
)

// style keeps a variant's colour and dash, whichever is the control.
func (e *experimentView) style(variant string) int {
	return max(0, slices.Index(e.VariantNames(), variant)) % chart.Styles
}

type variantRow struct {
	readout.VariantUnits
	Style int
	// Observed is its share of the units so far.
	Observed float64
}

func (e *experimentView) variants(a *readout.Analysis) (rows []variantRow) {
	units := float64(max(unitsOf(a), 1))
	for _, variant := range a.Variants {
		rows = append(rows, variantRow{variant, e.style(variant.Name), float64(variant.Units) / units})
	}
	return rows
}

// plot is a table of comparisons, whose intervals share an axis.
type plot struct {
	Blocks []*block
	Axis   *chart.Axis

	experiment *experimentView
}

// block is a metric, or one group of units on a metric.
type block struct {
	Title    string
	Metric   *readout.MetricResult
	SplitOff bool
	Rows     []*plotRow
}

type plotRow struct {
	readout.VariantResult
	Style int
	// These are its figures in words.
	Value, Range, Chance, Absolute, FixedRange, FixedP, SequentialP string
	Bar                                                             *chart.Interval
}

func newPlot(e *experimentView) *plot { return &plot{experiment: e} }

func (p *plot) add(title string, m *readout.MetricResult) *block {
	b, amount := &block{Title: title}, render.Amount(m.Kind)
	pValue := func(t stats.Test) string { return render.PValue(t.PValue) }
	for _, v := range m.Variants {
		row := &plotRow{VariantResult: v, Style: p.experiment.style(v.Name), Value: optional(v.Mean, amount)}
		if b.Rows = append(b.Rows, row); v.Comparison == nil {
			continue
		}
		row.Range = optional(v.LiftSequential, func(i [2]float64) string { return between(i, lift) })
		row.Chance = optional(v.Bayesian, func(b stats.Posterior) string { return percent(min(max(b.ChanceToWin, 1e-9), 1-1e-9)) })
		row.Absolute, row.FixedP, row.SequentialP = optional(v.Difference, amount), optional(v.Fixed, pValue), optional(v.Sequential, pValue)
		row.FixedRange = optional(v.Fixed, func(t stats.Test) string { return between(t.Interval, amount) })
	}
	p.Blocks = append(p.Blocks, b)
	return b
}

func (p *plot) finish() *plot {
	var rows []*plotRow
	var lifts []float64
	for _, b := range p.Blocks {
		for _, row := range b.Rows {
			if row.Comparison != nil && row.Lift != nil && row.LiftSequential != nil {
				rows, lifts = append(rows, row), append(lifts, row.LiftSequential[:]...)
			}
		}
	}
	p.Axis = chart.NewAxis(liftTick, lifts...)
	for _, row := range rows {
		row.Bar = p.Axis.Interval(*row.Lift, *row.LiftSequential)
	}
	return p
}

// over draws a series for each variant from one on, as far as they can be told apart.
func (e *experimentView) over(days []readout.Day, from int, lines chart.Lines, add func(s *chart.Series, day *readout.Day, variant int)) *chart.Drawing {
	if days == nil {
		return nil
	}
	for v := from; v < min(len(days[0].Variants), chart.Styles); v++ {
		s := chart.Series{Name: days[0].Variants[v].Name, Style: e.style(days[0].Variants[v].Name)}
		for i := range days {
			add(&s, &days[i], v)
		}
		lines.Series = append(lines.Series, s)
	}
	for _, day := range days {
		lines.Times = append(lines.Times, day.Until)
	}
	return lines.Draw()
}

func (e *experimentView) unitsOver(days []readout.Day) *chart.Drawing {
	return e.over(days, 0, chart.Lines{Title: "Units over time", Value: number, Tick: brief}, func(s *chart.Series, day *readout.Day, v int) {
		s.Values = append(s.Values, float64(day.Variants[v].Units))
	})
}

func (e *experimentView) effectOver(days []readout.Day, metric int) *chart.Drawing {
	gap := math.NaN()
	return e.over(days, 1, chart.Lines{Title: "Lift over time", Value: lift, Tick: liftTick}, func(s *chart.Series, day *readout.Day, v int) {
		c := day.Metrics[metric].Variants[v].Comparison
		s.Values, s.Bands = append(s.Values, *cmp.Or(c.Lift, &gap)), append(s.Bands, *cmp.Or(c.LiftSequential, &[2]float64{gap, gap}))
	})
}

// maxPhases bounds the changes of weights that are drawn.
const maxPhases = 200

// weights draws the shares of new units, if they have ever changed.
func (e *experimentView) weights() *chart.Drawing {
	phases := e.life.Phases[max(0, len(e.life.Phases)-maxPhases):]
	if len(phases) < 2 {
		return nil
	}
	end := max(min(time.Now().Truncate(time.Second).UnixMicro(), e.End.Micros(schemas.Latest)), phases[len(phases)-1].Start)
	lines := chart.Lines{Title: "Share of new units", Value: percent, Tick: func(x float64) string { return brief(100*x) + "%" }, Steps: true}
	for _, phase := range phases {
		// The first phase has no start, so it gets a margin.
		lines.Times = append(lines.Times, time.UnixMicro(max(phase.Start, phases[1].Start-max((end-phases[1].Start)/10, 1e6))))
	}
	lines.Times, phases = append(lines.Times, time.UnixMicro(end)), append(slices.Clip(phases), phases[len(phases)-1])
	for i, name := range e.VariantNames()[:min(len(e.Variants), chart.Styles)] {
		s := chart.Series{Name: name, Style: i}
		for _, phase := range phases {
			s.Values = append(s.Values, phase.Shares[name])
		}
		lines.Series = append(lines.Series, s)
	}
	return lines.Draw()
}

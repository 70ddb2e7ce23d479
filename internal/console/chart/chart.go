// Package chart lays out charts, in percentages of a box of any size. Templates draw
// them as SVG, so every label goes through their escaping.
package chart

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/chrono"
)

// Styles is how many series can be told apart, each by a colour and a dash.
const Styles = 8

// Series has a value for each time of its chart. NaN is a gap.
type Series struct {
	Name   string
	Style  int
	Values []float64
	// Bands, if set, has an interval around each value.
	Bands [][2]float64
}

// Lines is a chart over time.
type Lines struct {
	Title  string
	Times  []time.Time
	Series []Series
	// Value writes a value in full, and Tick one on the axis.
	Value, Tick func(float64) string
	// Steps holds each value until the next time.
	Steps bool
	// Links, if set, has where a click on each time leads.
	Links []string
}

// Drawing is Lines laid out.
type Drawing struct {
	Title   string
	X, Y    []Tick
	Zero    string
	Paths   []Path
	Columns []Column
}

// Tick is a label at a place on an axis.
type Tick struct{ At, Label string }

// Path is one series. Line and Band are path data in a box of 100 by 100, and X and Y its last point.
type Path struct {
	Name       string
	Style      int
	Line, Band string
	X, Y       string
}

// Column is the strip that stands for one time.
type Column struct {
	X, Width, Time, Link string
	// Values has a text for each series.
	Values []string
}

// scale maps a range to 0..100.
type scale struct{ low, high float64 }

func (s scale) of(x float64) float64 { return 100 * (x - s.low) / (s.high - s.low) }

func percent(x float64) string { return strconv.FormatFloat(x, 'f', 2, 64) + "%" }

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// cover widens the scale to hold some values.
func (s *scale) cover(values ...float64) {
	for _, x := range values {
		if finite(x) {
			s.low, s.high = min(s.low, max(x, -1e300)), max(s.high, min(x, 1e300))
		}
	}
}

// round widens the scale to round numbers, and returns those from end to end.
func (s *scale) round(about float64) (ticks []float64) {
	if s.high-s.low < 1e-300 {
		s.high = s.low + 1
	}
	rough := (s.high - s.low) / about
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	first, last := math.Floor(s.low/step), math.Ceil(s.high/step)
	s.low, s.high = first*step, last*step
	for i := first; i <= last; i++ {
		ticks = append(ticks, i*step+0) // The sum turns -0 into 0.
	}
	return ticks
}

// Draw returns nil if there is nothing to draw. The value axis always holds zero.
func (l Lines) Draw() *Drawing {
	if len(l.Times) == 0 || len(l.Series) == 0 {
		return nil
	}
	first, last := l.Times[0], l.Times[len(l.Times)-1]
	x, y := scale{float64(first.UnixMilli()), float64(last.UnixMilli())}, l.extent()
	if x.low == x.high {
		x.low, x.high = x.low-1, x.high+1
	}
	d := &Drawing{Title: l.Title, X: timeTicks(first, last, x)}
	for _, tick := range y.round(4) {
		d.Y = append(d.Y, Tick{percent(100 - y.of(tick)), l.Tick(tick)})
	}
	d.Zero = percent(100 - y.of(0))
	at := make([]float64, len(l.Times))
	for i, t := range l.Times {
		at[i] = x.of(float64(t.UnixMilli()))
	}
	for _, s := range l.Series {
		d.Paths = append(d.Paths, l.path(s, at, y))
	}
	for i := range l.Times {
		d.Columns = append(d.Columns, l.column(i, at))
	}
	return d
}

// extent lets the first third of a banded series run off the chart, since its first
// intervals are so wide that they would flatten the rest.
func (l Lines) extent() (y scale) {
	for _, s := range l.Series {
		from := len(s.Bands) / 3
		y.cover(s.Values[from:]...)
		for _, band := range s.Bands[from:] {
			y.cover(band[0], band[1], -band[0]/10, -band[1]/10) // It shows both sides of zero.
		}
	}
	return y
}

func (l Lines) path(s Series, at []float64, y scale) Path {
	p, pen := Path{Name: s.Name, Style: s.Style % Styles}, "M"
	height := func(v float64) float64 { return min(max(100-y.of(v), -1000), 1000) }
	var line, upper strings.Builder
	var lower string
	for i, v := range s.Values {
		if !finite(v) {
			pen = "M"
			continue
		}
		if l.Steps && pen == "L" {
			fmt.Fprintf(&line, "H%.2f", at[i])
		}
		if fmt.Fprintf(&line, "%s%.2f %.2f", pen, at[i], height(v)); pen == "M" {
			line.WriteString("h0") // A point between gaps is a dot.
		}
		pen, p.X, p.Y = "L", percent(at[i]), percent(min(max(height(v), 0), 100))
		if s.Bands != nil && finite(s.Bands[i][0]) && finite(s.Bands[i][1]) {
			fmt.Fprintf(&upper, "%.2f %.2f ", at[i], height(s.Bands[i][1]))
			lower = fmt.Sprintf("%.2f %.2f ", at[i], height(s.Bands[i][0])) + lower
		}
	}
	if p.Line = line.String(); lower != "" {
		p.Band = "M" + upper.String() + lower + "Z"
	}
	return p
}

func (l Lines) column(i int, at []float64) Column {
	left, right := 0.0, 100.0
	if i > 0 {
		left = (at[i-1] + at[i]) / 2
	}
	if i+1 < len(at) {
		right = (at[i] + at[i+1]) / 2
	}
	c := Column{X: percent(left), Width: percent(right - left), Time: Moment(l.Times[i])}
	if l.Links != nil {
		c.Link = l.Links[i]
	}
	for _, s := range l.Series {
		text := "–"
		if finite(s.Values[i]) {
			text = l.Value(s.Values[i])
		}
		if s.Bands != nil && finite(s.Bands[i][0]) {
			text += " (" + l.Value(s.Bands[i][0]) + " to " + l.Value(s.Bands[i][1]) + ")"
		}
		c.Values = append(c.Values, text)
	}
	return c
}

// Moment writes a time in UTC, without the parts that are zero.
func Moment(t time.Time) string {
	switch t = t.UTC(); {
	case t.Second() != 0:
		return t.Format("2 Jan 2006, 15:04:05")
	case t.Hour() != 0 || t.Minute() != 0:
		return t.Format("2 Jan 2006, 15:04")
	}
	return t.Format("2 Jan 2006")
}

func timeTicks(first, last time.Time, x scale) (ticks []Tick) {
	stride, layout := chrono.Stride(first, last, 5), "15:04:05"
	switch {
	case stride > 60*24*time.Hour:
		layout = "Jan 2006"
	case stride >= 24*time.Hour:
		layout = "2 Jan"
	case stride >= time.Minute:
		layout = "15:04"
	}
	for t := first.UTC().Truncate(stride); !t.After(last); t = t.Add(stride) {
		label := t.Format(layout)
		if label == "00:00" {
			label = t.Format("2 Jan")
		}
		if !t.Before(first) {
			ticks = append(ticks, Tick{percent(x.of(float64(t.UnixMilli()))), label})
		}
	}
	if ticks == nil {
		return []Tick{{percent(50), first.UTC().Format(layout)}}
	}
	return ticks
}

package chart

import "math"

// Axis is a scale of lifts, with zero in its middle, that the rows of an interval plot share.
type Axis struct {
	scale
	Ticks []Tick
}

// NewAxis returns an axis that holds some lifts, as far as 300% each way.
func NewAxis(label func(float64) string, lifts ...float64) *Axis {
	a := &Axis{scale: scale{0, 0.01}}
	for _, lift := range lifts {
		a.cover(min(math.Abs(lift), 3))
	}
	a.round(3)
	a.low = -a.high
	for _, tick := range []float64{a.low, 0, a.high} {
		a.Ticks = append(a.Ticks, Tick{percent(a.of(tick)), label(tick)})
	}
	return a
}

// Interval is a bar, and a mark on it. What lies past the axis is cut off there.
type Interval struct {
	X, Width, Mark  string
	CutLow, CutHigh bool
}

// Interval places an estimate and its interval.
func (a *Axis) Interval(estimate float64, interval [2]float64) *Interval {
	at := func(x float64) float64 { return min(max(a.of(x), 0), 100) }
	return &Interval{
		X: percent(at(interval[0])), Width: percent(at(interval[1]) - at(interval[0])), Mark: percent(at(estimate)),
		CutLow: interval[0] < a.low, CutHigh: interval[1] > a.high,
	}
}

// Share returns the width of a bar for a part of a whole.
func Share(part, whole float64) string {
	if share := 100 * math.Abs(part/whole); finite(share) {
		return percent(min(share, 100))
	}
	return percent(0)
}

package chart

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
)

func draw(values ...float64) *Drawing {
	text := func(x float64) string { return fmt.Sprint(x) }
	l := Lines{Series: []Series{{Values: values}}, Value: text, Tick: text}
	for day := range values {
		l.Times = append(l.Times, time.Date(2026, 3, 1+day, 0, 0, 0, 0, time.UTC))
	}
	return l.Draw()
}

func TestALineWithAGap(t *testing.T) {
	d := draw(10, 35, math.NaN(), -5, 20)
	const want = "M0.00 60.00h0L25.00 10.00M75.00 90.00h0L100.00 40.00 80.00% [{100.00% -10} {80.00% 0} {60.00% 10} {40.00% 20} {20.00% 30} {0.00% 40}] {25.00% 2 Mar}"
	if got := fmt.Sprint(d.Paths[0].Line, " ", d.Zero, " ", d.Y, " ", d.X[1]); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOddValuesHaveAPlace(t *testing.T) {
	for _, values := range [][]float64{{0}, {math.NaN()}, {5e-324, 0}, {math.MaxFloat64, -math.MaxFloat64}, {math.Inf(1), 1}} {
		if d := draw(values...); strings.Contains(fmt.Sprint(*d), "NaN") || strings.Contains(fmt.Sprint(*d), "Inf") || len(d.Y) > 7 {
			t.Errorf("%v: %v", values, *d)
		}
	}
}

func TestAnIntervalIsCutAtTheAxis(t *testing.T) {
	axis := NewAxis(func(float64) string { return "" }, -0.05, 0.18)
	if got := fmt.Sprint(*axis.Interval(0.1, [2]float64{-0.1, 9})); got != "{25.00% 75.00% 75.00% false true}" {
		t.Error(got)
	}
}

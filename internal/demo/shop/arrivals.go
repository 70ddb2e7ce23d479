package shop

import (
	"math"
	"time"
)

// The shop opens with a rush that is enough to tell the winner, and then idles. The
// visitors of the rush are those of its Past, so that charts have something to show.
const (
	Rush         = 15 * time.Second
	Past         = 14 * 24 * time.Hour
	rushVisitors = 4000 // a second
	idleVisitors = 2

	// Readers come in the present, since a bandit cannot act on the past.
	readersRush, rushReaders = time.Minute, 80
)

func arrivals(elapsed, rush time.Duration, rate float64) int64 {
	return int64(rate*min(elapsed, rush).Seconds() + idleVisitors*max(elapsed-rush, 0).Seconds())
}

// Arrivals returns how many visitors have come by some time after the opening.
func Arrivals(elapsed time.Duration) int64 { return arrivals(elapsed, Rush, rushVisitors) }

// Readers is Arrivals for the readers of the home page.
func Readers(elapsed time.Duration) int64 { return arrivals(elapsed, readersRush, rushReaders) }

// Ago returns how long before the opening the nth visitor came, or zero for one who came after it.
// Each day has a peak and a trough.
func Ago(n int64) time.Duration {
	const day, swing = 24 * time.Hour, 0.45
	days := float64(Past/day) * max(0, 1-float64(n)/float64(Arrivals(Rush)))
	return time.Duration(float64(day) * (days + swing*math.Sin(2*math.Pi*days)/(2*math.Pi)))
}

package chrono

import "time"

// Stride returns the shortest round length of which at most some number span two times.
func Stride(from, to time.Time, most int) time.Duration {
	const day = 24 * time.Hour
	least := time.Duration((to.UnixMilli()-from.UnixMilli())/int64(most)) * time.Millisecond
	for _, length := range []time.Duration{
		time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second,
		time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute,
		time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, 2 * day, 4 * day,
	} {
		if length >= least && least >= 0 {
			return length
		}
	}
	const week, longest = 7 * day, 10_000 // weeks, which a Duration can hold
	return time.Duration(min((to.Unix()-from.Unix())/int64(most)/int64(week.Seconds())+1, longest)) * week
}

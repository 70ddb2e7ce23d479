package chrono

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Period is a length of time on the calendar and on the clock.
type Period struct {
	months, days, millis int64
	// week is set for P1W, which starts on Mondays where P7D does not.
	week bool
}

var isoPeriod = regexp.MustCompile(`^P(?:(\d{1,5})Y)?(?:(\d{1,6})M)?(?:(\d{1,6})W)?(?:(\d{1,7})D)?` +
	`(?:T(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9})(?:[.,](\d+))?S)?)?$`)

// ParsePeriod reads an ISO 8601 period, such as P1DT12H.
func ParsePeriod(text string) (Period, error) {
	m := isoPeriod.FindStringSubmatch(strings.ToUpper(text))
	if m == nil {
		return Period{}, fmt.Errorf("%.64q is not a period such as PT1H or P1D", text)
	}
	n := func(i int) int64 { return int64(number(m[i])) }
	p := Period{months: 12*n(1) + n(2), days: 7*n(3) + n(4), millis: ((n(5)*60+n(6))*60+n(7))*1000 + int64(fraction(m[8]))}
	p.week = n(3) == 1 && p == Period{days: 7}
	return p, nil
}

// usual returns about how long the period is.
func (p Period) usual() int64 { return p.months*(dayMillis*146097/4800) + p.days*dayMillis + p.millis }

// add moves a time by some periods. A day that the month lacks becomes its last.
func (p Period) add(millis, times int64, zone *time.Location) int64 {
	if p.months != 0 || p.days != 0 {
		local := time.UnixMilli(millis + offset(millis, zone)).UTC()
		moved := local.AddDate(0, int(times*p.months), 0)
		if moved.Day() != local.Day() {
			moved = moved.AddDate(0, 0, -moved.Day())
		}
		millis = fromLocal(moved.UnixMilli()+times*p.days*dayMillis, zone)
	}
	return millis + times*p.millis
}

// Granularity divides time into buckets. The zero value has one bucket for all.
type Granularity struct {
	period Period
	zone   *time.Location
	origin int64
	// onTheClock is for single hours, which follow the zone's present offset.
	onTheClock bool
}

var namedPeriods = map[string]string{
	"none": "PT0.001S", "second": "PT1S", "minute": "PT1M", "five_minute": "PT5M", "ten_minute": "PT10M",
	"fifteen_minute": "PT15M", "thirty_minute": "PT30M", "hour": "PT1H", "six_hour": "PT6H", "eight_hour": "PT8H",
	"day": "P1D", "week": "P1W", "month": "P1M", "quarter": "P3M", "year": "P1Y",
}

// Named returns one of Druid's simple granularities, such as hour or all.
func Named(name string) (g Granularity, known bool) {
	name = strings.ToLower(name)
	period, err := ParsePeriod(namedPeriods[name])
	if err != nil {
		return g, name == "all"
	}
	return Periodic(period, time.UTC, nil), true
}

// Every returns buckets of a fixed length above zero, one of which starts at origin.
func Every(millis, origin int64) Granularity {
	return Granularity{period: Period{millis: millis}, zone: time.UTC, origin: origin}
}

// Periodic returns buckets of a period in a zone. Without an origin they are
// counted from the zone's 1970-01-01, and single weeks from a Monday.
func Periodic(period Period, zone *time.Location, origin *int64) Granularity {
	g := Granularity{period: period, zone: zone}
	switch {
	case origin != nil:
		g.origin = *origin
	case period.week:
		g.origin = fromLocal(-3*dayMillis, zone)
	default:
		g.origin, g.onTheClock = fromLocal(0, zone), period == Period{millis: 3600_000} && zone != time.UTC
	}
	return g
}

// All reports whether there is only one bucket.
func (g Granularity) All() bool { return g.period.usual() == 0 }

// Zone returns the zone in which the starts of buckets are printed.
func (g Granularity) Zone() *time.Location {
	if g.zone == nil {
		return time.UTC
	}
	return g.zone
}

// Bucket returns the bucket that holds a time.
func (g Granularity) Bucket(millis int64) Interval {
	p := g.period
	switch {
	case g.All():
		return Eternity()
	case g.onTheClock:
		// Where the offset changes by half an hour, so does the length of one bucket.
		shift := offset(millis, g.zone)
		start := FloorDiv(millis+shift, p.millis)*p.millis - shift
		bucket := Interval{start, start + p.millis}
		from, until := time.UnixMilli(millis).In(g.zone).ZoneBounds()
		if !from.IsZero() {
			bucket.Start = max(bucket.Start, from.UnixMilli())
		}
		if !until.IsZero() && until.UnixMilli() > millis {
			bucket.End = min(bucket.End, until.UnixMilli())
		}
		return bucket
	}
	// Each start is counted from the origin, so that one moved by a change of clocks moves no other.
	n := FloorDiv(millis-g.origin, p.usual())
	for p.add(g.origin, n, g.zone) > millis {
		n--
	}
	for p.add(g.origin, n+1, g.zone) <= millis {
		n++
	}
	return Interval{p.add(g.origin, n, g.zone), p.add(g.origin, n+1, g.zone)}
}

// Buckets returns about how many buckets an interval meets.
func (g Granularity) Buckets(i Interval) int64 {
	if g.All() {
		return 1
	}
	return (i.End-i.Start)/g.period.usual() + 1
}

// Starts yields the start of each bucket that meets some condensed intervals.
func (g Granularity) Starts(intervals []Interval) func(yield func(int64) bool) {
	return func(yield func(int64) bool) {
		next := Eternity().Start
		for _, i := range intervals {
			for next = max(next, i.Start); next < i.End; {
				bucket := g.Bucket(next)
				if next = bucket.End; !yield(bucket.Start) {
					return
				}
			}
		}
	}
}

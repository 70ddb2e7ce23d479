// Package chrono is time as Druid's queries spell it: ISO 8601 intervals and
// periods, granularities with time zones, and Joda's patterns. Its times are
// milliseconds since the epoch.
package chrono

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // The binary may run where the system has no zones.
)

// Interval is the times from Start up to, and not including, End.
type Interval struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// Eternity returns the interval that holds every time, with Druid's bounds.
func Eternity() Interval { return Interval{math.MinInt64 / 2, math.MaxInt64 / 2} }

// Never returns the interval whose Hull with another is that other.
func Never() Interval { return Interval{Eternity().End, Eternity().Start} }

func (i Interval) String() string { return Format(i.Start, time.UTC) + "/" + Format(i.End, time.UTC) }

// Intersect returns the times that are in both intervals, which may be none.
func (i Interval) Intersect(other Interval) Interval {
	return Interval{max(i.Start, other.Start), min(i.End, other.End)}
}

// Hull returns the least interval that holds both.
func (i Interval) Hull(other Interval) Interval {
	return Interval{min(i.Start, other.Start), max(i.End, other.End)}
}

// Empty reports whether the interval holds no time.
func (i Interval) Empty() bool { return i.Start >= i.End }

// Millis returns the millisecond that holds a microsecond.
func Millis(micros int64) int64 { return FloorDiv(micros, 1000) }

// Micros returns a millisecond's first microsecond, or the nearest that there is.
func Micros(millis int64) int64 {
	return min(max(millis, math.MinInt64/1000), math.MaxInt64/1000) * 1000
}

// DayMicros is the length of a UTC day.
const DayMicros = 24 * 60 * 60 * 1_000_000

// Day returns the UTC day that holds a microsecond, counted from the epoch.
func Day(micros int64) int64 { return FloorDiv(micros, DayMicros) }

// Date spells a Day, as in 2026-03-01.
func Date(day int64) string { return time.UnixMicro(day * DayMicros).UTC().Format(time.DateOnly) }

// FloorDiv divides by a positive number and rounds down, before 1970 too.
func FloorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// Format spells a time with three digits of fraction.
func Format(millis int64, zone *time.Location) string {
	return time.UnixMilli(millis).In(zone).Format("2006-01-02T15:04:05.000Z07:00")
}

var isoTime = regexp.MustCompile(`^([+-]?\d{1,9})(?:-(\d\d?)(?:-(\d\d?))?)?` +
	`(?:[T ](?:(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:[.,](\d+))?)?)?)?)?(Z|[+-]\d\d(?::?\d\d)?)?$`)

// ParseTime reads an ISO 8601 time, which may stop after any field. One without
// an offset is in the given zone.
func ParseTime(text string, zone *time.Location) (int64, error) {
	m := isoTime.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if m == nil {
		return 0, fmt.Errorf("%.64q is not an ISO 8601 time", text)
	}
	var err error
	if m[8] != "" {
		if zone, err = Zone(m[8]); err != nil {
			return 0, err
		}
	}
	fields := civil{number(m[1]), number(cmp.Or(m[2], "1")), number(cmp.Or(m[3], "1")), number(m[4]), number(m[5]), number(m[6]), fraction(m[7])}
	millis, ok := fields.in(zone)
	if !ok {
		return 0, fmt.Errorf("there is no such time as %.64q", text)
	}
	return min(max(millis, Eternity().Start), Eternity().End), nil
}

// number reads what a pattern has matched as digits. Nothing is zero.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func fraction(digits string) (millis int) { return number((digits + "000")[:3]) }

// civil is a reading of a calendar and a clock.
type civil struct{ year, month, day, hour, minute, second, milli int }

func (c civil) in(zone *time.Location) (millis int64, ok bool) {
	const furthestYear = 200_000_000 // Past Eternity, and short of overflow.
	year := min(max(c.year, -furthestYear), furthestYear)
	t := time.Date(year, time.Month(c.month), c.day, c.hour, c.minute, c.second, c.milli*1e6, time.UTC)
	return fromLocal(t.UnixMilli(), zone), int(t.Month()) == c.month && t.Day() == c.day && t.Hour() == c.hour && t.Minute() == c.minute
}

const dayMillis = 24 * 3600 * 1000

func offset(millis int64, zone *time.Location) int64 {
	_, seconds := time.UnixMilli(millis).In(zone).Zone()
	return int64(seconds) * 1000
}

// fromLocal returns when a zone's clocks show a reading. Where they show it twice
// that is the first time, and where they skip it, as much later as they skip.
func fromLocal(local int64, zone *time.Location) int64 {
	before, after := offset(local-dayMillis, zone), offset(local+dayMillis, zone)
	if offset(local-before, zone) != before && offset(local-after, zone) == after {
		return local - after
	}
	return local - before
}

var fixedZone = regexp.MustCompile(`^([+-])([01]\d|2[0-3])(?::?([0-5]\d))?$`)

// Zone returns a zone by its IANA name or its offset. No name is UTC.
func Zone(name string) (*time.Location, error) {
	if m := fixedZone.FindStringSubmatch(name); m != nil {
		return time.FixedZone(name, number(m[1]+"1")*(number(m[2])*3600+number(m[3])*60)), nil
	}
	if name == "Z" {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("%.64q is not a time zone such as Asia/Tokyo or +09:00", name)
	}
	return zone, nil
}

// ParseInterval reads start/end, start/period or period/end.
func ParseInterval(text string) (i Interval, err error) {
	from, to, found := strings.Cut(strings.ToUpper(strings.TrimSpace(text)), "/")
	var period Period
	switch {
	case !found:
		return i, fmt.Errorf("%.64q is not an interval such as 2026-03-01/2026-03-08", text)
	case strings.HasPrefix(from, "P"):
		if period, err = ParsePeriod(from); err == nil {
			i.End, err = ParseTime(to, time.UTC)
			i.Start = period.add(i.End, -1, zoneOf(to))
		}
	case strings.HasPrefix(to, "P"):
		if period, err = ParsePeriod(to); err == nil {
			i.Start, err = ParseTime(from, time.UTC)
			i.End = period.add(i.Start, 1, zoneOf(from))
		}
	default:
		if i.Start, err = ParseTime(from, time.UTC); err == nil {
			i.End, err = ParseTime(to, time.UTC)
		}
	}
	if err == nil && i.End < i.Start {
		err = fmt.Errorf("the interval %.64q ends before it starts", text)
	}
	return i, err
}

// zoneOf returns the offset that a time states, or UTC.
func zoneOf(text string) *time.Location {
	if m := isoTime.FindStringSubmatch(text); m != nil {
		if zone, err := Zone(m[8]); err == nil {
			return zone
		}
	}
	return time.UTC
}

// Condense sorts intervals, joins those that touch, and drops the empty ones.
func Condense(intervals []Interval) []Interval {
	var out []Interval
	for _, i := range slices.SortedFunc(slices.Values(intervals), func(a, b Interval) int { return cmp.Compare(a.Start, b.Start) }) {
		if last := len(out) - 1; last >= 0 && i.Start <= out[last].End {
			out[last].End = max(out[last].End, i.End)
		} else if !i.Empty() {
			out = append(out, i)
		}
	}
	return out
}

// Clip returns the parts of some intervals that are within another.
func Clip(intervals []Interval, within Interval) (parts []Interval) {
	for _, i := range intervals {
		if part := i.Intersect(within); !part.Empty() {
			parts = append(parts, part)
		}
	}
	return parts
}

// Without returns the parts of some condensed intervals that are in none of some others.
func Without(intervals, others []Interval) (parts []Interval) {
	gap := Eternity()
	for _, other := range others {
		parts, gap.Start = append(parts, Clip(intervals, Interval{gap.Start, other.Start})...), other.End
	}
	return append(parts, Clip(intervals, gap)...)
}

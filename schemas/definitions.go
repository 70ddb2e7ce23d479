package schemas

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/instant"
)

// Definitions is a document that apply takes.
type Definitions struct {
	Metrics     []Metric      `json:"metrics,omitempty"`
	Experiments []Experiment  `json:"experiments,omitempty"`
	Rollups     []Rollup      `json:"rollups,omitempty"`
	Flags       []Flag        `json:"flags,omitempty"`
	Holdouts    []Holdout     `json:"holdouts,omitempty"`
	Audiences   []Audience    `json:"audiences,omitempty"`
	Webhooks    []Webhook     `json:"webhooks,omitempty"`
	Sources     []KafkaSource `json:"sources,omitempty"`
}

// Add appends the objects of another document.
func (d *Definitions) Add(more Definitions) {
	d.Metrics = append(d.Metrics, more.Metrics...)
	d.Experiments = append(d.Experiments, more.Experiments...)
	d.Rollups = append(d.Rollups, more.Rollups...)
	d.Flags = append(d.Flags, more.Flags...)
	d.Holdouts = append(d.Holdouts, more.Holdouts...)
	d.Audiences = append(d.Audiences, more.Audiences...)
	d.Webhooks = append(d.Webhooks, more.Webhooks...)
	d.Sources = append(d.Sources, more.Sources...)
}

// Empty reports whether the document defines nothing.
func (d *Definitions) Empty() bool {
	return len(d.Metrics)+len(d.Experiments)+len(d.Rollups)+len(d.Flags)+len(d.Holdouts)+len(d.Audiences)+len(d.Webhooks)+len(d.Sources) == 0
}

// Duration is a length of time as people write it: 90s, 1h30m, 14d or 2w.
type Duration string

var daysPrefix = regexp.MustCompile(`^(\d+(?:\.\d+)?)([dw])`)

// Parse returns the duration, which is zero if it is empty.
func (d Duration) Parse() (time.Duration, error) {
	text, hours := string(d), 0.0
	if match := daysPrefix.FindStringSubmatch(text); match != nil {
		count, _ := strconv.ParseFloat(match[1], 64) // The pattern admits only numbers.
		hours, text = count*map[string]float64{"d": 24, "w": 7 * 24}[match[2]], text[len(match[0]):]
	}
	rest, err := time.ParseDuration(fmt.Sprintf("%fh%s", hours, text))
	if err != nil || (d != "" && rest < time.Microsecond) || strings.HasPrefix(text, ".") {
		return 0, fmt.Errorf("%q is not a positive duration such as 90s, 15m, 72h or 14d", string(d))
	}
	return rest, nil
}

// Micros returns a valid duration in microseconds, or ifEmpty.
func (d Duration) Micros(ifEmpty int64) int64 {
	if length, _ := d.Parse(); length > 0 {
		return length.Microseconds()
	}
	return ifEmpty
}

// Instant is a point in time, spelled as a record's time is.
type Instant string

// InstantOf returns t to the microsecond.
func InstantOf(t time.Time) Instant {
	return Instant(t.UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano))
}

// Micros returns a valid instant in microseconds since the epoch, or ifEmpty.
func (t Instant) Micros(ifEmpty int64) int64 {
	if t == "" { // Most are, and a failure to parse is slow.
		return ifEmpty
	} else if micros, err := instant.Parse([]byte(t)); err == nil {
		return micros
	}
	return ifEmpty
}

// Stand-ins for a bound that is not set. A time plus Unlimited cannot overflow.
const (
	Earliest  = math.MinInt64
	Latest    = math.MaxInt64
	Unlimited = math.MaxInt64 / 4
)

package console

import (
	"encoding/json"
	"fmt"
	"html/template"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/splitfold/splitfold/internal/console/chart"
	"github.com/splitfold/splitfold/internal/render"
)

const dash = "–"

var functions = template.FuncMap{
	"asset": asset, "path": pathOf, "icon": icon, "badge": func(name string) badge { return badges[name] },
	"count": count, "number": number, "percent": percent, "lift": func(x *float64) string { return optional(x, lift) }, "plural": plural,
	"ago": ago, "moment": chart.Moment, "sentence": sentence, "json": jsonText,
	"share": func(part, whole any) string { return chart.Share(toFloat(part), toFloat(whole)) },
	"map":   pairs, "list": func(items ...any) []any { return items }, "has": slices.Contains[[]string], "join": strings.Join,
	"options": options, "choose": choose, "curl": curl,
	"perSecond": perSecond, "measures": measures, "valueText": valueText, "valueLabel": valueLabel, "size": func(d time.Duration) string {
		return strings.TrimSpace(humanize.RelTime(time.Time{}, time.Time{}.Add(d), "", ""))
	}, "style": func(index int) int { return index % chart.Styles },
}

func pairs(items ...any) map[string]any {
	m := map[string]any{}
	for pair := range slices.Chunk(items, 2) {
		m[fmt.Sprint(pair[0])] = pair[1]
	}
	return m
}

func toFloat(x any) float64 {
	return reflect.Indirect(reflect.ValueOf(x)).Convert(reflect.TypeFor[float64]()).Float()
}

func count(x any) string { return render.Count(int64(math.Round(toFloat(x)))) }

func number(x float64) string {
	switch {
	case math.IsNaN(x):
		return dash
	case x == math.Trunc(x) && math.Abs(x) < 1e15:
		return count(x)
	}
	return render.Number(x)
}

// brief writes a round number for an axis.
func brief(x float64) string {
	for i, suffix := range []string{"T", "B", "M", "k"} {
		if unit := math.Pow(1000, float64(4-i)); math.Abs(x) >= unit {
			return brief(x/unit) + suffix
		}
	}
	return strconv.FormatFloat(x, 'g', 6, 64)
}

// percent writes a share. Only none is 0%, and only all is 100%.
func percent(share float64) string {
	switch {
	case share > 0 && share < 0.001:
		return "<0.1%"
	case share < 1 && share > 0.999:
		return ">99.9%"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", 100*share), ".0") + "%"
}

var minus = strings.NewReplacer("-", "−")

func lift(x float64) string { return minus.Replace(fmt.Sprintf("%+.1f%%", 100*x)) }

func liftTick(x float64) string {
	if x > 0 {
		return "+" + brief(100*x) + "%"
	}
	return minus.Replace(brief(100*x)) + "%"
}

func between(interval [2]float64, format func(float64) string) string {
	return format(interval[0]) + " to " + format(interval[1])
}

func optional[T any](x *T, format func(T) string) string {
	if x == nil {
		return dash
	}
	return format(*x)
}

func plural(n any, noun string) string { return render.Counted(int64(math.Round(toFloat(n))), noun) }

func ago(t time.Time) string {
	if time.Since(t).Abs() < time.Minute {
		return "just now"
	}
	return humanize.Time(t)
}

// sentence makes one of a service's message.
func sentence(message string) string {
	for _, kind := range []string{"invalid request: ", "invalid query: ", "invalid: ", "conflict: "} {
		message = strings.TrimPrefix(message, kind)
	}
	first, size := utf8.DecodeRuneInString(message)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(message[size:], ".") + "."
}

// jsonText writes JSON for reading. Templates escape it like any text.
func jsonText(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSpace(text.String()), err
}

// valueText writes a JSON value that names a group, with a string as it is.
func valueText(raw json.RawMessage) string {
	var text string
	switch {
	case string(raw) == "null":
		return notSet
	case json.Unmarshal(raw, &text) == nil:
		return text
	}
	return string(raw)
}

const notSet = "(not set)"

// badge is a state in a word and a sign, so that its colour is never the only signal.
type badge struct{ Tone, Icon, Label string }

var badges = map[string]badge{
	"draft": {"plain", "pencil", "Draft"}, "scheduled": {"info", "clock", "Scheduled"}, "running": {"info", "play", "Running"},
	"paused": {"warn", "pause", "Paused"}, "stopped": {"plain", "stop", "Stopped"}, "shipped": {"good", "flag", "Shipped"},
	"better": {"good", "up", "Better"}, "worse": {"bad", "down", "Worse"}, "undecided": {"plain", "level", "Undecided"},
	"mixed": {"warn", "mixed", "Mixed"}, "harmful": {"bad", "warning", "Harmful"}, "invalid": {"bad", "warning", "Invalid"},
	"killed": {"bad", "stop", "Killed"}, "on": {"good", "check", "On"}, "expired": {"warn", "clock", "Expired"},
}

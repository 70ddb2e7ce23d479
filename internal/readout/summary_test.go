package readout_test

import (
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/readout"
)

func TestASummaryNamesTheVariantThatMatters(t *testing.T) {
	const document = `{metrics: [{name: spent, kind: sum, event: buy, value: price}],
		experiments: [{name: x, variants: [{name: a}, {name: b}, {name: c}], metrics: {primary: [spent]}}]}`
	for _, c := range []struct {
		b, c             float64
		verdict, variant string
	}{{12, 15, readout.Better, "c"}, {12, 5, readout.Better, "b"}, {5, 10, readout.Undecided, "c"}, {7, 5, readout.Worse, "b"}} {
		var p people
		for i := range 300 {
			for variant, price := range map[string]float64{"a": 10, "b": c.b, "c": c.c} {
				p.add(variant, day, "", price+float64(i%3-1))
			}
		}
		s := results(t, define(t, document, readout.Options{}), p.rows).Summary()
		if want := map[string]float64{"b": c.b, "c": c.c}[c.variant]/10 - 1; s.Verdict != c.verdict || s.Variant != c.variant || s.Units != 900 || !is(s.Lift, want) {
			t.Errorf("%+v: %s", c, show(s))
		}
	}
}

func TestFineStepsFitAYoungExperiment(t *testing.T) {
	var p people
	for minute := range int64(100) {
		p.add("a", day+(minute+3)*time.Minute.Microseconds(), "")
	}
	days := results(t, define(t, `experiments: [{name: x, AB}]`, readout.Options{Daily: true, Fine: true}), p.rows).Days
	for i, step := range days[:len(days)-1] {
		if minutes := int64(5 * (i + 1)); step.Until.UnixMicro() != day+minutes*time.Minute.Microseconds() || step.Variants[0].Units != minutes-3 {
			t.Errorf("step %d ends at %v with %d units", i, step.Until, step.Variants[0].Units)
		}
	}
	if len(days) != 21 || days[20].Variants[0].Units != 100 {
		t.Errorf("there are %d steps", len(days))
	}
}

package shop

import (
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/stats"
	"github.com/splitfold/splitfold/schemas"
)

// arm adds up one metric over the visitors of one variant.
type arm struct{ n, sum, squares float64 }

func (a *arm) sample() stats.Sample {
	mean := a.sum / a.n
	return stats.Sample{N: int64(a.n), Mean: mean, Variance: (a.squares - a.sum*mean) / (a.n - 1)}
}

// observe is a plain readout: for each effect, the control and the treatment.
// With restore, a visitor whose exposure was lost is put back in the treatment.
func observe(seed uint64, visitors int64, restore bool) [][2]arm {
	effects := Effects()
	arms := make([][2]arm, len(effects))
	for number := range visitors {
		variants, values := map[string]string{}, map[string]float64{}
		for _, d := range Visit(seed, number, nil) {
			switch d.Event {
			case "":
				variants[d.Experiment] = d.Variant
			case "add_to_cart":
				values["carted"] = 1
			case "purchase":
				values["bought"], values["revenue"] = 1, d.Properties.Revenue
			}
		}
		for i, effect := range effects {
			variant, exposed := variants[effect.Experiment]
			a, x := &arms[i][1], values[effect.Metric]
			if variant == control {
				a = &arms[i][0]
			}
			if exposed || restore {
				a.n, a.sum, a.squares = a.n+1, a.sum+x, a.squares+x*x
			}
		}
	}
	return arms
}

func TestTrueEffectsAreAsClaimed(t *testing.T) {
	for i, arms := range observe(7, 400_000, true) {
		effect, a, b := Effects()[i], arms[0].sample(), arms[1].sample()
		lift := b.Mean/a.Mean - 1
		standardError := (1 + lift) * math.Sqrt(a.Variance/arms[0].n/a.Mean/a.Mean+b.Variance/arms[1].n/b.Mean/b.Mean)
		if math.Abs(lift-effect.Lift) > 3.5*standardError || standardError > 0.015 {
			t.Errorf("%+v: the lift is %.4f with a standard error of %.4f", effect, lift, standardError)
		}
	}
}

func TestTheRushTellsTheStory(t *testing.T) {
	for i, arms := range observe(1, Arrivals(Rush), false) {
		effect := Effects()[i]
		split, err := stats.SampleRatio([]int64{int64(arms[0].n), int64(arms[1].n)}, []float64{1, 1})
		if err != nil || (split < stats.SampleRatioAlarm) != (effect.Experiment == Faulty) {
			t.Errorf("%+v: the split has p = %g (%v)", effect, split, err)
		}
		difference, err := stats.Difference(arms[0].sample().Arm(), arms[1].sample().Arm())
		if p := difference.Sequential(stats.DefaultTuning).PValue; err != nil || (p < stats.Alpha) == (effect.Experiment == Dud) {
			t.Errorf("%+v: the difference has p = %g (%v)", effect, p, err)
		}
	}
	if idle := Arrivals(Rush+time.Hour) - Arrivals(Rush); idle < 1 || idle > 10*3600 {
		t.Errorf("%d visitors come in the hour after the rush", idle)
	}
}

func TestDeliveries(t *testing.T) {
	definitions, err := schemas.ParseDefinitions([]byte(Definitions))
	if err != nil {
		t.Fatal(err)
	}
	variants := map[string][]string{"": {""}}
	for _, e := range definitions.Experiments {
		variants[e.Name] = e.VariantNames()
	}
	seen, repeated, late := map[string]Record{}, 0, 0
	for number := range int64(2000) {
		if !reflect.DeepEqual(Visit(3, number, nil), Visit(3, number, nil)) {
			t.Fatalf("visitor %d is not a function of the seed", number)
		}
		for _, d := range Visit(3, number, nil) {
			first, again := seen[d.ID]
			if (again && first != d.Record) || d.Delay > MaxDelay || !slices.Contains(variants[d.Experiment], d.Variant) {
				t.Fatalf("%+v follows %+v", d, first)
			}
			if seen[d.ID] = d.Record; again {
				repeated++
			} else if d.Delay > 0 {
				late++
			}
		}
	}
	if repeated == 0 || late == 0 {
		t.Errorf("%d records come twice, and %d late", repeated, late)
	}
}

func TestThePastIsInOrderAndEndsAtTheOpening(t *testing.T) {
	last := Past + time.Second
	for number := range Arrivals(Rush) {
		ago := Ago(number)
		if ago <= 0 || ago > last {
			t.Fatalf("visitor %d came %v ago, after one who came %v ago", number, ago, last)
		}
		last = ago
	}
	if last > time.Minute || Ago(Arrivals(Rush)) != 0 {
		t.Errorf("the past ends %v before the opening, and the next visitor came %v ago", last, Ago(Arrivals(Rush)))
	}
}

func TestAVisitorHasTheAssignedVariants(t *testing.T) {
	assigned := map[string]string{Winner: "one-page", Dud: control}
	for number := range int64(50) {
		seen := map[string]string{}
		for _, d := range Visit(3, number, assigned) {
			if d.Experiment != "" {
				seen[d.Experiment] = d.Variant
			}
			if country := ProfileOf(3, number).Set["country"]; d.Properties.Country != country {
				t.Fatalf("%+v is from a visitor whose profile says %v", d, country)
			}
		}
		if !reflect.DeepEqual(seen, assigned) {
			t.Fatalf("visitor %d was exposed to %v", number, seen)
		}
	}
}

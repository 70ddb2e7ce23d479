package readout_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/schemas"
)

// shop returns the query of an experiment with more fields.
func shop(t *testing.T, fields string, options ...readout.Options) *readout.Query {
	return define(t, shopDocument(fields), append(options, readout.Options{})[0])
}

func shopDocument(fields string) string {
	return `
metrics:
  - {name: bought, kind: conversion, event: buy}
  - {name: crashed, kind: conversion, event: buy, direction: lower}
  - {name: orders, kind: count, event: buy}
  - {name: revenue, kind: sum, event: buy, value: price}
  - {name: adjusted, kind: sum, event: buy, value: price, cuped: 1d}
  - {name: capped, kind: sum, event: buy, value: price, cap: {percentile: 99}}
  - {name: few, kind: count, event: buy, cap: {value: 3}}
  - {name: basket, kind: ratio, numerator: revenue, denominator: orders}
  - {name: capped-ratio, kind: ratio, numerator: revenue, denominator: orders, cap: {percentile: 90}}
  - {name: capped-numerator, kind: ratio, numerator: capped, denominator: orders}
  - {name: capped-both, kind: ratio, numerator: capped, denominator: few}
  - {name: median, kind: quantile, event: buy, value: price, quantile: 0.5}
  - {name: misspelt, kind: conversion, event: byu}
  - {name: empty, kind: sum, event: buy, value: prize}
experiments: [{name: x, AB, ` + fields + `}]`
}

// spend returns the results of units that each spend one of the amounts.
func spend(t *testing.T, metrics string, control, treatment []float64) *readout.Results {
	var p people
	for v, amounts := range [][]float64{control, treatment} {
		for _, amount := range amounts {
			p.add("ab"[v:v+1], 0, "", amount)
		}
	}
	return results(t, shop(t, "metrics: {primary: ["+metrics+"]}"), p.rows)
}

func codes(r *readout.Results) string {
	var found []string
	for _, w := range r.Warnings {
		found = append(found, strings.TrimSpace(w.Code+" "+w.Metric))
	}
	return strings.Join(found, ", ")
}

func TestMissingFiguresHaveReasons(t *testing.T) {
	for _, c := range []struct {
		control, treatment []float64
		want               string
	}{
		{nil, nil, "no units"},
		{nil, []float64{1, 2}, "at least two units"},
		{[]float64{1}, []float64{2}, "at least two units"},
		{[]float64{0, 0, 0}, []float64{0, 2, 3}, "control's mean is zero"},
		{[]float64{0.1, 0.1, 0.1}, []float64{0.3, 0.3, 0.3}, "does not vary"},
		{[]float64{1, 2}, []float64{1e308, -1e308}, "too large"},
		{[]float64{1e-300, 1e-300}, []float64{1e8, -1e8}, "too large"},
	} {
		r := spend(t, "revenue, adjusted, capped, basket, capped-both, median", c.control, c.treatment)
		if got := r.Metrics[0].Variants[1]; !strings.Contains(got.Reason, c.want) || got.Units != int64(len(c.treatment)) {
			t.Errorf("%v against %v: %s, want %q", c.treatment, c.control, show(got), c.want)
		}
	}
}

func TestComparisonAndAlarm(t *testing.T) {
	// The means are -2 and 1, and the standard error is 1 with 2 degrees of
	// freedom, for which p is 1 - t/sqrt(t*t + 2).
	r := spend(t, "revenue", []float64{-2, -2}, []float64{1 - math.Sqrt(3), 1, 1 + math.Sqrt(3)})
	got := r.Metrics[0].Variants[1]
	if !is(got.Lift, 1.5) || !is(&got.Fixed.PValue, 1-3/math.Sqrt(11)) || got.Sequential.Interval[0] >= got.Fixed.Interval[0] || r.SRM.Alarm {
		t.Errorf("%s, alarm %v", show(got), r.SRM.Alarm)
	}
	if r := spend(t, "revenue", make([]float64, 5), make([]float64, 30)); !r.SRM.Alarm || r.Variants[1].Verdict != readout.Invalid || r.Metrics[0].Variants[1].Verdict != readout.Invalid {
		t.Errorf("5 units against 30: %s", show(r))
	}
}

func TestValuesNearABillionKeepTheirVariance(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var large, small [2][]float64
	for i := range 10_000 {
		x := 1e9 + random.NormFloat64()
		large[i%2], small[i%2] = append(large[i%2], x), append(small[i%2], x-1e9)
	}
	for _, m := range spend(t, "revenue, basket", large[0], large[1]).Metrics {
		got, want := m.Variants[1], stat.Mean(small[1], nil)-stat.Mean(small[0], nil)
		if !is(got.Variance, stat.Variance(small[1], nil)) || math.Abs(*got.Difference-want) > 2e-7 {
			t.Errorf("%s, want variance %v and difference %v", show(got), stat.Variance(small[1], nil), want)
		}
	}
}

func TestLargeCounts(t *testing.T) {
	var p people
	for i, orders := range []int{255, 256, 257, 9000} {
		p.add("ab"[i%2:][:1], 0, "", make([]float64, orders)...)
	}
	if m := results(t, shop(t, "metrics: {primary: [orders]}"), p.rows).Metrics[0]; !is(m.Variants[0].Mean, 256) || !is(m.Variants[1].Mean, 4628) {
		t.Error(show(m))
	}
}

// All rows of an event have one time, so that ticks alone decide as much as they can.
func TestTheEdgesOfAWindow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var p people
	var exposures []int64
	for range 3000 {
		exposures = append(exposures, random.Int64N(2040))
		p.add("a", exposures[len(exposures)-1], "")
	}
	var metrics, names []string
	var want []float64
	for m := range 40 {
		at, inside := 500+random.Int64N(1500), 0.0
		for unit, exposed := range exposures {
			p.rows = append(p.rows, shardtest.Row{User: fmt.Sprint("u", unit), Name: fmt.Sprint("e", m), Time: at})
			if at >= exposed+100 && at < exposed+400 {
				inside++
			}
		}
		metrics = append(metrics, fmt.Sprintf("{name: m%d, kind: count, event: e%[1]d, delay: 100us, window: 300us}", m))
		names, want = append(names, fmt.Sprint("m", m)), append(want, inside/3000)
	}
	document := fmt.Sprintf("metrics: [%s]\nexperiments: [{name: x, AB, metrics: {primary: [%s]}}]", strings.Join(metrics, ", "), strings.Join(names, ", "))
	for m, metric := range results(t, define(t, document, readout.Options{}), p.rows).Metrics {
		if !is(metric.Variants[0].Mean, want[m]) {
			t.Errorf("%s, want %v", show(metric.Variants[0]), want[m])
		}
	}
}

func TestAPercentileCapIsOfThoseWhoSpend(t *testing.T) {
	control := append(make([]float64, 1000), 10, 20, 30)
	m := spend(t, "capped", control, append(make([]float64, 1000), 40, 1040)).Metrics[0]
	if !is(m.Cap, 1000) || !is(m.Variants[1].Mean, 1040.0/1002) {
		t.Error(show(m))
	}
}

func TestACappedRatioOfEqualOrdersIsTheirValue(t *testing.T) {
	var p people
	for i := range 400 {
		p.add("ab"[i%2:][:1], 0, "", slices.Repeat([]float64{20}, i*i*i/1_000_000)...)
	}
	for _, m := range results(t, shop(t, "metrics: {primary: [capped-ratio, capped-numerator, capped-both]}"), p.rows).Metrics {
		if got := m.Variants[1]; m.Cap == nil || !is(m.Variants[0].Mean, 20) || !is(got.Mean, 20) || !is(got.Variance, 0) || got.Verdict != readout.Undecided {
			t.Error(show(m))
		}
	}
}

// twoPhases gives b 10% of the units on day 0, and 90% from then on.
func twoPhases(q *readout.Query) *readout.Query {
	q.Phases = []catalog.Phase{
		{Start: schemas.Earliest, Shares: map[string]float64{"a": 0.9, "b": 0.1}}, {Start: day, Shares: map[string]float64{"a": 0.1, "b": 0.9}},
	}
	return q
}

func TestARampCannotMakeSimpsonsParadox(t *testing.T) {
	// Everyone spends 100 more in the second phase, and in b always 1 less.
	var p people
	for i := range 20_000 {
		phase, v := i%2, 0
		if (i/2%10 == 0) == (phase == 0) {
			v = 1
		}
		stated, time := "", int64(phase)*day
		if i%3 == 0 {
			stated, time = fmt.Sprintf(`{"_phase":%d}`, phase), 5*day
		}
		p.add("ab"[v:v+1], time, stated, float64(100*phase-v)+float64(i/20)/1000, 0.5-float64(v))
	}
	r := results(t, twoPhases(shop(t, "metrics: {primary: [revenue, basket]}")), p.rows)
	for m, want := range []float64{-2, -1} {
		if a, b := r.Metrics[m].Variants[0], r.Metrics[m].Variants[1]; *b.Mean < *a.Mean+30 || !is(b.Difference, want) || b.Verdict != readout.Worse {
			t.Errorf("%s", show(r.Metrics[m]))
		}
	}
	if codes(r) != "" || r.Variants[1].Share != 0.9 {
		t.Errorf("%s, %+v", codes(r), r.Variants)
	}
}

func TestAQuantileIsComparedWithinPhases(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var p people
	for i := range 20_000 {
		phase, v := i%2, 0
		if (random.IntN(10) == 0) == (phase == 0) {
			v = 1
		}
		p.add("ab"[v:v+1], int64(phase)*day, "", float64(2*phase-v)+random.NormFloat64())
	}
	m := results(t, twoPhases(shop(t, "metrics: {primary: [median]}")), p.rows).Metrics[0]
	if b := m.Variants[1]; *b.Mean < *m.Variants[0].Mean || b.Fixed.Interval[0] > -1 || b.Fixed.Interval[1] < -1 || b.Verdict != readout.Worse {
		t.Error(show(m))
	}
}

func TestUnitsOfAPhaseWithOneVariantAreNotCompared(t *testing.T) {
	q := twoPhases(shop(t, "metrics: {primary: [revenue]}"))
	q.Phases[0].Shares, q.Phases[1].Shares = map[string]float64{"a": 1}, map[string]float64{"a": 0.5, "b": 0.5}
	var p people
	for i := range 1000 {
		p.add("a", 0, "", 50)
		p.add("ab"[i%2:][:1], day, "", float64(i/2%7))
	}
	r := results(t, q, p.rows)
	if b := r.Metrics[0].Variants[1]; !is(b.Difference, 0) || b.Unmatched != 1000 || r.Variants[0].Units != 1500 || codes(r) != "" {
		t.Error(show(r))
	}
}

func TestAClusterCountsOnceAndStaysInItsFirstPhase(t *testing.T) {
	var p people
	for i := range 6000 {
		city := i % 6 // Its units spend alike, whenever they come.
		p.add("ab"[city%2:][:1], int64(i/1000)*day, fmt.Sprintf(`{"city":%d}`, city), float64(city))
	}
	r := results(t, twoPhases(shop(t, "cluster: city, metrics: {primary: [revenue, median]}")), p.rows)
	// It is the t-test of 1, 3, 5 against 0, 2, 4.
	const halfWidth = 2.7764451051977987 * 1.632993161855452
	if b := r.Metrics[0].Variants[1]; !is(&b.Fixed.Interval[1], 1+halfWidth) || r.Variants[1].Clusters != 3 || r.Variants[1].Verdict != readout.Undecided {
		t.Error(show(r))
	}
	if r := results(t, shop(t, "cluster: town, metrics: {primary: [revenue]}"), p.rows); codes(r) != "no_cluster" || r.Metrics[0].Variants[1].Fixed != nil {
		t.Error(show(r))
	}
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		metrics, want string
		buyers        [2]int // of 2,000
	}{
		{"primary: [bought]", readout.Better, [2]int{200, 264}},
		{"primary: [bought, misspelt, empty]", readout.Undecided, [2]int{200, 264}},
		{"primary: [bought], secondary: [misspelt, empty]", readout.Better, [2]int{200, 264}},
		{"primary: [crashed]", readout.Worse, [2]int{200, 400}},
		{"primary: [bought, crashed]", readout.Mixed, [2]int{200, 400}},
		{"primary: [bought], guardrail: [crashed]", readout.Harmful, [2]int{200, 400}},
		{"guardrail: [crashed]", readout.Undecided, [2]int{400, 200}},
		{"guardrail: [crashed]", readout.Harmful, [2]int{0, 2000}}, // Neither variant varies.
	} {
		var p people
		for i := range 4000 {
			p.add("ab"[i%2:][:1], 0, "", make([]float64, min(1, max(0, c.buyers[i%2]-i/2)))...)
		}
		if r := results(t, shop(t, "metrics: {"+c.metrics+"}"), p.rows); r.Variants[1].Verdict != c.want {
			t.Errorf("%+v: %s", c, show(r.Analysis))
		} else if last := r.Metrics[len(r.Metrics)-1].Variants[1]; (last.Verdict == readout.Harmful) != (c.want == readout.Harmful) {
			t.Errorf("%+v: the verdict on the last metric is %s", c, last.Verdict)
		}
	}
}

func TestASmallVariantWithoutConversionsIsNotCalledWorse(t *testing.T) {
	var p people
	for i := range 5000 {
		if i < 100 {
			p.add("b", 0, "")
		} else {
			p.add("a", 0, "", make([]float64, (i%100+1)/100)...)
		}
	}
	// A rate of 1% leaves a hundred units without a buyer every third time.
	const uneven = `{metrics: [{name: bought, kind: conversion, event: buy}],
		experiments: [{name: x, variants: [{name: a, weight: 49}, {name: b, weight: 1}], metrics: {primary: [bought]}}]}`
	if b := results(t, define(t, uneven, readout.Options{}), p.rows).Metrics[0].Variants[1]; b.Sequential.PValue > 1e-6 || b.Verdict != readout.Undecided {
		t.Error(show(b))
	}
}

func TestHealth(t *testing.T) {
	// The split is even overall, but not on either day or platform.
	var p people
	for i := range 2000 {
		late := i % 2
		v := late ^ min(1, i/2%4)
		p.add("ab"[v:v+1], int64(late)*day, fmt.Sprintf(`{"platform":%d}`, late), float64(i%5))
		user := p.rows[len(p.rows)-1].User
		p.rows = append(p.rows, shardtest.Row{User: user, Name: "buy", Time: int64(late)*day - 1, Properties: fmt.Sprintf(`{"price":%d}`, v+i%7)})
	}
	p.add("c", 0, "")
	p.rows = append(p.rows, shardtest.Row{User: "both", Name: "x", Variant: "a"}, shardtest.Row{User: "both", Name: "x", Variant: "b"})
	got := codes(results(t, shop(t, "metrics: {primary: [adjusted, misspelt, empty, median]}", readout.Options{By: "platform"}), p.rows))
	const want = "sample_ratio_day, sample_ratio_day, sample_ratio_group, sample_ratio_group, multiple_variants, unknown_variant, " +
		"imbalance adjusted, event_never_seen misspelt, nothing_counted empty"
	if got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}

	q := shop(t, "", readout.Options{By: "user_id"})
	if _, err := q.Results(t.Context(), q.On(store(t, rand.New(rand.NewPCG(1, 1)), p.rows))); !errors.Is(err, readout.ErrInvalid) {
		t.Errorf("2,000 groups: %v", err)
	}
}

// A canary is split exactly as planned, and some countries and days have one unit.
func TestSmallGroupsAndDaysRaiseNoFalseWarning(t *testing.T) {
	var p people
	for i := range 2000 {
		alone := max(0, i-1899)
		p.add("ba"[min(1, i%20):][:1], int64(alone/3)*day, fmt.Sprintf(`{"country":%d}`, alone))
	}
	q := define(t, "experiments: [{name: x, variants: [{name: a, weight: 95}, {name: b, weight: 5}]}]", readout.Options{By: "country"})
	p.add("b", 50*day, `{"country":0}`)
	if r := results(t, q, p.rows); codes(r) != "" {
		t.Error(codes(r))
	}
	for range 10 {
		p.add("b", 60*day, `{"country":"off"}`)
	}
	if r := results(t, q, p.rows); codes(r) != "sample_ratio_day, sample_ratio_group" {
		t.Errorf("ten units of ten in b: %s", codes(r))
	}
}

func TestAClusterInTwoVariantsIsReported(t *testing.T) {
	var p people
	for city := range 6 {
		p.add("ab"[city%2:][:1], 0, fmt.Sprintf(`{"city":%d}`, city))
	}
	for _, want := range []string{"", "divided_cluster"} {
		if got := codes(results(t, shop(t, "cluster: city"), p.rows)); got != want {
			t.Errorf("%q, want %q", got, want)
		}
		p.add("b", 0, `{"city":"0"}`)
	}
}

func TestAnotherControl(t *testing.T) {
	var p people
	for i := range 10 {
		p.add("ab"[i%2:][:1], 0, "", float64(i))
	}
	if a := results(t, shop(t, "metrics: {primary: [revenue]}", readout.Options{Control: "b"}), p.rows).Metrics[0].Variants[1]; a.Name != "a" || !is(a.Difference, -1) {
		t.Error(show(a))
	}
}

func TestPlan(t *testing.T) {
	// A thousand units come a day, and a tenth of them buy.
	var p people
	for i := range 4001 {
		p.add("ab"[i%2:][:1], 90*day+int64(i)*day/1000, "", make([]float64, (i/2%10+1)/10)...)
	}
	visits := slices.Clone(p.rows)
	for i := range visits {
		if visits[i].Variant != "" {
			visits[i].Variant, visits[i].Time = "", visits[i].Time-1
		}
	}
	for basis, c := range map[string]struct {
		rows         []shardtest.Row
		perDay, have float64
	}{"exposures": {p.rows, 1000, 4001}, "events": {visits, 500, 0}} {
		planner, err := readout.NewPlanner(catalogOf(t, shopDocument("traffic: 50, metrics: {primary: [bought]}")), "x", readout.PlanOptions{Lift: 0.1}, 100*day)
		check(t, err)
		snapshots := store(t, rand.New(rand.NewPCG(1, 1)), c.rows)
		plan, err := planner.Plan(t.Context(), func(q *readout.Query) readout.Shards { return remote(t, q, snapshots) })
		check(t, err)
		const want = 4 * 7.849 * 0.09 / 0.01 / 0.01
		m := plan.Metrics[0]
		if plan.Basis != basis || math.Abs(*plan.UnitsPerDay-c.perDay) > 1 || math.Abs(m.Fixed.Units/want-1) > 0.002 ||
			*m.Fixed.Days != math.Ceil((want-c.have)/c.perDay) || m.Sequential.Units < 2*want || m.Sequential.Units > 2.5*want {
			t.Error(show(plan))
		}
	}
}

func TestAPlanDoesNotCountTheEventThatStandsInForAnExposure(t *testing.T) {
	var rows []shardtest.Row
	for i := range 110 { // Only purchases are sent, and a tenth of the buyers come back.
		rows = append(rows, shardtest.Row{User: fmt.Sprint(i % 100), Name: "buy", Time: 90*day + int64(i)*hour})
	}
	planner, err := readout.NewPlanner(catalogOf(t, shopDocument("metrics: {primary: [bought]}")), "x", readout.PlanOptions{Lift: 0.1}, 100*day)
	check(t, err)
	snapshots := store(t, rand.New(rand.NewPCG(1, 1)), rows)
	plan, err := planner.Plan(t.Context(), func(q *readout.Query) readout.Shards { return q.On(snapshots) })
	if check(t, err); !is(plan.Metrics[0].Mean, 0.1) {
		t.Error(show(plan))
	}
}

func TestBothPartsOfACappedRatioAreExportedUncapped(t *testing.T) {
	var p people
	p.add("a", 0, "", 10, 10, 10, 10, 10, 10)
	q := define(t, strings.Replace(shopDocument("metrics: {primary: [basket]}"), "denominator: orders}", "denominator: few}", 1), readout.Options{})
	got := map[string]float64{}
	check(t, q.Rows(t.Context(), q.On(store(t, rand.New(rand.NewPCG(1, 1)), p.rows)), func(rows *readout.Rows) error {
		for i, column := range q.Columns() {
			got[column.Part] += floats.Sum(rows.Values[i])
		}
		return nil
	}))
	if show(got) != `{"denominator":3,"denominator_uncapped":6,"numerator":30,"numerator_uncapped":60}` {
		t.Error(show(got))
	}
}

func TestBadDefinitionsAreRefused(t *testing.T) {
	for fields, want := range map[string]string{
		"kind: ratio, numerator: n":                                       "denominator: is required",
		"kind: ratio, numerator: n, denominator: nothing":                 `denominator: no metric`,
		"kind: ratio, numerator: m, denominator: n":                       "must be a conversion, count or sum",
		"kind: retention, event: e":                                       "delay: is required",
		"kind: quantile, event: e, value: v, quantile: 95":                "between 0 and 1",
		"kind: quantile, event: e, value: v, quantile: 0.5, cuped: 1d":    "cuped: has no meaning",
		"kind: funnel, steps: [{event: e}]":                               "2 to 20",
		"kind: funnel, steps: [{event: e}, {event: f, where: 'a >'}]":     "steps[1].where",
		"kind: conversion, event: e, cap: {value: 1}":                     "cap: has no meaning",
		"kind: count, event: e, cap: {value: 1, percentile: 99}":          "either a value or a percentile",
		"kind: count, event: e, cap: {percentile: 101}":                   "cap.percentile",
		"kind: count, event: e, cap: {value: .nan}":                       "cap:",
		"kind: count, event: e, cuped: soon":                              "cuped:",
		"kind: count, event: e}]\nexperiments: [{name: x, AB, tuning: -1": "tuning:",
	} {
		if _, err := apply("metrics: [{name: n, kind: count, event: e}, {name: m, " + fields + "}]"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", fields, err, want)
		}
	}
}

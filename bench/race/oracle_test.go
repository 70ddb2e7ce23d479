package main

import (
	"maps"
	"testing"

	"github.com/splitfold/splitfold/schemas"
)

func TestOracleOnAwkwardCases(t *testing.T) {
	var o oracle
	awkward(func(kind schemas.Kind, text []byte) {
		for range 2 {
			if err := o.add(kind, text); err != nil {
				t.Fatal(err)
			}
		}
	})
	// The events may straddle two minutes, so users cannot be added up.
	got := map[string]values{}
	for g, v := range o.rows() {
		arm := g.Experiment + "/" + g.Variant
		got[arm] = values{Events: got[arm].Events + v.Events, Revenue: got[arm].Revenue + v.Revenue}
		if v.Users != 90 {
			t.Errorf("%+v has %v users", g, v.Users)
		}
	}
	want := map[string]values{"overtaken/b": {Events: 90 * 4, Revenue: 90 * (2 + 3 + 4 + 5)}, "tied/a": {Events: 90 * 3, Revenue: 90 * (3 + 4 + 5)}}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRowsThatDifferFail(t *testing.T) {
	g, other := group{Event: "view"}, group{Event: "click"}
	want := rows{g: {2000, 100, 1000}}
	if err := (rows{g: {2000, 100 + 1e-9, 1020}, other: {}}).check(want); err != nil {
		t.Error(err)
	}
	for name, got := range map[string]rows{
		"missing": {}, "extra": {g: want[g], other: {1, 0, 1}},
		"count": {g: {2001, 100, 1000}}, "sum": {g: {2000, 100.001, 1000}}, "users": {g: {2000, 100, 1100}},
	} {
		if got.check(want) == nil {
			t.Errorf("%s passes", name)
		}
	}
}

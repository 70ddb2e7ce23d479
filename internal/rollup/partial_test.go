package rollup_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
)

var blank = &rollup.Partial{Shape: &rollup.Shape{
	Name: "r", Generation: 3, Length: 60e6, By: []string{"country"}, Aggregates: []string{"n"}, Kinds: []monoid.Kind{monoid.KindCount},
}}

// cell has a value that follows from its shard and version, as a real one does.
func cell(shard int, version int64) []rollup.Cell {
	return []rollup.Cell{{Shard: shard, Version: version, States: (&monoid.Count{N: 100*int64(shard) + version}).Append(nil)}}
}

func randomPartial(random *rand.Rand) *rollup.Partial {
	var parts []*rollup.Partial
	for range random.IntN(4) {
		p, shard, version := blank.Empty(), random.IntN(3), 1+random.Int64N(5)
		for range random.IntN(3) {
			p.Cells[pick(random, `["a"]`, `["b"]`, `[null]`)] = cell(shard, version)
		}
		if parts = append(parts, p); random.IntN(3) == 0 {
			p.Resets[shard] = version
		}
	}
	return merged(parts...)
}

func merged(parts ...*rollup.Partial) *rollup.Partial {
	all := blank.Empty()
	for _, p := range parts {
		all.Merge(p, func(string) {})
	}
	return all
}

func decode(t *testing.T, parts [][]byte) (partials []*rollup.Partial) {
	t.Helper()
	for _, part := range parts {
		p, err := rollup.DecodePartial(part)
		shardtest.Check(t, err)
		partials = append(partials, p)
	}
	return partials
}

func TestMergeLaws(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		a, b, c := randomPartial(random), randomPartial(random), randomPartial(random)
		argument, want := asJSON(b), merged(a, b, c)
		for law, got := range map[string]*rollup.Partial{
			"associative": merged(a, merged(b, c)), "commutative": merged(c, b, a), "idempotent": merged(a, b, a, c, want, b),
			"encoding": decode(t, want.Encode())[0],
		} {
			if !reflect.DeepEqual(got, want) || asJSON(b) != argument {
				t.Fatalf("seed %d, %s: %s, want %s", seed, law, asJSON(got), asJSON(want))
			}
		}
		touched, after := map[string]bool{}, merged(a)
		after.Merge(b, func(group string) { touched[group] = true })
		for _, group := range []string{`["a"]`, `["b"]`, `[null]`} {
			if !touched[group] && !reflect.DeepEqual(a.Cells[group], after.Cells[group]) {
				t.Fatalf("seed %d: %s changed without notice", seed, group)
			}
		}
	}
}

func TestAWindowThatSaysTheSameAgainChangesNothing(t *testing.T) {
	first, again := blank.Empty(), blank.Empty()
	for _, group := range []string{`["same"]`, `["other"]`, `["gone"]`} {
		first.Cells[group] = cell(0, 1)
	}
	again.Cells[`["same"]`], again.Cells[`["other"]`], again.Resets[0] = cell(0, 1), cell(0, 2), 2
	again.Cells[`["same"]`][0].Version = 2
	var changed []string
	first.Merge(again, func(group string) { changed = append(changed, group) })
	if !slices.Equal(changed, []string{`["other"]`, `["gone"]`}) || !reflect.DeepEqual(first, again) {
		t.Errorf("%v changed, which leaves %s", changed, asJSON(first))
	}
}

func TestALargePartialIsSplitWithItsResetLast(t *testing.T) {
	before, after := blank.Empty(), blank.Empty()
	for i := range 1500 {
		group := fmt.Sprintf(`["%01000d"]`, i)
		if before.Cells[group] = cell(0, 1); i > 0 {
			after.Cells[group] = cell(0, 2)
		}
	}
	after.Resets[0] = 2
	parts, g := after.Encode(), newGatherer(t)
	if len(parts) < 2 || !reflect.DeepEqual(merged(decode(t, parts)...), after) {
		t.Fatalf("%d parts, or they do not add up to the whole", len(parts))
	}
	for i, part := range slices.Concat(before.Encode(), parts) {
		if g.merge(part); len(part) > 600<<10 {
			t.Errorf("part %d has %d bytes", i, len(part))
		}
	}
	var emptied []string
	for key, r := range g.records {
		if r.Empty {
			emptied = append(emptied, asJSON(r.Values))
		}
		if len(key) > 200 || r.Key != key {
			t.Fatalf("a long group has the key %q", key)
		}
	}
	if len(g.records) != 1500 || !slices.Equal(emptied, []string{`{"n":0}`}) {
		t.Errorf("%d keys, of which these were emptied: %v", len(g.records), emptied)
	}
}

func goldenPartial(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/partial-1")
	shardtest.Check(t, err)
	return data
}

// The golden partial has the values 1 and 2 in one shard, and 6 in another.
func TestGoldenPartial(t *testing.T) {
	g := newGatherer(t)
	g.merge(goldenPartial(t))
	r := g.records[`sales/3/2026-03-01T10:00:00Z/["JP",7]`]
	if len(r.Sketches) != 2 || len(r.Sketches["uniques"]) == 0 || len(r.Sketches["quantiles"]) == 0 {
		t.Errorf("sketches %v", r.Sketches)
	}
	median, _ := r.Values["quantiles"].(map[string]any)["p50"].(float64)
	r.Sketches, r.Values["quantiles"] = nil, fmt.Sprintf("%.1f", median)
	want := `{"format":1,"key":"sales/3/2026-03-01T10:00:00Z/[\"JP\",7]","version":37,"rollup":"sales","generation":3,` +
		`"start":"2026-03-01T10:00:00Z","end":"2026-03-01T10:01:00Z","group":{"country":"JP","size":7},` +
		`"values":{"count":3,"max":6,"min":1,"moments":{"count":3,"mean":3,"variance":7},"quantiles":"2.0","sum":9,"uniques":3},"sketches":null}`
	if asJSON(r) != want {
		t.Errorf("%s, want %s", asJSON(r), want)
	}
	if _, err := rollup.DecodePartial(append([]byte{2}, goldenPartial(t)[1:]...)); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a later format: %v", err)
	}
}

func FuzzDecodePartial(f *testing.F) {
	f.Add(goldenPartial(f))
	for seed := range uint64(5) {
		f.Add(randomPartial(rand.New(rand.NewPCG(seed, 0))).Encode()[0])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := rollup.DecodePartial(data)
		if err != nil {
			return
		}
		window := p.Empty()
		window.Merge(p, func(string) {})
		for group := range window.Cells {
			if _, record, err := new(rollup.Merger).Record(window, group, 0); err == nil && !json.Valid(record) {
				t.Fatalf("the record is %s", record)
			}
		}
		decode(t, window.Encode())
	})
}

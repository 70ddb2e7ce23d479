package readout_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
)

const bandedDocument = `
metrics:
  - {name: bought, kind: conversion, event: buy, window: 3h}
  - {name: revenue, kind: sum, event: buy, value: price, cap: {percentile: 90}, cuped: 2h}
  - {name: rare, kind: count, event: buy, where: 'gift == true'}
  - {name: paged, kind: count, event: buy, where: 'page > "p5"'}
  - {name: own, kind: count, event: buy, where: 'user_id > "u3"'}
  - {name: median, kind: quantile, event: buy, value: price, quantile: 0.5}
  - {name: twice, kind: funnel, steps: [{event: buy}, {event: buy}]}
experiments: [{name: x, AB, %s metrics: {primary: [bought, revenue, rare, paged, own, median, twice]}}]`

// crowd returns rows of some users among enough for three bands. Prices are whole, so
// that sums are the same in any order.
func crowd(random *rand.Rand, users, count int) (rows []shardtest.Row) {
	for i := range count {
		r := shardtest.Row{User: fmt.Sprint("u", random.IntN(users/150)*150), Name: "buy", Time: random.Int64N(48) * hour}
		if i%3 == 0 {
			r.Name, r.Variant = "x", "ab"[len(r.User)%2:][:1]
			r.Variant = pick(random, r.Variant, r.Variant, r.Variant, "a", "b")
		}
		r.Properties = fmt.Sprintf(`{"price":%d,"page":"p%d","country":"c%d"%s}`, random.IntN(100), random.IntN(5000), random.IntN(4),
			pick(random, `,"gift":true`, `,"`+erased+`":1`, "", "", "", "", "", ""))
		rows = append(rows, r)
	}
	return rows
}

func TestBandsGiveTheResultsOfWholeBlocks(t *testing.T) {
	const users = 2*segment.BandUnits + segment.BandUnits/4
	random, folder := rand.New(rand.NewPCG(1, 2)), shardtest.Folder(t.TempDir())
	store, offset := folder.Load(t, new(shard.HandOff)), int64(0)
	defer store.Close()
	add := func(rows []shardtest.Row) {
		for i := range rows {
			offset++
			rows[i].From.Offset = offset
		}
		_, err := store.Apply(offset, shardtest.Arrival, shardtest.Batch(rows, 0, 1))
		check(t, err)
	}
	visits := make([]shardtest.Row, users)
	for i := range visits {
		visits[i] = shardtest.Row{User: fmt.Sprint("u", i), Name: "visit"}
	}
	add(slices.Concat(visits, crowd(random, users, 30_000)))
	step := store.Advance(true)
	folder.Complete(t, store, step.HandOff)
	add(crowd(random, users, 500))

	// Both have the last rows in open blocks. The others are sealed in one of them.
	banded, whole, bands := *store.Advance(false).Snapshot, *step.Snapshot, 0
	banded.Blocks, whole.Blocks, whole.Units = slices.Clone(banded.Blocks), slices.Clone(whole.Blocks), banded.Units
	for i, b := range banded.Blocks {
		if b.ID == "" {
			whole.Blocks = append(whole.Blocks, b)
		} else if bands += len(b.Bands([]string{"price"})); b.Name == "buy" && len(b.Bands([]string{"page"})) != 1 {
			t.Error("a large dictionary is in the bands")
		}
		banded.Blocks[i] = hide(b.Hiding(nil), &banded.Units)
	}
	for i, b := range whole.Blocks {
		whole.Blocks[i] = hide(b, &whole.Units)
	}
	if bands != 5*3 { // visit on one day, buy and x on two
		t.Fatalf("%d bands", bands)
	}
	for _, fields := range []string{"", "activation: {event: buy},", "strata: [country],", "cluster: page,"} {
		q := define(t, fmt.Sprintf(bandedDocument, fields), readout.Options{})
		var got [2][]string
		for i, snapshot := range []*shard.Snapshot{&banded, &whole} {
			check(t, q.Rows(t.Context(), q.On([]*shard.Snapshot{snapshot}), func(rows *readout.Rows) error {
				got[i] = append(got[i], show(rows))
				return nil
			}))
		}
		if !slices.Equal(got[0], got[1]) || len(got[0][0]) < 50_000 {
			t.Errorf("with %q, bands give %.300s, and whole blocks %.300s", fields, got[0], got[1])
		}
	}
}

func TestCountsBeyondSixteenBits(t *testing.T) {
	for _, orders := range []int{127, 128, 65_535, 65_536, 70_001} {
		var p people
		p.add("a", 0, "", make([]float64, orders)...)
		p.add("b", 0, "", 1, 2, 3)
		got := results(t, shop(t, "metrics: {primary: [orders]}"), p.rows).Metrics[0].Variants
		if !is(got[0].Mean, float64(orders)) || !is(got[1].Mean, 3) {
			t.Errorf("%d orders: %s", orders, show(got))
		}
	}
}

package monoid_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/store"
	"github.com/axiomhq/hyperloglog"

	"github.com/splitfold/splitfold/internal/monoid"
)

func TestVarianceSurvivesALargeMean(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	xs := make([]float64, 100_000)
	for i := range xs {
		xs[i] = 1e9 + random.NormFloat64()
	}
	want, _ := oracle(t, monoid.KindMoments, xs)
	got := merge(fold(monoid.KindMoments, xs[:7]), fold(monoid.KindMoments, xs[7:60_000]), fold(monoid.KindMoments, xs[60_000:]))
	if !alike(got.Result(), want, 1e-12) {
		t.Errorf("%v, want %v", got.Result(), want)
	}
}

func TestSumKeepsSmallTermsBesideLargeOnes(t *testing.T) {
	if got := merge(fold(monoid.KindSum, []float64{1e20, 1}), fold(monoid.KindSum, []float64{2, -1e20})).Result(); got != 3.0 {
		t.Errorf("%v, want 3", got)
	}
}

// uniques counts the numbers from one up to another, which may be the lower.
func uniques(from, to int) *monoid.Uniques {
	u := new(monoid.Uniques)
	for i := from; i != to; i += max(-1, min(1, to-from)) {
		u.AddHash(monoid.HashUnique([]byte(strconv.Itoa(i))))
	}
	return u
}

func TestUniquesAreExactThenAccurate(t *testing.T) {
	for _, n := range []int{0, 1, 63, 64, 2047, 2048, 2049, 4096, 4097, 20_000, 300_000} {
		got := uniques(0, n).Count()
		if (n <= 2048 && got != int64(n)) || math.Abs(float64(got)-float64(n)) > 0.025*float64(n) {
			t.Errorf("%d values count as %d", n, got)
		}
		if other := merge(uniques(n-1, n/3-1), uniques(0, n/2), uniques(0, n), uniques(n-1, -1)).Result(); other != got {
			t.Errorf("%d values count as %d, and as %d backwards and with repeats", n, got, other)
		}
	}
}

func TestASparseExportIsTheSketchThatTheLibraryBuilds(t *testing.T) {
	// registers spells a sketch in its dense form.
	registers := func(sketch *hyperloglog.Sketch) []byte {
		dense := hyperloglog.NewNoSparse()
		if err := dense.Merge(sketch); err != nil {
			t.Fatal(err)
		}
		data, _ := dense.MarshalBinary()
		return data
	}
	for seed := range uint64(300) {
		random, want := rand.New(rand.NewPCG(seed, 0)), hyperloglog.New14()
		var u monoid.Uniques
		for range random.IntN(1 << random.IntN(12)) {
			hash := random.Uint64()
			if random.IntN(4) == 0 { // Zeros after the register's bits have a key of another form.
				hash = hash&^(1<<50-1) | random.Uint64()>>(14+random.IntN(51))
			}
			u.AddHash(hash)
			want.InsertHash(hash)
		}
		var got hyperloglog.Sketch
		if err := got.UnmarshalBinary(u.Export()); err != nil || got.Estimate() != want.Estimate() || !bytes.Equal(registers(&got), registers(want)) {
			t.Fatalf("seed %d: %d, want %d: %v", seed, got.Estimate(), want.Estimate(), err)
		}
	}
}

func TestALargeCountIsTheLibrarysEstimate(t *testing.T) {
	random, want := rand.New(rand.NewPCG(1, 2)), hyperloglog.NewNoSparse()
	var u monoid.Uniques
	for n, check := 1, monoid.ExactUniques+1; n < 2_000_000; n++ {
		hash := random.Uint64()
		u.AddHash(hash)
		if want.InsertHash(hash); n == check {
			if check += check / 20; u.Count() != int64(want.Estimate()) {
				t.Fatalf("%d values count as %d, want %d", n, u.Count(), want.Estimate())
			}
		}
	}
}

func TestExportedUniquesMergeInTheirLibrary(t *testing.T) {
	union := hyperloglog.New14()
	for _, span := range [][2]int{{0, 0}, {0, 1500}, {1000, 9000}, {8990, 9100}} {
		var sketch hyperloglog.Sketch
		if err := sketch.UnmarshalBinary(uniques(span[0], span[1]).Export()); err != nil {
			t.Fatal(err)
		}
		if got, n := float64(sketch.Estimate()), float64(span[1]-span[0]); math.Abs(got-n) > 0.025*n {
			t.Errorf("%v values count as %v", n, got)
		}
		if err := union.Merge(&sketch); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := int64(union.Estimate()), uniques(0, 9100).Count(); got != want {
		t.Errorf("the union counts %d, want %d", got, want)
	}
}

func TestExportedQuantilesOpenInTheirLibrary(t *testing.T) {
	q := fold(monoid.KindQuantiles, []float64{-5, 0, 1, 20, 300}).(*monoid.Quantiles)
	sketch, err := ddsketch.DecodeDDSketch(q.Export(), store.DefaultProvider, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range []float64{0, 0.25, 0.5, 1} {
		if got, err := sketch.GetValueAtQuantile(p); err != nil || !alike(got, q.At(p), 1e-12) {
			t.Errorf("quantile %v is %v (%v), want %v", p, got, err, q.At(p))
		}
	}
}

func TestAHashThatFailsTheScreenChangesNothing(t *testing.T) {
	all, skipping, skipped := new(monoid.Uniques), new(monoid.Uniques), 0
	var screen monoid.Screen
	for i := range 600_000 {
		if i%50_000 == 0 {
			screen.Follow(skipping)
		}
		hash := monoid.HashUnique(spell(float64(i)))
		if all.AddHash(hash); screen.Passes(hash) {
			skipping.AddHash(hash)
		} else {
			skipped++
		}
	}
	if skipped < 100_000 || !bytes.Equal(all.Export(), skipping.Export()) {
		t.Errorf("%d were skipped, for %d in place of %d", skipped, skipping.Count(), all.Count())
	}
}

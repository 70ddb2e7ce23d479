package pool_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/splitfold/splitfold/internal/pool"
)

func TestNoTwoLoansShareMemory(t *testing.T) {
	var p pool.Of[int]
	random, lent := rand.New(rand.NewPCG(1, 0)), make([][]int, 16)
	for range 5000 {
		i, n := random.IntN(len(lent)), random.IntN(70)
		if slices.ContainsFunc(lent[i], func(owner int) bool { return owner != i }) {
			t.Fatalf("loan %d holds %v", i, lent[i])
		}
		p.Put(lent[i])
		p.Put(make([]int, random.IntN(70)))
		if lent[i] = p.Get(n); len(lent[i]) != n {
			t.Fatalf("got %d elements for %d", len(lent[i]), n)
		}
		for k := range lent[i] {
			lent[i][k] = i
		}
	}
}

package budget

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestClaimsNeverPassTheLimit(t *testing.T) {
	b := &Budget{Limit: 1000}
	var claimants sync.WaitGroup
	for seed := range uint64(8) {
		claimants.Go(func() {
			dice, claim := rand.New(rand.NewPCG(seed, 0)), Claim{Budget: b}
			defer claim.Release()
			for range 10_000 {
				if claim.Take(dice.Int64N(300)) != nil {
					claim.Release()
				} else if used := b.Used(); used > b.Limit || used < claim.held {
					t.Errorf("%d bytes are used, %d of them by one claim", used, claim.held)
				}
			}
		})
	}
	if claimants.Wait(); b.Used() != 0 {
		t.Errorf("%d bytes stay in use", b.Used())
	}
}

func TestAClaimWaitsBrieflyForItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &Budget{Limit: 100}
		first, second, start := Claim{Budget: b}, Claim{Budget: b}, time.Now()
		if err := errors.Join(first.Await(t.Context(), 40, 0.5), Charge(With(t.Context(), &first), 40)); err != nil {
			t.Fatal(err)
		}
		if err := second.Await(t.Context(), 20, 0.5); !errors.Is(err, ErrSpent) || time.Since(start) != patience {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		time.AfterFunc(patience/2, first.Release)
		if err := second.Await(t.Context(), 20, 0.5); err != nil || b.Used() != 20 {
			t.Errorf("got %v, with %d bytes in use", err, b.Used())
		}
	})
}

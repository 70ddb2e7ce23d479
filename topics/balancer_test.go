package topics

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDealsAreEvenAndStickyAndHeirsInherit(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		count := 1 + random.Int32N(20)
		hands := deal([]hand{{name: "first"}}, count)
		for step := range 30 {
			before, promised := slices.Clone(hands), map[string][]int32{}
			for i, inherits := range heirs(hands, count) {
				promised[hands[i].name] = slices.Concat(hands[i].partitions, inherits)
			}
			gone, leaves := random.IntN(len(hands)), len(hands) > 1 && random.IntN(2) == 0
			if leaves {
				hands = slices.Delete(hands, gone, gone+1)
			} else { // One that was expelled comes back with claims that are out of date.
				hands = append(hands, hand{name: fmt.Sprint(random.Int()), generation: -1, partitions: []int32{random.Int32N(count)}})
			}
			random.Shuffle(len(hands), func(i, j int) { hands[i], hands[j] = hands[j], hands[i] })
			hands = deal(hands, count)
			var all []int32
			for i, h := range hands {
				hands[i].generation, all = 0, append(all, h.partitions...)
				if floor := int(count) / len(hands); len(h.partitions) < floor || len(h.partitions) > floor+1 {
					t.Fatalf("seed %d step %d: uneven: %v", seed, step, hands)
				}
				if !follows(h, before, promised[h.name], leaves) {
					t.Fatalf("seed %d step %d: %v became %v", seed, step, before, hands)
				}
			}
			if slices.Sort(all); len(all) != int(count) || len(slices.Compact(all)) != int(count) {
				t.Fatalf("seed %d step %d: not each partition once: %v", seed, step, hands)
			}
		}
	}
}

// follows reports whether a hand only gained, and what it was promised, when a member left, and only lost when one came.
func follows(h hand, before []hand, promised []int32, left bool) bool {
	old := slices.IndexFunc(before, func(b hand) bool { return b.name == h.name })
	if left {
		return within(before[old].partitions, h.partitions) && within(h.partitions, promised)
	}
	return old < 0 || within(h.partitions, before[old].partitions)
}

func within(some, all []int32) bool {
	return !slices.ContainsFunc(some, func(p int32) bool { return !slices.Contains(all, p) })
}

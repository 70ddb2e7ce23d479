package telemetry

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/splitfold/splitfold/topics"
)

// One message arrives each second, and a reader takes them by fits and starts.
func TestABacklogsAgeIsThatOfItsOldestMessage(t *testing.T) {
	for seed := range uint64(20) {
		dice, start := rand.New(rand.NewPCG(seed, 0)), time.Now()
		var backlog Backlog
		var reached, longest int64
		for end := int64(1); end < 1000; end++ {
			if dice.IntN(1+int(seed*seed)) == 0 {
				reached += dice.Int64N(end - reached + 1)
			}
			partition := topics.Partition{Topic: "t", Reached: reached, End: end, Lag: end - reached}
			got := int64(backlog.Age(start.Add(time.Duration(end)*time.Second), []topics.Partition{partition}).Seconds())
			want := max(0, end-reached-1)
			if longest = max(longest, want); got > want || (got < want && (longest < maxSightings || reached == 0)) || len(backlog.sightings) > maxSightings {
				t.Fatalf("seed %d, %+v: got %d s from %d sightings, want %d", seed, partition, got, len(backlog.sightings), want)
			}
		}
	}
}

package sticky

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/splitfold/splitfold/schemas"
)

func TestADealtTableHoldsTheSameArmsAndTheRestOfEachCap(t *testing.T) {
	const origin = 1 << 50
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		old, log := NewTable(), make([]Proposal, 150)
		for i := range log {
			if log[i] = randomProposal(random); random.IntN(10) == 0 {
				log[i] = Proposal{Unit: user(random.IntN(people)), Erased: 1}
			}
		}
		topic := own(t, random, old, log, 0, len(log))
		topic = append(topic, topic[:len(topic)/2]...) // A stale owner repeats some.

		partitions := 1 + random.IntN(7)
		dealer, dealt := NewDealer(partitions), make([][]Record, partitions)
		next, err := Extract(func(use func(Record) error) (err error) {
			for i := 0; i < len(topic) && err == nil; i++ {
				err = use(topic[i])
			}
			return err
		}, func(r Record) error {
			partition, err := dealer.Deal(r)
			dealt[partition] = append(dealt[partition], r)
			return err
		})
		if err != nil || next != old.Next {
			t.Fatalf("seed %d: position %d, want %d: %v", seed, next, old.Next, err)
		}
		var tables []*Table
		for partition, last := range dealer.Close(origin) {
			if tables = append(tables, recovered(t, append(dealt[partition], last...))); tables[partition].Next != origin {
				t.Fatalf("seed %d: the new position is %d", seed, tables[partition].Next)
			}
		}
		for n := range people {
			unit := user(n)
			home := tables[schemas.ShardOf(unit.ID, partitions)]
			erased, _ := home.erasureOf(unit)
			if want, _ := old.erasureOf(unit); !slices.Equal(home.Held(nil, unit), old.Held(nil, unit)) || erased != want {
				t.Fatalf("seed %d: %s holds %v after %v, want %v after %v", seed, unit.ID, home.Held(nil, unit), erased, old.Held(nil, unit), want)
			}
		}
		for experiment := range uint32(len(isolations)) {
			room := random.Int64N(4)
			if got := roomIn(tables, experiment, old.Account(experiment).Used+room); got != room {
				t.Fatalf("seed %d: the partitions have room for %d, and the cap for %d", seed, got, room)
			}
		}
	}
}

// roomIn returns how many more units the partitions would enrol between them.
func roomIn(tables []*Table, experiment uint32, limit int64) (room int64) {
	for partition, table := range tables {
		allowance := Allowance(limit, partition, len(tables))
		for _, giver := range tables {
			allowance += giver.Account(experiment).Given[int32(partition)]
		}
		room += max(0, new(table.Account(experiment)).Spare(allowance))
	}
	return room
}

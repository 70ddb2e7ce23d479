package sticky

import (
	"slices"
	"testing"
)

func TestARetiredExperimentLosesItsEntriesAndTakesNoMore(t *testing.T) {
	const units, gone, rival, kept = removedAtOnce + 100, 2, 3, 1
	table, offset := NewTable(), int64(0)
	var topic []Record
	judge := func(table *Table, p Proposal) []Record {
		var decoded Proposal
		if err := decoded.Decode(p.Encode()); err != nil {
			t.Fatal(err)
		}
		offset++
		return append(table.Judge(nil, offset, &decoded), table.Position())
	}
	topic = judge(table, Proposal{Unit: Unit{ClusterKind, []byte("Oslo")}, Picks: []Pick{pickOf(gone, 0)}})
	for n := range units {
		topic = append(topic, judge(table, Proposal{Unit: user(n), Picks: []Pick{pickOf(gone, 0), pickOf(kept, 1)}})...)
	}
	stale := slices.Clone(topic[:9])
	topic = append(topic, judge(table, Proposal{Retired: gone})...)

	// A new owner takes over halfway, and the one before the last repeats itself.
	topic = append(topic, stale...)
	table = recovered(t, topic)
	if left := table.Account(gone).Used; left < 101 || left > 110 {
		t.Fatalf("%d entries are left", left)
	}
	for _, n := range []int{50, units - 1} { // One entry has gone, and one has not.
		if verdicts := judge(table, Proposal{Unit: user(n), Picks: []Pick{pickOf(gone, 1)}}); len(verdicts) != 1 {
			t.Errorf("unit %d got a second variant", n)
		}
		verdicts := judge(table, Proposal{Unit: user(n), Picks: []Pick{pickOf(rival, 0)}})
		if topic = append(topic, verdicts...); len(verdicts) != 2 {
			t.Errorf("unit %d is kept from a rival", n)
		}
	}
	extracted := 0
	if _, err := Extract(func(use func(Record) error) (err error) {
		for i := 0; i < len(topic) && err == nil; i++ {
			err = use(topic[i])
		}
		return err
	}, func(Record) error { extracted++; return nil }); err != nil || extracted != units+2 {
		t.Errorf("a backup has %d entries: %v", extracted, err)
	}
	topic = append(topic, judge(table, Proposal{Retired: gone})...)
	for _, table := range []*Table{table, recovered(t, topic)} {
		held := table.Held(table.Held(nil, user(0)), Unit{ClusterKind, []byte("Oslo")})
		if table.Account(gone).Used != 0 || table.Account(kept).Used != units || len(held) != 1 || held[0].Experiment != kept {
			t.Errorf("%d entries are left, %d are kept, and the first units hold %v", table.Account(gone).Used, table.Account(kept).Used, held)
		}
	}
}

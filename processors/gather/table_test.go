package gather

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/storage"

	"github.com/splitfold/splitfold/internal/rollup"
)

func TestLoadsFindTheirEntriesInAnyOrder(t *testing.T) {
	const windows = 12
	shape := &rollup.Shape{Name: "r", Length: 1e6}
	for seed := range uint64(200) {
		db, err := leveldb.Open(storage.NewMemStorage(), nil)
		if err != nil {
			t.Fatal(err)
		}
		random, table := rand.New(rand.NewPCG(seed, 0)), newTable(nil, 0, local{db: db})
		var entries [windows]int
		for range 100 {
			n := random.IntN(windows)
			key := shape.Key(int64(n) * shape.Length)
			if random.IntN(8) == 0 {
				entries[n]++
				p := rollup.Partial{Shape: shape, Resets: map[int]int64{entries[n]: 1}}
				if table.release(); db.Put(fmt.Appendf(nil, "%s/w-%d", key, entries[n]), p.Encode()[0], nil) != nil {
					t.Fatal("writing an entry")
				}
			} else if w, err := table.load(key); err != nil || len(w.entries) != entries[n] || (w.Partial != nil && len(w.Resets) != entries[n]) {
				t.Fatalf("seed %d: %s has %d entries, and loads as %+v: %v", seed, key, entries[n], w, err)
			}
		}
		if table.release(); db.Close() != nil {
			t.Fatal("closing")
		}
	}
}

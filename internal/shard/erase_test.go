package shard_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/splitfold/splitfold/internal/shard"
	st "github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/schemas"
)

func TestWhatAnErasedUserLeavesIsTheSameInAnyShards(t *testing.T) {
	rows := []st.Row{
		{Name: "replayed", Time: 5},
		{Name: "imported while gone", Time: 11, Import: "i1"},
		{Name: "back", Time: 12},
		{Name: "imported when back", Time: 13, Import: "i2"},
	}
	want, apart := []string{"back", "back, alias", "imported when back"}, 0
	for shards := 1; shards <= 4; shards++ {
		if schemas.ShardOf([]byte("ada"), shards) != schemas.ShardOf([]byte("phone"), shards) {
			apart++
		}
		var got []string
		for number := range shards {
			store := st.Folder(t.TempDir()).Load(t, new(shard.HandOff))
			t.Cleanup(store.Close)
			store.Erase(schemas.Erasure{UserID: "ada", Through: 10})
			for offset, r := range rows {
				r.User, r.Anonymous, r.From.Offset = "ada", "phone", int64(offset)
				_, err := store.Apply(int64(offset), st.Arrival, st.Batch([]st.Row{r}, number, shards))
				st.Check(t, err)
			}
			st.Check(t, store.Read(func(s *shard.Snapshot) error {
				for _, b := range s.Blocks {
					got = append(got, fmt.Sprint(b.Name, map[schemas.Filing]string{schemas.Alias: ", alias"}[b.Filing]))
				}
				return nil
			}))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%d shards hold %q, want %q", shards, got, want)
		}
	}
	if apart == 0 {
		t.Error("the two ids always shared a shard, which tests nothing")
	}
}

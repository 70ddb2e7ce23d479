package parquet

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sinks/warehouse"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

// history returns what one Write is given during a backlog, in no order of date.
func history(days int64) (all []warehouse.Rows) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 16 {
		batch := new(schemas.Batch)
		for range 1500 {
			batch.Append(schemas.Event, schemas.ByUser, &schemas.Record{
				ID: fmt.Appendf(nil, "%016x%016x", random.Uint64(), random.Uint64()), UserID: fmt.Append(nil, "user-", random.IntN(1e6)),
				Name: fmt.Append(nil, "event-", random.IntN(5)), Time: random.Int64N(days * chrono.DayMicros),
				Properties: fmt.Appendf(nil, `{"country":"JP","platform":"ios","page":"/p/%d","position":%d}`, random.IntN(5000), random.IntN(50)),
			}, schemas.Position{})
		}
		all = append(all, warehouse.RowsOf(batch, 0, batch.Len(), 0)...)
	}
	return all
}

// BenchmarkBacklog writes and commits 1.2 million events of one shard.
func BenchmarkBacklog(b *testing.B) {
	for _, days := range []int64{1, 365} {
		b.Run(fmt.Sprint(days, "-days"), func(b *testing.B) {
			all, offset := history(days), int64(0)
			for b.Loop() {
				store, err := bucket.OpenStore(b.TempDir(), "")
				tt.Check(b, err)
				w, _, err := (&Destination{Store: store}).Open(b.Context(), warehouse.Feed{})
				tt.Check(b, err)
				for range 50 {
					for i := range all {
						all[i].Offset, offset = offset, offset+1
					}
					_, err = w.Write(b.Context(), all)
					tt.Check(b, err)
				}
				tt.Check(b, w.Commit(b.Context(), nil, warehouse.Position{Offset: offset}))
				w.Close()
			}
		})
	}
}

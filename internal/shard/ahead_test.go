package shard_test

import (
	"context"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
)

// distant takes a second to open a file.
type distant struct {
	shardtest.Folder
	opens *atomic.Int64
}

func (d distant) Open(ctx context.Context, name string) (*os.File, error) {
	d.opens.Add(1)
	time.Sleep(time.Second)
	return d.Folder.Open(ctx, name)
}

func TestALoadWaitsForSeveralFilesAtOnce(t *testing.T) {
	folder := shardtest.Folder(t.TempDir())
	store := folder.Load(t, new(shard.HandOff))
	defer store.Close()
	const days = 30
	var last *shard.HandOff
	for day := range int64(days) {
		row := shardtest.Row{User: "u", Name: "view", Time: day * 24 * time.Hour.Microseconds()}
		row.From.Offset = day
		_, err := store.Apply(day, shardtest.Arrival, shardtest.Batch([]shardtest.Row{row}, 0, 1))
		shardtest.Check(t, err)
		last = store.Advance(true).HandOff
		folder.Complete(t, store, last)
	}
	synctest.Test(t, func(t *testing.T) {
		storage, start := distant{folder, new(atomic.Int64)}, time.Now()
		loaded, err := shard.Load(t.Context(), storage, last.Files, last.Progress, shardtest.Seed)
		shardtest.Check(t, err)
		defer loaded.Close()
		if rows, opens := len(shardtest.Rows(t, loaded)), int(storage.opens.Load()); rows != days || opens != len(last.Files) || time.Since(start) > 5*time.Second {
			t.Errorf("%d rows, after opening %d files %d times in %v", rows, len(last.Files), opens, time.Since(start))
		}
	})
}

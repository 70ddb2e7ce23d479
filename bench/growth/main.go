// Command growth loads a server on the embedded broker without a pause, and prints
// how much disk the broker takes as it goes.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/bench/workload"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
)

// churn has a group for each user, which every event of that user rewrites.
const churn = `rollups: [{name: people, by: [user_id], window: 30d, aggregates: {events: count, pages: uniques(page)}}]`

const users, batch, reports = 2000, 5000, 8

func main() {
	length := flag.Duration("for", 80*time.Second, "how long to send")
	flag.Parse()
	measure.Main(func(ctx context.Context) error {
		return measure.WithBinary(ctx, "", func(dir, binary string) error {
			server := harness.NewServer(harness.Config{Binary: binary, Dir: dir, Flags: []string{"--shards", "2"}})
			err := server.Start(ctx)
			for _, document := range []string{workload.Definitions, churn} {
				if err == nil {
					_, err = server.API.Apply(ctx, []byte(document), false)
				}
			}
			if err == nil {
				err = load(ctx, server, *length)
			}
			return errors.Join(err, server.Kill())
		})
	})
}

func load(ctx context.Context, server *harness.Server, length time.Duration) error {
	shop, start, sent := workload.NewShop(1, users), time.Now(), 0
	fmt.Println("| Seconds | Events sent, MiB | The broker at its largest, MiB | Its tables at their largest, MiB | Longest request, ms |\n|---|---|---|---|---|")
	for report := 1; report <= reports; report++ {
		var all, tables int64
		var longest time.Duration
		for round := 0; time.Since(start) < length*time.Duration(report)/reports; round++ {
			var bodies [2]bytes.Buffer
			for range batch {
				shop.Next(time.Now(), func(kind schemas.Kind, record []byte) { bodies[kind].Write(append(record, '\n')) })
			}
			for kind := range bodies {
				began := time.Now()
				if bodies[kind].Len() == 0 {
					continue
				} else if _, err := server.API.Send(ctx, schemas.Kind(kind), bodies[kind].Bytes()); err != nil {
					return err
				}
				sent, longest = sent+bodies[kind].Len(), max(longest, time.Since(began))
			}
			if round%10 != 0 {
				continue
			}
			// What is still unread must stay, so the load keeps to the pace of the pipeline.
			if err := server.API.Sync(ctx, false); err != nil {
				return err
			}
			whole, compacted := sizes(filepath.Join(server.Data, "kafka"))
			all, tables = max(all, whole), max(tables, compacted)
		}
		fmt.Printf("| %.0f | %d | %d | %d | %d |\n", time.Since(start).Seconds(), sent>>20, all>>20, tables>>20, longest.Milliseconds())
	}
	return nil
}

// sizes passes over files that go while it looks, and the links that guard a compaction.
func sizes(dir string) (all, tables int64) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.Contains(path, "partitions.") {
			return nil //nolint:nilerr // It has just gone.
		}
		if info, err := entry.Info(); err == nil {
			if all += info.Size(); strings.Contains(path, "-table") || strings.Contains(path, ".rollups") {
				tables += info.Size()
			}
		}
		return nil
	})
	return all, tables
}

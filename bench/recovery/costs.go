package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/systemtest/harness"
)

// printCosts gives what each role has spent on the backlog, once the merges that follow it are over.
func (b *bench) printCosts(ctx context.Context) error {
	if err := errors.Join(b.front.API.Sync(ctx, false), measure.Rest(ctx, b.lost.PID()), measure.Rest(ctx, b.heir.PID())); err != nil {
		return err
	}
	each := func(amount int64) float64 { return float64(amount) / float64(b.shop.Events) }
	intake, intakeErr := measure.CPU(b.front.PID())
	var fold time.Duration
	var heap int64
	for _, s := range []*harness.Server{b.lost, b.heir} {
		cpu, cpuErr := measure.CPU(s.PID())
		memory, memoryErr := measure.Memory(s.PID(), "RssAnon")
		if err := errors.Join(intakeErr, cpuErr, memoryErr); err != nil {
			return err
		}
		fold, heap = fold+cpu, heap+memory
	}
	fmt.Printf("  CPU for an event: intake %.2f µs, fold %.2f µs. The heaps of fold: %d MiB\n", each(intake.Microseconds()), each(fold.Microseconds()), heap>>20)
	stored := map[string]int64{}
	for object := range b.s3.Client.ListObjectsIter(ctx, harness.S3Bucket, minio.ListObjectsOptions{Prefix: "bucket/shards/", Recursive: true}) {
		if stored[path.Ext(object.Key)] += object.Size; object.Err != nil {
			return object.Err
		}
	}
	fmt.Printf("  Bytes for an event: segments %.0f, remembered ids %.0f", each(stored[".segment"]), each(stored[".ids"]))
	for _, topic := range []string{b.front.Topics.Events, b.front.Topics.Batches, b.front.Topics.Facts} {
		files, _ := filepath.Glob(filepath.Join(b.dir, "kafka", "logs", topic+"-*", "*.log")) // The pattern is valid.
		var size int64
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				size += info.Size()
			}
		}
		fmt.Printf(", %s %.0f", topic, each(size))
	}
	fmt.Println()
	return b.printCalls(ctx)
}

// printCalls times what the front must ask both owners for.
func (b *bench) printCalls(ctx context.Context) error {
	for _, call := range [][3]string{
		{"a readout", "/v1/experiments/exp-0/results"},
		{"reach", "/v1/reach", `{"where":""}`},
		{"a groupBy", "/druid/v2", `{"queryType":"groupBy","dataSource":"events","intervals":"2000/2100","dimensions":["event","country"],` +
			`"aggregations":[{"type":"count","name":"n"}],"context":{"useCache":false,"populateCache":false}}`},
		{"a user's profile", "/v1/users/user-1"},
	} {
		method, took := http.MethodPost, make([]time.Duration, 21)
		if call[2] == "" {
			method = http.MethodGet
		}
		for i := range took {
			start := time.Now()
			if err := b.front.API.Do(ctx, method, call[1], []byte(call[2]), nil); err != nil {
				return fmt.Errorf("%s: %w", call[0], err)
			}
			took[i] = time.Since(start)
		}
		fmt.Printf("  The median of %s, from a process without shards: %v\n", call[0], measure.Percentile(took, 50).Round(10*time.Microsecond))
	}
	return nil
}

// Command pipeline measures the way from topic to result on Apache Kafka:
// the replay of a backlog beside an empty Goka callback, and then the delay
// from acknowledgement to visibility at half the rate of that replay.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/bench/workload"
	"github.com/splitfold/splitfold/systemtest/harness"
)

type options struct {
	sizes    string
	users    int
	duration time.Duration
	profiles string
}

func main() {
	var o options
	flag.StringVar(&o.sizes, "events", "20000000", "the sizes of the backlogs; the delay is measured after the first")
	flag.IntVar(&o.users, "users", 2_000_000, "the number of users")
	flag.DurationVar(&o.duration, "delay-for", 30*time.Second, "how long to measure the delay; 0 skips that")
	flag.StringVar(&o.profiles, "profiles", "", "a `folder` for CPU and heap profiles of each replay")
	flag.Parse()
	measure.Main(func(ctx context.Context) error {
		return measure.WithKafka(ctx, func(dir, binary string, kafka *harness.Kafka) error { return run(ctx, o, dir, binary, kafka) })
	})
}

func run(ctx context.Context, o options, dir, binary string, kafka *harness.Kafka) error {
	fmt.Printf("Pipeline on %s. Kafka shares the cores.\n", measure.Hardware())
	for i, size := range strings.Split(o.sizes, ",") {
		events, err := strconv.ParseInt(size, 10, 64)
		if err != nil {
			return err
		}
		prefix := fmt.Sprint("bench", i)
		b := &bench{options: o, shop: workload.NewShop(uint64(i), o.users), server: harness.NewServer(harness.Config{
			Binary: binary, Dir: filepath.Join(dir, prefix), Kafka: kafka, Prefix: prefix,
		})}
		if err := errors.Join(b.run(ctx, events, i == 0), b.server.Kill()); err != nil {
			return fmt.Errorf("%w\n%s", err, b.server.Log())
		}
	}
	return nil
}

type bench struct {
	options
	shop   *workload.Shop
	server *harness.Server
}

func (b *bench) run(ctx context.Context, events int64, withDelay bool) error {
	records, err := b.shop.Fill(ctx, b.server, events)
	if err != nil {
		return err
	}
	fmt.Printf("\nA backlog of %d events and %d exposures, in %d records\n", b.shop.Events, b.shop.Exposures, records)
	goka, err := emptyGoka(ctx, b.server, records)
	if err != nil {
		return err
	}
	var queryable time.Duration
	start := time.Now()
	r, err := measure.Replay(ctx, b.server, b.profiles, 8*time.Second, func(ctx context.Context) error {
		err := b.awaitStored(ctx)
		queryable = time.Since(start)
		return err
	})
	if err != nil {
		return err
	}
	if err := b.shop.CheckStored(ctx, b.server); err != nil {
		return err
	}
	rate := func(d time.Duration) float64 { return float64(events) / d.Seconds() }
	fmt.Printf("  empty Goka callback        %9.0f events/s  %5.2f µs of CPU each\n", rate(goka.Wall), measure.MicrosEach(goka.CPU, events))
	fmt.Printf("  queryable                  %9.0f events/s  %.2f of Goka's rate\n", rate(queryable), rate(queryable)/rate(goka.Wall))
	fmt.Printf("  with rollups and Parquet   %9.0f events/s  %.2f of Goka's rate, %.2f µs of CPU each\n",
		rate(r.Wall), rate(r.Wall)/rate(goka.Wall), measure.MicrosEach(r.CPU, events))
	fmt.Printf("  peak memory                %9d MiB resident, of which at most %d MiB not mapped from files\n", r.Peak>>20, r.PeakAnonymous>>20)
	if !withDelay || b.duration == 0 {
		return nil
	}
	d, err := b.delay(ctx, rate(r.Wall)/2)
	if err != nil {
		return err
	}
	delay := func(p int) time.Duration { return measure.Percentile(d.samples, p).Round(time.Millisecond) }
	fmt.Printf("  acknowledged to visible    p50 %v, p99 %v, max %v over %d probes, at %.0f events/s\n",
		delay(50), delay(99), delay(100), len(d.samples), d.rate)
	ratio := 1 / delay(99).Seconds()
	if d.rate < 0.95*rate(r.Wall)/2 {
		ratio = 0 // The load fell short, so the delay shows nothing.
	}
	return measure.Report(measure.Goal{
		Name: "Acknowledgement to visible result, p99 at half load",
		Ours: fmt.Sprintf("%v at %.0f events/s", delay(99), d.rate), Peer: "A limit of 1 s",
		Ratio: ratio, Least: 1,
	})
}

// awaitStored returns once the shards hold as many records as the backlog.
func (b *bench) awaitStored(ctx context.Context) error {
	return measure.Every(ctx, 250*time.Millisecond, func() (bool, error) {
		return b.shop.CheckStored(ctx, b.server) == nil, nil
	})
}

// Command sinks measures how fast each warehouse sink works off a backlog on
// Apache Kafka, beside the pipeline that feeds it and the destination's own bulk load.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/bench/workload"
	"github.com/splitfold/splitfold/systemtest/harness"
)

type bench struct {
	events   int64
	users    int
	profiles string

	dir  string
	shop *workload.Shop
	s3   *harness.S3
	// core runs all but the sinks, and pipeline is how long it took.
	core     *harness.Server
	pipeline time.Duration
}

func main() {
	var b bench
	flag.Int64Var(&b.events, "events", 5_000_000, "the size of the backlog")
	flag.IntVar(&b.users, "users", 2_000_000, "the number of users")
	flag.StringVar(&b.profiles, "profiles", "", "a `folder` for CPU and heap profiles of each sink")
	flag.Parse()
	measure.Main(func(ctx context.Context) error {
		return measure.WithKafka(ctx, func(dir, binary string, kafka *harness.Kafka) error {
			b.dir, b.shop = dir, workload.NewShop(0, b.users)
			b.core = harness.NewServer(harness.Config{Binary: binary, Dir: filepath.Join(dir, "core"), Kafka: kafka})
			return errors.Join(b.run(ctx), b.core.Kill())
		})
	})
}

func (b *bench) run(ctx context.Context) (err error) {
	// It starts first, so that its slow first seconds are over when it is needed.
	if b.s3, err = harness.NewS3(filepath.Join(b.dir, "s3")); err == nil {
		err = b.s3.Start(ctx)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.s3.Kill()) }()
	if _, err := b.shop.Fill(ctx, b.core, b.events); err != nil {
		return err
	}
	fmt.Printf("Sinks on %s. Kafka and the destinations share the cores.\n", measure.Hardware())
	fmt.Printf("A backlog of %d events and %d exposures\n", b.shop.Events, b.shop.Exposures)
	b.core.Flags = []string{"--roles", "api,intake,assignments,fold"}
	start := time.Now()
	if err := b.core.Start(ctx); err != nil {
		return err
	}
	if err := measure.Every(ctx, 100*time.Millisecond, func() (bool, error) { return b.shop.CheckStored(ctx, b.core) == nil, nil }); err != nil {
		return err
	}
	b.pipeline = time.Since(start)
	b.print("the pipeline, until queryable", b.pipeline, "")
	// A restart ends the hand-offs and merges that would run beside the sinks.
	if err := errors.Join(b.core.API.Sync(ctx, false), b.core.Stop(ctx), b.core.Start(ctx), measure.Rest(ctx, b.core.PID())); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{b.inFolder, b.onS3, b.inPostgres} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) print(what string, took time.Duration, rest string, arguments ...any) {
	fmt.Printf("  %-32s %9.0f events/s  %s\n", what, float64(b.events)/took.Seconds(), fmt.Sprintf(rest, arguments...))
}

// warmUp has a destination take the whole backlog once, untimed. Its own bulk load always
// comes after a sink, when its heap has grown and its memory has been touched, which on
// a virtual machine saves up to a third of the time.
func (b *bench) warmUp(ctx context.Context, flags ...string) error {
	return b.withSinks(ctx, "warm-up", flags, func(sinks *harness.Server) error { return sinks.API.Sync(ctx, true) })
}

func (b *bench) withSinks(ctx context.Context, name string, flags []string, use func(*harness.Server) error) (err error) {
	sinks := b.core.Peer(filepath.Join(b.dir, name))
	// With the role api it can be asked to sync, and knows of its own sinks.
	sinks.Env, sinks.Flags = harness.S3Env(), append([]string{"--roles", "api,sinks", "--bucket", sinks.Bucket, "--warehouse", sinks.Warehouse}, flags...)
	if err = sinks.Start(ctx); err == nil {
		err = errors.Join(use(sinks), sinks.Stop(ctx))
	}
	if err = errors.Join(err, sinks.Kill()); err != nil {
		return fmt.Errorf("%w\n%s", err, sinks.Log())
	}
	return nil
}

// drain times a process of sinks, from its launch until all five tables are current.
func (b *bench) drain(ctx context.Context, name string, flags ...string) (took time.Duration, err error) {
	start := time.Now()
	err = b.withSinks(ctx, name, flags, func(sinks *harness.Server) error {
		profiled := measure.Profile(ctx, sinks, b.profiles, name, 3*time.Second)
		err := sinks.API.Sync(ctx, true)
		took = time.Since(start)
		cpu, cpuErr := measure.CPU(sinks.PID())
		peak, peakErr := measure.Memory(sinks.PID(), "VmHWM")
		b.print(name, took, "%.2f times the pipeline, %.2f µs of CPU each, %d MiB",
			b.pipeline.Seconds()/took.Seconds(), float64(cpu.Microseconds())/float64(b.events), peak>>20)
		return errors.Join(err, cpuErr, peakErr, profiled())
	})
	return took, err
}

func (b *bench) wantRows(table string, got int64) error {
	if want := map[string]int64{"events": b.shop.Events, "exposures": b.shop.Exposures}[table]; got != want {
		return fmt.Errorf("%s has %d rows, not %d", table, got, want)
	}
	return nil
}

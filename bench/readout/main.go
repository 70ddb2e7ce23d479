// Command readout measures results over HTTP beside DuckDB, at one size or several, and
// then what a hundred open result pages cost ingestion.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/systemtest/harness"
)

type options struct {
	sizes, dir, profiles   string
	shards, ingest         int
	loadOnly, peer, others bool
}

func main() {
	var o options
	flag.StringVar(&o.sizes, "units", "2000000", "the numbers of units; each comes with ten events")
	flag.IntVar(&o.shards, "shards", 8, "the number of shards")
	flag.IntVar(&o.ingest, "ingest", 2_000_000, "the events to send beside open pages, at the first size; 0 skips that")
	flag.StringVar(&o.dir, "dir", "", "a `folder` in which to keep the data for the next run")
	flag.BoolVar(&o.others, "others", true, "measure groups, days and other kinds of metric too")
	flag.BoolVar(&o.loadOnly, "load-only", false, "only fill that folder")
	flag.BoolVar(&o.peer, "duckdb", true, "measure DuckDB too")
	flag.StringVar(&o.profiles, "profiles", "", "a `folder` for CPU and heap profiles")
	flag.Parse()
	measure.Main(func(ctx context.Context) error {
		return measure.WithBinary(ctx, o.dir, func(dir, binary string) error {
			o.dir = dir
			return run(ctx, o, binary)
		})
	})
}

func run(ctx context.Context, o options, binary string) (err error) {
	fmt.Printf("Readout on %s, with %d shards.\n", measure.Hardware(), o.shards)
	for i, size := range strings.Split(o.sizes, ",") {
		b := &bench{options: o, first: i == 0}
		if b.units, err = strconv.Atoi(size); err != nil {
			return err
		}
		b.dir = filepath.Join(o.dir, fmt.Sprint(size, "-", o.shards))
		b.server = harness.NewServer(harness.Config{Binary: binary, Dir: b.dir, Flags: []string{"--shards", fmt.Sprint(o.shards)}})
		if err := errors.Join(b.run(ctx), b.server.Kill()); err != nil {
			return fmt.Errorf("%w\n%s", err, b.server.Log())
		}
	}
	return nil
}

type bench struct {
	options
	units  int
	first  bool
	server *harness.Server
}

const definitions = `
metrics:
  - {name: bought, kind: conversion, event: purchase, window: 72h}
  - {name: revenue, kind: sum, event: purchase, value: revenue}
  - {name: views, kind: count, event: view}
  - {name: robust, kind: sum, event: purchase, value: revenue, cap: {percentile: 99}, cuped: 7d}
  - {name: p95, kind: quantile, event: purchase, value: revenue, quantile: 0.95}
  - {name: path, kind: funnel, steps: [{event: click}, {event: add_to_cart}, {event: purchase}]}
experiments:
  - {name: exp, variants: [{name: a}, {name: b}], metrics: {primary: [%s]}}`

const compared = "bought, revenue, views"

func (b *bench) define(ctx context.Context, metrics string) error {
	_, err := b.server.API.Apply(ctx, fmt.Appendf(nil, definitions, metrics), false)
	return err
}

func (b *bench) run(ctx context.Context) error {
	if err := b.load(ctx); err != nil || b.loadOnly {
		return err
	}
	if err := b.server.Start(ctx); err != nil {
		return err
	}
	syscall.Sync() // The load leaves pages to be written.
	fmt.Printf("\n%d units and %d events\n", b.units, eventsPerUnit*b.units)
	profiled := measure.Profile(ctx, b.server, b.profiles, fmt.Sprint("readout-", b.units), 2*time.Second)
	results, ours, err := b.time(ctx, compared, "", 3*time.Second)
	if err := errors.Join(err, profiled()); err != nil {
		return err
	}
	if b.peer {
		if err := b.compare(ctx, results, ours); err != nil {
			return err
		}
	}
	for _, other := range [][2]string{{compared, "?by=country"}, {compared, "?daily"}, {"robust"}, {"p95"}, {"path"}} {
		if !b.others {
			break
		}
		if _, _, err := b.time(ctx, other[0], other[1], time.Second); err != nil {
			return err
		}
	}
	if !b.first || b.ingest == 0 {
		return nil
	}
	if err := b.define(ctx, compared); err != nil {
		return err
	}
	return b.starve(ctx)
}

// time prints and returns the median time of a readout, after one to warm up.
func (b *bench) time(ctx context.Context, metrics, query string, atLeast time.Duration) (results *readout.Results, median time.Duration, err error) {
	if err := b.define(ctx, metrics); err != nil {
		return nil, 0, err
	}
	var samples []time.Duration
	for begin := time.Now(); len(samples) < 4 || time.Since(begin) < atLeast; {
		start := time.Now()
		if err := b.server.API.Do(ctx, http.MethodGet, client.ResultsPath("exp")+query, nil, &results); err != nil {
			return nil, 0, err
		}
		samples = append(samples, time.Since(start))
	}
	median = measure.Percentile(samples[1:], 50)
	fmt.Printf("  %-44s %8.1f ms, median of %d\n", metrics+" "+query, milliseconds(median), len(samples)-1)
	return results, median, nil
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

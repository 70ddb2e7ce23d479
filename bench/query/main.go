// Command query times Druid's queries over HTTP, beside DuckDB and ClickHouse on their own tables.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/systemtest/harness"
)

type bench struct {
	dir, only, profiles string
	rounds              int
	server              *harness.Server
}

func main() {
	b := new(bench)
	sizes := flag.String("rows", "20000000", "the sizes of the table")
	events := flag.Int("events", 2_000_000, "the events behind the rollup")
	flag.IntVar(&b.rounds, "rounds", 5, "how often each query is timed, after one run that is not")
	flag.StringVar(&b.dir, "dir", "", "keep the data in this folder, and use what is there")
	flag.StringVar(&b.only, "only", "", "time only the queries whose names hold this")
	flag.StringVar(&b.profiles, "profiles", "", "write our profiles into this folder, and do not time the peers")
	flag.Parse()
	measure.Main(func(ctx context.Context) error {
		return measure.WithBinary(ctx, b.dir, func(dir, binary string) error {
			b.dir = dir
			return b.run(ctx, binary, strings.FieldsFunc(*sizes, func(r rune) bool { return r == ',' }), *events)
		})
	})
}

func (b *bench) run(ctx context.Context, binary string, sizes []string, events int) (err error) {
	b.server = harness.NewServer(harness.Config{Binary: binary, Dir: b.dir, Flags: []string{"--query-cache", "0"}})
	if err := b.server.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.Stop(context.WithoutCancel(ctx))) }()
	fmt.Printf("Queries, on %s. Each time is the median of %d, in milliseconds.\n", measure.Hardware(), b.rounds)
	for _, size := range sizes {
		var rows int
		if _, err := fmt.Sscan(size, &rows); err != nil {
			return fmt.Errorf("-rows: %w", err)
		}
		var loading errgroup.Group
		loading.Go(func() error { return b.loadRows(ctx, "views"+size, rows) })
		loading.Go(func() error {
			return b.loadPeers(ctx, "views"+size, func(dir string) error { return writeForPeers(dir, columnsFor(rows), rows) })
		})
		if err := loading.Wait(); err != nil {
			return err
		}
		if err := b.race(ctx, "views"+size, fmt.Sprintf("%g million rows", float64(rows)/1e6), onRows); err != nil {
			return err
		}
	}
	if events == 0 {
		return nil
	}
	b.rounds *= 10 // These take a millisecond or two.
	fmt.Printf("\nFrom here on, the median of %d.\n", b.rounds)
	if err := b.loadPeers(ctx, "hourly", func(dir string) error { return b.loadRollup(ctx, dir, events) }); err != nil {
		return err
	}
	return b.race(ctx, "hourly", "a rollup", onRollup)
}

// loadPeers has the peers load the files that write makes, unless that has been done.
func (b *bench) loadPeers(ctx context.Context, datasource string, write func(dir string) error) error {
	dir := filepath.Join(b.dir, datasource)
	loaded := filepath.Join(dir, "loaded")
	if exists(loaded) {
		return nil
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700), write(dir)); err != nil {
		return err
	}
	if _, err := python(ctx, "load", dir, nil); err != nil {
		return err
	}
	return os.WriteFile(loaded, nil, 0o600)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Command race gives one job and one backlog in Apache Kafka to Splitfold,
// Apache Flink and Kafka Streams in turn. README.md describes the peers.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/systemtest/harness"
)

type options struct {
	systems      []string
	events, warm int64
	warmFor      time.Duration
	users        int
	// heaps are those among which to search, in MiB.
	heaps      []int
	profiles   string
	profileFor time.Duration
}

func main() {
	o := options{systems: []string{"splitfold", "flink", "streams"}}
	peers := []*peer{
		{name: "flink", title: "Apache Flink", jar: "flink-runtime", goal: 2},
		{name: "streams", title: "Kafka Streams", jar: "kafka-streams", goal: 5},
	}
	flag.Func("systems", "a `list` of those to run (default splitfold,flink,streams)", func(list string) error {
		chosen := strings.Split(list, ",")
		for _, name := range chosen {
			if !slices.Contains(o.systems, name) {
				return fmt.Errorf("%q is not among %s", name, o.systems)
			}
		}
		o.systems = chosen
		return nil
	})
	flag.Int64Var(&o.events, "events", 20_000_000, "the size of the backlog")
	flag.IntVar(&o.users, "users", 2_000_000, "the number of users")
	flag.Int64Var(&o.warm, "warm", 1_000_000, "the size of the backlog that warms the JVMs, the broker's too")
	flag.DurationVar(&o.warmFor, "warm-for", 20*time.Second, "how long a peer repeats that backlog before it is timed")
	flag.IntVar(&peers[0].heap, "flink-heap", 1280, "Flink's heap in `MiB`; the default is what the search found for the default backlog")
	flag.IntVar(&peers[1].heap, "streams-heap", 1280, "likewise for Kafka Streams, in `MiB`")
	flag.Func("search", "a `list` of heaps in MiB, among which to find each peer's smallest with 95% of its rate at the largest", func(list string) error {
		for size := range strings.SplitSeq(list, ",") {
			heap, err := strconv.Atoi(size)
			if err != nil {
				return err
			}
			o.heaps = append(o.heaps, heap)
		}
		slices.Sort(o.heaps)
		return nil
	})
	flag.StringVar(&o.profiles, "profiles", "", "a `folder` for Splitfold's CPU and heap profiles")
	flag.DurationVar(&o.profileFor, "profile-for", 10*time.Second, "the length of the CPU profile, at whose end that of the heap is taken")
	flag.Parse()
	peers = slices.DeleteFunc(peers, func(p *peer) bool { return !slices.Contains(o.systems, p.name) })
	measure.Main(func(ctx context.Context) error {
		return measure.WithKafka(ctx, func(dir, binary string, kafka *harness.Kafka) error {
			return (&race{options: o, dir: dir, binary: binary, kafka: kafka}).run(ctx, peers)
		})
	})
}

type race struct {
	options
	dir, binary string
	kafka       *harness.Kafka
	// Every system works off the small backlog before it is timed on the full one.
	small, full *backlog
}

func (r *race) run(ctx context.Context, peers []*peer) (err error) {
	fmt.Printf("The race on %s. Kafka shares the cores.\n", measure.Hardware())
	if r.small, err = r.fill(ctx, "warm", r.warm, awkward); err != nil {
		return err
	}
	if r.full, err = r.fill(ctx, "race", r.events, nil); err != nil {
		return err
	}
	debug.FreeOSMemory() // That of the oracle, now and not while something is timed.
	fmt.Printf("A backlog of %d events and %d exposures, which make %d rows\n", r.full.shop.Events, r.full.shop.Exposures, len(r.full.want))
	var ours measure.Cost
	racing := slices.Contains(r.systems, "splitfold")
	if racing {
		if _, err := r.small.splitfold(ctx, "", 0); err != nil {
			return err
		}
		if ours, err = r.full.splitfold(ctx, r.profiles, r.profileFor); err != nil {
			return err
		}
		r.print("Splitfold", ours)
	}
	var goals []measure.Goal
	for _, p := range peers {
		if err := p.locate(); err != nil {
			return err
		}
		theirs, err := r.enter(ctx, p)
		if err != nil {
			return fmt.Errorf("%s: %w", p.title, err)
		}
		goals = append(goals, measure.Goal{
			Name: "Pipeline, events a second", Ours: fmt.Sprintf("%.0f", r.rate(ours)), Peer: fmt.Sprintf("%s: %.0f", p.title, r.rate(theirs)),
			Ratio: r.rate(ours) / r.rate(theirs), Least: p.goal,
		}, measure.Goal{
			Name: "Pipeline, peak resident memory", Ours: fmt.Sprintf("%d MiB", ours.Peak>>20), Peer: fmt.Sprintf("%s: %d MiB", p.title, theirs.Peak>>20),
			Ratio: float64(theirs.Peak) / float64(ours.Peak), Least: 2,
		})
	}
	if !racing {
		return nil
	}
	return measure.Report(goals...)
}

// splitfold runs the server with its defaults.
func (b *backlog) splitfold(ctx context.Context, profiles string, profileFor time.Duration) (measure.Cost, error) {
	syscall.Sync() // Nobody pays for writing out what came before.
	c, err := measure.Replay(ctx, b.server, profiles, profileFor, func(ctx context.Context) error {
		return b.await(ctx, b.server.Topics.Rollups)
	})
	if err == nil {
		err = b.audit(ctx, b.server.Topics.Rollups)
	}
	if err == nil && b.plain {
		err = b.checkKept(ctx)
	}
	if err = errors.Join(err, b.server.Kill()); err != nil {
		return c, fmt.Errorf("splitfold: %w\n%s", err, b.server.Log())
	}
	return c, nil
}

// checkKept fails unless the shards and the warehouse hold every event of the shop once.
func (b *backlog) checkKept(ctx context.Context) error {
	_, rows, err := measure.ParquetRows(filepath.Join(b.server.Warehouse, "events"))
	if err == nil && rows != b.shop.Events {
		err = fmt.Errorf("the warehouse holds %d events, not %d", rows, b.shop.Events)
	}
	return errors.Join(err, b.shop.CheckStored(ctx, b.server))
}

func (r *race) rate(c measure.Cost) float64 { return float64(r.events) / c.Wall.Seconds() }

func (r *race) print(name string, c measure.Cost) {
	fmt.Printf("  %-38s %8.0f events/s  %5.2f µs of CPU each, and %4.2f in Kafka  %5d MiB at the peak, %d not mapped from files\n",
		name, r.rate(c), measure.MicrosEach(c.CPU, r.events), measure.MicrosEach(c.Broker, r.events), c.Peak>>20, c.PeakAnonymous>>20)
}

// Command assign measures assignment: evaluation beside GrowthBook's SDK, and known
// units beside an empty handler. With -first it measures the sticky table's memory
// instead, and first assignments beside a bare request and reply over Apache Kafka.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/systemtest/harness"
)

// The experiments sit five to a path.
const experiments, perPath = 100, 5

type bench struct {
	units, rate, rounds int
	duration            time.Duration
	profiles            string
	first               bool
	server              *harness.Server
}

func main() {
	var b bench
	flag.IntVar(&b.units, "units", 1_000_000, "the number of known units")
	flag.IntVar(&b.rate, "rate", 5000, "first assignments a second")
	flag.IntVar(&b.rounds, "rounds", 21, "how often each side of a comparison runs, in turn")
	flag.DurationVar(&b.duration, "for", time.Second, "the length of one round")
	flag.StringVar(&b.profiles, "profiles", "", "a `folder` for CPU profiles of the server")
	flag.BoolVar(&b.first, "first", false, "measure first assignments and memory, which have no goal")
	roles := flag.String("roles", "api,intake,assignments,fold", "the server's roles; with sinks, it also writes each assignment to the warehouse")
	peer := flag.String("peer", "", "run as the empty handler and the echo of this Kafka broker")
	flag.Parse()
	measure.Main(func(ctx context.Context) error {
		if *peer != "" {
			return servePeer(ctx, *peer)
		}
		return b.run(ctx, *roles)
	})
}

func (b *bench) run(ctx context.Context, roles string) error {
	fmt.Printf("Assignment on %s. Kafka and the load share the cores.\n\n", measure.Hardware())
	if b.first {
		reportTableMemory(b.units)
	} else if err := compareEvaluation(ctx); err != nil {
		return err
	}
	return measure.WithKafka(ctx, func(dir, binary string, kafka *harness.Kafka) error {
		b.server = harness.NewServer(harness.Config{Binary: binary, Dir: filepath.Join(dir, "server"), Kafka: kafka, Flags: []string{"--roles", roles}})
		if err := errors.Join(b.serve(ctx), b.server.Kill()); err != nil {
			return fmt.Errorf("%w\n%s", err, b.server.Log())
		}
		return nil
	})
}

func (b *bench) serve(ctx context.Context) error {
	if err := b.server.Start(ctx); err != nil {
		return err
	}
	if _, err := b.server.API.Apply(ctx, definitions(experiments), false); err != nil {
		return err
	}
	if err := b.enrol(ctx); err != nil {
		return err
	}
	peer, err := startPeer(ctx, b.server)
	if err != nil {
		return err
	}
	defer peer.Stop()
	if b.first {
		return b.compareFirst(ctx)
	}
	return b.compareKnown(ctx, peer)
}

// definitions returns experiments with a cohort, whose variants have a config.
func definitions(count int) []byte {
	document := []byte("experiments:\n")
	for i := range count {
		document = fmt.Appendf(document, `- name: experiment-%d
  paths: ["/page-%d/{id}"]
  cohort: country in ["JP", "US", "DE"] and age >= 18
  variants: [{name: control, config: {color: blue}}, {name: treatment, config: {color: green}}]
`, i, i/perPath)
	}
	return document
}

const attributes = `{"country":"JP","age":41,"platform":"ios"}`

// appendCall appends the call of one unit, on the path that it always asks for.
func appendCall(dst []byte, unit int) []byte {
	dst = strconv.AppendInt(append(dst, `{"user_id":"user-`...), int64(unit), 10)
	dst = strconv.AppendInt(append(dst, `","paths":["/page-`...), int64(unit%(experiments/perPath)), 10)
	return append(dst, `/7"],"attributes":`+attributes+`}`...)
}

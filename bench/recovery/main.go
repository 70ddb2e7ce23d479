// Command recovery measures what each role costs, how long results are away when a process that holds half
// the shards is lost, with and without a standby, and whether known units are answered meanwhile.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/bench/workload"
	"github.com/splitfold/splitfold/internal/server"
	"github.com/splitfold/splitfold/systemtest/harness"
)

type bench struct {
	events int64
	users  int

	dir  string
	s3   *harness.S3
	shop *workload.Shop
	// front takes the calls. lost and heir share the shards and the assignments group.
	front, lost, heir *harness.Server
	// known holds the answer of each unit that has been assigned.
	known []string
}

// trickle is the events a second that arrive throughout.
const trickle = 5000

func main() {
	var b bench
	flag.Int64Var(&b.events, "events", 20_000_000, "the number of stored events")
	flag.IntVar(&b.users, "users", 2_000_000, "the number of users")
	flag.Parse()
	measure.Main(func(ctx context.Context) error {
		return measure.WithKafka(ctx, func(dir, binary string, kafka *harness.Kafka) error {
			s3, err := harness.NewS3(filepath.Join(dir, "s3"))
			if err == nil {
				err = s3.Start(ctx)
			}
			if err != nil {
				return err
			}
			in := func(name string) *harness.Server {
				env := append(harness.S3Env(), "SPLITFOLD_BUCKET="+s3.URL("bucket"))
				return harness.NewServer(harness.Config{Binary: binary, Dir: filepath.Join(dir, name), Kafka: kafka, Env: env})
			}
			b.dir, b.s3 = dir, s3
			b.shop, b.front, b.lost, b.heir = workload.NewShop(0, b.users), in("front"), in("lost"), in("heir")
			return errors.Join(b.run(ctx), b.front.Kill(), b.lost.Kill(), b.heir.Kill(), s3.Kill())
		})
	})
}

func (b *bench) run(ctx context.Context) error {
	if _, err := b.shop.Fill(ctx, b.front, b.events); err != nil {
		return err
	}
	b.front.Flags, b.lost.Flags, b.heir.Flags = []string{"--roles", "api,intake"}, []string{"--roles", "fold,assignments"}, []string{"--roles", "fold,assignments"}
	if err := errors.Join(b.front.Start(ctx), b.lost.Start(ctx), b.heir.Start(ctx)); err != nil {
		return err
	}
	if err := errors.Join(b.settle(ctx), b.enrol(ctx)); err != nil {
		return err
	}
	fmt.Printf("Recovery on %s. Kafka and S3 share the cores.\n", measure.Hardware())
	fmt.Printf("%d events and %d users are stored, and %d events arrive each second.\n", b.shop.Events, b.shop.Exposures, trickle)
	if err := b.printCosts(ctx); err != nil {
		return err
	}
	for _, standby := range []bool{false, true} {
		if standby {
			b.heir.Flags = append(b.heir.Flags, "--standby")
			if err := errors.Join(b.heir.Stop(ctx), b.heir.Start(ctx)); err != nil {
				return err
			}
		}
		for _, way := range []struct {
			name string
			end  func() error
		}{{"kill -9", b.lost.Kill}, {"SIGTERM", func() error { return b.lost.Stop(ctx) }}} {
			if err := b.lose(ctx, way.name, standby, way.end); err != nil {
				return err
			}
		}
	}
	return b.settle(ctx)
}

// settle waits until two processes hold the shards, and those hold every record once.
func (b *bench) settle(ctx context.Context) error {
	return harness.Until(ctx, func() error {
		status, err := b.front.API.Status(ctx)
		if err == nil && len(slices.Compact(slices.Sorted(slices.Values(status.Owners)))) != 2 {
			err = errors.New("the shards are moving")
		}
		return errors.Join(err, b.shop.CheckStored(ctx, b.front))
	})
}

func (b *bench) assign(ctx context.Context, unit int) (string, error) {
	var answer struct {
		Assignments map[string]struct{ Variant string }
	}
	err := b.front.API.Do(ctx, http.MethodPost, "/v1/assign", fmt.Appendf(nil, `{"user_id":"known-%d"}`, unit), &answer)
	if err == nil && len(answer.Assignments) != 3 {
		err = errors.New("an experiment is missing")
	}
	return fmt.Sprint(answer), err
}

func (b *bench) enrol(ctx context.Context) error {
	b.known = make([]string, 200)
	for unit := range b.known {
		if err := harness.Until(ctx, func() (err error) {
			b.known[unit], err = b.assign(ctx, unit)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// lose ends a process under load, and starts it again once the other answers for it.
func (b *bench) lose(ctx context.Context, way string, standby bool, end func() error) error {
	if err := errors.Join(b.settle(ctx), b.awaitStandby(ctx, standby)); err != nil {
		return err
	}
	busy, stop := context.WithCancel(ctx)
	var load errgroup.Group
	var known calls
	load.Go(func() error { return b.produce(ctx, busy) })
	load.Go(func() error { return known.repeat(ctx, busy, b) })
	time.Sleep(3 * time.Second)
	from, start := len(b.heir.Log()), time.Now()
	err := end()
	if err == nil {
		err = harness.Until(ctx, func() error {
			_, err := b.front.API.Results(ctx, "exp-0")
			return err
		})
	}
	took := time.Since(start)
	if stop(); errors.Join(err, load.Wait()) != nil {
		return errors.Join(err, load.Wait())
	}
	memory, err := measure.Memory(b.heir.PID(), "RssAnon")
	fmt.Printf("  %-8s standby %-5v results after %5.1f s, with %4.1f s of loading; the heir's heap %d MiB; known units: %d calls, %d failed, the slowest %v\n",
		way, standby, took.Seconds(), loading(b.heir.Log()[from:]).Seconds(), memory>>20, known.made, known.failed, known.slowest.Round(time.Millisecond))
	return errors.Join(err, b.lost.Start(ctx))
}

// awaitStandby waits until the heir has said, since it last took a shard, that it stands by for all the others.
func (b *bench) awaitStandby(ctx context.Context, standby bool) error {
	return harness.Until(ctx, func() error {
		log := b.heir.Log()
		if standby && strings.Count(log[strings.LastIndex(log, "loaded a shard"):], "standing by") < server.DefaultShards/2 {
			return errors.New("the standby is loading")
		}
		return nil
	})
}

// loading adds up the times that a log gives for loading shards. Some run at once.
func loading(log string) (total time.Duration) {
	for line := range strings.Lines(log) {
		if _, text, ok := strings.Cut(line, " took="); ok && strings.Contains(line, "loaded a shard") {
			took, _ := time.ParseDuration(strings.TrimSpace(text)) // The server printed it.
			total += took
		}
	}
	return total
}

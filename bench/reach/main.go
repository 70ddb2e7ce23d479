// Command reach measures exact reach and membership updates beside OpenSearch, or
// with -large alone, beside the time to read its bitmaps from memory.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
)

// A body holds perBody users or updates, and senders of them are under way at once.
const perBody, senders = 5000, 4

// kinds names the queries without a geographic term, and those with one.
var kinds = map[bool]string{false: "without a circle", true: "with a circle"}

type bench struct {
	users, queries, updates int
	profiles                string
	server                  *harness.Server
}

func main() {
	var b bench
	flag.IntVar(&b.users, "users", 8_000_000, "the number of users")
	flag.IntVar(&b.queries, "queries", 200, "how many queries of each kind are timed, after as many that are not")
	flag.IntVar(&b.updates, "updates", 400_000, "how many membership updates are timed")
	flag.StringVar(&b.profiles, "profiles", "", "a `folder` for CPU profiles of the large run")
	large := flag.Bool("large", false, "run alone, on the embedded broker")
	flag.Parse()
	measure.Main(func(ctx context.Context) error {
		fmt.Printf("Reach for %d users, on %s.\n\n", b.users, measure.Hardware())
		run := b.compare
		if *large {
			run = b.large
		}
		return run(ctx)
	})
}

// serve runs a server until use returns.
func (b *bench) serve(ctx context.Context, config harness.Config, use func(context.Context) error) error {
	b.server = harness.NewServer(config)
	err := b.server.Start(ctx)
	if err == nil {
		err = use(ctx)
	}
	if err = errors.Join(err, b.server.Kill()); err != nil {
		return fmt.Errorf("%w\n%s", err, b.server.Log())
	}
	return nil
}

// sendAll posts the bodies of the items up to n. Each body has random numbers of its own.
func sendAll(ctx context.Context, n int, appendItem func(b []byte, random *rand.Rand, item int) []byte, post func(context.Context, []byte) error) error {
	sending, ctx := errgroup.WithContext(ctx)
	sending.SetLimit(senders)
	size := 0
	for first := 0; first < n && ctx.Err() == nil; first += perBody {
		body, random := make([]byte, 0, size+size/16), rand.New(rand.NewPCG(0, uint64(first)))
		for item := first; item < min(n, first+perBody); item++ {
			body = appendItem(body, random, item)
		}
		size = len(body)
		sending.Go(func() error { return post(ctx, body) })
	}
	return sending.Wait()
}

func (b *bench) post(ctx context.Context, body []byte) error {
	receipt, err := b.server.API.Send(ctx, schemas.Profile, body)
	if err == nil && len(receipt.Rejected) > 0 {
		err = errors.New(receipt.Rejected[0].Reason)
	}
	return err
}

// load sends every user to the route, and shows each to see.
func (b *bench) load(ctx context.Context, see func(*person)) error {
	var p person
	err := sendAll(ctx, b.users, func(body []byte, random *rand.Rand, user int) []byte {
		p.draw(random)
		see(&p)
		return p.appendRecord(body, user)
	}, b.post)
	return errors.Join(err, b.server.API.Sync(ctx, false))
}

func timed(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}

func milliseconds(samples []time.Duration, percentile int) float64 {
	return measure.Percentile(samples, percentile).Seconds() * 1000
}

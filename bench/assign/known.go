package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/internal/serving"
)

const connections = 64

// enrol makes the units known, through the batch route, and then restarts the
// server so that it has them only from Kafka.
func (b *bench) enrol(ctx context.Context) error {
	start := time.Now()
	for first := 0; first < b.units; first += serving.MaxBatch {
		body := []byte{'['}
		for unit := first; unit < min(first+serving.MaxBatch, b.units); unit++ {
			body = append(appendCall(body, unit), ',')
		}
		body[len(body)-1] = ']'
		if err := b.server.API.Do(ctx, http.MethodPost, "/v1/assign/batch", body, nil); err != nil {
			return err
		}
	}
	enrolled := time.Since(start)
	if err := b.server.Stop(ctx); err != nil {
		return err
	}
	start = time.Now()
	if err := b.server.Start(ctx); err != nil {
		return err
	}
	resident, err := measure.Memory(b.server.PID(), "VmRSS")
	fmt.Printf("\n%d units, each in %d of %d live experiments\n  pre-assigned at %.0f units/s; a restart takes %v, and then %d MiB are resident\n",
		b.units, perPath, experiments, float64(b.units)/enrolled.Seconds(), time.Since(start).Round(100*time.Millisecond), resident>>20)
	return err
}

func target(url, key string) measure.Target {
	return measure.Target{URL: url, Path: "/v1/assign", Key: key}
}

// call fails unless the answer is 200 and has that many variants.
func call(c *measure.Caller, unit, variants int) error {
	c.Body = appendCall(c.Body[:0], unit)
	answer, err := c.Post()
	if err == nil && bytes.Count(answer, []byte(`variant":`)) != variants {
		err = fmt.Errorf("unit %d got %s", unit, answer)
	}
	return err
}

// saturate calls for random known units as fast as answers come, and returns the rate.
func (b *bench) saturate(ctx context.Context, url, key string, variants int) (float64, error) {
	calls, took, err := target(url, key).Saturate(ctx, connections, b.duration, func(c *measure.Caller) error {
		return call(c, rand.IntN(b.units), variants)
	})
	return float64(calls) / took.Seconds(), err
}

func (b *bench) compareKnown(ctx context.Context, empty *measure.Peer) error {
	key, err := measure.ClientKey(ctx, b.server, "known")
	if err != nil {
		return err
	}
	var ours, theirs []float64
	for range b.rounds {
		profiled := measure.Profile(ctx, b.server, b.profiles, "known", b.duration)
		our, ourErr := b.saturate(ctx, b.server.API.URL, key, perPath)
		ourErr = errors.Join(ourErr, profiled())
		their, theirErr := b.saturate(ctx, empty.URL, key, 0)
		if err := errors.Join(ourErr, theirErr); err != nil {
			return err
		}
		ours, theirs = append(ours, our), append(theirs, their)
	}
	our, their := measure.Percentile(ours, 50), measure.Percentile(theirs, 50)
	return measure.Report(measure.Goal{
		Name: fmt.Sprintf("Assignment of known units to %d experiments, over HTTP", perPath), Ours: fmt.Sprintf("%.0f/s", our),
		Peer: fmt.Sprintf("An empty handler on net/http of %s: %.0f/s", runtime.Version(), their), Ratio: our / their, Least: 0.8,
	})
}

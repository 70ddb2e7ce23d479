package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/systemtest/harness"
)

// The index has a shard for each core. It is loaded with no refreshes and no syncs,
// and then given OpenSearch's own settings again.
const (
	index = `{"settings":{"number_of_shards":%d,"number_of_replicas":0,"refresh_interval":"-1","translog":{"durability":"async","flush_threshold_size":"4gb"}},
"mappings":{"properties":{"age":{"type":"byte"},"married":{"type":"boolean"},"os":{"type":"keyword"},"region":{"type":"keyword"},
"interests":{"type":"keyword"},"location":{"type":"geo_point"}}}}`
	loaded = `{"refresh_interval":null,"translog":{"durability":"request"}}`
)

// least is the goal of every ratio.
const least = 10

type peer struct {
	*harness.OpenSearch
	// name has the version that the node gives.
	name string
}

func (p peer) do(ctx context.Context, method, path string, body []byte, out any) error {
	request, err := http.NewRequestWithContext(ctx, method, p.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(err, fmt.Errorf("OpenSearch answered %s: %.500s", response.Status, answer))
	}
	return json.Unmarshal(answer, &out)
}

func (p peer) bulk(ctx context.Context, body []byte) error {
	var answer struct{ Errors bool }
	err := p.do(ctx, http.MethodPost, "/users/_bulk?filter_path=errors", body, &answer)
	if answer.Errors {
		return errors.New("OpenSearch refused a part of a bulk")
	}
	return err
}

func (p peer) count(ctx context.Context, q query) (int64, error) {
	var answer struct{ Count int64 }
	err := p.do(ctx, http.MethodPost, "/users/_count", []byte(`{"query":`+q.dsl+`}`), &answer)
	return answer.Count, err
}

func (p peer) refresh(ctx context.Context) error {
	return p.do(ctx, http.MethodPost, "/users/_refresh", nil, nil)
}

// load leaves each shard as one segment, which is where OpenSearch is fastest.
func (p peer) load(ctx context.Context, users int) error {
	if err := p.do(ctx, http.MethodPut, "/users", fmt.Appendf(nil, index, runtime.NumCPU()), nil); err != nil {
		return err
	}
	var who person
	if err := sendAll(ctx, users, func(body []byte, random *rand.Rand, user int) []byte {
		who.draw(random)
		return who.appendDocument(body, user)
	}, p.bulk); err != nil {
		return err
	}
	return errors.Join(p.refresh(ctx), p.do(ctx, http.MethodPost, "/users/_forcemerge?max_num_segments=1", nil, nil),
		p.do(ctx, http.MethodPut, "/users/_settings", []byte(loaded), nil), p.refresh(ctx))
}

func (b *bench) compare(ctx context.Context) error {
	home, err := os.MkdirTemp("", "splitfold-bench-peer-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	if err := os.Chmod(home, 0o755); err != nil {
		return err
	}
	node, err := harness.StartOpenSearch(ctx, home, "4g")
	if err != nil {
		return err
	}
	defer node.Kill() //nolint:errcheck // A crash has shown by then.
	p := peer{OpenSearch: node}
	var about struct{ Version struct{ Number string } }
	if err := p.do(ctx, http.MethodGet, "/", nil, &about); err != nil {
		return err
	}
	p.name = "OpenSearch " + about.Version.Number
	return measure.WithKafka(ctx, func(dir, binary string, kafka *harness.Kafka) error {
		return b.serve(ctx, harness.Config{Binary: binary, Dir: filepath.Join(dir, "server"), Kafka: kafka}, func(ctx context.Context) error {
			ours, ourErr := timed(func() error { return b.load(ctx, func(*person) {}) })
			theirs, theirErr := timed(func() error { return p.load(ctx, b.users) })
			if err := errors.Join(ourErr, theirErr); err != nil {
				return err
			}
			fmt.Printf("Loading: Splitfold %.0f s, OpenSearch %.0f s with its merge.\n", ours.Seconds(), theirs.Seconds())
			syscall.Sync() // The loads leave pages to be written.
			return errors.Join(b.compareQueries(ctx, p), b.compareUpdates(ctx, p), b.freshness(ctx))
		})
	})
}

// ask puts queries to one side and then to the other, and returns their times. The counts must
// agree. OpenSearch rounds places otherwise, so a few users on a circle's edge may differ.
func (b *bench) ask(ctx context.Context, p peer, queries []query) (ours, theirs []time.Duration, _ error) {
	counts := make([]int64, len(queries))
	for i, q := range queries {
		start := time.Now()
		result, err := b.server.API.Reach(ctx, q.where, "")
		if err != nil {
			return nil, nil, err
		}
		ours, counts[i] = append(ours, time.Since(start)), result.Count
	}
	for i, q := range queries {
		start := time.Now()
		count, err := p.count(ctx, q)
		if theirs = append(theirs, time.Since(start)); err != nil {
			return nil, nil, err
		} else if count != counts[i] && (!strings.Contains(q.where, "within") || math.Abs(float64(count-counts[i])) > 3) {
			return nil, nil, fmt.Errorf("%s: Splitfold counts %d, and OpenSearch %d", q.where, counts[i], count)
		}
	}
	return ours, theirs, nil
}

func (b *bench) compareQueries(ctx context.Context, p peer) error {
	var goals []measure.Goal
	random := rand.New(rand.NewPCG(1, 2))
	for _, geographic := range []bool{false, true} {
		queries := make([]query, 2*b.queries)
		for i := range queries {
			queries[i] = newQuery(random, geographic)
		}
		ours, theirs, err := b.ask(ctx, p, queries)
		if err != nil {
			return err
		}
		ours, theirs = ours[b.queries:], theirs[b.queries:]
		fmt.Printf("Queries %s, at p99: Splitfold %.2f ms, OpenSearch %.2f ms.\n", kinds[geographic], milliseconds(ours, 99), milliseconds(theirs, 99))
		our, their := milliseconds(ours, 50), milliseconds(theirs, 50)
		goals = append(goals, measure.Goal{
			Name: fmt.Sprintf("Reach %s, among %g million users", kinds[geographic], float64(b.users)/1e6),
			Ours: fmt.Sprintf("%.2f ms", our), Peer: fmt.Sprintf("%s: %.2f ms", p.name, their), Ratio: their / our, Least: least,
		})
	}
	return measure.Report(goals...)
}

// compareUpdates adds scattered users to two audiences, and takes others out of two. Both sides
// are timed until all is durable and queryable, after a fifth as many updates to warm up.
func (b *bench) compareUpdates(ctx context.Context, p peer) error {
	var ours, theirs time.Duration
	for round, n := range []int{b.updates / 5, b.updates} {
		user := func(item int) int { return (round*b.updates + item) * 1_000_003 % b.users } // A prime, so that no user comes twice.
		var ourErr, theirErr error
		ours, ourErr = timed(func() error {
			return errors.Join(sendAll(ctx, n, func(body []byte, _ *rand.Rand, item int) []byte {
				verb := [...]string{`","remove":["a`, `","add":["a`}[item%4/2]
				return append(number(number(body, `{"user_id":"u`, user(item)), verb, item%4), "\"]}\n"...)
			}, b.post), b.server.API.Sync(ctx, false))
		})
		theirs, theirErr = timed(func() error {
			return errors.Join(sendAll(ctx, n, func(body []byte, _ *rand.Rand, item int) []byte {
				body = number(number(body, `{"update":{"_id":"u`, user(item)), "\"}}\n"+`{"doc":{"a`, item%4)
				return append(body, [...]string{"\":null}}\n", "\":true}}\n"}[item%4/2]...)
			}, p.bulk), p.refresh(ctx))
		})
		if err := errors.Join(ourErr, theirErr); err != nil {
			return err
		}
	}
	if _, _, err := b.ask(ctx, p, []query{audience(0), audience(1), audience(2), audience(3)}); err != nil {
		return err
	}
	return measure.Report(measure.Goal{
		Name: "Audience updates, until durable and queryable", Ours: fmt.Sprintf("%.0f/s", float64(b.updates)/ours.Seconds()),
		Peer: fmt.Sprintf("%s: %.0f/s", p.name, float64(b.updates)/theirs.Seconds()), Ratio: theirs.Seconds() / ours.Seconds(), Least: least,
	})
}

// freshness times single records, from their request until reach counts them.
func (b *bench) freshness(ctx context.Context) error {
	var delays []time.Duration
	for sent := range int64(40) {
		start := time.Now()
		if err := b.post(ctx, fmt.Appendf(nil, `{"user_id":"u%d","set":{"fresh":true}}`, sent)); err != nil {
			return err
		}
		if err := measure.Every(ctx, time.Millisecond, func() (bool, error) {
			result, err := b.server.API.Reach(ctx, "fresh", "")
			return result.Count > sent, err
		}); err != nil {
			return err
		}
		delays = append(delays, time.Since(start))
	}
	fmt.Printf("From sending a record to its showing in reach: median %.0f ms, longest %.0f ms.\n", milliseconds(delays, 50), milliseconds(delays, 100))
	return nil
}

package druid_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
)

var seeds = flag.Int("seeds", 3, "how many random data sets to query")

// world is the rows that some shards have been sent.
type world struct {
	drawer
	*shards
	events    []row
	exposures []shardtest.Row
	engine    *query.Engine
	queries   []*drawn
	answers   []any
}

// grow sends events and exposures at whole minutes, so that many share a time.
func (w *world) grow(count int) {
	var rows []shardtest.Row
	for range count {
		at := begin.Add(time.Duration(w.IntN(days*24*60)) * time.Minute)
		r := shardtest.Row{User: fmt.Sprint("u", w.IntN(300)), Time: at.UnixMicro()}
		if w.IntN(12) == 0 {
			r.Name, r.Variant = fmt.Sprint("e", w.IntN(3)), oneOf(w.Rand, "A", "a", "B")
			w.exposures = append(w.exposures, r)
		} else {
			properties := w.properties()
			r.Name, r.Properties, r.Anonymous = oneOf(w.Rand, "view", "view", "view", "buy"), string(encode(w.t, properties)), oneOf(w.Rand, "", "a1", "a2")
			properties["event"], properties["user_id"], properties["__time"] = r.Name, r.User, float64(at.UnixMilli())
			w.events = append(w.events, properties)
		}
		rows = append(rows, r)
	}
	w.add(rows)
}

func (w *world) attributed() (events []event) {
	first := map[[2]string]shardtest.Row{}
	for _, x := range w.exposures {
		if known, ok := first[[2]string{x.User, x.Name}]; !ok || x.Time < known.Time || (x.Time == known.Time && x.Variant < known.Variant) {
			first[[2]string{x.User, x.Name}] = x
		}
	}
	for _, r := range w.events {
		var arms event
		for _, experiment := range []string{"e0", "e1", "e2"} {
			if x, ok := first[[2]string{r["user_id"].(string), experiment}]; ok && float64(x.Time/1000) <= r["__time"].(float64) {
				arm := maps.Clone(r)
				arm["experiment"], arm["variant"], arms = experiment, x.Variant, append(arms, arm)
			}
		}
		if arms == nil {
			arms = event{r}
		}
		events = append(events, arms)
	}
	return events
}

// draw asks old queries again of new rows, so that a stale cache would show.
func (w *world) draw() {
	for w.queries = slices.Clone(w.queries[len(w.queries)/2:]); len(w.queries) < 16; {
		w.queries = append(w.queries, drawer{w.Rand, w.IntN(3) == 0}.query())
	}
	events := w.attributed()
	for w.answers = nil; len(w.answers) < len(w.queries); {
		w.answers = append(w.answers, w.queries[len(w.answers)].answer(events))
	}
}

func (w *world) compare(when string) {
	for i, q := range w.queries {
		source, body := w.datasource(), encode(w.t, q.spec)
		if i%2 == 1 { // As if each shard were in a process of its own.
			var parts []query.Source
			for number := range w.stores {
				parts = append(parts, (&shards{stores: w.stores[number : number+1]}).datasource().Source)
			}
			source = spread(w.engine, druid.Schema{}, body, parts...)
		}
		got, err := ask(w.t.Context(), w.engine, source, body)
		if d := difference("", got, w.answers[i]); err != nil || d != "" {
			w.t.Fatalf("%s: %v %s\n%s", when, err, d, encode(w.t, q.spec))
		}
	}
}

func TestRandomQueriesAgreeWithTheOracle(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := &world{drawer: drawer{Rand: rand.New(rand.NewPCG(seed, 5))}, shards: newShards(t, 1+int(seed%3)), engine: newEngine()}
			merges := 0
			for round := range 4 {
				w.grow(3000)
				w.draw()
				w.compare("with open rows")
				for _, store := range w.stores {
					w.handOff(store, func() { w.compare("during a hand-off") })
				}
				if w.compare("after a hand-off"); round > 1 {
					merges += w.compact(oneOf(w.Rand, w.stores...), func() { w.compare("during a compaction") })
					w.compare("after a compaction")
				}
			}
			if merges == 0 {
				t.Error("nothing was compacted")
			}
		})
	}
}

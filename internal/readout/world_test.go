package readout_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/schemas"
)

const (
	hour = 3600e6
	day  = 24 * hour
	// erased is a property of the rows that are stored, but hidden.
	erased = "erased"
)

var check = shardtest.Check

// store spreads rows over shards, hands some of them off, and returns snapshots
// that last for the test, with their blocks shuffled.
func store(t *testing.T, random *rand.Rand, rows []shardtest.Row) (snapshots []*shard.Snapshot) {
	t.Helper()
	for i := range rows {
		rows[i].From.Offset = int64(i)
	}
	folder, shards := shardtest.Folder(t.TempDir()), 1+random.IntN(3)
	for number := range shards {
		store := folder.Load(t, new(shard.HandOff))
		t.Cleanup(store.Close)
		for batch := range slices.Chunk(rows, 1+len(rows)/(1+random.IntN(3))) {
			_, err := store.Apply(batch[0].From.Offset, shardtest.Arrival, shardtest.Batch(batch, number, shards))
			if check(t, err); random.IntN(2) == 0 {
				folder.Complete(t, store, store.Advance(true).HandOff)
			}
		}
		snapshot := *store.Advance(false).Snapshot
		snapshot.Blocks = slices.Clone(snapshot.Blocks)
		for i, b := range snapshot.Blocks {
			snapshot.Blocks[i] = hide(b, &snapshot.Units)
		}
		random.Shuffle(len(snapshot.Blocks), func(i, j int) { snapshot.Blocks[i], snapshot.Blocks[j] = snapshot.Blocks[j], snapshot.Blocks[i] })
		snapshots = append(snapshots, &snapshot)
	}
	return snapshots
}

func hide(b *segment.Block, units *segment.Units) *segment.Block {
	var rows []uint32
	marks := b.Dim(erased, units)
	for row := range b.Len() {
		if marks.Value(marks.Codes.At(row)).Num == 1 {
			rows = append(rows, uint32(row))
		}
	}
	return b.Hiding(rows)
}

// remote passes the query, each request and each answer through bytes.
func remote(t *testing.T, q *readout.Query, snapshots []*shard.Snapshot) readout.Shards {
	copyJSON := func(to, from any) {
		text, err := json.Marshal(from)
		check(t, err)
		check(t, json.Unmarshal(text, to))
	}
	far := new(readout.Query)
	copyJSON(far, q)
	shards := far.On(snapshots)
	return func(ctx context.Context, request *readout.Request, use func(*readout.Answer) error) error {
		sent := new(readout.Request)
		copyJSON(sent, request)
		var wire bytes.Buffer
		encoder, decoder := gob.NewEncoder(&wire), gob.NewDecoder(&wire)
		return shards(ctx, sent, func(answer *readout.Answer) error {
			if err := encoder.Encode(answer); err != nil {
				return err
			}
			answer = new(readout.Answer)
			if err := decoder.Decode(answer); err != nil {
				return err
			}
			return use(answer)
		})
	}
}

// define returns the query of the experiment x in a document.
func define(t *testing.T, document string, options readout.Options) *readout.Query {
	t.Helper()
	q, err := readout.NewQuery(catalogOf(t, document), "x", options, 100*day)
	check(t, err)
	return q
}

func results(t *testing.T, q *readout.Query, rows []shardtest.Row) *readout.Results {
	t.Helper()
	r, err := q.Results(t.Context(), remote(t, q, store(t, rand.New(rand.NewPCG(uint64(len(rows)), 0)), rows)))
	check(t, err)
	checkReasons(t, r)
	return r
}

// checkReasons demands valid JSON, in which every null stands beside a reason.
func checkReasons(t *testing.T, r *readout.Results) {
	t.Helper()
	_, err := json.Marshal(r)
	check(t, err)
	analyses := []readout.Analysis{r.Analysis}
	for _, group := range r.Groups {
		analyses = append(analyses, group.Analysis)
	}
	for _, a := range analyses {
		parts := []any{a.SRM}
		for _, m := range a.Metrics {
			for _, v := range m.Variants {
				parts = append(parts, v)
			}
		}
		for _, part := range parts {
			if text := show(part); strings.Contains(text, "null") != strings.Contains(text, `"reason"`) {
				t.Fatal(text)
			}
		}
	}
}

func show(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// is reports whether a figure has a value, or is null where that is not finite.
func is(figure *float64, want float64) bool {
	if figure == nil {
		return math.IsNaN(want) || math.IsInf(want, 0)
	}
	return math.Abs(*figure-want) <= 1e-10*(1+math.Abs(want))
}

// people builds rows one unit at a time.
type people struct{ rows []shardtest.Row }

// add exposes a new unit, which at once buys at each of the prices.
func (p *people) add(variant string, time int64, properties string, prices ...float64) {
	user := fmt.Sprint("u", len(p.rows))
	p.rows = append(p.rows, shardtest.Row{User: user, Name: "x", Variant: variant, Time: time, Properties: properties})
	for _, price := range prices {
		p.rows = append(p.rows, shardtest.Row{User: user, Name: "buy", Time: time, Properties: fmt.Sprintf(`{"price":%v}`, price)})
	}
}

// apply takes a document in which AB stands for the variants a and b.
func apply(document string) (*catalog.Catalog, error) {
	d, err := schemas.ParseDefinitions([]byte(strings.ReplaceAll(document, "AB", "variants: [{name: a}, {name: b}]")))
	if err != nil {
		return nil, err
	}
	journal := catalog.NewJournal()
	changes, err := catalog.Apply(d, shardtest.Arrival)(journal.Current())
	if err == nil {
		err = journal.Add(&catalog.Revision{Format: catalog.RevisionFormat, Number: 1, Time: shardtest.Arrival, Changes: changes})
	}
	return journal.Current(), err
}

func catalogOf(t *testing.T, document string) *catalog.Catalog {
	t.Helper()
	c, err := apply(document)
	check(t, err)
	return c
}

package druid_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/instant"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/internal/value"
)

func readShared(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../../shared/" + path)
	if os.IsNotExist(err) {
		t.Skip("the reference data is not in ../shared")
	}
	check(t, err)
	return data
}

type edit struct {
	json   []byte
	time   int64
	user   string
	names  []string
	values []value.Value
}

func wikipedia(t *testing.T) (edits []edit) {
	unpacked, err := gzip.NewReader(bytes.NewReader(readShared(t, "data/wikiticker-2015-09-12-sampled.json.gz")))
	check(t, err)
	text, err := io.ReadAll(unpacked)
	check(t, err)
	for line := range bytes.Lines(text) {
		e := edit{json: bytes.TrimSpace(line)}
		for it := jsonscan.Open(line, 0); it.Next(); {
			e.names, e.values = append(e.names, string(jsonscan.Unquote(it.Key))), append(e.values, value.FromJSON(it.Value))
		}
		e.user = e.values[slices.Index(e.names, "user")].Text
		e.time, err = instant.Parse([]byte(e.values[0].Text))
		check(t, err)
		edits = append(edits, e)
	}
	return edits
}

func runCases(t *testing.T, source *druid.Datasource) {
	t.Helper()
	var cases []struct {
		Name     string
		Query    json.RawMessage
		Expected any
	}
	check(t, json.Unmarshal(readShared(t, "druid/cases.json"), &cases))
	engine := newEngine()
	for _, c := range slices.Concat(cases, cases) { // The second time from the cache.
		got, err := ask(t.Context(), engine, source, c.Query)
		if d := difference("", got, c.Expected); err != nil || d != "" {
			t.Errorf("%s: %v %s", c.Name, err, d)
		}
		if tables, ok := source.Source.(query.Tables); ok && len(tables) > 1 {
			got, err := ask(t.Context(), engine, spread(engine, source.Schema, c.Query, tables[:1], tables[1:len(tables)/2], tables[len(tables)/2:]), c.Query)
			if d := difference("", got, c.Expected); err != nil || d != "" {
				t.Errorf("%s, in three processes: %v %s", c.Name, err, d)
			}
		}
	}
}

func TestReferenceCasesHoldHoweverTheRowsAreCut(t *testing.T) {
	edits := wikipedia(t)
	spec, err := druid.ParseSpec(readShared(t, "druid/wikipedia-spec.json"))
	check(t, err)
	shuffled := slices.Clone(edits)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(edits), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })

	for name, cut := range map[string]struct {
		edits []edit
		rows  int
	}{"one segment": {edits, len(edits)}, "segments by time": {edits, 3000}, "overlapping segments": {shuffled, 7001}, "tiny segments": {shuffled, 300}} {
		t.Run(name, func(t *testing.T) {
			var tables query.Tables
			indexer := collect(spec, &tables)
			for part := range slices.Chunk(cut.edits, cut.rows) {
				for _, e := range part {
					check(t, indexer.Add(e.time, e.names, e.values))
				}
				check(t, indexer.Flush())
			}
			runCases(t, &druid.Datasource{Source: tables, Schema: indexer.Schema()})
		})
	}
	for _, count := range []int{1, 5} {
		t.Run(fmt.Sprint("events in ", count, " shards"), func(t *testing.T) {
			s := newShards(t, count)
			for part := range slices.Chunk(shuffled, 9000) {
				for _, store := range s.stores {
					s.handOff(store, func() {})
				}
				var rows []shardtest.Row
				for _, e := range part {
					rows = append(rows, shardtest.Row{User: e.user, Name: fmt.Sprint("edit", len(e.user)%2), Time: e.time, Properties: string(e.json)})
				}
				s.add(rows)
			}
			runCases(t, s.datasource())
			if s.compact(s.stores[0], func() {}) == 0 {
				t.Fatal("nothing was compacted")
			}
			runCases(t, s.datasource())
		})
	}
}

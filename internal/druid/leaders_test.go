package druid_test

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/value"
)

func TestTopNOfManyValuesIsExact(t *testing.T) {
	var tables query.Tables
	indexer, random := collect(druid.DefaultSpec(), &tables), rand.New(rand.NewPCG(1, 1))
	for part := range 2 {
		for user := range 210_000 {
			id := value.OfString(fmt.Sprint("u", user+part*50_000))
			if user%7000 == 0 {
				id = []value.Value{{}, value.OfList([]value.Value{id, value.OfString("u3")}), value.OfNumber(7)}[user/7000%3]
			}
			// Some who lead in one segment lose it all in the other.
			spend := math.Round(math.Exp(2*random.NormFloat64())) * float64(1-2*(random.IntN(4)/3))
			check(t, indexer.Add(0, []string{"user", "spend"}, []value.Value{id, value.OfNumber(spend)}))
		}
		check(t, indexer.Flush())
	}
	source := &druid.Datasource{Source: tables}
	const shared = `"dataSource":"d","intervals":"1970/1971","aggregations":[{"type":"count","name":"n"},{"type":"doubleSum","name":"s","fieldName":"spend"}]`
	// Counts tie, which leaves nothing proven. Spend is answered even where its groups are too many to hold.
	for metric, limit := range map[string]int{"s": 10_000, "n": 1 << 20} {
		engine := newEngine()
		want, err := ask(t.Context(), engine, source, fmt.Appendf(nil,
			`{"queryType":"groupBy","dimensions":["user"],"limitSpec":{"limit":20,"columns":[{"dimension":%q,"direction":"descending"}]},%s}`, metric, shared))
		check(t, err)
		engine.Groups = limit
		top := fmt.Appendf(nil, `{"queryType":"topN","dimension":"user","threshold":20,"metric":%q,%s}`, metric, shared)
		for where, source := range map[string]*druid.Datasource{"one process": source, "two": spread(engine, druid.Schema{}, top, tables[:1], tables[1:])} {
			got, err := ask(t.Context(), engine, source, top)
			if check(t, err); bare(got) != bare(want) {
				t.Errorf("by %s in %s: got %s, want %s", metric, where, bare(got), bare(want))
			}
		}
	}
}

func TestDistinctCountsOfALargeDictionaryAreThoseOfSmallOnes(t *testing.T) {
	var answers []string
	for _, rows := range []int{60_000, 2000} {
		var tables query.Tables
		indexer := collect(druid.DefaultSpec(), &tables)
		for i := range 60_000 {
			user := value.OfString(fmt.Sprint("u", i%20_000))
			if i%100 == 0 {
				user = []value.Value{{}, value.OfList([]value.Value{user, value.OfNumber(float64(i))})}[i/100%2]
			}
			check(t, indexer.Add(int64(i/30_000)*86400e6, []string{"user", "size"}, []value.Value{user, value.OfInt(int64(bits.Len(uint(i%29_000)) / 4))}))
			if (i+1)%rows == 0 {
				check(t, indexer.Flush())
			}
		}
		got, err := ask(t.Context(), newEngine(), &druid.Datasource{Source: tables}, []byte(`{"queryType":"groupBy","dataSource":"d","intervals":"1970/1971",
			"granularity":"day","dimensions":["size"],"aggregations":[{"type":"hyperUnique","name":"n","fieldName":"user"}]}`))
		check(t, err)
		answers = append(answers, bare(got))
	}
	if answers[0] != answers[1] {
		t.Errorf("one segment gives %s, and many %s", answers[0], answers[1])
	}
}

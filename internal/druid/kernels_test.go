package druid_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/value"
)

// One worker reads both segments, and keeps its arrays from the first.
func TestASumWithMissingValuesFollowsOneWithMoreGroups(t *testing.T) {
	complete := index(t, druid.DefaultSpec(), linesOf(40, `{"t":"2022-03-01","user":"u%d","x":1}`))
	gaps := index(t, druid.DefaultSpec(), strings.Repeat(`{"t":"2022-03-02","user":"u1","x":5}`+"\n"+`{"t":"2022-03-02","user":"u2"}`+"\n", 2))
	source := &druid.Datasource{Source: append(complete.Source.(query.Tables), gaps.Source.(query.Tables)...)}
	got, err := ask(t.Context(), newEngine(), source, whole(topOf("user", `"s"`)+`,"threshold":1,"aggregations":[{"type":"longSum","name":"s","fieldName":"x"}]`))
	if check(t, err); bare(got) != "s:11 user:u1" {
		t.Errorf("got %s", bare(got))
	}
}

func TestRangesOfEveryWidthAgreeWithAPlainCount(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, top := range []int{100, 254, 30_000, 65_534, 1 << 20, 1<<32 - 3} {
		var tables query.Tables
		indexer, numbers := collect(druid.DefaultSpec(), &tables), make([]int, 5000+random.IntN(64))
		// Codes are tested by halves of their width, so many values are near the middle or an end.
		draw := func() int { return min(top, max(0, oneOf(random, 0, top/2, top, random.IntN(top))+random.IntN(7)-3)) }
		for i := range numbers {
			numbers[i] = draw()
			check(t, indexer.Add(int64(i), []string{"x"}, []value.Value{value.OfInt(int64(numbers[i]))}))
		}
		check(t, indexer.Add(0, nil, nil))
		check(t, indexer.Flush())
		for range 30 {
			a, b := draw(), draw()
			low, high, count, sum := min(a, b), max(a, b), 0, 0
			for _, x := range numbers {
				if x >= low && x <= high {
					count, sum = count+1, sum+x
				}
			}
			got, err := ask(t.Context(), newEngine(), &druid.Datasource{Source: tables}, fmt.Appendf(nil, `{"queryType":"timeseries","dataSource":"d","intervals":"1970/1971",
				"aggregations":[{"type":"filtered","filter":%[1]s,"aggregator":{"type":"count","name":"n"}},
				{"type":"filtered","filter":%[1]s,"aggregator":{"type":"longSum","name":"s","fieldName":"x"}}]}`,
				fmt.Sprintf(`{"type":"range","column":"x","matchValueType":"LONG","lower":%d,"upper":%d}`, low, high)))
			check(t, err)
			if result := got.([]any)[0].(object)["result"].(object); result["n"] != float64(count) || (count > 0 && result["s"] != float64(sum)) {
				t.Fatalf("from %d to %d of %d: got %v, want %d and %d", low, high, top, result, count, sum)
			}
		}
	}
}

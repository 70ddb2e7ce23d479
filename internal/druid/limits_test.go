package druid_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/query"
)

func linesOf(count int, format string) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, format+"\n", i)
	}
	return lines.String()
}

func TestListsAreGroupedAPartAtATime(t *testing.T) {
	const rows = 30_000
	tags := "0" + strings.ReplaceAll(linesOf(40, ",1%d"), "\n", "")
	source, engine := index(t, druid.DefaultSpec(), linesOf(rows, `{"t":"2022-03-01","i":%d,"pair":["a","b"],"tags":[`+tags+`]}`)), newEngine()
	engine.Memory = 30 << 20 // The 1.2 million elements at once would take more.
	const sums = `,"aggregations":[{"type":"count","name":"n"},{"type":"longSum","name":"sum","fieldName":"i"}]`
	for dimensions, groups := range map[string]int{`["tags"]`: 41, `["tags","pair"]`: 82} {
		got, err := ask(t.Context(), engine, source, whole(`"queryType":"groupBy","dimensions":`+dimensions+sums))
		if check(t, err); len(got.([]any)) != groups {
			t.Fatalf("%s: got %s", dimensions, bare(got))
		}
		for _, row := range got.([]any) {
			if e := row.(object)["event"].(object); e["n"] != float64(rows) || e["sum"] != float64(rows*(rows-1)/2) {
				t.Errorf("%s: got %v", dimensions, e)
			}
		}
	}
}

func TestAQueryPastItsMemoryStopsSoon(t *testing.T) {
	source, engine := manyUsers(t), newEngine()
	engine.Memory = 8 << 20
	for _, fields := range []string{
		by("user", `{"type":"stringFormat","format":"%s`+strings.Repeat("x", 4000)+`"}`),
		`"queryType":"groupBy","dimensions":["user"],"aggregations":[` + linesOf(500, `{"type":"stringFirst","name":"a%d","fieldName":"user"},`) + `{"type":"count","name":"n"}]`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := ask(t.Context(), engine, source, whole(fields))
		if runtime.ReadMemStats(&after); !errors.Is(err, query.ErrLimit) || after.TotalAlloc-before.TotalAlloc > 200<<20 {
			t.Errorf("%.60s: %v, after %d MiB", fields, err, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
}

// lateContext ends just after a number of passes.
type lateContext struct {
	context.Context //nolint:containedctx // It is one.
	tables          query.Tables
	passes          int
	cancel          context.CancelCauseFunc
}

func (c *lateContext) Read(ctx context.Context, need *query.Need, use func(context.Context, []*query.Table) error) error {
	defer func() { c.passes-- }()
	return c.tables.Read(ctx, need, use)
}

// Err is what a pass asks last.
func (c *lateContext) Err() error {
	err := c.Context.Err()
	if c.passes == 0 {
		c.cancel(druid.ErrCancelled)
	}
	return err
}

func TestSortingAndPrintingEndWithTheQuery(t *testing.T) {
	source := index(t, druid.DefaultSpec(), linesOf(5000, `{"t":"2022-03-01","user":"u%d"}`)+`{"t":"2022-04-01"}`)
	for fields, passes := range map[string]int{
		`"queryType":"groupBy","dimensions":["user"]`: 1, topOf("user", `"n"`): 1, `"queryType":"timeseries","granularity":"minute"`: 1,
		`"queryType":"scan"`: 2, `"queryType":"search"`: 2,
	} {
		late := &lateContext{tables: source.Source.(query.Tables), passes: passes}
		late.Context, late.cancel = context.WithCancelCause(t.Context())
		if _, err := ask(late, newEngine(), &druid.Datasource{Source: query.Local(late.Read)}, whole(fields+","+n)); !errors.Is(err, druid.ErrCancelled) {
			t.Errorf("%s: %v", fields, err)
		}
	}
}

// The race detector is what judges this.
func TestQueriesShareCachedSketchesWithoutWritingToThem(t *testing.T) {
	source, engine := index(t, druid.DefaultSpec(), linesOf(200, `{"t":"2022-03-01","user":"u%d"}`)), newEngine()
	var asking sync.WaitGroup
	for range 4 {
		asking.Go(func() {
			for range 3 {
				got, err := ask(t.Context(), engine, source, whole(topOf("user", `"q"`)+`,"threshold":1,"aggregations":[{"type":"ddSketch","name":"q","fieldName":"none"}]`))
				if err != nil || bare(got) != "q:0 user:u0" {
					t.Errorf("got %v, %v", got, err)
				}
			}
		})
	}
	asking.Wait()
}

func TestColumnsAreThoseOfTheRowsAskedFor(t *testing.T) {
	const first, second = `{"t":"2022-03-01","x":1,"none":null}` + "\n", `{"t":"2022-03-02","x":"one","secret":1}`
	together, hidden := index(t, druid.DefaultSpec(), first+second), index(t, druid.DefaultSpec(), first+second)
	hidden.Source.(query.Tables)[0].Hidden = []uint32{1}
	for source, intervals := range map[*druid.Datasource]string{together: "2022-03-01/P1D", hidden: "2022/2023", index(t, druid.DefaultSpec(), first): "2022/2023"} {
		got, err := ask(t.Context(), newEngine(), &druid.Datasource{Source: source.Source}, whole(`"queryType":"scan","resultFormat":"compactedList","intervals":"`+intervals+`"`))
		if check(t, err); string(encode(t, got.([]any)[0].(object)["events"])) != "[[1646092800000,1]]" {
			t.Errorf("%s: got %v", intervals, got)
		}
	}
}

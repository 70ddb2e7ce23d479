package explore_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/explore"
	"github.com/splitfold/splitfold/internal/gate"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/internal/value"
)

var (
	check = shardtest.Check
	now   = time.Date(2026, 3, 11, 0, 0, 0, 0, time.UTC)
)

// sale is a row. An empty country is missing.
type sale struct {
	at      time.Time
	country string
	amount  int64
}

// sales returns ten days of rows, and the real engine over them as the datasource sales.
func sales(t *testing.T) ([]sale, explore.Ask) {
	store, commit, random := datasource.NewStore(bucket.Folder(t.TempDir())), new(datasource.Commit), rand.New(rand.NewPCG(1, 2))
	indexer := druid.DefaultSpec().NewIndexer(func(draft *segment.Draft) error {
		file, err := store.Put(t.Context(), "sales", draft.Write)
		commit.Segments = append(commit.Segments, file)
		return err
	})
	rows, countries := make([]sale, 400), []string{"", "JP", "KR", "DE", "DK", "US", "BR", "IN", "FR"}
	for i := range rows {
		rows[i] = sale{now.Add(-time.Duration(1+random.IntN(10*86400)) * time.Second), countries[random.IntN(len(countries))], 1 + random.Int64N(1000)}
		names, values := []string{"amount"}, []value.Value{value.OfInt(rows[i].amount)}
		if rows[i].country != "" {
			names, values = append(names, "country"), append(values, value.OfString(rows[i].country))
		}
		check(t, indexer.Add(rows[i].at.UnixMicro(), names, values))
	}
	check(t, indexer.Flush())
	commit.Covers, commit.Schema = indexer.Covered(), indexer.Schema()
	_, err := store.Commit(t.Context(), "sales", commit)
	check(t, err)
	source, release, err := store.Open(t.Context(), "sales")
	check(t, err)
	t.Cleanup(release)
	engine := &query.Engine{Gate: new(gate.Gate), Cache: query.NewCache(0), Memory: 1 << 26, Groups: 10_000}
	return rows, func(ctx context.Context, text []byte) ([]byte, error) {
		request, err := druid.Parse(text)
		if err != nil {
			return nil, err
		}
		run := engine.Start(request.Options)
		defer run.Close()
		return request.Answer(ctx, run, func(context.Context, string) (*druid.Datasource, error) { return source, nil })
	}
}

func parse(address string) (explore.View, error) {
	parameters, err := url.ParseQuery(address)
	if err != nil {
		return explore.View{}, err
	}
	return explore.Parse(parameters)
}

func run(t *testing.T, ask explore.Ask, address string) *explore.Result {
	t.Helper()
	view, err := parse("source=sales&" + address)
	check(t, err)
	result, err := ask.Run(t.Context(), view, now)
	check(t, err)
	return result
}

func countryOf(values []*string) string { return *cmp.Or(values[0], new("")) }

func TestViewsAgreeWithTheRows(t *testing.T) {
	rows, ask := sales(t)
	for address, keeps := range map[string]func(sale) bool{
		``:                                      func(sale) bool { return true },
		`last=3d`:                               func(s sale) bool { return !s.at.Before(now.AddDate(0, 0, -3)) },
		`from=2026-03-02&to=2026-03-04`:         func(s sale) bool { return s.at.Day() == 2 || s.at.Day() == 3 },
		`filter=["country","is","JP",null]`:     func(s sale) bool { return s.country == "JP" || s.country == "" },
		`filter=["country","is not","JP"]`:      func(s sale) bool { return s.country != "JP" },
		`filter=["country","is not","JP",null]`: func(s sale) bool { return s.country != "JP" && s.country != "" },
		`filter=["country","contains","k"]`:     func(s sale) bool { return strings.Contains(s.country, "K") },
		`filter=["amount","at least","90"]&filter=["amount","at most","700"]`: func(s sale) bool { return s.amount >= 90 && s.amount <= 700 },
	} {
		t.Run(address, func(t *testing.T) {
			kept := slices.DeleteFunc(slices.Clone(rows), func(s sale) bool { return !keeps(s) })
			wantByCountry(t, run(t, ask, address+"&split=country&measure=sum:amount&measure=count&rows=7&grain=1d"), kept)
		})
	}
}

// wantByCountry checks the sum and the count of some rows, in the top seven countries and by day.
func wantByCountry(t *testing.T, r *explore.Result, rows []sale) {
	total, sums, daily := make([]float64, 2), map[string]float64{}, map[string]float64{}
	for _, s := range rows {
		total[0], total[1] = total[0]+float64(s.amount), total[1]+1
		sums[s.country] += float64(s.amount)
		daily[fmt.Sprint(s.country, s.at.Day())] += float64(s.amount)
	}
	if !slices.Equal(r.Total.Numbers, total) {
		t.Errorf("the total is %v, want %v", r.Total.Numbers, total)
	}
	top := slices.SortedFunc(maps.Keys(sums), func(a, b string) int { return cmp.Compare(sums[b], sums[a]) })
	if len(r.Groups) != min(7, len(top)) || r.More != (len(top) > 7) || len(r.Series) != min(explore.MaxSeries, len(top)) {
		t.Fatalf("%d groups, more: %v, and %d series, of %d countries", len(r.Groups), r.More, len(r.Series), len(top))
	}
	for i, group := range r.Groups {
		if countryOf(group.Values) != top[i] || group.Numbers[0] != sums[top[i]] {
			t.Errorf("group %d is %q with %v, want %q with %v", i, countryOf(group.Values), group.Numbers[0], top[i], sums[top[i]])
		}
	}
	for i, series := range r.Series {
		drawn := 0.0
		for _, step := range series.Steps {
			if drawn += step.Numbers[0]; step.Numbers[0] != daily[fmt.Sprint(top[i], step.Time.Day())] {
				t.Errorf("%q on %v has %v", top[i], step.Time, step.Numbers[0])
			}
		}
		if drawn != sums[top[i]] {
			t.Errorf("the steps of %q add up to %v, want %v", top[i], drawn, sums[top[i]])
		}
	}
}

func TestWhereThereAreNoRows(t *testing.T) {
	_, ask := sales(t)
	if r := run(t, ask, `filter=["country","is","nowhere"]&measure=sum:amount`); r.Total != nil || r.Series != nil {
		t.Errorf("got the total %v and the series %v", r.Total, r.Series)
	}
	empty := run(t, ask, "from=2026-02-20&grain=1d&measure=sum:amount&measure=mean:amount").Series[0].Steps[0].Numbers
	if empty[0] != 0 || !math.IsNaN(empty[1]) {
		t.Errorf("an empty day has the sum and the mean %v, want 0 and missing", empty)
	}
}

func TestAGrainThatIsTooFineGivesWay(t *testing.T) {
	_, ask := sales(t)
	if r := run(t, ask, "grain=1s"); r.Step < time.Hour || len(r.Series[0].Steps) > 200 {
		t.Errorf("ten days have %d steps of %v", len(r.Series[0].Steps), r.Step)
	}
}

func TestAViewSurvivesItsAddress(t *testing.T) {
	view, err := parse(`source=s&last=7d&grain=1h&chart=bars&rows=9&split=a&split=b&measure=count&measure=p95:x:y&filter=["c","is not","%26",null]`)
	check(t, err)
	again, err := explore.Parse(view.Query())
	if err != nil || !reflect.DeepEqual(view, again) || view.Measures[1].Column != "x:y" || view.Filters[0].Values[1] != nil {
		t.Errorf("%+v became %+v, %v", view, again, err)
	}
	for _, bad := range []string{
		`filter=["c","is"]`, `filter=["c","like","x"]`, `filter=[null,"is","x"]`, `filter=c`, `measure=sum`, `measure=count:x`, `measure=mode:x`,
		strings.Repeat("&split=a", explore.MaxSplits+1),
	} {
		if _, err := parse(bad); err == nil {
			t.Errorf("it takes %s", bad)
		}
	}
}

func TestDrillingPinsAValueAndSplitsByTheNextColumn(t *testing.T) {
	columns := []explore.Column{{Name: "amount", Type: druid.Long}, {Name: "country", Type: druid.String}, {Name: "user_id", Type: druid.String}, {Name: "os", Type: druid.String}}
	view := explore.View{Splits: []string{"country"}}
	down := view.Drill([]*string{new("JP")}, columns)
	if got, _ := url.QueryUnescape(down.Query().Encode()); got != `filter=["country","is","JP"]&split=os` || view.Filters != nil || view.Splits[0] != "country" {
		t.Errorf("got %s, and the view before it is now %+v", got, view)
	}
}

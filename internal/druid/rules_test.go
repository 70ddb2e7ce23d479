package druid_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/instant"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/value"
)

// index returns JSON Lines as a datasource. Each row's first field is its time.
func index(t testing.TB, spec *druid.Spec, lines string) *druid.Datasource {
	t.Helper()
	var tables query.Tables
	indexer := collect(spec, &tables)
	for line := range bytes.Lines([]byte(lines)) {
		var names []string
		var values []value.Value
		for it := jsonscan.Open(line, 0); it.Next(); {
			names, values = append(names, string(jsonscan.Unquote(it.Key))), append(values, value.FromJSON(it.Value))
		}
		at, err := instant.Parse([]byte(values[0].Text))
		check(t, err)
		if err := indexer.Add(at, names[1:], values[1:]); !errors.Is(err, druid.ErrFiltered) {
			check(t, err)
		}
	}
	check(t, indexer.Flush())
	return &druid.Datasource{Source: tables, Schema: indexer.Schema()}
}

const sample = `{"t":"2022-03-06T02:40:00-07:00","tags":["a","b"],"file":"f10","x":1,"big":9007199254740993,"word":"\ufb01"}
{"t":"2022-03-20T12:00:00Z","tags":[],"file":"F9","x":2.5,"word":"😀"}
{"t":"2022-04-01T00:00:00Z","file":"f09b","x":4,"word":""}`

func whole(fields string) []byte {
	return []byte(`{"dataSource":"d","intervals":"2022/2023",` + fields + `}`)
}

// bare strips an answer down to its values, in order, with the names of an object's in order too.
func bare(v any) string {
	switch v := v.(type) {
	case []any:
		var parts []string
		for _, item := range v {
			parts = append(parts, bare(item))
		}
		return strings.Join(parts, "; ")
	case object:
		for _, name := range []string{"event", "events", "result"} {
			if v[name] != nil {
				return bare(v[name])
			}
		}
		return strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(v), "map["), "]")
	}
	return fmt.Sprint(v)
}

const n = `"aggregations":[{"type":"count","name":"n"}]`

func by(field, function string) string {
	return `"queryType":"groupBy","dimensions":[{"type":"extraction","dimension":"` + field + `","outputName":"d","extractionFn":` + function + `}]`
}

func topOf(field, metric string) string {
	return `"queryType":"topN","threshold":9,"dimension":"` + field + `","metric":` + metric
}

const sketched = `{"type":"query","query":{"queryType":"groupBy","dataSource":"d","intervals":"2022/2023","dimensions":["file"],
	"aggregations":[{"type":"cardinality","name":"u","fields":["word"]},{"type":"variance","name":"v","fieldName":"x"}]}}`

var rules = []struct{ name, fields, want string }{
	{"a null dimension keeps its key", `"queryType":"groupBy","dimensions":["none"],` + n, "n:3 none:<nil>"},
	{"an empty list is null", topOf("tags", `"n"`) + "," + n, "n:2 tags:<nil>; n:1 tags:a; n:1 tags:b"},
	{"a filter keeps all of a list", `"queryType":"groupBy","dimensions":["tags"],"filter":{"type":"selector","dimension":"tags","value":"a"}`, "tags:a; tags:b"},
	{"a prefix trims a list", `"queryType":"groupBy","dimensions":[{"type":"prefixFiltered","delegate":"tags","prefix":"b"}]`, "tags:<nil>; tags:b"},
	{"a pattern keeps only what it matches whole", `"queryType":"groupBy","dimensions":[{"type":"regexFiltered","delegate":"file","pattern":"f1|f\\d+?"}]`, "file:<nil>; file:f10"},
	{"an origin without an offset is in UTC", by("__time", `{"type":"timeFormat","format":"HH","granularity":{"type":"period","period":"P1D","timeZone":"Asia/Tokyo","origin":"2022-01-01T03"}}`), "d:03"},
	{"an outer query merges the inner one's sketches", `"queryType":"timeseries","aggregations":[{"type":"hyperUnique","name":"u","fieldName":"u"},{"type":"doubleSum","name":"s","fieldName":"u"},
		{"type":"variance","name":"v","fieldName":"v"}],"dataSource":` + sketched, "s:3 u:3 v:2.25"},
	{"and scans their estimates", `"queryType":"scan","limit":1,"dataSource":` + sketched, "__time:1.6409952e+12 file:F9 u:1 v:0"},
	{"order is by UTF-16", topOf("word", `{"type":"dimension"}`), "word:; word:😀; word:\ufb01"},
	{"alphanumeric order", topOf("file", `{"type":"alphaNumeric"}`), "file:F9; file:f09b; file:f10"},
	{"inverted order", topOf("x", `{"type":"inverted","metric":{"type":"dimension","ordering":"numeric","previousStop":"4"}}`), "x:2.5; x:1"},
	{"null is last when inverted", topOf("file", `{"type":"inverted","metric":"s"}`) + `,"threshold":1,"aggregations":[{"type":"doubleMin","name":"s","fieldName":"big"}]`, "file:f10 s:9.007199254740992e+15"},
	{"a large id is exact", `"queryType":"groupBy","dimensions":["big"],"filter":{"type":"in","dimension":"big","values":["9007199254740993"]}`, "big:9007199254740993"},
	{"and so is its neighbour", `"queryType":"groupBy","dimensions":["big"],"filter":{"type":"equals","column":"big","matchValueType":"LONG","matchValue":9007199254740992}`, ""},
	{"strlen", by("word", `{"type":"strlen"}`), "d:0; d:1; d:2"},
	{"bucket", by("x", `{"type":"bucket","size":2,"offset":0.5}`), "d:0.5; d:2.5"},
	{"stringFormat", by("tags", `{"type":"stringFormat","format":"[%s]%%"}`), "d:[a]%; d:[b]%; d:[null]%"},
	{"partial", by("file", `{"type":"partial","expr":"^f"}`), "d:<nil>; d:f09b; d:f10"},
	{"regex with a replacement", by("file", `{"type":"regex","expr":"f(\\d+)$","replaceMissingValue":true,"replaceMissingValueWith":"?"}`), "d:10; d:?"},
	{"lookup that retains", by("file", `{"type":"lookup","retainMissingValue":true,"lookup":{"type":"map","map":{"f10":"F9"}}}`), "d:F9; d:f09b"},
	{"timeFormat with a granularity", by("__time", `{"type":"timeFormat","format":"xxxx-'W'ww e, d MMM yy h a","granularity":"month"}`), "d:2022-W09 2, 1 Mar 22 12 AM; d:2022-W13 5, 1 Apr 22 12 AM"},
	{"first, last and the greatest", `"queryType":"timeseries","aggregations":[{"type":"doubleFirst","name":"a","fieldName":"x"},{"type":"longLast","name":"b","fieldName":"big"}],
		"postAggregations":[{"type":"doubleGreatest","name":"c","fields":[{"type":"fieldAccess","fieldName":"b"},{"type":"constant","value":-1}]},
		{"type":"arithmetic","name":"d","fn":"quotient","fields":[{"type":"constant","value":1},{"type":"constant","value":0}]}]`, "a:1 b:<nil> c:-1 d:Infinity"},
	{"variance", `"queryType":"timeseries","aggregations":[{"type":"variance","name":"v","fieldName":"x"}],"postAggregations":[{"type":"stddev","name":"s","fieldName":"v"}]`, "s:1.5 v:2.25"},
	{"rows are counted with their nulls", `"queryType":"timeseries","aggregations":[{"type":"cardinality","name":"r","fields":["big","none"],"byRow":true},{"type":"cardinality","name":"v","fieldNames":["big","tags"]}]`, "r:2 v:3"},
	{"descending with a limit", `"queryType":"timeseries","granularity":"month","descending":true,"limit":1,` + n, "n:1"},
	{"an offset", `"queryType":"groupBy","dimensions":["x"],"limitSpec":{"offset":1,"limit":1,"columns":[{"dimension":"x","direction":"DESC","dimensionOrder":"numeric"}]}`, "x:2.5"},
	{"dimensions before time", `"queryType":"groupBy","granularity":"day","dimensions":["file"],"context":{"sortByDimsFirst":true}`, "file:F9; file:f09b; file:f10"},
	{"having is false for null", `"queryType":"groupBy","dimensions":["file"],"aggregations":[{"type":"doubleSum","name":"s","fieldName":"none"}],"having":{"type":"lessThan","aggregation":"s","value":1}`, ""},
	{"one row of nothing", `"queryType":"groupBy","filter":{"type":"false"},` + n, "n:0"},
	{"a query of a query", `"queryType":"timeseries","aggregations":[{"type":"longMax","name":"m","fieldName":"n"}],
		"dataSource":{"type":"query","query":{"queryType":"groupBy","dataSource":"d","intervals":"2022/2023","dimensions":["tags"],` + n + `}}`, "m:2"},
	{"a union", `"queryType":"timeseries","dataSource":{"type":"union","dataSources":["d","e"]},` + n, "n:6"},
	{"scan", `"queryType":"scan","columns":["tags","x"],"offset":0,"limit":2,"batchSize":1`, "tags:[a b] x:1; tags:<nil> x:2.5"},
	{"search in all strings", `"queryType":"search","query":{"type":"contains","value":"B"}`, "count:1 dimension:tags value:b; count:1 dimension:file value:f09b"},
	{"a filtered boundary", `"queryType":"timeBoundary","bound":"minTime","filter":{"type":"null","column":"big"}`, "minTime:2022-03-20T12:00:00.000Z"},
	{"the last event", `"queryType":"dataSourceMetadata"`, "maxIngestedEventTime:2022-04-01T00:00:00.000Z"},
}

func TestRules(t *testing.T) {
	source, engine := index(t, druid.DefaultSpec(), sample), newEngine()
	for _, rule := range rules {
		if got, err := ask(t.Context(), engine, source, whole(rule.fields)); err != nil || bare(got) != rule.want {
			t.Errorf("%s: got %q, %v; want %q", rule.name, bare(got), err, rule.want)
		}
	}
}

func TestABucketKeepsItsLocalTimeOverAChangeOfClocks(t *testing.T) {
	got, err := ask(t.Context(), newEngine(), index(t, druid.DefaultSpec(), sample),
		whole(`"queryType":"groupBy","granularity":{"type":"period","period":"P7D","timeZone":"America/Denver","origin":"2022-03-27T02:35-06:00"}`))
	check(t, err)
	if start := got.([]any)[0].(object)["timestamp"]; start != "2022-03-06T02:35:00.000-07:00" {
		t.Errorf("the first bucket starts at %v", start)
	}
}

func TestSegmentMetadata(t *testing.T) {
	got, err := ask(t.Context(), newEngine(), index(t, druid.DefaultSpec(), sample),
		whole(`"queryType":"segmentMetadata","merge":true,"toInclude":{"type":"list","columns":["word","x","big"]}`))
	check(t, err)
	column := func(kind string, nulls bool, cardinality, least, greatest any) object {
		return object{
			"type": kind, "typeSignature": kind, "hasNulls": nulls, "cardinality": cardinality, "minValue": least, "maxValue": greatest,
			"hasMultipleValues": false, "size": 0.0, "errorMessage": nil,
		}
	}
	want := object{
		"id": "merged", "numRows": 3.0, "intervals": []any{"2022-03-06T00:00:00.000Z/2022-04-02T00:00:00.000Z"},
		"size": 0.0, "aggregators": nil, "timestampSpec": nil, "queryGranularity": nil, "rollup": nil,
		"columns": object{"word": column("STRING", false, 3.0, "", "\ufb01"), "x": column("DOUBLE", false, nil, nil, nil), "big": column("LONG", true, nil, nil, nil)},
	}
	if d := difference("", got, []any{want}); d != "" {
		t.Error(d)
	}
}

var refusals = map[string]string{
	`"queryType":"movingAverage"`: `501 queryType: the query type "movingAverage"`,
	`"queryType":"timeseries","aggregations":[{"type":"javascript","name":"j"}]`:                `501 aggregations[0]: the aggregator "javascript"`,
	`"queryType":"timeseries","aggregations":[{"type":"longSum","name":"s","expression":"x"}]`:  "501 aggregations[0].expression",
	`"queryType":"timeseries","postAggregations":[{"type":"expression","name":"e"}]`:            `501 postAggregations[0]: the post-aggregator "expression"`,
	`"queryType":"timeseries","filter":{"type":"regex","dimension":"x","pattern":"a(?=b)"}`:     "501 filter.pattern: syntax beyond RE2",
	`"queryType":"timeseries","dataSource":{"type":"join"}`:                                     `501 dataSource: the kind of datasource "join"`,
	`"queryType":"groupBy","subtotalsSpec":[["x"]]`:                                             "501 subtotalsSpec",
	`"queryType":"groupBy","context":{"resultAsArray":true}`:                                    "501 context.resultAsArray",
	by("x", `{"type":"registeredLookup"}`):                                                      `501 dimensions[0].extractionFn: the extraction function "registeredLookup"`,
	`"queryType":"scan","orderBy":[{"columnName":"x","order":"ascending"}]`:                     "501 orderBy[0]",
	`"queryType":"timeseries","intervals":"2023/2022"`:                                          "400 intervals: the interval",
	`"queryType":"timeseries","granularity":"fortnight"`:                                        `400 granularity: "fortnight"`,
	`"queryType":"timeseries","granularity":{"type":"period","period":"P1D","timeZone":"Mars"}`: `400 granularity.timeZone: "Mars"`,
	`"queryType":"groupBy","dimensions":["n"],` + n:                                             `400 aggregations[0]: the name "n" is used twice`,
	`"queryType":"scan","dataSource":{"type":"union","dataSources":[` + sketched + `]}`:         "501 dataSource.dataSources[0]: a union of anything but tables",
	by("x", `{"type":"partial","expr":"`+strings.Repeat("a{999}", 200)+`"}`):                    "400 dimensions[0].extractionFn: the patterns are too large",
	topOf("x", `"nothing"`):                         `400 metric: "nothing" is not the name`,
	`"queryType":"timeseries","granularity":"none"`: "400 the query is too large",
	`"queryType":"scan","filter":{"type":"or","fields":[` + strings.Repeat(`{"type":"true"},`, 3000) + `{"type":"true"}]}`: "400 filter.fields[1999]: a query has at most",
}

func TestRefusalsNameTheirCause(t *testing.T) {
	source, engine := index(t, druid.DefaultSpec(), sample), newEngine()
	for fields, want := range refusals {
		_, err := ask(t.Context(), engine, source, whole(fields))
		if err == nil {
			t.Errorf("%.200s was answered", fields)
		} else if e := druid.Classify(err); !strings.HasPrefix(fmt.Sprint(e.Status, " ", e.Message), want) {
			t.Errorf("%.200s: got %d %s, want %s", fields, e.Status, e.Message, want)
		}
	}
}

func manyUsers(t *testing.T) *druid.Datasource {
	var lines strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&lines, `{"t":"2022-03-01","user":"u%d","tags":[1,2,3,4,5,6,7,8]}`+"\n", i)
	}
	return index(t, druid.DefaultSpec(), lines.String())
}

func TestMemoryIsBoundedAndGivenBack(t *testing.T) {
	source, engine := manyUsers(t), newEngine()
	engine.Memory = 1 << 20
	for range 3 {
		for _, fields := range []string{`"queryType":"groupBy","dimensions":["user"]`, `"queryType":"groupBy","dimensions":["tags"]`, `"queryType":"scan"`} {
			if _, err := ask(t.Context(), engine, source, whole(fields)); !errors.Is(err, query.ErrLimit) || !strings.Contains(err.Error(), "1 MiB") {
				t.Errorf("%s: %v", fields, err)
			}
		}
		if got, err := ask(t.Context(), engine, source, whole(`"queryType":"scan","limit":1,"columns":["user"]`)); err != nil || bare(got) != "user:u0" {
			t.Errorf("a small query gives %v, %v", got, err)
		}
	}
}

// interrupted ends a query as soon as its tables are handed out.
type interrupted struct {
	tables query.Tables
	cancel func()
}

func (s interrupted) Read(ctx context.Context, need *query.Need, use func(context.Context, []*query.Table) error) error {
	time.AfterFunc(0, s.cancel)
	return s.tables.Read(ctx, need, use)
}

func TestAQueryThatIsCutShortLeavesNothingInTheCache(t *testing.T) {
	source, engine := manyUsers(t), newEngine()
	body := whole(`"queryType":"timeseries","filter":{"type":"regex","dimension":"user","pattern":"^.*.*u.*.*$"},` + n)
	ctx, cancel := context.WithCancelCause(t.Context())
	if got, err := ask(ctx, engine, &druid.Datasource{Source: query.Local(interrupted{source.Source.(query.Tables), func() { cancel(druid.ErrCancelled) }}.Read), Schema: source.Schema}, body); !errors.Is(err, druid.ErrCancelled) && bare(got) != "n:50000" {
		t.Errorf("a cancelled query gives %v, %v", got, err)
	}
	if got, err := ask(t.Context(), engine, source, body); err != nil || bare(got) != "n:50000" {
		t.Errorf("the next gives %v, %v", got, err)
	}
	late, stop := context.WithTimeout(t.Context(), 0)
	defer stop()
	if _, err := ask(late, engine, source, body); druid.Classify(err).Status != 504 {
		t.Errorf("a late query gives %v", err)
	}
}

func TestSpecs(t *testing.T) {
	const rows = `{"t":"2022-03-01T10:00:00Z","k":7,"tags":["b","a","b"],"v":1.5,"u":"x","skip":1}
{"t":"2022-03-01T10:30:00Z","k":7,"tags":["a","b"],"v":"2","u":"y"}
{"t":"2022-03-01T11:00:00Z","k":8,"u":"x"}`
	const metrics = `"metricsSpec":[{"type":"count","name":"n"},{"type":"doubleSum","name":"v","fieldName":"v"}]`
	for fields, want := range map[string]string{
		`"dimensionsSpec":{"dimensions":[{"name":"tags","multiValueHandling":"sorted_set"}]},"granularitySpec":{"queryGranularity":"hour"},` + metrics: "n:2 tags:[a b] v:3.5; n:1 tags:<nil> v:<nil>",
		`"dimensionsSpec":{"dimensions":["tags"]},"granularitySpec":{"queryGranularity":"day","rollup":false},` + metrics:                              "n:1 tags:[a b b] v:1.5; n:1 tags:[a b] v:2; n:1 tags:<nil> v:<nil>",
		`"dimensionsSpec":{"dimensionExclusions":["skip","tags","u"]},"granularitySpec":{"queryGranularity":"day"},` + metrics:                         "k:7 n:2 v:3.5; k:8 n:1 v:<nil>",
		`"dimensionsSpec":{"dimensions":[{"type":"long","name":"v"}]},"transformSpec":{"filter":{"type":"selector","dimension":"u","value":"x"}}`:      "v:1; v:<nil>",
		`"dimensionsSpec":{"dimensions":["u"]},"granularitySpec":{"segmentGranularity":"hour","intervals":["2022-03-01T10:15/PT30M"]}`:                 "u:x; u:y",
		`"ioConfig":{"inputFormat":{"flattenSpec":{"useFieldDiscovery":false,"fields":["k"]}}}`:                                                        "k:7; k:7; k:8",
	} {
		spec, err := druid.ParseSpec([]byte(`{"timestampSpec":{"column":"t"},` + fields + `}`))
		check(t, err)
		source, names := index(t, spec, rows), []string{}
		for _, c := range source.Columns {
			names = append(names, c.Name)
		}
		if got, err := ask(t.Context(), newEngine(), source, whole(`"queryType":"scan","columns":`+string(encode(t, names)))); err != nil || bare(got) != want {
			t.Errorf("%s: got %q, %v; want %q", fields, bare(got), err, want)
		}
	}
	for fields, want := range map[string]string{
		`"transformSpec":{"transforms":[{}]}`: "transforms is not supported", `"metricsSpec":[{"type":"longLast","name":"l","fieldName":"v"}]`: `"longLast"`,
		`"ioConfig":{"inputFormat":{"flattenSpec":{"fields":["a",{"type":"path","name":"b","expr":"$.a"}]}}}`: "a second name",
		`"dimensionsSpec":{"dimensions":[{"name":"a","multiValueHandling":"set"}]}`:                           "must be sorted_array",
		`"dimensionsSpec":{"dimensions":["n"]},` + metrics:                                                    "used twice", `"timestampSpec":{"format":"yyyy-QQ"}`: `"Q"`,
	} {
		if _, err := druid.ParseSpec([]byte(`{"timestampSpec":{},` + fields + `}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", fields, err)
		}
	}
}

// Any body gets JSON or a refusal that is the caller's fault.
func FuzzQuery(f *testing.F) {
	for _, rule := range rules {
		f.Add(whole(rule.fields))
	}
	for fields := range refusals {
		f.Add(whole(fields)[:min(len(whole(fields)), 1000)])
	}
	source, engine := index(f, druid.DefaultSpec(), sample), newEngine()
	engine.Groups = 1000
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := ask(t.Context(), engine, source, body); err != nil && druid.Classify(err).Status == 500 {
			t.Fatal(err)
		}
	})
}

func FuzzSpec(f *testing.F) {
	f.Add([]byte(`{"spec":{"dataSchema":{"timestampSpec":{"format":"d/M/yy h:mm a Z"},"dimensionsSpec":{"dimensions":["a",{"type":"long","name":"b"}]},`+
		`"metricsSpec":[{"type":"hyperUnique","name":"u","fieldName":"a"}],"granularitySpec":{"queryGranularity":"hour"}},"ioConfig":{"inputFormat":{"type":"csv"}}}}`), "1/2/26 3:04 pm +01")
	f.Fuzz(func(t *testing.T, text []byte, at string) {
		spec, err := druid.ParseSpec(text)
		if err != nil {
			return
		}
		var micros int64
		if spec.ReadTime != nil {
			if micros, err = spec.ReadTime(at); err != nil || !instant.InRange(micros) {
				return
			}
		}
		var tables query.Tables
		indexer := collect(spec, &tables)
		if indexer.Add(micros, []string{"a", "b"}, []value.Value{value.OfString(at), value.OfNumber(1)}) == nil {
			if check(t, indexer.Flush()); len(tables) != 1 {
				t.Fatalf("one row made %d segments", len(tables))
			}
		}
	})
}

package systemtest

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/oracle"
)

// demanding has the metrics whose readouts take several rounds, and cohorts that need a shard.
const demanding = `
metrics:
  - {name: capped, kind: sum, event: purchase, value: revenue, cap: {percentile: 90}, cuped: 1d}
  - {name: median, kind: quantile, event: purchase, value: revenue, quantile: 0.5}
  - {name: steps, kind: funnel, steps: [{event: visit}, {event: purchase}]}
audiences:
  - {name: elders, where: 'age >= 60'}
experiments:
  - {name: checkout, variants: [{name: blue}, {name: green}], traffic: 0, metrics: {primary: [capped, median, steps]}}
  - {name: seniors, cohort: 'audience("elders") and audience("vip")', variants: [{name: a}, {name: b}]}`

func druidCall(source, fields string) [2]string {
	return [2]string{"/druid/v2", `{"dataSource":` + source + `,"intervals":"2024/2025",` + fields + `}`}
}

const someAggregations = `"aggregations":[{"type":"count","name":"n"},{"type":"doubleSum","name":"r","fieldName":"revenue"},` +
	`{"type":"cardinality","name":"u","fields":["user_id"]},{"type":"stringLast","name":"l","fieldName":"country"}]`

// everyQuestion lists a path and a body for each way in which shards are read.
var everyQuestion = [][2]string{
	{"/v1/experiments/checkout/results?by=country&daily=true"},
	{"/v1/experiments/banner/results"},
	{"/v1/experiments/checkout/plan?lift=0.1"},
	{"/v1/experiments/checkout/units"},
	{"/v1/experiments/seniors/reach"},
	{"/v1/audiences"},
	{"/v1/audiences/vip/members"},
	{"/v1/users/p7"},
	{"/v1/reach", `{"where":"audience(\"elders\") or did(\"purchase\")","by":"age"}`},
	{"/v1/explain", `{"user_id":"p63"}`},
	druidCall(`"events"`, `"queryType":"timeseries","granularity":"hour",`+someAggregations),
	druidCall(`"events"`, `"queryType":"groupBy","dimensions":["experiment","variant","country"],`+someAggregations),
	druidCall(`"events"`, `"queryType":"topN","dimension":"user_id","metric":"n","threshold":7,`+someAggregations),
	druidCall(`"exposures"`, `"queryType":"scan","order":"descending","limit":40,"offset":3`),
	druidCall(`"events"`, `"queryType":"search","query":{"type":"insensitive_contains","value":"u"}`),
	druidCall(`"events"`, `"queryType":"segmentMetadata"`),
	druidCall(`"events"`, `"queryType":"timeBoundary"`),
	druidCall(`"sales"`, `"queryType":"groupBy","granularity":"day","dimensions":["variant"],"aggregations":[`+
		`{"type":"longSum","name":"o","fieldName":"orders"},{"type":"hyperUnique","name":"b","fieldName":"buyers"}]`),
	druidCall(`{"type":"union","dataSources":["events","greens","exposures","events"]}`, `"queryType":"timeseries","granularity":"day",`+someAggregations),
	druidCall(`{"type":"query","query":{"queryType":"groupBy","dataSource":"events","intervals":"2024/2025","dimensions":["user_id"],`+someAggregations+`}}`,
		`"queryType":"groupBy","dimensions":["n"],"aggregations":[{"type":"count","name":"users"}]`),
}

// answers puts every question, and returns the figures of JSON, or CSV, or else the lines in order.
func (s *installation) answers() oracle.Figures {
	s.t.Helper()
	all := oracle.Figures{}
	for i, q := range everyQuestion {
		request, err := http.NewRequestWithContext(s.ctx, map[bool]string{true: "GET", false: "POST"}[q[1] == ""], s.API.URL+q[0], strings.NewReader(q[1]))
		check(s.t, err)
		request.Header.Set("Authorization", "Bearer "+s.API.Key)
		response, err := http.DefaultClient.Do(request)
		check(s.t, err)
		body, err := io.ReadAll(response.Body)
		check(s.t, err)
		if check(s.t, response.Body.Close()); response.StatusCode != http.StatusOK || len(body) < 30 {
			s.t.Fatalf("%s: %s %s", q, response.Status, body)
		}
		var answer any
		if strings.HasSuffix(q[0], "/units") {
			answer = rowsByID(s.t, body)
		} else if json.Unmarshal(body, &answer) != nil {
			answer = strings.Join(slices.Sorted(strings.Lines(string(body))), "")
		}
		prefix := fmt.Sprint(i, q[0], "/")
		flatten(all, prefix, answer)
		delete(all, prefix+"as_of")
		delete(all, prefix+"bytes_read")
	}
	return all
}

// rowsByID reads numbers as such, since the last digits of a sum follow how the rows are cut into segments.
func rowsByID(t *testing.T, body []byte) map[string]any {
	records, err := csv.NewReader(bytes.NewReader(body)).ReadAll()
	check(t, err)
	rows := map[string]any{}
	for _, record := range records {
		cells := make([]any, len(record))
		for i, text := range record {
			if cells[i], err = strconv.ParseFloat(text, 64); err != nil {
				cells[i] = text
			}
		}
		rows[record[0]] = cells
	}
	wantEqual(t, "distinct ids", len(rows), len(records))
	return rows
}

// awaitShardOwners waits until that many processes hold shards.
func (s *installation) awaitShardOwners(n int) {
	s.t.Helper()
	s.until(func() error {
		status, err := s.API.Status(s.ctx)
		if err != nil {
			return err
		} else if owners := slices.Compact(slices.Sorted(slices.Values(status.Owners))); len(owners) != n || owners[0] == "" || status.Stored == nil {
			return fmt.Errorf("the owners are %q: %s", status.Owners, status.StoredError)
		}
		return nil
	})
}

func TestAnyProcessAnswersAsOneWithAllShardsDoes(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	d, first := newDice(t, seeds(t, 1)[0], 0), newInstallation(t, apacheKafka)
	front, second := adopt(t, first.Peer(t.TempDir())), adopt(t, first.Peer(t.TempDir()))
	first.start("--hand-off-bytes", "16384")
	first.apply(shop.Document())
	first.send(d.messages(d.shopRecords(400)))
	var profiles []string
	for age := range 90 {
		profiles = append(profiles, fmt.Sprintf(`{"user_id":"p%d","set":{"age":%[1]d},"add":[%q]}`, age, []string{"vip", "trial", "trial"}[age%3]))
	}
	first.post(schemas.Profile, profiles...)
	first.apply(demanding)
	first.sync()
	want := first.answers()

	front.start("--roles", "api")
	wantExactly(t, "from a process without shards", front.answers(), want)
	second.start("--roles", "fold")
	front.awaitShardOwners(2)
	wantExactly(t, "from a process without shards, of two owners", front.answers(), want)
	wantExactly(t, "from a process with some shards", first.answers(), want)
	wantEqual(t, "shards that the first process has loaded", strings.Count(first.Log(), "loaded a shard"), shards)

	// A refusal keeps its status on its way back.
	tooMany := druidCall(`"events"`, `"queryType":"groupBy","dimensions":["user_id"]`)
	second.stop()
	second.start("--query-groups", "5")
	front.awaitShardOwners(2)
	refused := front.call(http.MethodPost, tooMany[0], front.API.Key, tooMany[1])
	wantEqual(t, "the status of a query past another process's limit", refused.status, http.StatusBadRequest)
	wantEqual(t, "a call of a peer with an admin key", second.call(http.MethodPost, "/peers/1/stored", second.API.Key, "").status, http.StatusNotFound)
	wantEqual(t, "a call of a peer without a key", second.call(http.MethodPost, "/peers/1/stored", "", "").status, http.StatusUnauthorized)

	for age := range 90 {
		wantEqual(t, fmt.Sprint("p", age, " is a senior"), front.ask(`{"user_id":"p%d"}`, age).variant("seniors") != "", age >= 60 && age%3 == 0)
	}

	// With an owner gone and not yet replaced, a query fails. It never leaves shards out.
	second.kill()
	lost := front.call(http.MethodGet, "/v1/experiments/banner/results", front.API.Key, "")
	wantEqual(t, "the status while an owner is away", lost.status, http.StatusServiceUnavailable)
	wantText(t, fmt.Sprint(lost.figures["message"]), "does not answer")
	wantEqual(t, "a known unit is answered", front.ask(`{"user_id":"p63","experiments":["seniors"]}`).variant("seniors") != "", true)
}

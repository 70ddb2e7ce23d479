package systemtest

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/systemtest/oracle"
)

type answer struct {
	status  int
	figures oracle.Figures
}

// call makes one request, with headers as names and values in turn. It demands
// a code and a message of every error.
func (s *installation) call(method, path, key, body string, headers ...string) answer {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.ctx, method, s.API.URL+path, strings.NewReader(body))
	check(s.t, err)
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	var decoded any
	if response.Header.Get("Content-Type") == "application/json" {
		check(s.t, json.NewDecoder(response.Body).Decode(&decoded))
	}
	s.wantAsDescribed(response, decoded)
	a := answer{response.StatusCode, flatten(oracle.Figures{}, "", decoded)}
	code, _ := a.figures["code"].(string)
	message, _ := a.figures["message"].(string)
	if a.status >= http.StatusMultipleChoices && (code == "" || message == "") {
		s.t.Errorf("%s %s: %d without a code and a message: %v", method, path, a.status, decoded)
	}
	return a
}

// routes says which roles may call each route, beside admin.
var routes = []struct{ route, body, roles string }{
	{"POST /v1/events", oneEvent, "client server"},
	{"POST /v1/exposures", `{"user_id":"u","experiment":"checkout","variant":"blue"}`, "client server"},
	{"POST /v1/profiles", `{"user_id":"u","set":{"age":41}}`, "server"},
	{"POST /v1/track", "{}", "client server"},
	{"POST /v1/t", "{}", "client server"},
	{"POST /v1/identify", "{}", "client server"},
	{"POST /v1/i", "{}", "client server"},
	{"POST /v1/page", "{}", "client server"},
	{"POST /v1/p", "{}", "client server"},
	{"POST /v1/screen", "{}", "client server"},
	{"POST /v1/s", "{}", "client server"},
	{"POST /v1/group", "{}", "client server"},
	{"POST /v1/g", "{}", "client server"},
	{"POST /v1/alias", "{}", "client server"},
	{"POST /v1/a", "{}", "client server"},
	{"POST /v1/batch", `{"batch":[]}`, "client server"},
	{"POST /v1/b", `{"batch":[]}`, "client server"},
	{"GET /v1/projects/{writeKey}/settings", "", "client server"},
	{"POST /v1/assign", `{"user_id":"u"}`, "client server"},
	{"POST /v1/assign/batch", `[{"user_id":"u"}]`, "server"},
	{"POST /v1/explain", `{"user_id":"u"}`, "read"},
	{"GET /v1/gateway", "", "server"},
	{"POST /ofrep/v1/evaluate/flags", `{"context":{"targetingKey":"u"}}`, "client server"},
	{"POST /ofrep/v1/evaluate/flags/{key}", `{"context":{"targetingKey":"u"}}`, "client server"},
	{"POST /v1/sync", "", "server read"},
	{"POST /v1/apply", `rollups: [{name: all, aggregates: {n: count}}]`, ""},
	{"GET /v1/definitions", "", "read"},
	{"GET /v1/definitions/{kind}", "", "read"},
	{"GET /v1/definitions/{kind}/{name}", "", "read"},
	{"GET /v1/history", "", "read"},
	{"GET /v1/experiments", "", "read"},
	{"POST /v1/experiments/{name}/actions", `{"action":"ramp","traffic":50}`, ""},
	{"POST /v1/sign-in-links", "", "read"},
	{"GET /v1/experiments/{name}/results", "", "read"},
	{"GET /v1/experiments/{name}/plan", "", "read"},
	{"GET /v1/experiments/{name}/units", "", "read"},
	{"GET /v1/status", "", "read"},
	{"GET /v1/dead-letters", "", "read"},
	{"GET /v1/dead-letters/{letter}", "", ""},
	{"POST /v1/replays", `{"all":true,"dry_run":true}`, ""},
	{"GET /v1/imports", "", "server read"},
	{"POST /v1/imports", `{"content":"aaaaaaaaaaaaaaaa","fingerprint":"aaaaaaaaaaaaaaaa","time":"2026-03-01T00:00:00Z"}`, "server"},
	{"POST /v1/imports/{import}/finish", `{"rows":1,"bad":0}`, "server"},
	{"DELETE /v1/imports/{import}", "", ""},
	{"POST /druid/v2", `{"queryType":"timeBoundary","dataSource":"events"}`, "read"},
	{"POST /druid/v2/{$}", `{"queryType":"timeBoundary","dataSource":"events"}`, "read"},
	{"GET /druid/v2/datasources", "", "read"},
	{"GET /druid/v2/datasources/{$}", "", "read"},
	{"DELETE /druid/v2/{id}", "", "read"},
	{"GET /status", "", "read"},
	{"GET /v1/datasources/{name}", "", "read"},
	{"POST /v1/datasources/{name}/segments", "", ""},
	{"POST /v1/datasources/{name}/imports", "{}", ""},
	{"DELETE /v1/datasources/{name}", "", ""},
	{"GET /v1/openapi.json", "", "client server read"},
	{"GET /v1/schemas/{schema}", "", "client server read"},
	{"POST /v1/keys", `{"name":"another","role":"admin"}`, ""},
	{"GET /v1/keys", "", ""},
	{"DELETE /v1/keys/{name}", "", ""},
	{"GET /metrics", "", "read"},
	{"GET /v1/webhooks/{name}/secret", "", ""},
	{"GET /v1/profiling/{name}", "", ""},
	{"POST /v1/reach", `{"where":"age > 40"}`, "read"},
	{"GET /v1/experiments/{name}/reach", "", "read"},
	{"POST /v1/audiences/{name}/upload", `{"ids":["u"]}`, "server"},
	{"GET /v1/audiences", "", "read"},
	{"GET /v1/audiences/{name}", "", "read"},
	{"GET /v1/audiences/{name}/members", "", "read"},
	{"DELETE /v1/audiences/{name}", "", "server"},
	{"POST /v1/links", `[{"user_id":"u","email":"u@example.com"}]`, "server"},
	{"GET /v1/users/{id}", "", ""},
	{"DELETE /v1/users/{id}", "", ""},
	{"DELETE /v1/definitions/{kind}/{name}", "", ""},
}

var examples = strings.NewReplacer("{schema}", "event", "{name}/plan", "checkout/plan?lift=0.1", "keys/{name}", "keys/another", "profiling/{name}", "profiling/heap", "{kind}", "experiment", "{name}", "checkout", "{key}", "checkout", "{$}", "",
	"{import}", "aaaaaaaaaaaaaaaa", "{id}", "u", "DELETE /v1/users/{id}", "DELETE /v1/users/another", "DELETE /v1/audiences/{name}", "DELETE /v1/audiences/checkout?dry_run")

func TestEveryRouteHasItsRolesListed(t *testing.T) {
	var listed []string
	for _, r := range routes {
		listed = append(listed, r.route)
	}
	for _, r := range new(api.API).Routes() {
		if route := r.Method + " " + r.Path; !slices.Contains(listed, route) {
			t.Errorf("add %s to routes", route)
		}
	}
}

func TestKeysAndRoles(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start()
		s.apply(shop.Document())
		// It hears only of a draft, so it is never called.
		s.apply(`{experiments: [{name: idle, status: draft, variants: [{name: a}]}], webhooks: [{name: checkout, experiments: [idle], url: "http://127.0.0.1:0/"}]}`)
		s.run("import", s.file("rows.csv", "at,n\n2026-03-01,1\n"), "--datasource", "checkout", "--time", "at")
		roles, keys := []string{"client", "server", "read", "admin"}, map[string]string{}
		for _, role := range roles {
			created := s.call(http.MethodPost, "/v1/keys", s.API.Key, fmt.Sprintf(`{"name":"a-%s","role":%[1]q}`, role))
			keys[role], _ = created.figures["key"].(string)
		}
		for _, r := range routes {
			method, path, _ := strings.Cut(examples.Replace(r.route), " ")
			if folder, ok := strings.CutSuffix(path, "{letter}"); ok { // Segment's routes have left some.
				path = folder + s.letters("").Letters[0].ID.String()
			}
			for _, wrong := range []string{"", "wrong", keys["admin"] + "0", s.API.Key[:len(s.API.Key)-1]} {
				wantEqual(t, r.route+" without a valid key", s.call(method, path, wrong, r.body).status, http.StatusUnauthorized)
			}
			for _, role := range roles {
				want := http.StatusForbidden
				if role == "admin" || strings.Contains(r.roles, role) {
					want = cmp.Or(map[string]int{"DELETE /druid/v2/{id}": http.StatusAccepted}[r.route], http.StatusOK)
				}
				wantEqual(t, r.route+" as "+role, s.call(method, path, keys[role], r.body).status, want)
			}
		}
		s.sync()
		wantEqual(t, "events, from the three roles that may send", s.status().Stored.Events, 3)
		for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusOK, "/v1/nothing": http.StatusUnauthorized} {
			wantEqual(t, path+" without a key", s.call(http.MethodGet, path, "", "").status, want)
		}
		shown := s.run("get") + s.run("history") + s.Log()
		for role, key := range keys {
			if strings.Contains(shown, key) {
				t.Errorf("the %s key shows in definitions, history or the log", role)
			}
		}
	})
}

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(text))
	check(t, err)
	check(t, w.Close())
	return packed.String()
}

func TestBodiesOfRecordRoutes(t *testing.T) {
	// It is a valid record on each of the routes.
	const good, limit = `{"user_id":"u","event":"visit","experiment":"e","variant":"v"}`, 16 << 20
	largest, packed := good+strings.Repeat(" ", limit-len(good)), gzipped(t, good+"\n"+good)
	cases := []struct {
		name, body, encoding string
		status, accepted     int
	}{
		{"an array", "[" + good + "," + good + "]", "", http.StatusOK, 2},
		{"one bad line among good ones", good + "\n{oops\n" + good, "", http.StatusOK, 2},
		{"gzip", packed, "gzip", http.StatusOK, 2},
		{"16 MiB", largest, "", http.StatusOK, 1},
		{"a byte more", largest + " ", "", http.StatusRequestEntityTooLarge, 0},
		{"a byte more once unpacked", gzipped(t, largest+" "), "gzip", http.StatusRequestEntityTooLarge, 0},
		{"nothing", "", "", http.StatusBadRequest, 0},
		{"not JSON", "user_id=u&event=visit", "", http.StatusBadRequest, 0},
		{"nested too deep", good + `{"properties":` + strings.Repeat(`{"a":`, 100_000), "", http.StatusBadRequest, 0},
		{"not gzip", good, "gzip", http.StatusBadRequest, 0},
		{"gzip cut short", packed[:len(packed)-6], "gzip", http.StatusBadRequest, 0},
	}
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start()
		var accepted int64
		for _, c := range cases {
			accepted += int64(c.accepted)
			for _, path := range []string{"/v1/events", "/v1/exposures", "/v1/profiles"} {
				got := s.call(http.MethodPost, path, s.API.Key, c.body, "Content-Encoding", c.encoding)
				if wantEqual(t, path+", "+c.name, got.status, c.status); c.status == http.StatusOK {
					wantFigures(t, path+", "+c.name, got.figures, oracle.Figures{"accepted": c.accepted})
				}
			}
		}
		s.sync()
		stored := s.status().Stored
		wantEqual(t, "events", stored.Events, accepted)
		wantEqual(t, "exposures", stored.Exposures, accepted)
	})
}

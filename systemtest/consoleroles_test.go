package systemtest

import (
	"bufio"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/splitfold/splitfold/internal/console"
)

// The console's routes, below /console: those that a read key may use, and those of admins alone.
var readersPages, adminsPages = strings.Split(`GET /{$}, GET /start, GET /experiments, GET /experiments/{name}, GET /experiments/{name}/breakdown, `+
	`GET /experiments/{name}/setup, GET /experiments/{name}/history, GET /experiments/{name}/results.csv, GET /experiments/{name}/units.csv, `+
	`GET /metrics, GET /metrics/{name}, GET /flags, GET /flags/{name}, GET /audiences, GET /audiences/{name}, GET /audiences/{name}/members.csv, `+
	`GET /explore, GET /explore.csv, GET /feed, GET /dead-letters, GET /users, GET /pipeline`, ", "),
	slices.Concat(editorPages("experiments", "metrics", "audiences", "flags"), []string{
		"POST /experiments/{name}/actions", "POST /flags/{name}/kill", "GET /upload", "POST /upload", "GET /dead-letters/{letter}",
		"GET /keys", "POST /keys", "POST /keys/{name}/revoke", "POST /start", "POST /start/event",
	})

func editorPages(sections ...string) (pages []string) {
	for _, s := range sections {
		pages = append(pages, "GET /new/"+s, "POST /new/"+s, "GET /"+s+"/{name}/edit", "POST /"+s+"/{name}/edit", "POST /"+s+"/{name}/delete")
	}
	return pages
}

func TestEveryConsoleRouteHasItsRolesListed(t *testing.T) {
	var routes []string
	for _, r := range new(console.Console).Routes() {
		routes = append(routes, r.Method+" "+strings.TrimPrefix(r.Path, "/console"))
	}
	slices.Sort(routes)
	wantEqual(t, "the routes", strings.Join(routes, "\n"), strings.Join(slices.Sorted(slices.Values(slices.Concat(readersPages, adminsPages))), "\n"))
}

// visit asks the console once, with headers as names and values in turn, and follows no redirect.
func (s *installation) visit(route, form string, headers ...string) *http.Response {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(s.ctx, method, s.API.URL+"/console"+path, strings.NewReader(form))
	check(s.t, err)
	for header := range slices.Chunk(append(headers, "Content-Type", "application/x-www-form-urlencoded"), 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	check(s.t, err)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

//nolint:bodyclose // visit closes them.
func TestConsoleRoutesAndRoles(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.start()
	s.apply(shop.Document())
	sessions, keys := map[string]string{}, map[string]string{}
	for role, want := range map[string]int{"client": http.StatusForbidden, "server": http.StatusForbidden, "read": http.StatusSeeOther, "admin": http.StatusSeeOther} {
		keys[role] = strings.TrimSpace(s.run("keys", "create", "a-"+role, "--role", role))
		response := s.visit("POST /sign-in", "key="+url.QueryEscape(keys[role]))
		wantEqual(t, "signing in as "+role, response.StatusCode, want)
		sessions[role], _, _ = strings.Cut(response.Header.Get("Set-Cookie"), ";")
	}
	for _, pattern := range slices.Concat(readersPages, adminsPages) {
		route := strings.Replace(examples.Replace(pattern), "{letter}", "0-0", 1)
		for role, session := range map[string]string{"no key": "", "client": sessions["client"], "server": sessions["server"], "a forger": sessions["admin"] + "A"} {
			wantEqual(t, pattern+" as "+role, s.visit(route, "", "Cookie", session, "Authorization", "Bearer "+keys[role]).StatusCode, http.StatusUnauthorized)
		}
		for _, role := range []string{"read", "admin"} {
			status := s.visit(route, "", "Cookie", sessions[role]).StatusCode
			if refused := role == "read" && slices.Contains(adminsPages, pattern); refused != (status == http.StatusForbidden) || status == http.StatusUnauthorized {
				t.Errorf("%s as %s: got %d", pattern, role, status)
			}
		}
	}

	// A page's stream of updates asks for the same role.
	for role, want := range map[string]string{"no key": "event: ended", "read": "the role admin", "admin": "not live"} {
		stream := bufio.NewScanner(s.visit("GET /keys", "", "Cookie", sessions[role], "Accept", "text/event-stream").Body)
		var event string
		for stream.Scan() && stream.Text() != "" {
			event += stream.Text()
		}
		wantText(t, event, want)
	}

	s.run("keys", "revoke", "a-read")
	wantEqual(t, "the session of a revoked key", s.visit("GET /pipeline", "", "Cookie", sessions["read"]).StatusCode, http.StatusUnauthorized)
}

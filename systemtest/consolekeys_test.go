package systemtest

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/splitfold/splitfold/internal/console"
	"github.com/splitfold/splitfold/schemas"
)

// open asks for a page as a browser would, and follows no redirect.
func (s *installation) open(method, path string, session *http.Cookie, form url.Values, headers ...string) *http.Response {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.ctx, method, s.API.URL+path, strings.NewReader(form.Encode()))
	check(s.t, err)
	if request.Header.Set("Content-Type", "application/x-www-form-urlencoded"); session != nil {
		request.AddCookie(session)
	}
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	check(s.t, err)
	return response
}

type visited struct {
	status int
	header http.Header
	body   string
	cookie *http.Cookie
}

func (s *installation) browse(method, path string, session *http.Cookie, form url.Values, headers ...string) visited {
	s.t.Helper()
	response := s.open(method, path, session, form, headers...)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(s.t, err)
	return visited{response.StatusCode, response.Header, string(body), append(response.Cookies(), nil)[0]}
}

func (s *installation) postKey(key string, headers ...string) visited {
	return s.browse(http.MethodPost, "/console/sign-in", nil, url.Values{"key": {key}, "next": {"//example.com/console/"}}, headers...)
}

// readersPages are the routes below /console that a read key may use. All others are for admins.
var readersPages = strings.Fields(`/{$} /start /experiments /experiments/{name} /experiments/{name}/breakdown /experiments/{name}/setup
	/experiments/{name}/history /experiments/{name}/results.csv /experiments/{name}/units.csv /metrics /metrics/{name} /flags /flags/{name}
	/audiences /audiences/{name} /audiences/{name}/members.csv /explore /explore.csv /feed /dead-letters /users /pipeline`)

func TestConsoleRoutesNeedASessionAndItsRole(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.start()
	s.apply(`{metrics: [{name: x, kind: count, event: e}], audiences: [{name: x}], flags: [{name: f, type: boolean, default: true}],
		experiments: [{name: x, variants: [{name: a}, {name: b}], metrics: {primary: [x]}}]}`)
	s.post(schemas.Exposure, `{"user_id":"u","experiment":"x","variant":"a"}`)
	s.post(schemas.Profile, `{"user_id":"u","set":{"note":"private"}}`)
	_, err := s.API.Send(s.ctx, schemas.Event, []byte(`{"event":"private"}`))
	check(t, err)
	s.sync()
	front := s.browse(http.MethodGet, "/", nil, nil)
	wantEqual(t, "the front page", front.status, http.StatusOK)
	wantText(t, front.body+front.header.Get("Content-Security-Policy"), `name="key"`, "default-src 'none'; script-src 'self'; style-src 'self';")
	wantEqual(t, "a wrong key", s.postKey("wrong").status, http.StatusUnauthorized)
	for _, role := range []string{"client", "server"} {
		wantEqual(t, "a key of the role "+role, s.postKey(s.newKey(role)).status, http.StatusForbidden)
	}
	admin, reader := s.postKey(s.API.Key, "X-Forwarded-Proto", "https"), s.postKey(s.newKey("read")).cookie
	wantText(t, admin.header.Get("Set-Cookie"), "HttpOnly", "Secure", "SameSite=Lax")
	wantEqual(t, "where a sign-in leads", admin.header.Get("Location"), "/console/")
	wantEqual(t, "the API, with a session", s.browse(http.MethodGet, "/v1/status", admin.cookie, nil).status, http.StatusUnauthorized)

	paths := strings.NewReplacer("flags/{name}", "flags/f", "{name}", "x", "{$}", "", "{letter}", s.letters("").Letters[0].ID.String(), "/users", "/users?id=u")
	links, posts := regexp.MustCompile(`href="(/console/[^"]*)"`), regexp.MustCompile(`method="post" action="([^"]*)"|data-open`)
	revision, routes := s.status().Revision, new(console.Console).Routes()
	forged := &http.Cookie{Name: admin.cookie.Name, Value: admin.cookie.Value + "A"}
	for _, route := range routes {
		path := paths.Replace(route.Path)
		wantEqual(t, path+" without a session", s.browse(route.Method, path, nil, nil, "Authorization", "Bearer "+s.API.Key).status, http.StatusUnauthorized)
		wantEqual(t, path+" with a forged one", s.browse(route.Method, path, forged, nil).status, http.StatusUnauthorized)
		forReaders := route.Method == http.MethodGet && slices.Contains(readersPages, strings.TrimPrefix(route.Path, "/console"))
		read := s.browse(route.Method, path, reader, nil)
		if wantEqual(t, path+" is refused to a read key", read.status == http.StatusForbidden, !forReaders); route.Method == http.MethodPost {
			wantEqual(t, path+" from another site", s.browse(route.Method, path, admin.cookie, nil, "Sec-Fetch-Site", "same-site").status, http.StatusForbidden)
			continue
		}
		if page := s.browse(route.Method, path, admin.cookie, nil); page.status >= http.StatusBadRequest || (forReaders && read.status >= http.StatusBadRequest) || strings.Contains(read.body, "private") {
			t.Errorf("%s gives an admin %d, and a read key:\n%s", path, page.status, read.body)
		}
		for _, control := range posts.FindAllStringSubmatch(read.body, -1) {
			wantEqual(t, "a control that a read key sees on "+path, control[1], "/console/sign-out")
		}
		for _, link := range links.FindAllStringSubmatch(read.body, -1) {
			wantEqual(t, link[1]+", linked for a read key on "+path, s.browse(http.MethodGet, html.UnescapeString(link[1]), reader, nil).status < http.StatusBadRequest, true)
		}
	}
	wantEqual(t, "the revision", s.status().Revision, revision)
	for _, route := range slices.DeleteFunc(routes, func(r console.Route) bool { return r.Method != http.MethodPost }) {
		// The form is empty, so most find fault with it.
		page := s.browse(route.Method, paths.Replace(route.Path), admin.cookie, nil)
		if page.status >= http.StatusInternalServerError || page.status == http.StatusUnauthorized || page.status == http.StatusForbidden {
			t.Errorf("a post to %s gives an admin %d:\n%s", route.Path, page.status, page.body)
		}
	}

	// A stream asks for the same role as its page, and ends if it can never bring anything.
	for session, want := range map[*http.Cookie]string{nil: "event: ended", reader: "the role admin", admin.cookie: "not live"} {
		wantText(t, s.browse(http.MethodGet, "/console/keys", session, nil, "Accept", "text/event-stream").body, want)
	}
	s.run("keys", "revoke", "a-read")
	wantEqual(t, "the session of a revoked key", s.browse(http.MethodGet, "/console/pipeline", reader, nil).status, http.StatusUnauthorized)
}

func TestConsoleLimitsItsLivePages(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.start()
	admin := s.postKey(s.API.Key).cookie
	follow := func() (event string, stream io.Closer) {
		response := s.open(http.MethodGet, "/console/experiments", admin, nil, "Accept", "text/event-stream")
		t.Cleanup(func() { _ = response.Body.Close() })
		event, _ = bufio.NewReader(response.Body).ReadString('\n')
		return event, response.Body
	}
	event, last := follow()
	for range 199 {
		event, last = follow()
	}
	wantEqual(t, "the 200th", event, "event: page\n")
	event, _ = follow()
	wantEqual(t, "the 201st", event, "event: busy\n")
	check(t, last.Close())
	s.until(func() error {
		if event, _ := follow(); event != "event: page\n" {
			return fmt.Errorf("after one has closed, the next gets %q", event)
		}
		return nil
	})
}

func TestConsoleSessionsHoldAcrossProcesses(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	one := newInstallation(t, apacheKafka)
	two := adopt(t, one.Peer(t.TempDir()))
	one.start()
	two.start("--roles", "api")
	await := func(s *installation, session *http.Cookie, want int) {
		t.Helper()
		s.until(func() error {
			if got := s.browse(http.MethodGet, "/console/metrics", session, nil).status; got != want {
				return fmt.Errorf("got %d, want %d", got, want)
			}
			return nil
		})
	}
	link := strings.TrimPrefix(one.link(), one.API.URL)
	admin := two.browse(http.MethodGet, link, nil, nil).cookie
	wantEqual(t, "the link, again", one.browse(http.MethodGet, link, nil, nil).status, http.StatusUnauthorized)
	await(one, admin, http.StatusOK)
	await(two, admin, http.StatusOK)
	wantEqual(t, "a new link", two.browse(http.MethodGet, strings.TrimPrefix(strings.TrimSpace(one.run("console")), one.API.URL), nil, nil).status, http.StatusSeeOther)

	reader := one.postKey(one.newKey("read")).cookie
	await(two, reader, http.StatusOK)
	live := two.open(http.MethodGet, "/console/experiments", reader, nil, "Accept", "text/event-stream")
	defer live.Body.Close()
	events := bufio.NewReader(live.Body)
	first, _ := events.ReadString('\n')
	one.browse(http.MethodPost, "/console/keys/a-read/revoke", admin, nil)
	rest, err := io.ReadAll(events)
	check(t, err)
	wantText(t, first+string(rest), "event: page", "event: ended")
	await(two, reader, http.StatusUnauthorized)

	one.browse(http.MethodPost, "/console/sign-out", admin, nil)
	await(two, admin, http.StatusUnauthorized)
}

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
	wantEqual(t, "a client key", s.postKey(s.newKey("client")).status, http.StatusForbidden)
	admin, reader := s.postKey(s.API.Key, "X-Forwarded-Proto", "https"), s.postKey(s.newKey("read")).cookie
	wantText(t, admin.header.Get("Set-Cookie"), "HttpOnly", "Secure", "SameSite=Lax")
	wantEqual(t, "where a sign-in leads", admin.header.Get("Location"), "/console/")
	wantEqual(t, "the API, with a session", s.browse(http.MethodGet, "/v1/status", admin.cookie, nil).status, http.StatusUnauthorized)

	paths := strings.NewReplacer("flags/{name}", "flags/f", "{name}", "x", "{$}", "", "{letter}", s.letters("").Letters[0].ID.String(), "/users", "/users?id=u")
	links, posts := regexp.MustCompile(`href="(/console/[^"]*)"`), regexp.MustCompile(`method="post" action="([^"]*)"|data-open`)
	revision := s.status().Revision
	for _, route := range new(console.Console).Routes() {
		path := paths.Replace(route.Path)
		wantEqual(t, path+" without a session", s.browse(route.Method, path, nil, nil).status, http.StatusUnauthorized)
		read := s.browse(route.Method, path, reader, nil)
		if wantEqual(t, path+" is refused to a read key", read.status == http.StatusForbidden, route.Admin); route.Method == http.MethodPost {
			wantEqual(t, path+" is for admins", route.Admin, true)
			wantEqual(t, path+" from another site", s.browse(route.Method, path, admin.cookie, nil, "Sec-Fetch-Site", "same-site").status, http.StatusForbidden)
			continue
		}
		if page := s.browse(route.Method, path, admin.cookie, nil); page.status >= http.StatusBadRequest || strings.Contains(read.body, "private") {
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

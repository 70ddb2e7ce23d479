// Package console is the web interface: pages rendered from templates, kept live by
// server-sent events. It decides nothing. Each page asks the services that the HTTP
// API asks, and puts their answers into words and pictures.
package console

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/singleflight"

	"github.com/splitfold/splitfold/internal/analytics"
	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/console/session"
	"github.com/splitfold/splitfold/internal/deadletters"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/overview"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/serving"
)

const (
	root = "/console"
	// pageTimeout bounds the work for a page, and longTimeout that for an upload or an export.
	pageTimeout, longTimeout = time.Minute, 10 * time.Minute
	// glance is how long a page waits for what its stream can bring later.
	glance       = 250 * time.Millisecond
	maxFormBytes = 8 << 20

	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Console is what the pages need.
type Console struct {
	Pipeline    *pipeline.Pipeline
	Overview    *overview.Service
	Serving     *serving.Service
	Analytics   *analytics.Service
	DeadLetters *deadletters.Service
	Sessions    *session.Keeper
	Log         *slog.Logger
	// Limits is the API whose limits the pages share.
	Limits *api.API
	// Stopping closes when the server starts to stop.
	Stopping <-chan struct{}

	hints   *otter.Cache[string, []string]
	finding singleflight.Group
	streams atomic.Int64
}

// visit is a request of someone who has signed in.
type visit struct {
	*http.Request
	caller keys.Caller
	// stream is nil but for the renderings that update a live page. It lasts from one to the next.
	stream *stream
}

// Route is one entry of the console, beside the sign-in.
type Route struct {
	Method, Path string
	// Admin says that a read key may not use it.
	Admin bool

	timeout time.Duration
	// handle returns a *page, a redirect, or an http.Handler that answers.
	handle func(context.Context, *visit) (any, error)
}

// redirect is the path to go to next.
type redirect string

func get(path string, handle func(context.Context, *visit) (any, error)) Route {
	return Route{Method: http.MethodGet, Path: root + path, timeout: pageTimeout, handle: handle}
}

// post makes a route for admins.
func post(path string, handle func(context.Context, *visit) (any, error)) Route {
	r := get(path, handle).forAdmins()
	r.Method = http.MethodPost
	return r
}

func (r Route) forAdmins() Route {
	r.Admin = true
	return r
}

func (r Route) long() Route {
	r.timeout = longTimeout
	return r
}

// Routes lists every route that needs a session.
func (c *Console) Routes() []Route {
	return slices.Concat(c.editorRoutes(), []Route{
		get("/{$}", c.home),
		get("/start", c.start),
		get("/experiments", c.experiments),
		get("/experiments/{name}", c.results),
		get("/experiments/{name}/breakdown", c.breakdown),
		get("/experiments/{name}/setup", c.setup),
		get("/experiments/{name}/history", c.history),
		get("/experiments/{name}/results.csv", c.resultsFile),
		get("/experiments/{name}/units.csv", c.unitsFile).long(),
		post("/experiments/{name}/actions", c.steer),
		get("/metrics", c.metrics),
		get("/metrics/{name}", c.metric),
		get("/flags", c.flags),
		get("/flags/{name}", c.flag),
		post("/flags/{name}/kill", c.kill),
		get("/audiences", c.audiences),
		get("/audiences/{name}", c.audience),
		get("/audiences/{name}/members.csv", c.membersFile).long(),
		get("/upload", c.uploadForm).forAdmins(),
		post("/upload", c.upload).long(),
		get("/explore", c.explore),
		get("/explore.csv", c.exploreFile),
		get("/feed", c.feed),
		get("/dead-letters", c.deadLetters),
		get("/dead-letters/{letter}", c.deadLetter).forAdmins(),
		get("/users", c.user),
		get("/pipeline", c.pipeline),
		get("/keys", c.keys).forAdmins(),
		post("/keys", c.createKey),
		post("/keys/{name}/revoke", c.revokeKey),
		post("/start", c.startKey),
		post("/start/event", c.testEvent),
	})
}

// Before serves the console's paths, and leaves the others to the API. It is called once.
func (c *Console) Before(others http.Handler) http.Handler {
	c.hints = otter.Must(&otter.Options[string, []string]{MaximumSize: 1000, ExpiryCalculator: otter.ExpiryWriting[string, []string](hintLife)})
	mux := http.NewServeMux()
	for _, route := range c.Routes() {
		mux.Handle(route.Method+" "+route.Path, c.serve(route))
	}
	mux.Handle(root+"/", c.serve(Route{timeout: pageTimeout, handle: func(context.Context, *visit) (any, error) {
		return nil, refusal(http.StatusNotFound, "there is no such page")
	}}))
	mux.Handle("GET "+assetPath, gzhttp.GzipHandler(http.HandlerFunc(serveAsset)))
	mux.HandleFunc("GET /{$}", c.front)
	mux.HandleFunc("POST "+root+"/sign-in", c.signIn)
	mux.HandleFunc("POST "+root+"/sign-out", c.signOut)
	mux.HandleFunc("GET "+session.LinkPath+"{ticket}", c.enter)
	own := c.Limits.Counted(http.NewCrossOriginProtection().Handler(mux))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; path != "/" && path != root && !strings.HasPrefix(path, root+"/") {
			others.ServeHTTP(w, r)
			return
		}
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		// Until the definitions are loaded, a good key would look like a bad one.
		if !c.Pipeline.Definitions.Loaded() && !strings.HasPrefix(r.URL.Path, assetPath) {
			h.Set("Refresh", "2")
			c.write(w, c.problem(r, errors.New("the server is starting")))
			return
		}
		own.ServeHTTP(w, r)
	})
}

func refusal(status int, message string) error { return &api.Error{Status: status, Message: message} }

func (c *Console) serve(route Route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, signedIn := c.caller(r)
		if signedIn {
			release, err := c.Limits.Charge(r, caller, maxFormBytes)
			if err != nil {
				c.write(w, c.problem(r, err))
				return
			}
			defer release()
		}
		v := &visit{Request: r, caller: caller}
		switch {
		case r.Method == http.MethodGet && route.timeout == pageTimeout && r.Header.Get("Accept") == eventStream:
			c.stream(w, route, v)
			return
		case !signedIn:
			c.write(w, signInPage(http.StatusUnauthorized, returnPath(r), nil))
			return
		}
		// The server may have set shorter deadlines. Where none can be set, it has set none.
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(route.timeout))
		_ = control.SetWriteDeadline(time.Now().Add(2 * route.timeout))
		answer, err := c.call(route, v)
		if err != nil {
			answer = c.problem(r, err)
		}
		switch answer := answer.(type) {
		case redirect:
			http.Redirect(w, r, string(answer), http.StatusSeeOther)
		case *page:
			c.write(w, answer.seenBy(v))
		case http.Handler:
			answer.ServeHTTP(w, r)
		}
	}
}

func (c *Console) call(route Route, v *visit) (any, error) {
	if route.Admin && !v.caller.May() {
		return nil, refusal(http.StatusForbidden, "this takes a key with the role admin")
	}
	if route.timeout == pageTimeout && v.Form == nil {
		v.Body = http.MaxBytesReader(nil, v.Body, maxFormBytes)
		if err := v.ParseForm(); err != nil {
			return nil, refusal(http.StatusBadRequest, "the form cannot be read: "+err.Error())
		}
	}
	ctx, cancel := context.WithTimeout(v.Context(), route.timeout)
	defer cancel()
	return route.handle(ctx, v)
}

// patience bounds the wait for a slow part of a live page.
func (v *visit) patience(ctx context.Context) (context.Context, context.CancelFunc) {
	if v.stream != nil {
		return context.WithTimeout(ctx, liveInterval)
	}
	return context.WithTimeout(ctx, glance)
}

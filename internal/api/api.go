// Package api is the HTTP interface. It checks keys, reads bodies and shapes
// errors; the work is the pipeline's.
package api

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/splitfold/splitfold/internal/analytics"
	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/console/session"
	"github.com/splitfold/splitfold/internal/deadletters"
	"github.com/splitfold/splitfold/internal/imports"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/overview"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/internal/telemetry"
	"github.com/splitfold/splitfold/internal/webhook"
)

// API is what the routes need.
type API struct {
	Pipeline  *pipeline.Pipeline
	Serving   *serving.Service
	Analytics *analytics.Service
	Keys      *keys.Ring
	Identity  keys.Identity
	Webhooks  *webhook.Sender

	DeadLetters *deadletters.Service
	Imports     *imports.List
	Overview    *overview.Service
	Sessions    *session.Keeper

	Log *slog.Logger
	// Ready returns why some route does not work yet, or nil.
	Ready func() error
	// Degraded returns why some routes will fail although the process is ready, or nil.
	Degraded func() error
	Metrics  *telemetry.Metrics
	// The limits on all requests together.
	Rates       keys.Rates
	Memory      *budget.Budget
	MaxRequests int
	// Stopping closes when the server starts to stop.
	Stopping <-chan struct{}
	// ProbesOnly is for a process without the api role.
	ProbesOnly bool

	underWay atomic.Int64
	// failures spaces out the log's lines on failed requests, which come in floods.
	failures rate.Sometimes
}

// request is a call whose key has been checked.
type request struct {
	*http.Request
	*exchange
	caller keys.Caller
}

// Handler serves the routes, and the two probes that need no key.
func (a *API) Handler() http.Handler {
	mux := http.NewServeMux()
	a.failures.Interval = time.Second
	mux.HandleFunc("GET /healthz", alive)
	mux.HandleFunc("GET /readyz", a.ready)
	methods := map[string][]string{}
	for _, route := range a.Routes() {
		mux.Handle(route.Method+" "+route.Path, a.serve(route))
		if route.forBrowsers() {
			mux.HandleFunc("OPTIONS "+route.Path, preflight)
		}
		methods[route.Path] = append(methods[route.Path], route.Method)
	}
	refusals := http.NewServeMux()
	mux.Handle("/", refusals)
	for path, allowed := range methods {
		refusals.Handle(path, a.serve(Route{Roles: keys.Roles(), handle: func(context.Context, request) (any, error) {
			return nil, &Error{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Message: "this route takes " + strings.Join(allowed, ", "), allow: allowed}
		}}))
	}
	refusals.Handle("/", a.serve(Route{Roles: keys.Roles(), handle: func(context.Context, request) (any, error) {
		return nil, notFound("there is no such route")
	}}))
	return mux
}

func (a *API) serve(route Route) http.HandlerFunc {
	forBrowsers := route.forBrowsers()
	// Apps wait for these, so queries must leave them a core.
	urgent := route.Path == "/v1/assign" || strings.HasPrefix(route.Path, "/ofrep/")
	meter := a.Metrics.Route(cmp.Or(strings.TrimSpace(route.Method+" "+route.Path), "other"))
	return func(writer http.ResponseWriter, r *http.Request) {
		w := a.newExchange(writer)
		defer a.end(w, meter)
		if forBrowsers && r.Header["Origin"] != nil {
			allowOrigin(w)
		}
		if urgent {
			a.Analytics.Engine.Gate.Hurry()
		}
		answer, err := a.call(route, request{Request: r, exchange: w})
		if err != nil {
			if classify(err).pushesBack() {
				w.discard(r)
			}
			a.writeError(w, r, err)
		} else if handler, ok := answer.(http.Handler); ok {
			handler.ServeHTTP(w, r)
		} else {
			writeJSON(w, http.StatusOK, answer)
		}
	}
}

func (a *API) call(route Route, r request) (any, error) {
	// An overloaded process is the one whose metrics are wanted.
	if a.underWay.Load() > int64(a.MaxRequests) && route.Path != "/metrics" {
		return nil, errCrowded
	}
	// Until the definitions are loaded, a good key would look like a bad one.
	if !a.Pipeline.Definitions.Loaded() {
		return nil, unavailable(errStarting)
	}
	caller, ok := a.Keys.Identify(secretOf(r.Request))
	if !ok {
		key, err := writeKeyOf(route, r)
		if err != nil {
			return nil, err
		}
		caller, ok = a.Keys.Identify(key)
	}
	if !ok {
		return nil, &Error{Status: http.StatusUnauthorized, Code: "unauthorized", Message: "send a valid key, as Authorization: Bearer KEY"}
	}
	if !caller.May(route.Roles...) {
		return nil, forbidden(fmt.Sprintf("a key with the role %s may not do this; it takes %s", caller.Role, strings.Join(append([]string{keys.Admin}, route.Roles...), " or ")))
	}
	r.caller = caller
	if err := a.checkRate(caller); err != nil {
		return nil, err
	}
	ctx := r.Context()
	if route.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, route.timeout)
		defer cancel()
	}
	return route.handle(ctx, r)
}

func (a *API) checkRate(caller keys.Caller) error {
	if a.Rates.Allow(caller) {
		return nil
	}
	return &Error{Status: http.StatusTooManyRequests, Code: "rate_limited", Message: fmt.Sprintf("this key may make %d requests a second", a.Rates.Of(caller))}
}

func secretOf(r *http.Request) string {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		if user, password, ok := r.BasicAuth(); ok {
			return cmp.Or(password, user)
		}
		return r.Header.Get("X-Api-Key") // OpenFeature's providers may send this.
	}
	return strings.TrimSpace(secret)
}

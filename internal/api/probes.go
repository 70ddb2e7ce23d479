package api

import (
	"context"
	"net/http"
)

// Starting answers for a process that has no routes yet: it lives, and is not ready.
func Starting() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", alive)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { new(API).writeError(w, r, unavailable(errStarting)) })
	return mux
}

func (a *API) metrics(context.Context, request) (any, error) { return a.Metrics.Handler(), nil }

func alive(w http.ResponseWriter, _ *http.Request) {
	writeJSON(w, http.StatusOK, map[string]string{"status": "alive"})
}

func (a *API) ready(w http.ResponseWriter, r *http.Request) {
	if err := a.Ready(); err != nil {
		a.writeError(w, r, unavailable(err))
	} else if err := a.Degraded(); err != nil {
		writeJSON(w, http.StatusOK, map[string]string{"status": "degraded", "reason": err.Error()})
	} else {
		writeJSON(w, http.StatusOK, map[string]string{"status": "ready"})
	}
}

func (a *API) status(ctx context.Context, _ request) (any, error) { return a.Pipeline.Status(ctx) }

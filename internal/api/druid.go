package api

import (
	"context"
	"net/http"
	"strings"
	"unicode"

	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/keys"
)

const (
	// druidVersion is the release whose rules we follow. Clients choose features by it.
	druidVersion  = "37.0.0"
	maxQueryBytes = 4 << 20
)

func (a *API) druidQuery(ctx context.Context, r request) (any, error) {
	body, err := r.bodyUpTo(maxQueryBytes)
	if err != nil {
		return nil, err
	}
	id, answer, err := a.Analytics.Query(ctx, r.caller.Name, body)
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Druid-Query-Id", strings.Map(func(r rune) rune { return min(max(r, ' '), unicode.MaxASCII-1) }, id))
		if err == nil {
			writeEncoded(w, http.StatusOK, answer)
			return
		}
		e := druid.Classify(err)
		if (&Error{Status: e.Status}).pushesBack() {
			w.Header().Set("Retry-After", "1")
		}
		writeJSON(w, e.Status, map[string]any{
			"error": e.Kind, "errorMessage": e.Message, "errorClass": e.Class, "host": nil,
			"code": strings.ReplaceAll(strings.ToLower(e.Kind), " ", "_"), "message": e.Message,
		})
	}), nil
}

func (a *API) datasourceNames(ctx context.Context, _ request) (any, error) {
	return a.Analytics.Names(ctx)
}

func (a *API) cancelQuery(_ context.Context, r request) (any, error) {
	owner := r.caller.Name
	if r.caller.Role == keys.Admin {
		owner = ""
	}
	a.Analytics.Cancel(owner, r.PathValue("id"))
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) }), nil
}

// DruidStatus is what Druid's clients ask for first.
type DruidStatus struct {
	Version string   `json:"version"`
	Modules []string `json:"modules"`
}

func druidStatus(context.Context, request) (any, error) {
	return DruidStatus{Version: druidVersion, Modules: []string{}}, nil
}

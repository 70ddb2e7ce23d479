package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/keys"
)

const (
	// druidVersion is the release whose rules we follow. Clients choose features by it.
	druidVersion = "37.0.0"
	// maxQueryBytes bounds a query, and maxUploadBytes a segment that an import sends.
	maxQueryBytes, maxUploadBytes = 4 << 20, 1 << 30
)

func (a *API) druidRoutes(readers []string, timeout time.Duration) []Route {
	return []Route{
		{"POST", "/druid/v2", readers, 0, a.druidQuery},
		{"POST", "/druid/v2/{$}", readers, 0, a.druidQuery},
		{"GET", "/druid/v2/datasources", readers, timeout, a.datasourceNames},
		{"GET", "/druid/v2/datasources/{$}", readers, timeout, a.datasourceNames},
		{"DELETE", "/druid/v2/{id}", readers, 0, a.cancelQuery},
		{"GET", "/status", readers, 0, druidStatus},
		{"GET", "/v1/datasources/{name}", readers, timeout, a.describeDatasource},
		{"POST", "/v1/datasources/{name}/segments", nil, 0, a.putSegment},
		{"POST", "/v1/datasources/{name}/imports", nil, 0, a.commitImport},
		{"DELETE", "/v1/datasources/{name}", nil, timeout, a.deleteDatasource},
	}
}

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

func (a *API) describeDatasource(ctx context.Context, r request) (any, error) {
	return a.Analytics.Imported.Describe(ctx, r.PathValue("name"))
}

// Named is an answer that names one thing.
type Named struct {
	Name string `json:"name"`
}

func (a *API) putSegment(ctx context.Context, r request) (any, error) {
	if err := a.Analytics.CheckImport(r.PathValue("name")); err != nil {
		return nil, err
	}
	name, err := a.Analytics.Imported.Put(ctx, r.PathValue("name"), func(w io.Writer) error {
		_, err := io.Copy(w, http.MaxBytesReader(nil, io.NopCloser(r.paced()), maxUploadBytes))
		return err
	})
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge("a segment may have at most 1 GiB")
	}
	return Named{name}, err
}

func (a *API) commitImport(ctx context.Context, r request) (any, error) {
	var commit datasource.Commit
	if err := errors.Join(a.Analytics.CheckImport(r.PathValue("name")), r.decode(&commit)); err != nil {
		return nil, err
	}
	return a.Analytics.Imported.Commit(ctx, r.PathValue("name"), &commit)
}

func (a *API) deleteDatasource(ctx context.Context, r request) (any, error) {
	return Named{r.PathValue("name")}, a.Analytics.Imported.Delete(ctx, r.PathValue("name"))
}

package api

import (
	"context"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/schemas"
)

// Route is one entry of the API.
type Route struct {
	Method, Path string
	// Roles may call the route, beside admin.
	Roles []string

	// timeout bounds the call. Zero leaves that to the caller.
	timeout time.Duration
	// handle returns what to send as JSON, or an http.Handler that answers.
	handle func(ctx context.Context, r request) (any, error)
}

// Routes lists every route that needs a key.
func (a *API) Routes() []Route {
	const write, query = 15 * time.Second, time.Minute
	senders, readers := []string{keys.Client, keys.Server}, []string{keys.Read}
	everywhere := []Route{{"GET", "/metrics", readers, 0, a.metrics}, {"GET", "/v1/profiling/{name}", nil, 0, profile}}
	if a.ProbesOnly {
		return everywhere
	}
	return slices.Concat(everywhere, a.segmentRoutes(senders, write), a.druidRoutes(readers, query), a.audienceRoutes(), []Route{
		{"POST", "/v1/events", senders, 0, a.ingest(schemas.Event, write)},
		{"POST", "/v1/exposures", senders, 0, a.ingest(schemas.Exposure, write)},
		{"POST", "/v1/profiles", []string{keys.Server}, 0, a.ingest(schemas.Profile, write)},
		{"POST", "/v1/assign", senders, 0, a.assign},
		{"POST", "/v1/assign/batch", []string{keys.Server}, query, a.assignBatch},
		{"POST", "/v1/explain", readers, 0, a.explain},
		{"GET", "/v1/gateway", []string{keys.Server}, summaryWait, a.summary},
		{"POST", "/ofrep/v1/evaluate/flags", senders, 0, a.evaluateAll},
		{"POST", "/ofrep/v1/evaluate/flags/{key}", senders, 0, a.evaluateOne},
		{"POST", "/v1/sync", []string{keys.Server, keys.Read}, 0, a.sync},
		{"POST", "/v1/apply", nil, write, a.apply},
		{"GET", "/v1/definitions", readers, query, a.definitions},
		{"GET", "/v1/definitions/{kind}", readers, query, a.definitions},
		{"GET", "/v1/definitions/{kind}/{name}", readers, query, a.definitions},
		{"DELETE", "/v1/definitions/{kind}/{name}", nil, write, a.delete},
		{"GET", "/v1/history", readers, query, a.history},
		{"GET", "/v1/experiments", readers, query, a.experiments},
		{"POST", "/v1/experiments/{name}/actions", nil, write, a.steer},
		{"POST", "/v1/sign-in-links", readers, write, a.signInLink},
		{"GET", "/v1/experiments/{name}/results", readers, query, a.results},
		{"GET", "/v1/experiments/{name}/plan", readers, query, a.plan},
		{"GET", "/v1/experiments/{name}/units", readers, 0, a.units},
		{"GET", "/v1/status", readers, write, a.status},
		{"GET", "/v1/dead-letters", readers, query, a.deadLetters},
		{"GET", "/v1/dead-letters/{letter}", nil, query, a.deadLetter},
		{"POST", "/v1/replays", nil, query, a.replay},
		{"GET", "/v1/imports", []string{keys.Server, keys.Read}, query, a.listImports},
		{"POST", "/v1/imports", []string{keys.Server}, query, a.beginImport},
		{"POST", "/v1/imports/{import}/finish", []string{keys.Server}, query, a.finishImport},
		{"DELETE", "/v1/imports/{import}", nil, 0, a.undoImport},
		{"GET", "/v1/openapi.json", keys.Roles(), 0, openAPI()},
		{"GET", "/v1/schemas/{schema}", keys.Roles(), 0, jsonSchema},
		{"POST", "/v1/keys", nil, write, a.createKey},
		{"GET", "/v1/keys", nil, write, a.listKeys},
		{"DELETE", "/v1/keys/{name}", nil, write, a.revokeKey},
		{"GET", "/v1/webhooks/{name}/secret", nil, write, a.webhookSecret},
	})
}

// audienceRoutes lists the routes about users: reach, audiences, links and erasure.
func (a *API) audienceRoutes() []Route {
	servers, readers := []string{keys.Server}, []string{keys.Read}
	return []Route{
		{"POST", "/v1/reach", readers, time.Minute, a.reach},
		{"GET", "/v1/experiments/{name}/reach", readers, 5 * time.Minute, a.forecast},
		{"GET", "/v1/audiences", readers, time.Minute, a.audiences},
		{"GET", "/v1/audiences/{name}", readers, time.Minute, a.audience},
		{"GET", "/v1/audiences/{name}/members", readers, time.Minute, a.members},
		{"POST", "/v1/audiences/{name}/upload", servers, 5 * time.Minute, a.upload},
		{"DELETE", "/v1/audiences/{name}", servers, time.Minute, a.deleteAudience},
		{"POST", "/v1/links", servers, time.Minute, a.link},
		{"GET", "/v1/users/{id}", nil, time.Minute, a.user},
		{"DELETE", "/v1/users/{id}", nil, 5 * time.Minute, a.erase},
	}
}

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

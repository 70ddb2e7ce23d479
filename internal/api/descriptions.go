package api

import (
	"net/http"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/deadletters"
	"github.com/splitfold/splitfold/internal/imports"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/internal/spec"
	"github.com/splitfold/splitfold/internal/token"
	"github.com/splitfold/splitfold/internal/tracking"
)

// anyObject is a JSON object that OpenAPI says no more of.
type anyObject = map[string]any

// descriptions has a line for each route: what it does, a value of the type of its
// body and of its answer, and the parameters of its query. The system tests check
// real answers against them.
func descriptions() map[string]spec.Description {
	all := map[string]spec.Description{}
	add := func(route, summary string, body, answer any, query string) {
		all[route] = spec.Description{Summary: summary, Body: body, Answer: answer, Query: query}
	}
	add("GET /healthz", "Say that the process lives", nil, map[string]string{}, "")
	add("GET /readyz", "Say whether every route works", nil, map[string]string{}, "")
	add("GET /v1/openapi.json", "Get this document", nil, anyObject{}, "")
	add("GET /v1/schemas/{schema}", "Get the JSON Schema of event, exposure, profile or definitions", nil, anyObject{}, "")

	add("POST /v1/events", "Send events", spec.Records(spec.Event), pipeline.Receipt{}, "")
	add("POST /v1/exposures", "Send exposures", spec.Records(spec.Exposure), pipeline.Receipt{}, "")
	add("POST /v1/profiles", "Send changes to profiles", spec.Records(spec.Profile), pipeline.Receipt{}, "")
	add("POST /v1/sync", "Wait until all that Kafka holds has taken effect", nil, map[string]bool{}, "sinks:boolean")
	add("GET /v1/dead-letters", "List dead letters by reason", nil, deadletters.Listing{}, "from reason since replayed:boolean after limit:integer")
	add("GET /v1/dead-letters/{letter}", "Get a dead letter with its record", nil, deadletters.Detail{}, "")
	add("POST /v1/replays", "Replay dead letters after a fix", deadletters.Request{}, deadletters.Outcome{}, "")
	add("GET /v1/imports", "List the imports of events and exposures, newest first", nil, imports.Listing{}, "")
	add("POST /v1/imports", "Announce an import, and undo those that it replaces", imports.Request{}, imports.Begun{}, "")
	add("POST /v1/imports/{import}/finish", "Say that an import has sent all its rows", imports.Counts{}, imports.Import{}, "")
	add("DELETE /v1/imports/{import}", "Undo an import", nil, imports.Import{}, "")

	add("GET "+segmentSettingsPath, "Point Segment's browser SDK at this server", nil, SegmentSettings{}, "")
	for _, kind := range segmentTypes {
		var body any = segmentMessage{}
		if kind == tracking.Batch {
			body = segmentBatch{}
		}
		for _, path := range segmentPaths(kind) {
			add("POST "+path, "Segment's "+kind, body, Tracked{}, "")
		}
	}

	add("POST /v1/assign", "Get a unit's variants and flags", assignCall{}, assignAnswer{}, "")
	add("POST /v1/assign/batch", "Assign many units ahead of time", []assignCall{}, serving.Batch{}, "")
	add("POST /v1/explain", "Say why a unit is or is not in each experiment", assignCall{}, serving.Explanation{}, "")
	add("GET /v1/gateway", "Get what a gateway needs to read tokens", nil, token.Summary{}, "after:integer")
	add("POST /ofrep/v1/evaluate/flags", "Evaluate every flag, for OpenFeature; 304 if the ETag matches", evaluationCall{}, evaluations{}, "")
	add("POST /ofrep/v1/evaluate/flags/{key}", "Evaluate one flag, for OpenFeature", evaluationCall{}, evaluation{}, "")

	add("POST /v1/apply", "Create or replace definitions, in JSON or YAML", spec.Definitions, Applied{}, "dry_run:boolean")
	add("GET /v1/definitions", "Get all definitions", nil, spec.Definitions, "")
	add("GET /v1/definitions/{kind}", "Get the definitions of a kind", nil, spec.Definitions, "")
	add("GET /v1/definitions/{kind}/{name}", "Get one definition", nil, spec.Definitions, "")
	add("DELETE /v1/definitions/{kind}/{name}", "Delete a definition", nil, Applied{}, "dry_run:boolean")
	add("GET /v1/history", "List changes to definitions, newest first", nil, History{}, "kind name limit:integer")

	add("GET /v1/experiments", "List the experiments, each with its units and verdict", nil, Experiments{}, "search")
	add("POST /v1/experiments/{name}/actions", "Start, pause, ramp, stop or ship an experiment", catalog.Action{}, Applied{}, "dry_run:boolean")
	add("POST /v1/sign-in-links", "Get a link that signs in to the console once, as this key", nil, SignInLink{}, "")
	add("GET /v1/experiments/{name}/results", "Get an experiment's results", nil, readout.Results{}, "by control daily:boolean")
	add("GET /v1/experiments/{name}/plan", "Estimate the units and days that an experiment needs", nil, readout.Plan{}, "lift:number power:number metric entry")
	add("GET /v1/experiments/{name}/units", "Export a row for each unit", nil, spec.Media{"text/csv", "application/vnd.apache.parquet"}, "format by")

	add("POST /v1/reach", "Count the users who match an expression", ReachRequest{}, reach.Result{}, "")
	add("GET /v1/experiments/{name}/reach", "Count the units that an experiment would enrol", nil, serving.Forecast{}, "")
	add("GET /v1/audiences", "List the audiences with their sizes", nil, Audiences{}, "")
	add("GET /v1/audiences/{name}", "Describe an audience", nil, pipeline.Audience{}, "")
	add("GET /v1/audiences/{name}/members", "Export an audience's users", nil, spec.Media{"application/jsonl"}, "")
	add("POST /v1/audiences/{name}/upload", "Replace an audience with a list, whole or in parts", pipeline.Upload{}, pipeline.Uploaded{}, "")
	add("DELETE /v1/audiences/{name}", "Delete an audience", nil, Applied{}, "dry_run:boolean")
	add("POST /v1/links", "Link outside ids to users", []pipeline.UserLinks{}, pipeline.Receipt{}, "")
	add("GET /v1/users/{id}", "Get a user's attributes and audiences", nil, reach.Profile{}, "")
	add("DELETE /v1/users/{id}", "Erase a user everywhere", nil, map[string]bool{}, "")

	all["POST /druid/v2"] = spec.Description{Summary: "Run one of Druid's native queries", Body: anyObject{}, Answer: []any{}, Failure: druidFailure{}}
	add("GET /druid/v2/datasources", "List the datasources", nil, []string{}, "")
	add("DELETE /druid/v2/{id}", "Cancel a query", nil, spec.Status(http.StatusAccepted), "")
	add("GET /status", "Get the release of Druid whose rules are followed", nil, DruidStatus{}, "")
	add("GET /v1/datasources/{name}", "Describe an imported datasource", nil, datasource.Info{}, "")
	add("POST /v1/datasources/{name}/segments", "Upload a segment for an import", spec.Media{"application/octet-stream"}, Named{}, "")
	add("POST /v1/datasources/{name}/imports", "Publish the segments of an import", datasource.Commit{}, datasource.Outcome{}, "")
	add("DELETE /v1/datasources/{name}", "Delete an imported datasource", nil, Named{}, "")

	add("GET /v1/status", "Count what is stored, and give each group's members, lag and owners", nil, pipeline.Status{}, "")
	add("POST /v1/keys", "Create a key", NewKey{}, NewKey{}, "")
	add("GET /v1/keys", "List the keys, without their secrets", nil, Keys{}, "")
	add("DELETE /v1/keys/{name}", "Revoke a key", nil, Named{}, "")
	add("GET /metrics", "Get this process's metrics, for Prometheus", nil, spec.Media{"text/plain"}, "")
	add("GET /v1/webhooks/{name}/secret", "Get the secret that signs a webhook's calls", nil, WebhookSecret{}, "")
	add("GET /v1/profiling/{name}", "Get the Go profile cpu, heap, allocs or goroutine", nil, spec.Media{"application/octet-stream"}, "seconds:integer")
	return all
}

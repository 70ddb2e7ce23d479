package api

import (
	"bufio"
	"context"
	"net/http"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/reach"
)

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

// ReachRequest is the body of the reach route.
type ReachRequest struct {
	Where string `json:"where,omitempty"`
	By    string `json:"by,omitempty"`
}

// Audiences is the answer of the route that lists them.
type Audiences struct {
	Audiences []pipeline.Audience `json:"audiences"`
}

func (a *API) reach(ctx context.Context, r request) (any, error) {
	var body ReachRequest
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	return a.Pipeline.Reach(ctx, reach.Query{Where: body.Where, By: body.By})
}

func (a *API) forecast(ctx context.Context, r request) (any, error) {
	if !a.Serving.Proposer.Loaded() {
		return nil, errLoadingAssignments
	}
	return a.Serving.Forecast(ctx, r.PathValue("name"), a.Pipeline.Reach)
}

func (a *API) audiences(ctx context.Context, _ request) (any, error) {
	all, err := a.Pipeline.Audiences(ctx)
	return Audiences{all}, err
}

func (a *API) audience(ctx context.Context, r request) (any, error) {
	return a.Pipeline.Audience(ctx, r.PathValue("name"))
}

func (a *API) members(ctx context.Context, r request) (any, error) {
	shards, err := a.Pipeline.Members(ctx, r.PathValue("name"))
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/jsonl")
		w.Header()["X-Content-Type-Options"] = noSniff
		out := bufio.NewWriterSize(w, 64<<10)
		for _, members := range shards {
			for id := range members.All {
				if _, err := out.Write(append(jsonscan.AppendQuote(append(out.AvailableBuffer(), `{"user_id":`...), id), "}\n"...)); err != nil {
					return
				}
			}
		}
		_ = out.Flush() // The caller has gone.
	}), err
}

func (a *API) upload(ctx context.Context, r request) (any, error) {
	var upload pipeline.Upload
	if err := r.decode(&upload); err != nil {
		return nil, err
	}
	return a.Pipeline.Upload(ctx, r.caller.Name, r.PathValue("name"), upload)
}

func (a *API) deleteAudience(ctx context.Context, r request) (any, error) {
	name := r.PathValue("name")
	if d := a.Pipeline.Definitions.Current().Audiences[name]; d != nil && (d.Where != "" || len(d.Users) > 0) && !r.caller.May() {
		return nil, &Error{Status: http.StatusForbidden, Code: "forbidden", Message: "only an admin key may delete an audience that has where or users"}
	}
	return a.deleteOne(ctx, r, catalog.Audience)
}

func (a *API) link(ctx context.Context, r request) (any, error) {
	var records []pipeline.UserLinks
	if err := r.decode(&records); err != nil {
		return nil, err
	}
	return a.Pipeline.Link(ctx, records)
}

func (a *API) user(ctx context.Context, r request) (any, error) {
	return a.Pipeline.Profile(ctx, r.PathValue("id"))
}

func (a *API) erase(ctx context.Context, r request) (any, error) {
	return map[string]bool{"erased": true}, a.Pipeline.Erase(ctx, r.caller.Name, r.PathValue("id"))
}

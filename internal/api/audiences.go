package api

import (
	"bufio"
	"context"
	"net/http"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/reach"
)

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
		return nil, forbidden("only an admin key may delete an audience that has where or users")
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

package api

import (
	"context"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/overview"
)

// Experiments is the answer of the route that lists them.
type Experiments struct {
	Experiments []overview.Experiment `json:"experiments"`
}

func (a *API) experiments(ctx context.Context, r request) (any, error) {
	if err := r.only("search"); err != nil {
		return nil, err
	}
	list := a.Overview.Experiments(r.URL.Query().Get("search"))
	a.Overview.Summarise(ctx, list)
	return Experiments{list}, nil
}

func (a *API) steer(ctx context.Context, r request) (any, error) {
	var action catalog.Action
	if err := r.decode(&action); err != nil {
		return nil, err
	}
	return a.change(ctx, r, catalog.Steer(r.PathValue("name"), action, time.Now()))
}

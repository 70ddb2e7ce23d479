package api

import (
	"context"

	"github.com/splitfold/splitfold/internal/imports"
)

func (a *API) listImports(ctx context.Context, _ request) (any, error) { return a.Imports.All(ctx) }

func (a *API) beginImport(ctx context.Context, r request) (any, error) {
	var announced imports.Request
	if err := r.decode(&announced); err != nil {
		return nil, err
	}
	if announced.Replace && !r.caller.May() {
		return nil, forbidden("to replace an import is to undo it, which takes an admin key")
	}
	return a.Imports.Begin(ctx, r.caller.Name, &announced)
}

func (a *API) finishImport(ctx context.Context, r request) (any, error) {
	var counts imports.Counts
	if err := r.decode(&counts); err != nil {
		return nil, err
	}
	return a.Imports.Finish(ctx, r.PathValue("import"), counts)
}

func (a *API) undoImport(ctx context.Context, r request) (any, error) {
	undone, err := a.Imports.Undo(ctx, r.caller.Name, r.PathValue("import"))
	if err == nil {
		err = a.Pipeline.Sync(ctx, false)
	}
	return undone, err
}

package api

import (
	"cmp"
	"context"
	"strconv"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/schemas"
)

// Applied is the answer to a change of definitions.
type Applied struct {
	// Revision is the one that holds the changes, or on a dry run the current one.
	Revision int64            `json:"revision"`
	DryRun   bool             `json:"dry_run,omitempty"`
	Changes  []catalog.Change `json:"changes"`
}

// History is the answer of the history route.
type History struct {
	Changes []catalog.Entry `json:"changes"`
}

func (a *API) apply(ctx context.Context, r request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	document, err := schemas.ParseDefinitions(body)
	if err == nil {
		err = a.Pipeline.Sources.Admit(document.Sources)
	}
	if err != nil {
		return nil, badRequest("%v", err)
	}
	edit, err := a.Pipeline.Apply(ctx, document)
	if err != nil {
		return nil, err
	}
	return a.change(ctx, r, edit)
}

func (a *API) delete(ctx context.Context, r request) (any, error) {
	kind, err := catalog.ParseKind(r.PathValue("kind"))
	if err != nil {
		return nil, err
	}
	return a.deleteOne(ctx, r, kind)
}

func (a *API) deleteOne(ctx context.Context, r request, kind catalog.Kind) (any, error) {
	edit, err := a.Pipeline.Delete(ctx, kind, r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return a.change(ctx, r, edit)
}

func (a *API) change(ctx context.Context, r request, edit catalog.Edit) (any, error) {
	var applied Applied
	var err error
	if applied.DryRun, err = r.flag("dry_run"); err != nil {
		return nil, err
	}
	if applied.DryRun {
		current := a.Pipeline.Definitions.Current()
		applied.Revision = current.Revision
		applied.Changes, err = edit(current)
	} else {
		applied.Revision, applied.Changes, err = a.Pipeline.Change(ctx, r.caller.Name, edit)
	}
	if applied.Changes == nil {
		applied.Changes = []catalog.Change{}
	}
	return applied, err
}

func optionalKind(text string) (catalog.Kind, error) {
	if text == "" {
		return "", nil
	}
	return catalog.ParseKind(text)
}

func (a *API) definitions(_ context.Context, r request) (any, error) {
	kind, err := optionalKind(r.PathValue("kind"))
	if err != nil {
		return nil, err
	}
	if kind == catalog.Webhook && !r.caller.May() {
		return nil, forbidden("only an admin key may read webhooks")
	}
	document, err := a.Pipeline.Definitions.Current().Definitions(kind, r.PathValue("name"))
	if !r.caller.May() {
		document.Webhooks = nil
	}
	return document, err
}

// WebhookSecret is what the receiver of a webhook checks its signatures with.
type WebhookSecret struct {
	Secret string `json:"secret"`
}

func (a *API) webhookSecret(_ context.Context, r request) (any, error) {
	_, err := a.Pipeline.Definitions.Current().Definitions(catalog.Webhook, r.PathValue("name"))
	return WebhookSecret{a.Webhooks.Secret(r.PathValue("name"))}, err
}

func (a *API) history(_ context.Context, r request) (any, error) {
	query := r.URL.Query()
	kind, err := optionalKind(query.Get("kind"))
	if err != nil {
		return nil, err
	}
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "100"))
	if err != nil || limit < 1 {
		return nil, badRequest("limit must be a whole number, 1 or more")
	}
	return History{a.Pipeline.Definitions.History(kind, query.Get("name"), limit, r.caller.May())}, nil
}

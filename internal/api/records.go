package api

import (
	"context"
	"net/http"
	"time"

	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/schemas"
)

// ingest starts its timeout once it has the body. A slow upload would otherwise
// leave Kafka no time, however often it was sent again.
func (a *API) ingest(kind schemas.Kind, timeout time.Duration) func(context.Context, request) (any, error) {
	return func(ctx context.Context, r request) (any, error) {
		return r.withBody(MaxBodyBytes, func(body []byte) (any, error) {
			ctx, cancel := context.WithTimeout(budget.With(ctx, &r.claim), timeout)
			defer cancel()
			receipt, err := a.Pipeline.Ingest(ctx, kind, body, a.admit(r))
			a.count(receipt)
			return receipt, err
		})
	}
}

func (a *API) count(receipt *pipeline.Receipt) {
	if receipt != nil {
		a.Metrics.Accepted.Add(float64(receipt.Accepted))
		a.Metrics.Rejected.Add(float64(len(receipt.Rejected)))
	}
}

var errClientImport = &Error{
	Status: http.StatusForbidden, Code: "forbidden", Message: "a record with import takes a server or an admin key, since its id is remembered for good",
}

// admit returns the check of each record of a client key, or nil for other keys.
func (a *API) admit(r request) func(*schemas.Record) error {
	if r.caller.Role != keys.Client {
		return nil
	}
	proves := a.Identity.Applies(r.caller)
	return func(record *schemas.Record) error {
		switch {
		case len(record.Import) > 0:
			return errClientImport
		case proves:
			return a.Identity.Check(r.caller, string(record.UserID), r.Header.Get(SignatureHeader))
		}
		return nil
	}
}

func (a *API) sync(ctx context.Context, r request) (any, error) {
	sinks, err := r.flag("sinks")
	if err != nil {
		return nil, err
	}
	return map[string]bool{"synced": true}, a.Pipeline.Sync(ctx, sinks)
}

func (a *API) status(ctx context.Context, _ request) (any, error) { return a.Pipeline.Status(ctx) }

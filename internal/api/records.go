package api

import (
	"context"
	"time"

	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/schemas"
)

func (a *API) ingest(kind schemas.Kind, timeout time.Duration) func(context.Context, request) (any, error) {
	return func(ctx context.Context, r request) (any, error) {
		return a.receive(ctx, r, MaxBodyBytes, timeout, func(ctx context.Context, body []byte) (*pipeline.Receipt, error) {
			return a.Pipeline.Ingest(ctx, kind, body, a.admit(r))
		})
	}
}

// receive lends a body of records to take, in memory that later requests get again. It starts the
// timeout once it has the body. A slow upload would otherwise leave Kafka no time, however often it was sent.
func (a *API) receive(
	ctx context.Context, r request, limit int64, timeout time.Duration, take func(context.Context, []byte) (*pipeline.Receipt, error),
) (*pipeline.Receipt, error) {
	body, err := r.bodyUpTo(limit)
	if err != nil {
		return nil, err
	}
	defer recycle(body)
	ctx, cancel := context.WithTimeout(budget.With(ctx, &r.claim), timeout)
	defer cancel()
	receipt, err := take(ctx, body)
	if err == nil {
		a.Metrics.Accepted.Add(float64(receipt.Accepted))
		a.Metrics.Rejected.Add(float64(len(receipt.Rejected)))
	}
	return receipt, err
}

var errClientImport = forbidden("a record with import takes a server or an admin key, since its id is remembered for good")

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

package api

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/schemas"
)

// SignatureHeader carries the proof of a client key's user_id.
const SignatureHeader = "Splitfold-User-Signature"

// summaryWait is how long the summary route waits for a change.
const summaryWait = 25 * time.Second

// encoded is an answer that is JSON already.
type encoded struct{ bytes []byte }

var encodeds = sync.Pool{New: func() any { return new(encoded) }}

func (e *encoded) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	// No browser shows or runs the answer to a POST with a key, so one header does.
	w.Header()["Content-Type"] = jsonType
	_, _ = w.Write(e.bytes) // The caller has gone.
	encodeds.Put(e)
}

// newCall reads a request's body into a call, which the caller releases.
func (a *API) newCall(r request, parse func(*serving.Request, []byte) error) (*serving.Call, error) {
	body, err := r.bodyUpTo(serving.MaxRequestBytes)
	if err != nil {
		return nil, err
	}
	call := a.Serving.NewCall()
	if err = parse(&call.Request, body); err == nil && len(call.Choose) > 0 && r.caller.Role == keys.Client {
		err = forbidden("choose needs a server key")
	}
	if err == nil && a.Identity.Applies(r.caller) {
		err = a.Identity.Check(r.caller, call.IDs[schemas.UserUnit], cmp.Or(call.Signature, r.Header.Get(SignatureHeader)))
	}
	if err != nil {
		call.Release()
		return nil, err
	}
	call.Claimed = r.caller.Role == keys.Client
	return call, nil
}

func (a *API) decide(ctx context.Context, call *serving.Call) error {
	err := call.Assign(ctx)
	if call.Incomplete {
		a.Metrics.Incomplete.Inc()
	}
	return err
}

func (a *API) assign(ctx context.Context, r request) (any, error) {
	call, err := a.newCall(r, (*serving.Request).Parse)
	if err != nil {
		return nil, err
	}
	defer call.Release()
	if err := a.decide(ctx, call); err != nil {
		return nil, err
	}
	answer := encodeds.Get().(*encoded)
	answer.bytes = call.AppendAnswer(answer.bytes[:0])
	return answer, nil
}

func (a *API) assignBatch(ctx context.Context, r request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	return a.Serving.AssignBatch(ctx, body)
}

func (a *API) explain(_ context.Context, r request) (any, error) {
	call, err := a.newCall(r, (*serving.Request).Parse)
	if err != nil {
		return nil, err
	}
	defer call.Release()
	if err := call.Consider(); err != nil {
		return nil, err
	}
	return call.Explain(), nil
}

// summary answers at once, or with ?after=REVISION once there is a later one,
// or after summaryWait.
func (a *API) summary(ctx context.Context, r request) (any, error) {
	after, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get("after"), "-1"), 10, 64)
	if err != nil {
		return nil, badRequest("after must be a revision")
	}
	for {
		current, changed := a.Serving.Journal.Watch()
		if current.Revision > after {
			return a.Serving.Summary()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return a.Serving.Summary()
		case <-a.Stopping:
			return a.Serving.Summary()
		}
	}
}

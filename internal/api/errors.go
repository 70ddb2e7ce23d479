package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/deadletters"
	"github.com/splitfold/splitfold/internal/imports"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/processors/definitions"
)

// Error is the body of every answer that is not 200.
type Error struct {
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`

	// OpenFeature's routes add these.
	Key          string `json:"key,omitempty"`
	ErrorCode    string `json:"errorCode,omitempty"`
	ErrorDetails string `json:"errorDetails,omitempty"`

	allow []string
}

func (e *Error) Error() string { return e.Message }

var errStarting = errors.New("the server is starting")

func badRequest(format string, args ...any) *Error {
	return &Error{Status: http.StatusBadRequest, Code: "invalid", Message: fmt.Sprintf(format, args...)}
}

func forbidden(message string) *Error {
	return &Error{Status: http.StatusForbidden, Code: "forbidden", Message: message}
}

func notFound(message string) *Error {
	return &Error{Status: http.StatusNotFound, Code: "not_found", Message: message}
}

func tooLarge(message string) *Error {
	return &Error{Status: http.StatusRequestEntityTooLarge, Code: "too_large", Message: message}
}

func unavailable(err error) *Error {
	return &Error{Status: http.StatusServiceUnavailable, Code: "unavailable", Message: err.Error()}
}

func overloaded(message string) *Error {
	return &Error{Status: http.StatusServiceUnavailable, Code: "overloaded", Message: message}
}

func (e *Error) pushesBack() bool {
	return e.Status == http.StatusServiceUnavailable || e.Status == http.StatusTooManyRequests
}

// classify says what the caller can do about an error. What is not the
// caller's fault comes from Kafka or a shard, and is worth trying again.
func classify(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	is := func(causes ...error) bool {
		return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
	}
	switch {
	case is(catalog.ErrInvalid, datasource.ErrInvalid, deadletters.ErrInvalid, imports.ErrInvalid, pipeline.ErrInvalid, pipeline.ErrUnreadable,
		reach.ErrInvalid, readout.ErrInvalid, segment.ErrDropped, segment.ErrCacheFull, serving.ErrInvalid):
		return badRequest("%v", err)
	case is(keys.ErrUnproven):
		return &Error{Status: http.StatusForbidden, Code: "unproven_user", Message: err.Error()}
	case is(catalog.ErrNotFound, datasource.ErrNotFound, deadletters.ErrNotFound, imports.ErrNotFound):
		return notFound(err.Error())
	case is(catalog.ErrConflict, imports.ErrConflict):
		return &Error{Status: http.StatusConflict, Code: "conflict", Message: err.Error()}
	case is(definitions.ErrTooLarge, pipeline.ErrTooLarge):
		return tooLarge(err.Error())
	case is(budget.ErrSpent):
		return overloaded(err.Error())
	default:
		return unavailable(err)
	}
}

// StatusOf returns the status with which a route would answer an error.
func StatusOf(err error) int { return classify(err).Status }

func (a *API) writeError(w http.ResponseWriter, r *http.Request, err error) {
	e := classify(err)
	switch e.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", strings.Join(e.allow, ", "))
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
		if _, expected := errors.AsType[*Error](err); !expected && !errors.Is(err, context.Canceled) && !errors.Is(err, serving.ErrLoading) {
			a.failures.Do(func() { a.Log.Warn("a request failed", "route", r.Pattern, "error", err) })
		}
	}
	writeJSON(w, e.Status, e)
}

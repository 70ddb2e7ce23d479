package druid

import (
	"context"
	"errors"
	"fmt"

	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/segment"
)

// Error is a refusal in Druid's terms.
type Error struct {
	// Status is that of HTTP, Kind what Druid calls the error, and Class its exception.
	Status      int
	Kind, Class string
	Message     string
}

func (e *Error) Error() string { return e.Message }

const exceptions = "org.apache.druid.query."

// ErrCancelled is the cause with which to end the context of a query that was cancelled.
var ErrCancelled = &Error{500, "Query cancelled", exceptions + "QueryInterruptedException", "the query was cancelled"}

// Invalid returns the error for a query that makes no sense.
func Invalid(format string, args ...any) *Error {
	return &Error{400, "Json parse failed", exceptions + "BadJsonQueryException", fmt.Sprintf(format, args...)}
}

func unsupported(format string, args ...any) *Error {
	return &Error{501, "Unsupported operation", exceptions + "QueryUnsupportedException", fmt.Sprintf(format, args...)}
}

func tooLarge(message string) *Error {
	return &Error{400, "Resource limit exceeded", exceptions + "ResourceLimitExceededException", message}
}

// Classify returns any error of a query as Druid would report it.
func Classify(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	switch {
	case errors.Is(err, segment.ErrDropped):
		return Classify(Invalid("%v", err))
	case errors.Is(err, query.ErrLimit), errors.Is(err, segment.ErrCacheFull):
		return tooLarge(err.Error())
	case errors.Is(err, query.ErrCapacity):
		return &Error{429, "Query capacity exceeded", exceptions + "QueryCapacityExceededException", err.Error()}
	case errors.Is(err, context.DeadlineExceeded):
		return &Error{504, "Query timeout", exceptions + "QueryTimeoutException", "the query ran out of time; narrow it, or raise context.timeout"}
	}
	return &Error{500, "Unknown exception", exceptions + "QueryInterruptedException", err.Error()}
}

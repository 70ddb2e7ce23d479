package query

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/splitfold/splitfold/internal/gate"
)

// Why a query may be refused.
var (
	ErrLimit    = errors.New("the query is too large")
	ErrCapacity = errors.New("the server is busy with other queries")
)

// Engine is what the queries of one process share.
type Engine struct {
	Gate *gate.Gate
	// Cache may be nil.
	Cache *Cache
	// Memory is the bytes that one query may use. All together may use twice that.
	Memory int64
	// Groups bounds the groups of one query, and the rows of one scan.
	Groups int

	used atomic.Int64
}

// Options are the settings of one query.
type Options struct {
	Priority                int
	UseCache, PopulateCache bool
}

// Run is one query, which may take several passes. Close ends it.
type Run struct {
	Options
	engine *Engine
	used   atomic.Int64
	// ended spares a look at the context for each frame.
	ended atomic.Bool
	pace  pace

	// passes and described are as in an Errand.
	passes    int
	described *Description
	// errand is set if the query is another process's, and share is what it gave.
	errand *Errand
	share  *Share
}

// Start begins a query.
func (e *Engine) Start(options Options) *Run { return &Run{Options: options, engine: e} }

// Close gives the query's memory back to the others.
func (r *Run) Close() {
	r.rest()
	r.engine.used.Add(-r.used.Swap(0))
}

// Do runs a short piece of the query's work when its turn comes.
func (r *Run) Do(ctx context.Context, work func() error) error {
	return r.engine.Gate.Do(ctx, r.Priority, work)
}

// Charge counts bytes against the limits, or gives them back.
func (r *Run) Charge(bytes int) error {
	own, all := r.used.Add(int64(bytes)), r.engine.used.Add(int64(bytes))
	switch {
	case bytes <= 0:
	case own > r.engine.Memory:
		return fmt.Errorf("%w: it needs more than %d MiB of memory; narrow it, or raise --query-memory", ErrLimit, r.engine.Memory>>20)
	case all > 2*r.engine.Memory:
		return fmt.Errorf("%w, which have taken the memory; send it again later", ErrCapacity)
	}
	return nil
}

// Allow fails if a result may not have that many groups or rows.
func (r *Run) Allow(groups int64) error {
	if groups > int64(r.engine.Groups) {
		return fmt.Errorf("%w: it has more than %d groups or rows; narrow it, or raise --query-groups", ErrLimit, r.engine.Groups)
	}
	return nil
}

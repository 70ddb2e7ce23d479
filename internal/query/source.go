package query

import (
	"context"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/filter"
)

// Source is a datasource, whose rows may be in several processes.
type Source interface {
	// Scatter calls here with rows that this process holds, and there with the Share of each other
	// process, so that every row is in exactly one call that succeeds. Calls may come at the same time.
	Scatter(ctx context.Context, errand *Errand, here func(context.Context, Local) error, there func(*Share) error) error
}

// Local is rows in this process. It calls use with tables that hold each row once, perhaps
// several times at once. Nothing that points into them may outlive the call.
type Local func(ctx context.Context, need *Need, use func(context.Context, []*Table) error) error

// Scatter implements Source.
func (l Local) Scatter(ctx context.Context, _ *Errand, here func(context.Context, Local) error, _ func(*Share) error) error {
	return here(ctx, l)
}

// Tables is a Source that holds its tables itself.
type Tables []*Table

// Read is a Local.
func (t Tables) Read(ctx context.Context, _ *Need, use func(context.Context, []*Table) error) error {
	return use(ctx, t)
}

// Scatter implements Source.
func (t Tables) Scatter(ctx context.Context, errand *Errand, here func(context.Context, Local) error, there func(*Share) error) error {
	return Local(t.Read).Scatter(ctx, errand, here, there)
}

// Union is the rows of several sources.
type Union []Source

// Scatter implements Source.
func (u Union) Scatter(ctx context.Context, errand *Errand, here func(context.Context, Local) error, there func(*Share) error) error {
	for _, source := range u {
		if err := source.Scatter(ctx, errand, here, there); err != nil {
			return err
		}
	}
	return nil
}

// localPart returns all the rows of a source that are in this process.
func localPart(source Source, errand *Errand) Local {
	return func(ctx context.Context, need *Need, use func(context.Context, []*Table) error) error {
		return source.Scatter(ctx, errand, func(ctx context.Context, rows Local) error { return rows(ctx, need, use) }, func(*Share) error { return nil })
	}
}

// Need is what a query reads. Local rows may use it to spare work.
type Need struct {
	Fields    []string
	Filter    filter.Node
	Intervals []chrono.Interval
	// Selecting lists those of the fields that decide a row's group, or whether it has one.
	Selecting []string
	// Unbounded says that the query is about whatever rows there are, and so misses none that were dropped.
	Unbounded bool
}

// Range returns the microseconds from <= time < to that hold the intervals, for a source with a horizon or 0.
func (n *Need) Range(horizon int64) (from, to int64) {
	if len(n.Intervals) == 0 {
		return 0, 0
	}
	from, to = chrono.Micros(n.Intervals[0].Start), chrono.Micros(n.Intervals[len(n.Intervals)-1].End)
	if n.Unbounded && horizon != 0 {
		from = max(from, horizon)
	}
	return from, to
}

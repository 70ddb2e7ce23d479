package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/splitfold/splitfold/internal/chrono"
)

// Spread is a Source that asks other processes.
//
// Filters and dimensions are functions, which cannot travel. Another process therefore puts the
// same query together, on a Run from Engine.Assist, and that does only the Errand's pass. Nothing in
// how a query is put together may vary between processes, as the order of a map does.
type Spread func(ctx context.Context, errand *Errand, here func(context.Context, Local) error, there func(*Share) error) error

// Scatter implements Source.
func (s Spread) Scatter(ctx context.Context, errand *Errand, here func(context.Context, Local) error, there func(*Share) error) error {
	return s(ctx, errand, here, there)
}

// Errand names one pass of a query. It is plain data.
type Errand struct {
	// Pass counts the calls of Describe, Scan, Aggregate and Leaders, from 1.
	Pass int
	// Described is what Describe has found in all processes, on which later passes may depend.
	// Nothing else that an earlier pass returns may decide whether a later one is made.
	Described *Description
	Heat      Heat
}

// Share is what one process's rows give to a pass. It is plain data.
type Share struct {
	Span    chrono.Interval
	Columns map[string]Column
	// Rows have the ranks of their times.
	Rows []Row
	// Groups is the encoding of groups, which is set instead within one process.
	Groups []byte
	groups *Groups
	// Values is the size of a dictionary that has many, if the Heat gave up at one.
	Values int
	// Ahead holds the keys of the groups that may weigh more than Cutoff.
	Ahead  []string
	Cutoff float64
}

func (s *Share) bytes() (total int) {
	for _, row := range s.Rows {
		total += rowCost + len(row.Data)
	}
	return total + len(s.Groups)
}

// errAssisted ends a query whose errand is done.
var errAssisted = errors.New("the errand is done")

// Assist returns this process's share of a pass. answer runs the query on a Run
// whose other passes find nothing.
func (e *Engine) Assist(options Options, errand *Errand, answer func(*Run) error) (*Share, error) {
	r := &Run{Options: options, engine: e, errand: errand}
	defer r.Close()
	if err := answer(r); !errors.Is(err, errAssisted) {
		return nil, cmp.Or(err, errors.New("another process asked for a pass that the query does not have"))
	}
	if r.share.groups != nil {
		r.share.Groups = r.share.groups.encode()
	}
	return r.share, nil
}

// shares calls read on the rows that are here, and gets what it gives in other processes.
func (r *Run) shares(ctx context.Context, source Source, heat Heat, read func(context.Context, Local) (*Share, error)) (all []*Share, err error) {
	if r.rest(); r.errand != nil {
		if r.passes == r.errand.Pass {
			r.share, err = read(ctx, localPart(source, r.errand))
			err = cmp.Or(err, errAssisted)
		}
		return nil, err
	}
	var mu sync.Mutex
	there := func(s *Share) error {
		mu.Lock()
		defer mu.Unlock()
		all = append(all, s)
		return r.Charge(s.bytes())
	}
	here := func(ctx context.Context, source Local) error {
		s, err := read(ctx, source)
		if mu.Lock(); err == nil {
			all = append(all, s)
		}
		mu.Unlock()
		return err
	}
	err = source.Scatter(ctx, &Errand{Pass: r.passes, Described: r.described, Heat: heat}, here, there)
	return all, err
}

// aggregateAll merges the groups of all processes. It fails with a manyValuesError if any gave up.
func (r *Run) aggregateAll(ctx context.Context, source Source, a *Aggregation, heat Heat) (*Groups, error) {
	shares, err := r.shares(ctx, source, heat, func(ctx context.Context, source Local) (*Share, error) {
		groups, err := r.aggregate(ctx, source, a)
		if size, many := errors.AsType[manyValuesError](err); many {
			return &Share{Values: int(size)}, nil
		} else if err != nil {
			return nil, err
		}
		return &Share{Span: groups.Span, groups: groups}, nil
	})
	if err != nil {
		return nil, err
	}
	return r.mergeShares(shares, a)
}

func (r *Run) mergeShares(shares []*Share, a *Aggregation) (*Groups, error) {
	span, values := chrono.Never(), 0
	for _, s := range shares {
		_ = r.Charge(-s.bytes()) // Giving back cannot fail.
		span, values = span.Hull(s.Span), max(values, s.Values)
	}
	if values > 0 {
		return nil, manyValuesError(values)
	}
	total := newGroups(a.Aggregators)
	for i, s := range shares {
		if s.groups == nil {
			s.groups = newGroups(a.Aggregators)
			if err := s.groups.decode(s.Groups); err != nil {
				return nil, fmt.Errorf("the groups of another process: %w", err)
			}
		}
		if i == 0 {
			total = s.groups
		} else {
			total.merge(s.groups)
		}
		*s = Share{}
	}
	total.Span = span
	if err := r.Allow(int64(total.Len())); err != nil {
		return nil, err
	}
	return total, r.Charge(total.bytes())
}

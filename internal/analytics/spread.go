package analytics

import (
	"context"
	"fmt"

	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/peers"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
)

// definition is all that a process needs to read a datasource as the one that
// asks does, even if its own view of the catalog is behind.
type definition struct {
	Schema druid.Schema
	Joined druid.Join
	// Imported rows are read by the process that asks.
	Imported bool
	// Kind and Anonymous are as in query.Shards, unless Rollup is set.
	Kind      schemas.Kind
	Anonymous []string
	Rollup    *schemas.PlannedRollup
}

// errand asks another process for its share of one pass over one datasource.
type errand struct {
	Query []byte
	// Opened holds each datasource that the query names.
	Opened     map[string]*definition
	Datasource string
	Partitions []int
	Errand     *query.Errand
}

// spread returns a datasource of the pipeline, for a query whose errand lacks only the pass.
func (s *Service) spread(e errand, run *query.Run) query.Spread {
	d, owners := e.Opened[e.Datasource], s.Shards
	if d.Rollup != nil {
		owners = s.Windows
	}
	return func(ctx context.Context, pass *query.Errand, here func(context.Context, query.Local) error, there func(*query.Share) error) error {
		return owners.Scatter(ctx, owners.All(), func(ctx context.Context, contact string, partitions []int) error {
			if contact == peers.Here {
				return here(ctx, s.part(d, partitions, run))
			}
			e, share := e, new(query.Share)
			e.Partitions, e.Errand = partitions, pass
			if err := owners.Call(ctx, contact, "query", e, share); err != nil {
				return err
			}
			return there(share)
		})
	}
}

// part returns the rows that are in some partitions of this process.
func (s *Service) part(d *definition, partitions []int, run *query.Run) query.Local {
	if d.Rollup != nil {
		return (&rollupSource{Rollups: s.Rollups, definition: *d.Rollup, columns: d.Schema.Columns, partitions: partitions, run: run}).Read
	}
	shards := &query.Shards{Kind: d.Kind, Anonymous: d.Anonymous, Each: func(ctx context.Context, use func(context.Context, *shard.Snapshot) error) error {
		return s.Fold.Read(ctx, partitions, use)
	}}
	return shards.Read
}

// Assist has the node do other processes' errands.
func (s *Service) Assist(node *peers.Node) { peers.Handle(node, "query", s.assist) }

func (s *Service) assist(ctx context.Context, e *errand) (*query.Share, error) {
	request, err := druid.Parse(e.Query)
	if err != nil {
		return nil, err
	}
	r := &running{cancel: func(error) {}} // The caller cancels it, by hanging up.
	if !s.enter(r) {
		return nil, errBusy
	}
	defer s.leave(r)
	return s.Engine.Assist(request.Options, e.Errand, func(run *query.Run) error {
		_, err := request.Answer(ctx, run, func(_ context.Context, name string) (*druid.Datasource, error) {
			d := e.Opened[name]
			if d == nil {
				return nil, fmt.Errorf("another process did not say what the datasource %q is", name)
			}
			opened := &druid.Datasource{Source: query.Tables{}, Schema: d.Schema, Joined: d.Joined}
			if name == e.Datasource { // A union that names it twice has two errands.
				opened.Source, e.Datasource = s.part(d, e.Partitions, run), ""
			}
			return opened, nil
		})
		return err
	})
}

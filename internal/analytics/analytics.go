// Package analytics answers Druid's queries: it finds each datasource's rows, and
// keeps track of the queries that are running.
package analytics

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/peers"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/processors/fold"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// maxRunning bounds the queries that have begun and not ended.
const maxRunning = 256

var errBusy = fmt.Errorf("%w, of which %d are running; send it again later", query.ErrCapacity, maxRunning)

// Service is safe for concurrent use.
type Service struct {
	Engine  *query.Engine
	Catalog func() *catalog.Catalog
	// Shards and Windows find the owners of fold's and gather's partitions. Fold and Rollups hold this process's.
	Shards, Windows *peers.Owners
	Fold            *fold.Fold
	Rollups         *Rollups
	Imported        *datasource.Store
	// Timeout is the longest that a query may run.
	Timeout time.Duration

	mu      sync.Mutex
	running map[*running]bool
}

type running struct {
	id, owner string
	cancel    context.CancelCauseFunc
}

// Query runs a query for the holder of a key. It returns the query's id even with an error.
func (s *Service) Query(ctx context.Context, owner string, body []byte) (id string, answer []byte, err error) {
	request, err := druid.Parse(body)
	if err != nil {
		return rand.Text(), nil, err
	}
	ctx, stop := context.WithTimeout(ctx, min(cmp.Or(request.Timeout, s.Timeout), s.Timeout))
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r := &running{id: cmp.Or(request.ID, rand.Text()), owner: owner, cancel: cancel}
	if !s.enter(r) {
		return r.id, nil, errBusy
	}
	defer s.leave(r)
	run := s.Engine.Start(request.Options)
	defer run.Close()
	var held []func()
	defer func() {
		for _, release := range held {
			release()
		}
	}()
	opened := map[string]*definition{}
	answer, err = request.Answer(ctx, run, func(ctx context.Context, name string) (*druid.Datasource, error) {
		d, release, err := s.Imported.Open(ctx, name)
		if err == nil {
			held = append(held, release)
		}
		return s.choose(errand{Query: body, Opened: opened, Datasource: name}, d, err, run)
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if errors.Is(err, topics.ErrAway) {
		away := druid.Classify(err)
		away.Status, err = http.StatusServiceUnavailable, away
	}
	return r.id, answer, err
}

// choose returns the errand's datasource, given what the imported ones have under its
// name, and notes its definition.
func (s *Service) choose(e errand, imported *druid.Datasource, err error, run *query.Run) (*druid.Datasource, error) {
	name := e.Datasource
	d := cmp.Or(e.Opened[name], own(s.Catalog(), name))
	switch isOwn := d != nil && !d.Imported; {
	case isOwn && err == nil:
		return nil, druid.Invalid("%q is both a rollup and an imported datasource; rename the rollup", name)
	case isOwn:
		e.Opened[name] = d
		return &druid.Datasource{Source: s.spread(e, run), Schema: d.Schema, Joined: d.Joined}, nil
	case errors.Is(err, datasource.ErrNotFound):
		return nil, druid.Invalid("there is no datasource %.100q; GET /druid/v2/datasources lists them", name)
	case err == nil:
		e.Opened[name] = &definition{Schema: imported.Schema, Imported: true}
	}
	return imported, err
}

// own returns a datasource that comes from the pipeline, or nil.
func own(current *catalog.Catalog, name string) *definition {
	text := func(names ...string) (schema druid.Schema) {
		for _, name := range names {
			schema.Columns = append(schema.Columns, druid.Column{Name: name, Type: druid.String})
		}
		return schema
	}
	plan := current.Plan()
	switch name {
	case schemas.Event.String():
		return &definition{
			Kind: schemas.Event, Anonymous: plan.Anonymous,
			Schema: text("event", "user_id", "anonymous_id"),
			Joined: druid.Join{From: schemas.Exposure.String(), Columns: []string{query.ExperimentField, query.VariantField}},
		}
	case schemas.Exposure.String():
		return &definition{Kind: schemas.Exposure, Schema: text("experiment", "variant", "user_id", "anonymous_id")}
	}
	for _, r := range append(plan.Rollups, schemas.PlannedRollup{Rollup: schemas.BuiltInRollup()}) {
		if r.Name == name {
			return &definition{Rollup: &r, Schema: schemaOf(&r)}
		}
	}
	return nil
}

func (s *Service) enter(r *running) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		s.running = map[*running]bool{}
	}
	if len(s.running) < maxRunning {
		s.running[r] = true
	}
	return s.running[r]
}

func (s *Service) leave(r *running) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.running, r)
}

// Cancel ends the queries of an id that this process runs for an owner, or with none for anybody.
func (s *Service) Cancel(owner, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.running {
		if r.id == id && (owner == "" || r.owner == owner) {
			r.cancel(druid.ErrCancelled)
		}
	}
}

func (s *Service) ownNames() []string {
	return append(slices.Collect(maps.Keys(s.Catalog().Rollups)), schemas.Event.String(), schemas.Exposure.String(), schemas.BuiltInRollup().Name)
}

// Names lists all datasources, in order.
func (s *Service) Names(ctx context.Context) ([]string, error) {
	names, err := s.Imported.Names(ctx)
	return slices.Compact(slices.Sorted(slices.Values(append(names, s.ownNames()...)))), err
}

// CheckImport fails if the pipeline has a datasource of the name.
func (s *Service) CheckImport(name string) error {
	if slices.Contains(s.ownNames(), name) {
		return fmt.Errorf("%w: %q is built in or is a rollup; choose another name", datasource.ErrInvalid, name)
	}
	return nil
}

package server

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/splitfold/splitfold/internal/analytics"
	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/deadletters"
	"github.com/splitfold/splitfold/internal/gate"
	"github.com/splitfold/splitfold/internal/imports"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/peers"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/registry"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/shards"
	"github.com/splitfold/splitfold/internal/webhook"
	"github.com/splitfold/splitfold/processors/assignments"
	"github.com/splitfold/splitfold/processors/conversion"
	"github.com/splitfold/splitfold/processors/definitions"
	"github.com/splitfold/splitfold/processors/fold"
	"github.com/splitfold/splitfold/processors/gather"
	"github.com/splitfold/splitfold/processors/sources"
	"github.com/splitfold/splitfold/schemas"
)

// assemble builds the parts that the API and the services share.
func (s *server) assemble(ctx context.Context) (err error) {
	if s.node, err = s.newNode(ctx); err != nil {
		return err
	}
	fetched := &segment.Cache{Limit: s.config.OnDemandCache}
	s.fold = fold.New(fold.Config{
		OnDemand: shard.OnDemand{After: s.config.OnDemandAfter[schemas.Event.String()], Cache: fetched},
		Cluster:  s.cluster, Bucket: s.bucket, Log: s.log, Seed: s.installation.seed(),
		HandOffBytes: s.config.HandOffBytes, HandOffAge: s.config.HandOffAge, Standby: s.config.Standby,
	})
	owners := s.ownersOf(s.cluster.Fold, "shard", s.fold.Holds)
	s.pipeline = &pipeline.Pipeline{Cluster: s.cluster, Definitions: definitions.NewStore(s.cluster, s.log), Shards: shards.New(s.fold, owners), Scratch: s.dir.Path}
	if err := s.assembleSources(); err != nil {
		return err
	}
	s.gather = &gather.Gather{Cluster: s.cluster, Log: s.log, Dir: filepath.Join(s.installation.cache(s.dir.Join("cache")), "gather")}
	s.analytics, s.imports = s.newAnalytics(owners, fetched), s.newImports()
	s.keys = keys.NewRing(s.config.AdminKey, s.pipeline.Definitions.Journal)
	secret, err := sharedSecret(ctx, s.bucket, "webhook.secret")
	if err != nil {
		return err
	}
	s.webhooks = webhook.NewSender(secret, s.config.WebhookAllow)
	if secret, err = sharedSecret(ctx, s.bucket, "links.secret"); err != nil {
		return err
	}
	s.pipeline.Links = conversion.NewStore(s.cluster, secret)
	if err := s.assembleServing(ctx); err != nil {
		return err
	}
	return s.assembleConsole(ctx)
}

func (s *server) assembleServing(ctx context.Context) error {
	secret, err := sharedSecret(ctx, s.bucket, "token.secret")
	if err != nil {
		return err
	}
	proposer, err := assignments.NewProposer(assignments.NewView(s.cluster, s.log))
	if err != nil {
		return err
	}
	outbox, err := serving.NewOutbox(s.cluster, s.log, serving.OutboxBytes)
	if err != nil {
		proposer.Close()
		return err
	}
	s.serving = serving.New(serving.Config{
		Cluster: s.cluster, Journal: s.pipeline.Definitions.Journal, Proposer: proposer, Secret: secret, Patience: s.config.AssignTimeout,
		Outbox: outbox, Profiles: s.pipeline.Shards,
	})
	s.pipeline.Unassign = proposer.Erase
	return nil
}

func (s *server) assembleSources() (err error) {
	service := &sources.Service{Cluster: s.cluster, Bucket: s.bucket, Journal: s.pipeline.Definitions.Journal, Log: s.log, Embedded: s.broker != nil}
	if s.pipeline.Sources = service; s.config.SchemaRegistry == "" {
		return nil
	}
	if service.Registry, err = registry.New(s.config.SchemaRegistry); err != nil {
		return fmt.Errorf("--schema-registry: %w", err)
	}
	return nil
}

func (s *server) newAnalytics(shards *peers.Owners, fetched *segment.Cache) *analytics.Service {
	c := &s.config
	service := &analytics.Service{
		Engine:  &query.Engine{Gate: new(gate.Gate), Cache: query.NewCache(c.QueryCache), Memory: c.QueryMemory, Groups: c.QueryGroups},
		Catalog: s.pipeline.Definitions.Current, Timeout: c.QueryTimeout,
		Fold: s.fold, Shards: shards, Windows: s.ownersOf(s.cluster.Gather, "rollup partition", s.gather.Holds),
		Rollups: analytics.NewRollups(s.gather, c.QueryMemory/2), Imported: datasource.NewStore(s.bucket),
	}
	service.Imported.OnDemand = datasource.OnDemand{After: c.OnDemandAfter, Cache: fetched}
	service.Assist(s.node)
	return service
}

func (s *server) newImports() *imports.List {
	c := s.cluster
	return &imports.List{Bucket: s.bucket, Tell: func(ctx context.Context, id string) error {
		return c.Send(ctx, c.Controls(c.Batches, schemas.Control{Undo: &schemas.Undo{Import: id}})...)
	}}
}

func (s *server) newAPI(stopping <-chan struct{}) *api.API {
	return &api.API{
		Pipeline: s.pipeline, Serving: s.serving, Analytics: s.analytics, Webhooks: s.webhooks, Imports: s.imports, Overview: s.overview,
		DeadLetters: deadletters.New(s.cluster, s.pipeline.Sources, s.pipeline.Redeliver),
		Keys:        s.keys, Identity: keys.Identity{Secret: []byte(s.config.IdentitySecret)}, Sessions: s.sessions,
		Log: s.log, Ready: s.readiness, Degraded: s.ready, Metrics: s.monitor.metrics,
		Rates: keys.Rates{Default: s.config.KeyRate}, Memory: s.memory, MaxRequests: s.config.MaxRequests,
		Stopping: stopping, ProbesOnly: !s.config.has(RoleAPI),
	}
}

// Package server puts one process together: the data folder, Kafka, the bucket,
// the processors of its roles, and the HTTP API.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/splitfold/splitfold/internal/analytics"
	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/certs"
	"github.com/splitfold/splitfold/internal/console/session"
	"github.com/splitfold/splitfold/internal/datadir"
	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/deadletters"
	"github.com/splitfold/splitfold/internal/imports"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/overview"
	"github.com/splitfold/splitfold/internal/peers"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/shards"
	"github.com/splitfold/splitfold/internal/watch"
	"github.com/splitfold/splitfold/internal/webhook"
	"github.com/splitfold/splitfold/processors/assignments"
	"github.com/splitfold/splitfold/processors/conversion"
	"github.com/splitfold/splitfold/processors/definitions"
	"github.com/splitfold/splitfold/processors/fold"
	"github.com/splitfold/splitfold/processors/gather"
	"github.com/splitfold/splitfold/processors/intake"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
	"github.com/splitfold/splitfold/topics/embedded"
)

const (
	// connectTimeout is how long the start waits for Kafka.
	connectTimeout = time.Minute
	// slowStart is how often a start says what it waits for.
	slowStart = 10 * time.Second
	// gcPercent is low because the heap is mostly arrays without pointers,
	// which cost a collection almost nothing.
	gcPercent = 40
)

// Running is how to reach a server that is ready.
type Running struct {
	URL, AdminKey string
	// Data is the data folder, and Kafka the embedded broker's address, if any.
	Data, Kafka string
	// Console is a link that signs in once, if the process has the api role.
	Console string
}

type server struct {
	config       Config
	log          *slog.Logger
	dir          *datadir.Dir
	broker       *embedded.Broker
	cluster      *topics.Cluster
	bucket       bucket.Bucket
	installation *installation
	contact      string
	node         *peers.Node
	fold         *fold.Fold
	gather       *gather.Gather
	analytics    *analytics.Service
	pipeline     *pipeline.Pipeline
	serving      *serving.Service
	webhooks     *webhook.Sender
	links        *conversion.Store
	imports      *imports.List
	overview     *overview.Service
	sessions     *session.Keeper
	ownKey       bool
	destinations destinations
	services     supervisor
	// served says that every route has worked.
	served      atomic.Bool
	certificate *certs.Pair
	web         *web
	monitor     *monitor
	memory      *budget.Budget
}

// Run serves until ctx ends, and then stops cleanly. It calls ready once every
// route works.
func Run(ctx context.Context, config Config, log *slog.Logger, ready func(Running)) (err error) {
	if err := config.check(); err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	s := &server{config: config, log: log, services: supervisor{unwell: map[string]time.Time{}}}
	if s.dir, err = datadir.Lock(config.Data); err != nil {
		return err
	}
	defer s.dir.Unlock()
	if s.ownKey = s.config.AdminKey == ""; s.ownKey {
		if s.config.AdminKey, err = s.dir.AdminKey(); err != nil {
			return fmt.Errorf("the admin key: %w", err)
		}
	}
	s.log = log.With("process", s.name())
	s.services.log = s.log
	if err := s.loadCertificate(); err != nil {
		return err
	}
	if s.web, err = s.listen(ctx); err != nil {
		return err
	}
	defer s.web.stop() //nolint:errcheck // serve reports it, if the start gets that far.
	s.warnOfShortKey()
	url, err := config.advertised(ctx, s.web.scheme, *s.web.address)
	if err != nil {
		return err
	}
	s.contact = peers.NewContact(url)
	defer s.disconnect()
	if err := s.connect(ctx); err != nil {
		if ctx.Err() != nil {
			return nil // It was asked to stop.
		}
		return err
	}
	s.assembleMonitor()
	s.startServices(ctx)
	return errors.Join(s.serve(ctx, ready), s.services.stop())
}

func (s *server) connect(ctx context.Context) error {
	if err := s.reach(ctx); err != nil {
		return err
	}
	if s.broker != nil {
		if err := s.broker.WriteClientSettings(s.dir.Path); err != nil {
			return err
		}
	}
	if err := s.attach(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return s.cluster.RefuseOffline(ctx)
}

// reach opens the bucket and Kafka.
func (s *server) reach(ctx context.Context) (err error) {
	settings := topics.Settings{Brokers: s.config.Brokers, Prefix: s.config.Prefix, Instance: s.name(), Replicas: s.config.Replicas}
	if settings.Login, err = s.config.KafkaLogin.Load(s.log); err != nil {
		return err
	}
	if s.bucket, err = bucket.Open(cmp.Or(s.config.Bucket, s.dir.Join("bucket")), s.dir.Join("cache", "bucket")); err == nil {
		err = bucket.Check(ctx, s.bucket)
	}
	if err != nil {
		return fmt.Errorf("--bucket: %w", err)
	}
	if len(settings.Brokers) == 0 {
		if s.broker, err = embedded.Start(ctx, s.dir.Join("kafka"), s.config.KafkaListen, s.config.Prefix, s.log); err != nil {
			return err
		}
		settings = s.broker.Settings()
		settings.Name = s.name()
	}
	settings.Contact, settings.SessionTimeout = s.contact, s.config.SessionTimeout
	s.cluster, err = topics.Connect(settings)
	return err
}

// attach finds the installation there, or makes one.
func (s *server) attach(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if s.installation, err = install(ctx, s.cluster, s.bucket, s.config.Shards); err != nil {
		return err
	}
	grown, err := s.cluster.GrownInputs(ctx)
	if err != nil {
		return err
	} else if len(grown) > 0 {
		s.log.Warn("an input has gained partitions, which are all read; a user's changes from before and after may apply in either order", "topics", grown)
	}
	if err := s.openDestinations(ctx); err != nil {
		return err
	}
	return s.assemble(ctx)
}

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
	s.analytics = s.newAnalytics(owners)
	s.analytics.Imported.OnDemand = datasource.OnDemand{After: s.config.OnDemandAfter, Cache: fetched}
	s.imports = s.newImports()
	secret, err := sharedSecret(ctx, s.bucket, "webhook.secret")
	if err != nil {
		return err
	}
	s.webhooks = webhook.NewSender(secret, s.config.WebhookAllow)
	if secret, err = sharedSecret(ctx, s.bucket, "links.secret"); err != nil {
		return err
	}
	s.links = conversion.NewStore(s.cluster, secret)
	s.pipeline.Links = s.links
	secret, err = sharedSecret(ctx, s.bucket, "token.secret")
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
	return s.assembleConsole(ctx)
}

// detach ends the connections to Kafka.
func (s *server) detach() {
	if s.serving != nil {
		s.serving.Proposer.Close()
		s.serving.Outbox.Close()
	}
	if s.node != nil {
		s.node.Close()
	}
	if s.cluster != nil {
		s.cluster.Close()
	}
	s.serving, s.cluster = nil, nil
}

func (s *server) disconnect() {
	if s.detach(); s.broker != nil {
		s.broker.Close()
	}
}

// startServices goes against the flow of records, so that a stop goes with it.
func (s *server) startServices(ctx context.Context) {
	config, cluster, log := &s.config, s.cluster, s.log
	start := func(role, name string, run func(context.Context) error) {
		if role == "" || config.has(role) {
			s.services.start(ctx, name, run)
		}
	}
	if s.broker != nil {
		start("", "trimming", func(ctx context.Context) error { return s.broker.Trim(ctx, cluster) })
	}
	start("", "monitoring", s.monitor.run)
	start("", "the view of definitions", s.pipeline.Definitions.Run)
	start(RoleAPI, "definitions", func(ctx context.Context) error { return definitions.Run(ctx, cluster, log) })
	s.startSinks(ctx)
	start(RoleFold, "gather", s.gather.Run)
	start(RoleAPI, "datasources", func(ctx context.Context) error {
		s.analytics.Imported.Maintain(ctx, log)
		return nil
	})
	start(RoleAPI, "the overview", s.overview.Run)
	if config.has(RoleAPI) {
		s.services.startAside(ctx, "dropping imported rows", s.dropImported)
		s.services.startAside(ctx, "forgetting assignments", s.forgetAssignments)
	}
	start(RoleAPI, "imports", s.recoverImports)
	if config.Standby {
		s.services.startAside(ctx, "standby", s.fold.Standby)
	}
	start(RoleFold, "fold", s.fold.Run)
	start(RoleFold, "announcing plans", s.pipeline.Announce)
	watcher := &watch.Watcher{
		Pipeline: s.pipeline, Journal: s.pipeline.Definitions.Journal, Webhooks: s.webhooks, Log: log, Interval: config.WatchInterval,
		Leads: func() bool { return s.fold.Holds(0) && s.pipeline.Definitions.Loaded() },
	}
	if config.has(RoleFold) {
		s.services.startAside(ctx, "watching experiments", watcher.Run)
		s.services.startAside(ctx, "webhooks", watcher.Notify)
	}
	start(RoleFold, "expiry", (&pipeline.Keeper{Pipeline: s.pipeline, Idle: config.ProfileIdle, DropAfter: config.DropAfter[schemas.Event.String()], Leads: watcher.Leads}).Run)
	start(RoleAssignments, "assignments", func(ctx context.Context) error { return assignments.Run(ctx, cluster, log) })
	start(RoleAPI, "the view of assignments", s.serving.Proposer.Run)
	start(RoleAPI, "probing assignments", s.serving.Proposer.Probe)
	start(RoleAPI, "the id conversion table", s.links.Run)
	start(RoleIntake, "sources", s.pipeline.Sources.Run)
	start(RoleIntake, "intake", func(ctx context.Context) error { return intake.Run(ctx, cluster, log) })
}

func (s *server) serve(ctx context.Context, ready func(Running)) error {
	routes := &api.API{
		Pipeline: s.pipeline, Keys: keys.NewRing(s.config.AdminKey, s.pipeline.Definitions.Journal),
		Serving: s.serving, Webhooks: s.webhooks, Identity: keys.Identity{Secret: []byte(s.config.IdentitySecret)}, Stopping: ctx.Done(),
		Links: s.links, Analytics: s.analytics, Log: s.log, Ready: s.readiness, ProbesOnly: !s.config.has(RoleAPI),
	}
	routes.DeadLetters = deadletters.New(s.cluster, s.pipeline.Sources, s.pipeline.Redeliver)
	routes.Imports = s.imports
	routes.Degraded, routes.Metrics, routes.Memory = s.ready, s.monitor.metrics, s.memory
	routes.MaxRequests, routes.Rates.Default = s.config.MaxRequests, s.config.KeyRate
	s.web.handle(s.node.Ahead(s.withConsole(routes)))
	running := Running{URL: s.web.url, AdminKey: s.config.AdminKey, Data: s.dir.Path}
	if s.broker != nil {
		running.Kafka = s.broker.Address
	}
	ctx, fail := context.WithCancel(ctx)
	go func() {
		<-s.web.ended
		fail()
	}()
	for told := time.Now(); topics.Pause(ctx, topics.PollInterval) == nil; {
		if err := s.ready(); err == nil {
			s.served.Store(true)
			ready(s.withLink(running))
			<-ctx.Done()
		} else if time.Since(told) > slowStart {
			s.log.Info("not ready yet", "reason", err)
			told = time.Now()
		}
	}
	return s.web.stop()
}

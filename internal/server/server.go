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
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/splitfold/splitfold/internal/analytics"
	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/certs"
	"github.com/splitfold/splitfold/internal/console/session"
	"github.com/splitfold/splitfold/internal/datadir"
	"github.com/splitfold/splitfold/internal/imports"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/overview"
	"github.com/splitfold/splitfold/internal/peers"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/internal/webhook"
	"github.com/splitfold/splitfold/processors/fold"
	"github.com/splitfold/splitfold/processors/gather"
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
	gcPercent = 25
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
	keys         *keys.Ring
	imports      *imports.List
	overview     *overview.Service
	sessions     *session.Keeper
	ownKey       bool
	destinations destinations
	services     *supervisor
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
	s := &server{config: config, log: log}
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

func (s *server) serve(ctx context.Context, ready func(Running)) error {
	s.web.handle(s.node.Ahead(s.withConsole(s.newAPI(ctx.Done()))))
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

package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/backup"
	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/datadir"
	"github.com/splitfold/splitfold/processors/intake"
	"github.com/splitfold/splitfold/processors/sources"
	"github.com/splitfold/splitfold/topics"
)

// offline calls work as the only process of an installation. It serves nobody.
func offline(ctx context.Context, config Config, log *slog.Logger, work func(context.Context, *server) error) (err error) {
	config.Roles, config.KafkaListen = Roles(), "127.0.0.1:0"
	if err := config.check(); err != nil {
		return err
	}
	s := &server{config: config, log: log}
	if s.dir, err = datadir.Lock(config.Data); err != nil {
		return err
	}
	defer s.dir.Unlock()
	defer s.disconnect()
	if err := s.reach(ctx); err != nil {
		return err
	}
	connecting, cancel := context.WithTimeout(ctx, connectTimeout+config.SessionTimeout)
	defer cancel()
	if err := s.site().AwaitStopped(connecting, config.SessionTimeout); err != nil {
		return err
	}
	return s.cluster.Alone(ctx, func(ctx context.Context) error { return work(ctx, s) })
}

func (s *server) site() *backup.Site {
	return &backup.Site{Cluster: s.cluster, Bucket: s.bucket, Log: s.log}
}

// attachExisting is attach, except that it makes no installation.
func (s *server) attachExisting(ctx context.Context) error {
	if err := refuseMoving(ctx, s.bucket); err != nil {
		return err
	}
	if i, err := readInstallation(ctx, s.bucket); err != nil {
		return err
	} else if i == nil {
		return errors.New("the bucket holds no installation; give this command the flags that the server has")
	}
	s.config.Shards = 0
	return s.attach(ctx)
}

func refuseMoving(ctx context.Context, b bucket.Bucket) error {
	m, err := backup.Pending(ctx, b)
	if m != nil {
		return m.Unfinished()
	}
	return err
}

// openArchive returns the place of a backup.
func (s *server) openArchive(location string) (bucket.Bucket, error) {
	return bucket.Open(location, s.dir.Join("cache", "backup"))
}

// Backup copies an installation whose servers are stopped to a folder or an S3 URL.
func Backup(ctx context.Context, config Config, log *slog.Logger, to string) (contents *backup.Contents, err error) {
	err = offline(ctx, config, log, func(ctx context.Context, s *server) error {
		s.config.Roles = slices.DeleteFunc(Roles(), func(role string) bool { return role == RoleSinks })
		if err := s.attachExisting(ctx); err != nil {
			return err
		}
		var archive *backup.Archive
		place, err := s.openArchive(to)
		if err == nil {
			archive, err = backup.Begin(ctx, place)
		}
		if err != nil {
			return fmt.Errorf("the place for the backup: %w", err)
		}
		still, err := s.drain(ctx)
		if err == nil {
			err = s.site().Take(ctx, still, archive)
		}
		contents = archive.Contents
		return err
	})
	return contents, err
}

// drain returns the installation's state, with all that was acknowledged in it. It runs
// the pipeline only if the servers left something undone.
func (s *server) drain(ctx context.Context) (*backup.Contents, error) {
	site := s.site()
	still, err := site.Inspect(ctx, s.installation.ID, func(string) bool { return true })
	if err == nil {
		if unread, err := site.Unread(ctx, still); err != nil || !unread {
			return still, err
		}
		err = backup.ErrUndrained
	}
	// A stop may cut a message in two, while others go on writing to the inputs.
	for tries := 0; tries < 3 && errors.Is(err, backup.ErrUndrained); tries++ {
		s.log.Info("folding what the servers left")
		var live []sources.Status
		if live, err = s.catchUp(ctx, false); err == nil {
			still, err = site.Inspect(ctx, s.installation.ID, func(group string) bool {
				return slices.ContainsFunc(live, func(source sources.Status) bool { return source.Group == group })
			})
		}
	}
	return still, err
}

// failingFor is how long an offline command bears a service that keeps failing.
const failingFor = 30 * time.Second

// catchUp runs the pipeline until it has done all that Kafka held, and stops it from front to
// back. It returns the sources that it read.
func (s *server) catchUp(ctx context.Context, sinks bool) (live []sources.Status, err error) {
	s.assembleMonitor()
	c, front := s.cluster, newSupervisor(s.log, s.services.failures)
	ctx, giveUp := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		for well := time.Now(); topics.Pause(ctx, time.Second) == nil; {
			if trouble := errors.Join(front.trouble(), s.services.trouble()); trouble == nil {
				well = time.Now()
			} else if time.Since(well) > failingFor {
				giveUp(trouble)
			}
		}
	}()
	defer func() {
		giveUp(nil)
		<-watched
		err = errors.Join(err, s.services.stop())
	}()
	s.services.start(ctx, "the view of definitions", s.pipeline.Definitions.Run)
	for !s.pipeline.Definitions.Loaded() {
		if err := topics.Pause(ctx, topics.PollInterval); err != nil {
			return nil, err
		}
	}
	if sinks {
		s.startSinks(ctx)
	}
	s.services.start(ctx, "gather", s.gather.Run)
	s.services.start(ctx, "fold", s.fold.Run)
	front.start(ctx, "sources", s.pipeline.Sources.Run)
	front.start(ctx, "intake", func(ctx context.Context) error { return intake.Run(ctx, c, s.log) })
	if err := errors.Join(s.pipeline.Sync(ctx, sinks), front.stop()); err != nil {
		return nil, err
	}
	return s.pipeline.Sources.Status(ctx), s.pipeline.Flush(ctx)
}

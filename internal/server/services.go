package server

import (
	"context"
	"time"

	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/watch"
	"github.com/splitfold/splitfold/processors/assignments"
	"github.com/splitfold/splitfold/processors/definitions"
	"github.com/splitfold/splitfold/processors/intake"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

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
	start(RoleAPI, "the id conversion table", s.pipeline.Links.Run)
	start(RoleIntake, "sources", s.pipeline.Sources.Run)
	start(RoleIntake, "intake", func(ctx context.Context) error { return intake.Run(ctx, cluster, log) })
}

// recoverImports finishes the undos that this process, or another, was cut short in.
func (s *server) recoverImports(ctx context.Context) error {
	const interval = time.Minute
	for {
		attempt, cancel := context.WithTimeout(ctx, interval/4)
		if err := s.imports.Recover(attempt); err != nil && ctx.Err() == nil {
			s.log.Warn("reading the list of imports", "error", err)
		}
		if cancel(); topics.Pause(ctx, interval) != nil {
			return nil //nolint:nilerr // It was asked to stop.
		}
	}
}

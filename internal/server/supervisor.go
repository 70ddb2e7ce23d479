package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/splitfold/splitfold/topics"
)

const (
	firstBackoff, lastBackoff = 100 * time.Millisecond, 5 * time.Second
	// A service that has run this long since it last failed counts as well again.
	settleTime = 3 * time.Second
	// orderlyTime is how long a stop takes the services in turn.
	orderlyTime = 3 * time.Second
)

// supervisor runs services again when they fail. Each resumes from what it
// has committed, so a failure costs only time.
type supervisor struct {
	log *slog.Logger
	// failures counts by service.
	failures *prometheus.CounterVec

	mu sync.Mutex
	// unwell holds the time until which each service that failed counts as failing.
	unwell map[string]time.Time
	// running is in the order started.
	running []service
}

type service struct {
	cancel context.CancelFunc
	done   <-chan error
}

func newSupervisor(log *slog.Logger, failures *prometheus.CounterVec) *supervisor {
	return &supervisor{log: log, failures: failures, unwell: map[string]time.Time{}}
}

// start runs a service until stop.
func (s *supervisor) start(ctx context.Context, name string, run func(context.Context) error) {
	s.launch(ctx, name, true, run)
}

// startAside is start for a service that no route needs. Its failures are logged,
// and are no trouble: they must not take the server away from its callers.
func (s *supervisor) startAside(ctx context.Context, name string, run func(context.Context) error) {
	s.launch(ctx, name, false, run)
}

func (s *supervisor) launch(ctx context.Context, name string, needed bool, run func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan error, 1)
	s.running = append(s.running, service{cancel, done})
	go func() { done <- s.keepRunning(ctx, name, needed, run) }()
}

func (s *supervisor) keepRunning(ctx context.Context, name string, needed bool, run func(context.Context) error) error {
	failures := s.failures.WithLabelValues(name)
	for backoff := firstBackoff; ; backoff = min(2*backoff, lastBackoff) {
		started := time.Now()
		err := run(ctx)
		if ctx.Err() != nil {
			if err == nil || errors.Is(err, context.Canceled) {
				return nil
			}
			return fmt.Errorf("stopping %s: %w", name, err)
		}
		if time.Since(started) > 2*lastBackoff {
			backoff = firstBackoff
		}
		s.log.Error("a service failed, and will start again", "service", name, "error", err, "in", backoff)
		if failures.Inc(); needed {
			s.mu.Lock()
			s.unwell[name] = time.Now().Add(backoff + settleTime)
			s.mu.Unlock()
		}
		if topics.Pause(ctx, backoff) != nil {
			return nil //nolint:nilerr // It was stopped while it rested.
		}
	}
}

// trouble names a service that has just failed, if any has.
func (s *supervisor) trouble() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.unwell)) {
		if time.Now().Before(s.unwell[name]) {
			return fmt.Errorf("%s is failing; the server's log says why", name)
		}
	}
	return nil
}

// stop ends the services one after another, the last started first. If that
// takes long it ends the rest at once: while Kafka is away each would wait out
// a grace period of its own, and the order only saves a replay.
func (s *supervisor) stop() error {
	impatience := time.AfterFunc(orderlyTime, func() {
		for _, r := range s.running {
			r.cancel()
		}
	})
	defer impatience.Stop()
	var errs []error
	for _, r := range slices.Backward(s.running) {
		r.cancel()
		errs = append(errs, <-r.done)
	}
	return errors.Join(errs...)
}

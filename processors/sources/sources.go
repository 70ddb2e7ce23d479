// Package sources reads other people's topics, as the catalog's sources say. Each
// has a Goka group of its own, so one that is stuck delays nothing else. Its rows
// reach the shards as intake's do, and their positions make a replay harmless.
package sources

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/registry"
	"github.com/splitfold/splitfold/processors"
	"github.com/splitfold/splitfold/processors/intake"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

const (
	firstBackoff, lastBackoff = 100 * time.Millisecond, 3 * time.Second
	// lookInterval is how often a wait checks that its topic is still the same one.
	lookInterval = time.Second
)

var errRedefined = errors.New("the source or its topic has been replaced")

// Service is safe for concurrent use.
type Service struct {
	Cluster *topics.Cluster
	Bucket  bucket.Bucket
	Journal *catalog.Journal
	// Registry is nil without one.
	Registry *registry.Client
	Log      *slog.Logger
	// Embedded says that the broker has no topics but ours.
	Embedded bool

	numbering sync.Mutex
	inputs    []input
	// troubles holds, by name, why a source last stopped in this process.
	troubles sync.Map
}

// Admit returns why this installation could never read some source, or nil.
func (s *Service) Admit(sources []schemas.KafkaSource) error {
	for i, source := range sources {
		var fault string
		switch {
		case s.Embedded:
			fault = "topic: the embedded broker has only Splitfold's own topics; start the server with --brokers"
		case slices.ContainsFunc(s.Cluster.All(), func(t topics.Topic) bool { return t.Name == source.Topic }):
			fault = "topic: is one of Splitfold's own"
		case source.Format == schemas.Avro && s.Registry == nil:
			fault = "format: avro needs the server's --schema-registry"
		default:
			continue
		}
		return fmt.Errorf("sources[%d] (%s): %s", i, source.Name, fault)
	}
	return nil
}

// Run reads every source until ctx ends, and follows changes to their definitions.
func (s *Service) Run(ctx context.Context) error {
	running := map[string]func(){}
	defer func() {
		for _, stop := range running {
			stop()
		}
	}()
	for {
		current, changed := s.Journal.Watch()
		for name, stop := range running {
			if current.Sources[name] == nil {
				stop()
				delete(running, name)
			}
		}
		for name := range current.Sources {
			if running[name] == nil {
				running[name] = s.start(ctx, name)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// start keeps a source going. Its failures are other people's doing, so they do
// not count against the server's readiness.
func (s *Service) start(ctx context.Context, name string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		defer s.note(name, nil)
		for backoff := firstBackoff; topics.Pause(ctx, backoff-firstBackoff) == nil; {
			started := time.Now()
			if err := s.read(ctx, name); ctx.Err() == nil && !errors.Is(err, errRedefined) {
				s.note(name, err)
			}
			if backoff = min(2*backoff, lastBackoff); time.Since(started) > 10*lastBackoff {
				backoff = firstBackoff
			}
		}
	})
	return func() {
		cancel()
		reading.Wait()
	}
}

func (s *Service) note(name string, trouble error) {
	if trouble == nil {
		s.troubles.Delete(name)
	} else if earlier, _ := s.troubles.Swap(name, trouble.Error()); earlier != trouble.Error() {
		s.Log.Warn("a source is waiting, and will try again", "source", name, "error", trouble)
	}
}

// read is a member of the group of a source's present input.
func (s *Service) read(ctx context.Context, name string) error {
	return s.withInput(ctx, name, func(ctx context.Context, source *schemas.KafkaSource, number int32) error {
		ctx, leave := context.WithCancelCause(ctx)
		defer leave(nil)
		p := processors.Processor{Cluster: s.Cluster, Log: s.Log, Group: s.Cluster.SourceGroup(number)}
		err := p.RunStage(ctx, &stage{Outlet: intake.NewOutlet(s.Cluster), service: s, source: source, input: number, leave: leave}, source.Topic)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

// withInput calls use with a source's input, and a context that ends with
// errRedefined if the source comes to have another.
func (s *Service) withInput(ctx context.Context, name string, use func(context.Context, *schemas.KafkaSource, int32) error) error {
	source := s.Journal.Current().Sources[name]
	if source == nil {
		return errRedefined
	}
	number, err := s.inputOf(ctx, source)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	var looking sync.WaitGroup
	defer looking.Wait()
	defer end(nil)
	looking.Go(func() {
		for topics.Pause(ctx, lookInterval) == nil {
			if now := s.Journal.Current().Sources[name]; now == nil || now.Topic != source.Topic {
				end(errRedefined)
			} else if n, err := s.inputOf(ctx, now); errors.Is(err, errNoTopic) || (err == nil && n != number) {
				end(errRedefined)
			}
		}
	})
	return use(ctx, source, number)
}

package sources

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// Sync returns once every source has sent the shards all that its topic held,
// in whichever processes it runs.
func (s *Service) Sync(ctx context.Context) error {
	for name := range s.Journal.Current().Sources {
		err := errRedefined
		for errors.Is(err, errRedefined) && s.Journal.Current().Sources[name] != nil {
			err = s.withInput(ctx, name, s.drain)
		}
		if err != nil && !errors.Is(err, errRedefined) && !errors.Is(err, errNoTopic) {
			return fmt.Errorf("source %s: %w", name, err)
		}
	}
	return nil
}

func (s *Service) drain(ctx context.Context, source *schemas.KafkaSource, number int32) error {
	ends, err := s.Cluster.Ends(ctx, source.Topic)
	if err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	return s.Cluster.Await(ctx, s.Cluster.SourceGroup(number), ends)
}

// Status is the state of one source.
type Status struct {
	Name  string `json:"name"`
	Topic string `json:"topic"`
	// Group is its consumer group, and Lag counts the messages that it has yet to pass.
	Group string `json:"group,omitempty"`
	Lag   int64  `json:"lag"`
	// Error is why it is waiting, if this process knows.
	Error string `json:"error,omitempty"`

	measured bool
}

// statusWait keeps a topic of somebody else's from holding up what is said of ours.
const statusWait = 2 * time.Second

// Status lists the sources by name.
func (s *Service) Status(ctx context.Context) []Status {
	ctx, cancel := context.WithTimeout(ctx, statusWait)
	defer cancel()
	var all []Status
	sources := s.Journal.Current().Sources
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		status := Status{Name: name, Topic: sources[name].Topic}
		if err := s.measure(ctx, sources[name], &status); err != nil {
			status.Error = err.Error()
		} else if trouble, ok := s.troubles.Load(name); ok && status.Lag > 0 {
			status.Error = trouble.(string)
		}
		all = append(all, status)
	}
	return all
}

// Readers lists the groups of the sources whose topics answered.
func Readers(sources []Status) (readers []topics.Reader) {
	for _, source := range sources {
		if source.measured {
			readers = append(readers, topics.Reader{Group: source.Group, Topics: []string{source.Topic}})
		}
	}
	return readers
}

func (s *Service) measure(ctx context.Context, source *schemas.KafkaSource, status *Status) error {
	number, err := s.inputOf(ctx, source)
	if err != nil {
		return err
	}
	status.Group = s.Cluster.SourceGroup(number)
	ends, err := s.Cluster.Ends(ctx, source.Topic)
	if err != nil {
		return err
	}
	_, reached, err := s.Cluster.Progress(ctx, status.Group)
	status.Lag, status.measured = reached.Behind(ends), err == nil
	return err
}

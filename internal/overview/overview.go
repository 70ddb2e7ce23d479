// Package overview keeps what is too dear to work out at every look: a summary of
// each experiment, and its results over time. Only what someone asks for is refreshed,
// and that in a small part of the time, however many ask.
package overview

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/topics"
)

const (
	// restFactor keeps the readouts to a fifth of the time. Rest that was had while nobody asked
	// counts, up to savedRest, so that a first look at a long list does not take five times its work.
	restFactor, savedRest = 4, 8 * time.Second
	// An answer is refreshed once it is freshFor old, or restFactor times what it took.
	// A caller waits for one that is older than usableFor, as long as it can.
	freshFor, usableFor = 2 * time.Second, time.Minute
	// wantedFor is how long a question stays open after it was last asked, and keptFor its answer.
	wantedFor, keptFor = 10 * time.Second, time.Hour
	readoutTimeout     = 2 * time.Minute
)

// Service is safe for concurrent use. It answers only while Run runs.
type Service struct {
	catalog func() *catalog.Catalog
	results func(context.Context, string, readout.Options) (*readout.Results, error)
	// Long readouts have a queue of their own, so that they hold up no list.
	summaries, timelines *queue
}

// New returns a service that reads experiments out with results.
func New(current func() *catalog.Catalog, results func(context.Context, string, readout.Options) (*readout.Results, error)) *Service {
	return &Service{catalog: current, results: results, summaries: newQueue(), timelines: newQueue()}
}

// Experiment is one line of the list of experiments.
type Experiment struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// State is the status, or scheduled, or shipped.
	State   string  `json:"state"`
	Traffic float64 `json:"traffic"`
	// Summary is nil if there is none yet, or Error says why not.
	Summary *readout.Summary `json:"summary"`
	Error   string           `json:"error,omitempty"`
}

// Experiments lists those whose name or description has a text, in any case, by name and without summaries.
func (s *Service) Experiments(search string) []Experiment {
	list, current, now := []Experiment{}, s.catalog(), time.Now().UnixMicro()
	for _, name := range slices.Sorted(maps.Keys(current.Experiments)) {
		if e := current.Experiments[name]; Matches(search, name, e.Description) {
			list = append(list, Experiment{Name: name, Description: e.Description, State: e.State(now), Traffic: e.TrafficAt(now)})
		}
	}
	return list
}

// Matches reports whether some texts have every word of a search, in any case.
func Matches(search string, texts ...string) bool {
	for word := range strings.FieldsSeq(strings.ToLower(search)) {
		if !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), word) }) {
			return false
		}
	}
	return true
}

// Summarise fills in the summaries. It returns when all are recent, or ctx ends.
func (s *Service) Summarise(ctx context.Context, list []Experiment) {
	questions := make([]question, len(list))
	for i := range list {
		questions[i] = s.question(list[i].Name, readout.Options{})
	}
	for i, a := range s.summaries.ask(ctx, questions...) {
		if list[i].Summary = a.summary; a.err != nil {
			list[i].Error = a.err.Error()
		}
	}
}

// Timeline returns an experiment's results at about 30 times, or nil if ctx ends before they are known.
func (s *Service) Timeline(ctx context.Context, experiment, control string) ([]readout.Day, error) {
	a := s.timelines.ask(ctx, s.question(experiment, readout.Options{Control: control, Daily: true, Fine: true}))[0]
	return a.days, a.err
}

// question has all that its answer depends on, but the records and the phases.
func (s *Service) question(experiment string, options readout.Options) question {
	current := s.catalog()
	q := question{experiment: experiment, options: options, version: current.Version(catalog.Experiment, experiment)}
	_, metrics, _ := current.Experiment(experiment) // One that has just been deleted fails its readout.
	for _, m := range metrics {
		for _, name := range []string{m.Name, m.Numerator, m.Denominator} {
			q.metricVersions += current.Version(catalog.Metric, name)
		}
	}
	return q
}

// Run answers questions until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	var workers sync.WaitGroup
	workers.Go(func() { s.work(ctx, s.summaries) })
	workers.Go(func() { s.work(ctx, s.timelines) })
	workers.Wait()
	return nil
}

func (s *Service) work(ctx context.Context, from *queue) {
	debt := -savedRest
	for {
		idle := time.Now()
		q, open := from.next(ctx)
		if debt = max(debt-time.Since(idle), -savedRest); !open {
			return
		}
		a, start := answer{}, time.Now()
		reading, cancel := context.WithTimeout(ctx, readoutTimeout)
		results, err := s.results(reading, q.experiment, q.options)
		if cancel(); err == nil {
			// The wait for its turn cost nothing.
			a.summary, a.days, a.took = results.Summary(), results.Days, min(time.Since(start), time.Since(results.AsOf))
		}
		a.err = err
		from.settle(q, a)
		// Short rests are put together, since a timer would stretch each.
		if debt += restFactor * a.took; debt > topics.PollInterval {
			_ = topics.Pause(ctx, debt) // The next turn sees the end too.
			debt = 0
		}
	}
}

// Package serving answers which variants a unit gets. A known unit is answered
// from the view of the sticky table, with no network call. For a new one it
// proposes a variant, and answers with what it then reads from the view.
package serving

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/splitfold/splitfold/internal/assign"
	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/token"
	"github.com/splitfold/splitfold/processors/assignments"
	"github.com/splitfold/splitfold/topics"
)

// ErrLoading reports a view that does not yet show what units hold.
var ErrLoading = errors.New("the assignments are loading")

// Config is what a Service needs.
type Config struct {
	Cluster  *topics.Cluster
	Journal  *catalog.Journal
	Proposer *assignments.Proposer
	Outbox   *Outbox
	Profiles assign.Profiles
	// Secret signs tokens.
	Secret []byte
	// Patience is how long a call waits for Kafka.
	Patience time.Duration
}

// Service is safe for concurrent use.
type Service struct {
	Config
	signer *token.Signer
	calls  sync.Pool
	seats  seats

	compiling sync.Mutex
	plan      atomic.Pointer[assign.Plan]
}

// New returns a service.
func New(config Config) *Service {
	s := &Service{Config: config, signer: token.NewSigner(config.Secret), seats: seats{taken: map[uint32]int64{}}}
	s.calls.New = func() any {
		c := &Call{service: s}
		c.Profiles = s.Profiles
		c.Full = func(e *assign.Experiment) bool { return s.Proposer.Used(e.Life.ID) >= e.MaxUnits }
		return c
	}
	return s
}

// Plan returns the definitions in force, compiled.
func (s *Service) Plan() (*assign.Plan, error) {
	if plan := s.plan.Load(); plan != nil && plan.Catalog == s.Journal.Current() {
		return plan, nil
	}
	s.compiling.Lock()
	defer s.compiling.Unlock()
	current := s.Journal.Current()
	if plan := s.plan.Load(); plan != nil && plan.Catalog == current {
		return plan, nil
	}
	plan, err := assign.Compile(current)
	if err == nil {
		s.plan.Store(plan)
	}
	return plan, err
}

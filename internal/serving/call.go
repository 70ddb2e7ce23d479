package serving

import (
	"context"
	"time"

	"github.com/splitfold/splitfold/internal/assign"
	"github.com/splitfold/splitfold/internal/token"
	"github.com/splitfold/splitfold/schemas"
)

// Outcome is the decision for one experiment.
type Outcome struct {
	*assign.Experiment
	assign.Decision
}

// VariantName returns the name of the variant that is served.
func (o *Outcome) VariantName() string { return o.Life.Variants[o.Decision.Variant] }

// Call is one request and its answer. It serves one goroutine, until Release.
type Call struct {
	Request
	assign.Evaluation
	// Outcomes has one element for each experiment considered, in order of name.
	Outcomes []Outcome
	// Incomplete says that Kafka or a shard did not answer in time: the unit may lack
	// experiments that it is eligible for, or its exposures may not be logged.
	Incomplete bool

	service    *Service
	time       time.Time
	considered []*assign.Experiment
	// presented is the caller's token, if it is valid, and issued the next.
	presented, issued token.Token
	exposed           bool
	seated            []uint32
}

// NewCall returns a call with an empty request.
func (s *Service) NewCall() *Call { return s.calls.Get().(*Call) }

// Release ends the call.
func (c *Call) Release() {
	c.Request, c.Incomplete, c.exposed = Request{}, false, false
	c.service.calls.Put(c)
}

// Consider works out the outcomes as the table stands. It enrols nobody.
func (c *Call) Consider() error {
	if !c.service.Proposer.Loaded() {
		return ErrLoading
	}
	plan, err := c.service.Plan()
	if err != nil {
		return err
	}
	if err := c.checkChoices(plan); err != nil {
		return err
	}
	c.time = time.Now()
	c.service.signer.Read(&c.presented, c.Token, c.IDs, c.time)
	c.considered = c.asksFor(c.considered[:0], plan)
	c.decide(plan)
	return nil
}

// decide reads the view, and fills Outcomes.
func (c *Call) decide(plan *assign.Plan) {
	c.Reset(plan, &c.Subject, c.time.UnixMicro())
	for kind := range schemas.UnitKinds {
		if c.issued.Positions[kind] = 0; c.IDs[kind] == "" {
			continue
		}
		c.Held[kind], c.issued.Positions[kind] = c.service.Proposer.Held(c.Held[kind], c.Unit(kind))
		if c.presented.Positions[kind] > c.issued.Positions[kind] {
			c.issued.Positions[kind] = c.presented.Positions[kind]
			c.holdFromToken(kind)
		}
	}
	c.Outcomes = c.Outcomes[:0]
	for _, e := range c.considered {
		d := c.Decide(e)
		if d.Served() && (int(d.Variant) >= len(e.Configs) || e.Configs[d.Variant] == nil) {
			// Another server has given a variant that these definitions lack.
			d, c.Incomplete = assign.Decision{Reason: assign.Unavailable}, true
		}
		c.Incomplete = c.Incomplete || d.Reason == assign.Unavailable
		c.Outcomes = append(c.Outcomes, Outcome{e, d})
	}
}

// Assign enrols the unit wherever it is eligible, and logs its exposures if the
// request says so. When Kafka is away it still answers, as Incomplete.
func (c *Call) Assign(ctx context.Context) error { return c.assign(ctx, c.service.Patience) }

func (c *Call) assign(ctx context.Context, patience time.Duration) error {
	if err := c.Consider(); err != nil {
		return err
	}
	if !c.anyEligible() && !c.Expose {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c.enrol(ctx)
	if c.Expose {
		c.expose(ctx)
	}
	return nil
}

func (c *Call) anyEligible() bool {
	for i := range c.Outcomes {
		if c.Outcomes[i].Reason == assign.Eligible {
			return true
		}
	}
	return false
}

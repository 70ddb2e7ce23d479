package serving

import (
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/assign"
	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/internal/token"
	"github.com/splitfold/splitfold/schemas"
)

// maxSettled bounds how long a gateway believes that a unit is out. A cohort
// can depend on the time, and on what is stored, which changes sooner.
const maxSettled, maxSettledByProfile = time.Hour, time.Minute

// holdFromToken adds what another server, whose view was further, has told the unit.
func (c *Call) holdFromToken(kind schemas.UnitKind) {
	for _, entry := range c.presented.Entries {
		if e := c.Plan.ExperimentByID(entry.Experiment); e != nil && e.Kind == kind && entry.State >= token.Assigned {
			c.Held[kind] = append(c.Held[kind], sticky.Arm{Experiment: entry.Experiment, Variant: entry.Variant, Phase: entry.Phase, Isolation: e.Isolation})
		}
	}
}

// appendToken signs this call's outcomes, with those of the presented token
// that still hold.
func (c *Call) appendToken(b []byte) []byte {
	t := &c.issued
	t.Issued, t.Revision, t.Attributes = c.time.Unix(), c.Plan.Catalog.Revision, token.HashAttributes(c.Attributes)
	settledUntil := min(c.Plan.NextChange(c.Now), c.Now+maxSettled.Microseconds()) / 1e6
	if asked, _ := c.AskedProfiles(); asked {
		settledUntil = min(settledUntil, c.time.Add(maxSettledByProfile).Unix())
	}
	t.Entries = t.Entries[:0]
	for i := range c.Outcomes {
		if entry, ok := c.entryOf(&c.Outcomes[i]); ok {
			t.Entries = append(t.Entries, entry)
		}
	}
	fresh := len(t.Entries)
	for _, old := range c.presented.Entries {
		e := c.Plan.ExperimentByID(old.Experiment)
		if e == nil || c.Plan.Released(old.Experiment, c.Now) && old.State >= token.Assigned ||
			!c.presented.Holds(old, t.Revision, e.Life.Overridden, t.Attributes, c.time) {
			continue
		}
		switch i := slices.IndexFunc(t.Entries[:fresh], func(n token.Entry) bool { return n.Experiment == old.Experiment }); {
		case i >= 0:
			if t.Entries[i].State == token.Assigned && old.State == token.Exposed {
				t.Entries[i].State = token.Exposed
			}
		case old.State < token.Assigned:
			t.Entries, settledUntil = append(t.Entries, old), min(settledUntil, c.presented.Issued+c.presented.SettledFor)
		case c.Arm(e) != nil && c.Arm(e).Variant == old.Variant: // The table still has it.
			t.Entries = append(t.Entries, old)
		}
	}
	t.SettledFor = max(0, settledUntil-t.Issued)
	return c.service.signer.Append(b, t, c.IDs)
}

// entryOf returns what a token says of an outcome. It says nothing where a
// gateway should ask again, or knows the answer from its summary.
func (c *Call) entryOf(o *Outcome) (token.Entry, bool) {
	entry := token.Entry{Experiment: o.Life.ID, Variant: o.Decision.Variant, Phase: o.Decision.Phase}
	switch o.Reason {
	case assign.Assigned:
		if entry.State = token.Assigned; c.exposed {
			entry.State = token.Exposed
		}
	case assign.Forced, assign.Shipped:
		entry.State = token.Served
	case assign.Unavailable, assign.Eligible, assign.NotChosen:
		return entry, false
	default:
	}
	return entry, o.Serves(c.Now)
}

// Summary returns what a gateway needs to answer from tokens.
func (s *Service) Summary() (*token.Summary, error) {
	plan, err := s.Plan()
	if err != nil {
		return nil, err
	}
	summary := &token.Summary{Revision: plan.Catalog.Revision, Secret: s.Secret, Experiments: []token.Experiment{}}
	summary.Erased = s.Proposer.ErasedSince(time.Now().Add(-token.Life - time.Hour))
	for _, e := range plan.Experiments {
		if !e.Serves(time.Now().UnixMicro()) {
			continue
		}
		brief := token.Experiment{ID: e.Life.ID, Name: e.Name, Paths: e.Paths, Until: e.Until, Overridden: e.Life.Overridden}
		if e.Winner != "" {
			brief.Until = schemas.Latest
		}
		for i, name := range e.Life.Variants {
			brief.Variants = append(brief.Variants, token.Variant{Name: name, Config: e.Configs[i]})
		}
		summary.Experiments = append(summary.Experiments, brief)
	}
	return summary, nil
}

package serving

import (
	"context"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/assign"
	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/processors/assignments"
	"github.com/splitfold/splitfold/schemas"
)

// enrol proposes until the unit is eligible for nothing more. Most units need
// one round. A new cluster, quota that must be fetched from another partition,
// and a race that is lost each take another.
func (c *Call) enrol(ctx context.Context) {
	// A cluster's pick stands for its first unit until that is counted.
	var releases []func()
	for c.anyEligible() && ctx.Err() == nil {
		r := round{Call: c, proposer: c.service.Proposer}
		for i := range c.Outcomes {
			if c.Outcomes[i].Reason == assign.Eligible {
				r.add(c.Outcomes[i].Experiment)
			}
		}
		release(releases)
		if releases = r.releases; len(r.envelopes) == 0 {
			break
		}
		err := r.proposer.Propose(ctx, r.envelopes...)
		if c.decide(c.Plan); err != nil {
			break
		}
		c.leaveSeats()
	}
	release(releases)
	for i := range c.Outcomes {
		if c.Outcomes[i].Reason == assign.Eligible {
			c.Outcomes[i].Reason, c.Incomplete = assign.Unavailable, true
		}
	}
	c.leaveSeats()
}

func release(releases []func()) {
	for _, f := range releases {
		f()
	}
}

// round is the proposals that a call sends together.
type round struct {
	*Call
	proposer  *assignments.Proposer
	envelopes []assignments.Envelope
	releases  []func()
}

// add proposes the next step into an experiment, unless its partition is away.
func (r *round) add(e *assign.Experiment) {
	unit := r.Unit(e.Kind)
	home := r.proposer.PartitionOf(unit)
	if r.proposer.Away(home) {
		return
	}
	var pick sticky.Pick
	if e.MaxUnits > 0 {
		if !r.seat(e) {
			r.lookAgain(home)
			return
		}
		quotas := r.proposer.Quotas(e.Life.ID, e.MaxUnits)
		if pick.Capped, pick.Allowance = true, quotas[home].Allowance; quotas[home].Spare <= 0 {
			r.askForQuota(e, home, quotas)
			return
		}
	}
	var settled bool
	pick.Entry, settled = r.Pick(e)
	if e.Cluster != "" {
		cluster := r.Cluster(e)
		held, _ := r.proposer.Held(nil, cluster)
		arm := sticky.ArmIn(held, e.Life.ID)
		if arm == nil {
			pick.Isolation = sticky.Isolation{} // Rivals compete for units, not for clusters.
			r.pick(e, cluster, sticky.Pick{Entry: pick.Entry}, settled)
			return
		}
		pick.Variant, settled = arm.Variant, true
	}
	r.pick(e, unit, pick, settled)
}

func (r *round) pick(e *assign.Experiment, unit sticky.Unit, pick sticky.Pick, settled bool) {
	partition := r.proposer.PartitionOf(unit)
	if r.proposer.Away(partition) {
		return
	}
	if pick.Stratum != 0 {
		r.releases = append(r.releases, r.proposer.Counts.Reserve(unit, &pick.Entry, len(e.Configs), func(counts []int64) uint32 {
			if settled {
				return pick.Variant
			}
			return e.Balance(counts, xxh3.Hash(unit.ID))
		}))
	}
	i := slices.IndexFunc(r.envelopes, func(other assignments.Envelope) bool {
		return other.Kind == unit.Kind && string(other.ID) == string(unit.ID)
	})
	if i < 0 {
		i = len(r.envelopes)
		r.envelopes = append(r.envelopes, assignments.Envelope{Partition: partition, Proposal: sticky.Proposal{Unit: unit}})
	}
	p := &r.envelopes[i].Proposal
	p.Picks = append(p.Picks, pick)
	if unit.Kind >= schemas.UnitKinds {
		return
	}
	for _, arm := range r.Held[unit.Kind] {
		if arm.Excludes(pick.Isolation) && r.Plan.Released(arm.Experiment, r.Now) && !slices.Contains(p.Released, arm.Experiment) {
			p.Released = append(p.Released, arm.Experiment)
		}
	}
}

// askForQuota has the partition with most to spare give some to home.
func (r *round) askForQuota(e *assign.Experiment, home int, quotas []assignments.Quota) {
	richest, spare := home, int64(0)
	for partition, quota := range quotas {
		if spare += quota.Spare; quota.Spare > quotas[richest].Spare && !r.proposer.Away(partition) {
			richest = partition
		}
	}
	switch quota := quotas[richest]; {
	case quota.Spare > 0:
		gift := sticky.Gift{Experiment: e.Life.ID, To: int32(home), Allowance: quota.Allowance, Given: quota.Given}
		r.envelopes = append(r.envelopes, assignments.Envelope{Partition: richest, Proposal: sticky.Proposal{Gifts: []sticky.Gift{gift}}})
	case spare <= 0 || r.proposer.Answering():
		r.lookAgain(home) // The last place has just been taken.
	default: // What is left is with a partition that is away.
	}
}

// lookAgain sends an empty proposal, which leads to another round once the
// proposals before it have been judged.
func (r *round) lookAgain(partition int) {
	r.envelopes = append(r.envelopes, assignments.Envelope{Partition: partition})
}

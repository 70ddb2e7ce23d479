package pipeline

import (
	"context"

	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/schemas"
)

// Size is how many of the known units a cohort holds.
type Size struct{ Matching, Known int64 }

// Share returns the cohort's part of all units.
func (s Size) Share() float64 { return min(1, float64(s.Matching)/float64(max(1, s.Known))) }

// Size counts a cohort, and all units of its kind.
func (p *Pipeline) Size(ctx context.Context, cohort string, unit schemas.UnitKind) (Size, error) {
	matching, err := p.Reach(ctx, reach.Query{Where: cohort, Unit: unit})
	if err != nil {
		return Size{}, err
	}
	known, err := p.Reach(ctx, reach.Query{Unit: unit})
	if err != nil {
		return Size{}, err
	}
	return Size{matching.Count, known.Count}, nil
}

// PlanDraft is Plan for a definition that need not have been applied. While events stand in for
// exposures, it takes the cohort to get its share of them. A cohort that holds no known unit
// may rest on attributes that calls bring, and is taken to get them all.
func (p *Pipeline) PlanDraft(ctx context.Context, draft *schemas.Experiment, lift float64) (*readout.Plan, error) {
	size, err := p.Size(ctx, draft.Cohort, draft.UnitKind())
	if err != nil {
		return nil, err
	}
	return p.Plan(ctx, draft.Name, readout.PlanOptions{Lift: lift, Draft: draft, Share: size.Share()})
}

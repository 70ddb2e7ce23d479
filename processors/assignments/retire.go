package assignments

import (
	"context"

	"github.com/splitfold/splitfold/internal/sticky"
)

// Retire removes all entries of an experiment that has been deleted, a few thousand at a time.
func (p *Proposer) Retire(ctx context.Context, experiment uint32) error {
	for p.Used(experiment) > 0 {
		envelopes := make([]Envelope, p.Partitions())
		for partition := range envelopes {
			envelopes[partition] = Envelope{Partition: partition, Proposal: sticky.Proposal{Retired: experiment}}
		}
		if err := p.Propose(ctx, envelopes...); err != nil {
			return err
		}
	}
	return nil
}

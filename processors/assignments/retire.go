package assignments

import (
	"context"
	"math"

	"github.com/splitfold/splitfold/internal/sticky"
)

// Retire removes all entries of an experiment that has been deleted, a few thousand at a time.
func (p *Proposer) Retire(ctx context.Context, experiment uint32) error {
	// An entry that a replaced owner has repeated shows only in views, and no round removes it.
	for before, left := int64(math.MaxInt64), p.Used(experiment); left > 0 && left < before; before, left = left, p.Used(experiment) {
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

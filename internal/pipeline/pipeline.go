// Package pipeline is what callers can ask of the processors: take records,
// change definitions, wait for both to take effect, and report. The HTTP API
// is a thin layer over it.
package pipeline

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/shards"
	"github.com/splitfold/splitfold/internal/turns"
	"github.com/splitfold/splitfold/processors/conversion"
	"github.com/splitfold/splitfold/processors/definitions"
	"github.com/splitfold/splitfold/processors/sources"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// Pipeline is safe for concurrent use.
type Pipeline struct {
	Cluster     *topics.Cluster
	Definitions *definitions.Store
	Shards      *shards.All
	Links       *conversion.Store
	// Unassign takes a user out of the sticky table.
	Unassign func(ctx context.Context, user string) error
	// Scratch is the folder for files that are made for one answer.
	Scratch string
	Sources *sources.Service

	// Readouts take turns, and the long ones apart, so that they hold up no guardrail.
	readouts, longReadouts turns.Queue
	// These are the revisions of the last plans that this process sent.
	announced, audiencesAnnounced atomic.Int64
}

// Change edits the catalog, and returns once the edit is in force: records
// that are sent afterwards meet it in every shard.
func (p *Pipeline) Change(ctx context.Context, actor string, edit catalog.Edit) (int64, []catalog.Change, error) {
	revision, changes, err := p.Definitions.Change(ctx, actor, p.whole(ctx, edit))
	if err == nil {
		err = p.announce(ctx, false)
	}
	if err == nil && p.Definitions.Current().AudienceRevision() > 0 && slices.ContainsFunc(changes, func(c catalog.Change) bool { return c.Kind == catalog.Audience }) {
		err = p.settle(ctx)
	}
	return revision, changes, err
}

// Announce keeps the shards' plan current until ctx ends. It covers a server
// that died between making a change and telling the shards.
func (p *Pipeline) Announce(ctx context.Context) error {
	for {
		_, changed := p.Definitions.Watch()
		if err := p.announce(ctx, false); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// announce sends every shard the plan, if this process has not sent it yet.
// With always it sends a control record in any case.
func (p *Pipeline) announce(ctx context.Context, always bool) error {
	var control schemas.Control
	if current := p.Definitions.Current(); current.PlanRevision() > p.announced.Load() {
		control.Plan = current.Plan()
	} else if !always {
		return nil
	}
	err := p.Cluster.Send(ctx, p.Cluster.Controls(p.Cluster.Batches, control)...)
	if err == nil && control.Plan != nil {
		p.announced.Store(control.Plan.Revision)
	}
	return err
}

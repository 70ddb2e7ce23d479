// Package pipeline is what callers can ask of the processors: take records,
// change definitions, wait for both to take effect, and report. The HTTP API
// is a thin layer over it.
package pipeline

import (
	"context"
	"errors"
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

// Sync returns once all that Kafka held at the call shows in results and on
// the rollups topic, and with sinks in the warehouse too. It follows the
// records through each group in turn, by the positions that they commit.
func (p *Pipeline) Sync(ctx context.Context, sinks bool) error {
	c := p.Cluster
	if err := p.Sources.Sync(ctx); err != nil {
		return err
	}
	if err := p.settle(ctx); err != nil {
		return err
	}
	if err := p.drain(ctx, c.Gather, c.Partials); err != nil || !sinks {
		return err
	}
	return p.drainSinks(ctx)
}

// Flush returns once all that intake has sent so far is on the rollups topic.
func (p *Pipeline) Flush(ctx context.Context) error {
	if err := p.drain(ctx, p.Cluster.Fold, p.Cluster.Batches); err != nil {
		return err
	}
	return p.drain(ctx, p.Cluster.Gather, p.Cluster.Partials)
}

// drainSinks asks the sinks, on facts, to commit what all their topics hold now.
func (p *Pipeline) drainSinks(ctx context.Context) error {
	c := p.Cluster
	groups, err := c.Sinks(ctx)
	if err != nil {
		return err
	}
	ends, err := c.Ends(ctx, c.SinkInputs()...)
	if err != nil {
		return err
	}
	requests := c.Controls(c.Facts, schemas.Control{})
	if err := c.Send(ctx, requests...); err != nil {
		return err
	}
	for _, r := range requests {
		ends.Set(r.Topic, r.Partition, r.Offset+1)
	}
	for _, group := range groups {
		if err := c.Await(ctx, group, ends); err != nil {
			return err
		}
	}
	return nil
}

// settle returns once every shard has applied the definitions, and all that Kafka held at the call.
func (p *Pipeline) settle(ctx context.Context) error {
	c := p.Cluster
	if err := p.drain(ctx, c.Intake, c.Inputs()...); err != nil {
		return err
	}
	if err := errors.Join(p.announceAudiences(ctx), p.announce(ctx, true)); err != nil {
		return err
	}
	return p.drain(ctx, c.Fold, c.Batches)
}

func (p *Pipeline) drain(ctx context.Context, group string, inputs ...string) error {
	ends, err := p.Cluster.Ends(ctx, inputs...)
	if err != nil {
		return err
	}
	return p.Cluster.Await(ctx, group, ends)
}

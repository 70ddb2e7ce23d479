package pipeline

import (
	"context"
	"errors"

	"github.com/splitfold/splitfold/schemas"
)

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

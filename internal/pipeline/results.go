package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/splitfold/splitfold/internal/audit"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/shards"
	"github.com/splitfold/splitfold/internal/turns"
)

// question is the key under which callers share a readout.
type question[T comparable] struct {
	experiment string
	options    T
}

// query takes the definitions as they are now.
func (p *Pipeline) query(experiment string, options readout.Options) (*readout.Query, error) {
	return readout.NewQuery(p.Definitions.Current(), experiment, options, time.Now().UnixMicro())
}

// Results reads out an experiment as it stands, at some time after the call.
func (p *Pipeline) Results(ctx context.Context, experiment string, options readout.Options) (*readout.Results, error) {
	if _, err := p.query(experiment, options); err != nil {
		return nil, err // A refusal need not wait its turn.
	}
	queue := &p.readouts
	if options.Daily {
		queue = &p.longReadouts
	}
	return turns.Do(ctx, queue, question[readout.Options]{experiment, options}, func(ctx context.Context) (results *readout.Results, err error) {
		q, err := p.query(experiment, options)
		if err != nil {
			return nil, err
		}
		err = p.Shards.Pin(ctx, func(open shards.Open) error {
			results, err = q.Results(ctx, open(q))
			return err
		})
		return results, err
	})
}

// Plan works out the units and days that an experiment needs.
func (p *Pipeline) Plan(ctx context.Context, experiment string, options readout.PlanOptions) (*readout.Plan, error) {
	prepare := func() (*readout.Planner, error) {
		return readout.NewPlanner(p.Definitions.Current(), experiment, options, time.Now().UnixMicro())
	}
	if _, err := prepare(); err != nil {
		return nil, err
	}
	return turns.Do(ctx, &p.longReadouts, question[readout.PlanOptions]{experiment, options}, func(ctx context.Context) (plan *readout.Plan, err error) {
		planner, err := prepare()
		if err != nil {
			return nil, err
		}
		err = p.Shards.Pin(ctx, func(open shards.Open) error {
			plan, err = planner.Plan(ctx, open)
			return err
		})
		return plan, err
	})
}

// Units returns the per-unit values behind an experiment's results, as a file that
// the caller closes. It is whole before it is returned, so a slow reader holds no
// shard, and a failure cannot pass for a short file.
func (p *Pipeline) Units(ctx context.Context, experiment, by string, format audit.Format) (io.ReadSeekCloser, error) {
	if _, err := p.query(experiment, readout.Options{}); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(p.Scratch, "units-")
	if err != nil {
		return nil, fmt.Errorf("making room for the file: %w", err)
	}
	// Once it has no name, not even a crash leaves it behind.
	if err = os.Remove(file.Name()); err == nil {
		_, err = turns.Do(ctx, &p.longReadouts, file, func(ctx context.Context) (struct{}, error) {
			q, err := p.query(experiment, readout.Options{By: by})
			if err != nil {
				return struct{}{}, err
			}
			return struct{}{}, p.Shards.Pin(ctx, func(open shards.Open) error { return format.Write(ctx, file, q, open(q)) })
		})
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/topics"
)

// Reach answers a query as the shards stand. It supplies the query's audiences and its time.
func (p *Pipeline) Reach(ctx context.Context, query reach.Query) (*reach.Result, error) {
	for {
		query.Audiences, query.Now = p.Definitions.Current().Audiences, time.Now().UnixMicro()
		result, err := p.reach(ctx, query)
		if !errors.Is(err, reach.ErrMoving) {
			return result, err
		}
		if cause := topics.Pause(ctx, topics.PollInterval); cause != nil {
			return nil, fmt.Errorf("%w: %w", err, cause)
		}
	}
}

func (p *Pipeline) reach(ctx context.Context, query reach.Query) (*reach.Result, error) {
	plan, err := query.Compile()
	if err != nil {
		return nil, err
	}
	total, err := p.Shards.Reach(ctx, plan)
	if err != nil {
		return nil, err
	}
	return plan.Report(total)
}

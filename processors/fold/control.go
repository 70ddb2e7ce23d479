package fold

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

func (o *owner) applyControl(ctx context.Context, r *kgo.Record) (err error) {
	var control schemas.Control
	if err := json.Unmarshal(r.Value, &control); err != nil {
		return fmt.Errorf("reading a control record: %w", err)
	}
	if control.Format != schemas.ControlFormat {
		return fmt.Errorf("control format %d is unknown to this release", control.Format)
	}
	if control.Plan != nil {
		o.plans = append(o.plans, *control.Plan)
	}
	switch {
	case control.Part != nil:
		err = o.store.Stage(control.Part, r.Timestamp)
	case control.Audiences != nil:
		err = o.follow(ctx, control.Audiences)
	case control.Sweep != nil:
		err = o.store.Sweep(control.Sweep)
	case control.Erase != nil:
		if erasure := o.store.Erase(*control.Erase); erasure != nil {
			err = o.facts.remove(ctx, schemas.Control{Erase: erasure})
		}
	case control.Undo != nil:
		var undo *schemas.Undo
		if undo, err = o.store.Undo(control.Undo.Import); undo != nil {
			control.HandOff = true // Compaction can then leave the rows out.
			err = o.facts.remove(ctx, schemas.Control{Undo: undo})
		}
	}
	o.wantHandOff = o.wantHandOff || control.HandOff
	o.store.Skip(r.Offset)
	topics.Signal(o.hurry)
	return err
}

func (o *owner) follow(ctx context.Context, plan *schemas.AudiencePlan) error {
	owns := func(user string) bool { return schemas.ShardOf([]byte(user), o.config.Cluster.Shards) == o.number }
	return o.store.Follow(plan, owns, func(snapshot *shard.Snapshot, reset schemas.Reset) (bitset.Pages, error) {
		query, err := reach.Query{Where: reset.Where, Members: true, Audiences: plan.Definitions, Now: reset.Time}.Compile()
		var tally *reach.Tally
		if err == nil {
			tally, err = query.Scan(ctx, snapshot)
		}
		if errors.Is(err, reach.ErrInvalid) || errors.Is(err, segment.ErrDropped) {
			// Its audiences have grown since it was checked, or its events are gone. To fail would stop the shard for good.
			o.config.Log.Error("a snapshot is left empty", "audience", reset.Name, "error", err)
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return tally.Members[0].Ordinals, nil
	})
}

// remove sends an erasure or an undo after the rows that it covers.
func (f *facts) remove(ctx context.Context, removal schemas.Control) error {
	if err := f.flush(ctx); err != nil {
		return err
	}
	return f.cluster.Send(ctx, f.cluster.Control(f.cluster.Facts, int(f.shard), removal))
}

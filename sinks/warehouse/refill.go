package warehouse

import (
	"context"
	"errors"
	"fmt"

	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sinks/segments"
	"github.com/splitfold/splitfold/topics"
)

// refill writes a shard's rows afresh from its segments, for a destination that
// lacks facts which Kafka no longer has. If it is cut short the stored position
// is still too old, so it is done again.
func (f *feed) refill(ctx context.Context) error {
	k := f.sink
	k.Log.Info("filling the warehouse from segments", "shard", f.Partition)
	// Facts before this end come from batches before the next.
	facts, err := k.Cluster.Ends(ctx, f.topic)
	if err != nil {
		return err
	}
	chain, err := f.handOff(ctx)
	if err != nil {
		return err
	}
	if horizon := chain.State.Progress.Horizon; horizon != 0 {
		dropped := segment.Dropped("the shard", horizon)
		if f.stored.Batches > 0 {
			return fmt.Errorf("the warehouse must be filled anew, which would delete the only copy of old events (%w); keep it as an archive, and choose another", dropped)
		}
		k.Log.Warn("the warehouse will lack old events", "shard", f.Partition, "reason", dropped)
	}
	defer segments.DropCopies(k.Bucket, f.Partition)
	store, err := chain.Mend(func() (*shard.Store, error) {
		return shard.LoadRows(ctx, chain, chain.State.Files, chain.State.Progress)
	})
	if err != nil {
		return err
	}
	defer store.Close()
	if err := store.Read(func(snapshot *shard.Snapshot) error { return f.rewrite(ctx, snapshot) }); err != nil {
		return err
	}
	f.position = Position{Offset: facts[f.topic][int32(f.Partition)], Batches: chain.State.Progress.Offset}
	return f.commit(ctx)
}

// handOff returns the shard's chain, once that has all that its owner holds now.
func (f *feed) handOff(ctx context.Context) (*segments.Chain, error) {
	cluster := f.sink.Cluster
	request := cluster.Controls(cluster.Batches, schemas.Control{HandOff: true})[f.Partition]
	if err := cluster.Send(ctx, request); err != nil {
		return nil, err
	}
	for {
		chain, err := segments.Read(ctx, f.sink.Bucket, f.Partition)
		if err != nil || chain.State.Progress.Offset >= request.Offset {
			return chain, err
		}
		if err := topics.Pause(ctx, 10*topics.PollInterval); err != nil {
			return nil, err
		}
	}
}

func (f *feed) rewrite(ctx context.Context, snapshot *shard.Snapshot) error {
	if err := f.writer.Clear(ctx); err != nil {
		return err
	}
	batch := new(schemas.Batch)
	flush := func() error {
		f.pending = RowsOf(batch, 0, batch.Len(), snapshot.Offset-1)
		_, err := f.write(ctx)
		batch.Reset()
		return errors.Join(err, ctx.Err())
	}
	for _, b := range snapshot.Blocks {
		if b.Filing == schemas.Alias {
			continue
		}
		if err := b.Records(&snapshot.Units, func(r *schemas.Record) error {
			if batch.Append(b.Kind, b.Filing, r, schemas.Position{}); batch.Size() < pendingBytes {
				return nil
			}
			return flush()
		}); err != nil {
			return err
		}
	}
	return flush()
}

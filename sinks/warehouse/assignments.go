package warehouse

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/schemas"
)

// takeAssignment reads a record of the sticky table. A row's version is the offset
// of the proposal that made it.
//
// An erased user's rows go by the record of the erasure, which knows only a hash of
// the id. The records without a value that follow it would not do: compaction drops
// them within hours, and a stale writer can repeat one after a new assignment.
func (f *feed) takeAssignment(ctx context.Context, r *kgo.Record) error {
	change, err := sticky.Record{Key: r.Key, Value: r.Value}.Decode()
	if err == nil && change.IsErasure {
		f.erased[change.Hash] = max(f.erased[change.Hash], change.Offset)
		f.remove(HashColumn, strconv.FormatUint(change.Hash, 16), Range{0, change.Offset - 1})
	}
	if err != nil || !change.IsEntry {
		return err
	}
	unit, entry := change.Unit, change.Entry
	var ids [sticky.ClusterKind + 1]string
	ids[unit.Kind] = string(unit.ID)
	hashed := ""
	if unit.Kind == schemas.UserUnit {
		hash := xxh3.Hash(unit.ID)
		if hashed = strconv.FormatUint(hash, 16); change.Offset < f.erased[hash] {
			return nil
		}
	}
	if f.removals[HashColumn][hashed] != nil {
		// The new row may have the key of an old one, which must be gone first.
		if err := f.commit(ctx); err != nil {
			return err
		}
	}
	experiment, variant, err := f.names(ctx, entry.Arm)
	if err == nil {
		f.put(r.Key, change.Offset, experiment, variant, ids[schemas.UserUnit], ids[schemas.AnonymousUnit], ids[sticky.ClusterKind],
			r.Timestamp.UnixMicro(), int64(entry.Experiment), int64(entry.Phase), hashed)
	}
	return err
}

// names waits if this process's view of the definitions is behind the arm.
func (f *feed) names(ctx context.Context, arm sticky.Arm) (experiment, variant string, err error) {
	for {
		current, changed := f.sink.Journal.Watch()
		if names := current.NamesOf(arm.Experiment); int(arm.Variant) < len(names.Variants) {
			return names.Experiment, names.Variants[arm.Variant], nil
		}
		select {
		case <-changed:
		case <-time.After(time.Minute):
			return "", "", errors.New("an assignment names an experiment or a variant that the definitions lack")
		case <-ctx.Done():
			return "", "", context.Cause(ctx)
		}
	}
}

package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/schemas"
)

// Horizon returns the time before which rows are dropped, in microseconds, or 0 for none. It is
// a midnight in UTC that is not after oldest, nor after the start of any window that reaches
// past oldest: a window that begins before the horizon can no longer change.
func Horizon(oldest time.Time, rollups []schemas.PlannedRollup) int64 {
	at := oldest.UnixMicro()
	horizon := at
	for _, r := range rollups {
		horizon = min(horizon, at-at%r.WindowMicros())
	}
	return max(0, horizon-horizon%(24*time.Hour).Microseconds())
}

// whole has an edit refuse a snapshot that would need events which were dropped. Shards
// take it only after it has been accepted, and could then but leave it empty.
func (p *Pipeline) whole(ctx context.Context, edit catalog.Edit) catalog.Edit {
	return func(base *catalog.Catalog) ([]catalog.Change, error) {
		changes, err := edit(base)
		for _, c := range changes {
			var a schemas.Audience
			if err != nil || c.Kind != catalog.Audience || c.IsNone() || json.Unmarshal(c.After, &a) != nil || !a.Snapshot {
				continue
			}
			if before := base.Audiences[a.Name]; before != nil && before.Snapshot && before.Where == a.Where {
				continue // It is not taken again.
			}
			if _, err := p.Reach(ctx, reach.Query{Where: a.Where}); errors.Is(err, segment.ErrDropped) {
				return nil, fmt.Errorf("audience %s: %w", a.Name, err)
			}
		}
		return changes, err
	}
}

package pipeline

import (
	"context"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/schemas"
)

// Keeper does what time asks of audiences and profiles.
type Keeper struct {
	*Pipeline
	// Idle is how long a profile outlasts its unit's last record. Zero is for good.
	Idle time.Duration
	// DropAfter is the age past which events are dropped. Zero is never.
	DropAfter time.Duration
	// Leads reports whether this process is the one to act.
	Leads func() bool
}

// Run expires audiences, profiles and abandoned uploads until ctx ends. It also
// covers a server that died between changing an audience and telling the shards.
func (k *Keeper) Run(ctx context.Context) error {
	interval, swept := time.Hour, time.Now()
	if k.Idle > 0 {
		interval, swept = min(k.Idle/10, interval), time.Time{}
	}
	if k.DropAfter > 0 {
		swept = time.Time{}
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		if !k.Leads() {
			continue
		}
		now := time.Now()
		_, _, err := k.Definitions.Change(ctx, "expiry", catalog.Expire(now))
		if err == nil {
			err = k.announceAudiences(ctx)
		}
		if err == nil && now.Sub(swept) >= interval {
			swept, err = now, k.sweep(ctx, now)
		}
		if err != nil {
			return err
		}
	}
}

func (k *Keeper) sweep(ctx context.Context, now time.Time) error {
	c, sweep := k.Cluster, schemas.Sweep{UploadsBefore: uploadAt(now.Add(-2 * uploadLife))}
	if k.Idle > 0 {
		sweep.IdleBefore = now.Add(-k.Idle).UnixMicro()
	}
	if k.DropAfter > 0 {
		sweep.DropBefore = Horizon(now.Add(-k.DropAfter), k.Definitions.Current().Plan().Rollups)
	}
	// A unit whose record is still on its way is not idle.
	if err := k.drain(ctx, c.Intake, c.Inputs()...); err != nil {
		return err
	}
	return c.Send(ctx, c.Controls(c.Batches, schemas.Control{Sweep: &sweep, HandOff: sweep.DropBefore != 0})...)
}

// Horizon returns the time before which rows are dropped, in microseconds, or 0 for none. It is
// a midnight in UTC that is not after oldest, nor after the start of any window that reaches
// past oldest: a window that begins before the horizon can no longer change.
func Horizon(oldest time.Time, rollups []schemas.PlannedRollup) int64 {
	at := oldest.UnixMicro()
	horizon := at
	for _, r := range rollups {
		horizon = min(horizon, chrono.FloorDiv(at, r.WindowMicros())*r.WindowMicros())
	}
	return max(0, chrono.Day(horizon)*chrono.DayMicros)
}

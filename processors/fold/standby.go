package fold

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/sinks/segments"
	"github.com/splitfold/splitfold/topics"
)

// standbyPause is the least rest between looks at the manifests. After a look that took
// longer, the rest is as long as the look.
const standbyPause = 2 * time.Second

// spare is a shard as of some manifest, which nothing has been applied to. It writes
// nothing and answers nothing. An owner is made from one, whether it was kept warm or is new.
type spare struct {
	mu      sync.Mutex
	replica *shard.Replica
	primer  *rollup.Primer
}

// catchUp reads what is new in a chain's state.
func (s *spare) catchUp(ctx context.Context, config *Config, chain *segments.Chain) (*shard.Store, error) {
	if s.replica == nil {
		s.replica = shard.NewReplica(config.Seed)
		if rule := config.OnDemand; rule.After > 0 {
			rule.Forget, s.replica.OnDemand = chain.DropCopy, &rule
		}
	}
	return chain.Mend(func() (*shard.Store, error) {
		before := s.replica.Store
		err := s.replica.CatchUp(ctx, chain, chain.State.Files, chain.State.Progress)
		if s.primer == nil || s.replica.Store != before {
			s.primer = new(rollup.Primer)
		}
		return s.replica.Store, err
	})
}

func (s *spare) close() {
	if s.replica != nil {
		s.replica.Store.Close()
	}
	s.replica, s.primer = nil, nil
}

// Standby keeps the shards loaded that this member would inherit, until ctx ends. It follows
// their manifests, so a take-over reads only the last few files, and replays what any new owner would.
func (f *Fold) Standby(ctx context.Context) error {
	for rest := time.Duration(0); topics.Pause(ctx, rest) == nil; {
		start := time.Now()
		for number := range f.spares {
			if err := f.warm(ctx, number); err != nil && ctx.Err() == nil {
				f.config.Log.Warn("a standby is behind", "shard", number, "error", err)
			}
		}
		rest = max(standbyPause, time.Since(start))
	}
	for number := range f.spares {
		s := &f.spares[number]
		s.mu.Lock()
		s.close()
		s.mu.Unlock()
	}
	return nil
}

func (f *Fold) warm(ctx context.Context, number int) error {
	s := &f.spares[number]
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := f.wanted.Load()
	switch {
	case wanted == nil || slices.Contains(wanted.claims, int32(number)):
		return nil
	case !slices.Contains(wanted.inherits, int32(number)):
		if s.replica != nil {
			s.close()
			segments.DropCopies(f.config.Bucket, number)
		}
		return nil
	}
	chain, err := segments.Read(ctx, f.config.Bucket, number)
	if err != nil || (s.replica != nil && s.replica.Is(chain.State.Files)) {
		return err
	}
	first := s.replica == nil
	store, err := s.catchUp(ctx, &f.config, chain)
	if err != nil {
		return chain.UnlessOutdated(ctx, err)
	}
	s.primer.Prime(store.Advance(false).Snapshot)
	if store.Shed(); first {
		f.config.Log.Info("standing by for a shard", "shard", number)
	}
	return chain.DropOldCopies(ctx)
}

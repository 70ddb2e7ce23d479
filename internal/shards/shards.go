// Package shards puts questions to all shards, in whichever processes they are, and
// answers those of other processes. An answer covers every shard, or there is none.
package shards

import (
	"context"
	"maps"
	"sync"

	"github.com/splitfold/splitfold/internal/peers"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/turns"
	"github.com/splitfold/splitfold/processors/fold"
	"github.com/splitfold/splitfold/schemas"
)

// All is safe for concurrent use.
type All struct {
	fold   *fold.Fold
	owners *peers.Owners
	// rounds keeps other processes' readouts from starving this one's ingestion.
	rounds turns.Queue
	lines  sync.Map // contact to *line
}

// New returns the shards, and has the node answer for those of this process.
func New(own *fold.Fold, owners *peers.Owners) *All {
	a := &All{fold: own, owners: owners}
	reaching.handle(a)
	counting.handle(a)
	listing.handle(a)
	dating.handle(a)
	peers.Handle(owners.Node, "units", a.answerUnits)
	owners.HandleStream("readout", a.answerRounds)
	return a
}

// survey is a question of one round, whose answers merge. The zero A is that of no shard.
type survey[Q, A any] struct {
	name string
	// rows reports whether step reads a snapshot's blocks.
	rows  func(*Q) bool
	step  func(*Q, context.Context, *shard.Snapshot) (*A, error)
	merge func(into, other *A)
	// arrive and leave, if set, prepare a question from another process, and its answer.
	arrive func(*Q) error
	leave  func(*A)
}

type errand[Q any] struct {
	Question *Q
	Shards   []int
}

// ask puts the question to all shards.
func (s *survey[Q, A]) ask(ctx context.Context, a *All, q *Q) (*A, error) {
	var mu sync.Mutex
	total := new(A)
	return total, a.owners.Scatter(ctx, a.owners.All(), func(ctx context.Context, contact string, numbers []int) (err error) {
		part := new(A)
		if contact == peers.Here {
			part, err = s.here(ctx, a, q, numbers)
		} else {
			err = a.owners.Call(ctx, contact, s.name, errand[Q]{q, numbers}, part)
		}
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			s.merge(total, part)
		}
		return err
	})
}

func (s *survey[Q, A]) here(ctx context.Context, a *All, q *Q, numbers []int) (*A, error) {
	var mu sync.Mutex
	total, read := new(A), a.fold.ReadProfiles
	if s.rows(q) {
		read = a.fold.Read
	}
	return total, read(ctx, numbers, func(ctx context.Context, snapshot *shard.Snapshot) error {
		part, err := s.step(q, ctx, snapshot)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			s.merge(total, part)
		}
		return err
	})
}

func (s *survey[Q, A]) handle(a *All) {
	peers.Handle(a.owners.Node, s.name, func(ctx context.Context, e *errand[Q]) (*A, error) {
		if s.arrive != nil {
			if err := s.arrive(e.Question); err != nil {
				return nil, err
			}
		}
		answer, err := s.here(ctx, a, e.Question, e.Shards)
		if err == nil && s.leave != nil {
			s.leave(answer)
		}
		return answer, err
	})
}

var reaching = survey[reach.Plan, reach.Tally]{
	name: "reach", rows: (*reach.Plan).NeedsRows, step: (*reach.Plan).Scan, merge: (*reach.Tally).Merge, leave: (*reach.Tally).Detach,
	arrive: func(p *reach.Plan) error {
		compiled, err := p.Compile()
		if err == nil {
			*p = *compiled
		}
		return err
	},
}

// Reach returns the sum of all shards' tallies.
func (a *All) Reach(ctx context.Context, plan *reach.Plan) (*reach.Tally, error) {
	return reaching.ask(ctx, a, plan)
}

// Stored counts what the shards hold.
type Stored struct {
	Events       int64 `json:"events"`
	Exposures    int64 `json:"exposures"`
	UserIDs      int64 `json:"user_ids"`
	AnonymousIDs int64 `json:"anonymous_ids"`
}

type nothing struct{}

var counting = survey[nothing, Stored]{
	name: "stored", rows: func(*nothing) bool { return true },
	step: func(_ *nothing, _ context.Context, snapshot *shard.Snapshot) (*Stored, error) {
		stored := &Stored{
			UserIDs: int64(snapshot.Units[schemas.UserUnit].Len() - snapshot.Erased), AnonymousIDs: int64(snapshot.Units[schemas.AnonymousUnit].Len()),
		}
		for _, b := range snapshot.Blocks {
			switch {
			case b.Filing == schemas.Alias:
			case b.Kind == schemas.Event:
				stored.Events += int64(b.Len() - len(b.Hidden))
			default:
				stored.Exposures += int64(b.Len() - len(b.Hidden))
			}
		}
		return stored, nil
	},
	merge: func(s, other *Stored) {
		*s = Stored{s.Events + other.Events, s.Exposures + other.Exposures, s.UserIDs + other.UserIDs, s.AnonymousIDs + other.AnonymousIDs}
	},
}

// Stored counts the rows and units of all shards.
func (a *All) Stored(ctx context.Context) (*Stored, error) { return counting.ask(ctx, a, new(nothing)) }

type names struct{ Set map[string]bool }

var listing = survey[nothing, names]{
	name: "audiences", rows: func(*nothing) bool { return false },
	step: func(_ *nothing, _ context.Context, snapshot *shard.Snapshot) (*names, error) {
		return &names{reach.Audiences(snapshot)}, nil
	},
	merge: func(n, other *names) {
		if n.Set == nil {
			n.Set = map[string]bool{}
		}
		maps.Copy(n.Set, other.Set)
	},
}

// Audiences returns the names of the lists that shards hold.
func (a *All) Audiences(ctx context.Context) (map[string]bool, error) {
	found, err := listing.ask(ctx, a, new(nothing))
	return found.Set, err
}

// since asks about a user's rows after a time.
type since struct {
	UserID string
	Time   int64
}

var dating = survey[since, int64]{
	name: "latest", rows: func(*since) bool { return true },
	step: func(q *since, _ context.Context, snapshot *shard.Snapshot) (*int64, error) {
		latest := q.Time
		ordinal, known := snapshot.Find(schemas.UserUnit, q.UserID)
		for b := range snapshot.Each(q.Time, schemas.Latest) {
			for row, end := b.Between(q.Time, schemas.Latest); known && b.Filing == schemas.ByUser && row < end; row++ {
				if b.Units[row] == ordinal && !b.Hides(row) {
					latest = max(latest, b.Times[row])
				}
			}
		}
		return &latest, nil
	},
	merge: func(latest, other *int64) { *latest = max(*latest, *other) },
}

// Latest returns the time of a user's last event or exposure, or now if none is dated ahead of it.
func (a *All) Latest(ctx context.Context, user string, now int64) (int64, error) {
	latest, err := dating.ask(ctx, a, &since{user, now})
	return *latest, err
}

package shards

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/splitfold/splitfold/internal/peers"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/turns"
)

// Open returns the pinned shards for a query. Those of the query before it must not be used again.
type Open = func(*readout.Query) readout.Shards

// round is one request on its way to another process. Query is set when it is new.
type round struct {
	Query   *readout.Query
	Request *readout.Request
}

// Pin holds a snapshot of every shard while use runs, for a query of several rounds. It waits
// for shards that are moving, and fails if one is lost after use has begun.
func (a *All) Pin(ctx context.Context, use func(Open) error) error {
	var failure error
	err := a.owners.Patiently(ctx, func() error {
		p := &pinned{streams: make([]*peers.Stream, a.owners.Count)}
		defer p.close()
		here, err := p.open(ctx, a.owners)
		if err != nil {
			return err
		}
		began := false
		err = a.fold.Pin(here, func(snapshots []*shard.Snapshot) error {
			began, p.snapshots = true, snapshots
			if err := use(p.shards); err != nil {
				return err
			}
			return p.finish()
		})
		if began {
			failure, err = err, nil
		}
		return err
	})
	return errors.Join(err, failure)
}

// pinned is the snapshots of one readout.
type pinned struct {
	// streams is by shard, and nil for those whose snapshots are here. calls lists each once.
	streams, calls []*peers.Stream
	snapshots      []*shard.Snapshot
}

// open has the other processes pin their shards, and returns the numbers of the rest.
func (p *pinned) open(ctx context.Context, owners *peers.Owners) (here []int, err error) {
	held, _, away := owners.Split(owners.All())
	if away != nil {
		return nil, away
	}
	var mu sync.Mutex
	var opening sync.WaitGroup
	for contact, numbers := range held {
		if contact == peers.Here {
			continue
		}
		opening.Go(func() {
			s, failed := owners.Open(ctx, contact, "readout", numbers)
			if failed == nil {
				failed = s.Receive(new(nothing))
			}
			mu.Lock()
			defer mu.Unlock()
			if s != nil {
				p.calls = append(p.calls, s)
			}
			if err == nil {
				err = failed
			}
			for _, number := range numbers {
				p.streams[number] = s
			}
		})
	}
	opening.Wait()
	return held[peers.Here], err
}

// shards gives the answers in order of shard, so that the same data gives the same last digits
// wherever it is. The other processes work while this one does.
func (p *pinned) shards(q *readout.Query) readout.Shards {
	own, unsent := q.On(p.snapshots), q
	return func(ctx context.Context, request *readout.Request, use func(*readout.Answer) error) error {
		for _, s := range p.calls {
			if err := s.Send(round{unsent, request}); err != nil {
				return err
			}
		}
		unsent = nil
		rest := p.streams
		others := func() error {
			for ; len(rest) > 0 && rest[0] != nil; rest = rest[1:] {
				answer := new(readout.Answer)
				if err := rest[0].Receive(answer); err != nil {
					return err
				} else if err := use(answer); err != nil {
					return err
				}
			}
			return nil
		}
		if err := own(ctx, request, func(answer *readout.Answer) error {
			if err := others(); err != nil {
				return err
			}
			rest = rest[1:]
			return use(answer)
		}); err != nil {
			return err
		}
		return others()
	}
}

// finish hears whether a file turned out to be damaged while it was read.
func (p *pinned) finish() error {
	for _, s := range p.calls {
		if err := s.Finish(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pinned) close() {
	for _, s := range p.calls {
		s.Close()
	}
}

// answerRounds pins some shards for another process, until that has no more to ask.
func (a *All) answerRounds(ctx context.Context, s *peers.Stream) error {
	var numbers []int
	if err := s.Receive(&numbers); err != nil {
		return err
	}
	return a.fold.Pin(numbers, func(snapshots []*shard.Snapshot) error {
		var own readout.Shards
		err := s.Send(nothing{})
		for err == nil {
			var r round
			if err = s.Receive(&r); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			} else if r.Query != nil {
				own = r.Query.On(snapshots)
			}
			err = a.answerRound(ctx, s, own, r.Request)
		}
		return err
	})
}

// answerRound sends nothing while it has its turn, since the caller may be waiting for a
// process that in turn waits for this one. Rows are too large to hold, so they take no turn.
func (a *All) answerRound(ctx context.Context, s *peers.Stream, own readout.Shards, request *readout.Request) error {
	if request.Rows {
		return own(ctx, request, func(answer *readout.Answer) error { return s.Send(answer) })
	}
	// The snapshots must outlast the work, so the wait is not cut short. The work is.
	answers, err := turns.Do(context.WithoutCancel(ctx), &a.rounds, request, func(context.Context) (answers []*readout.Answer, _ error) {
		err := own(ctx, request, func(answer *readout.Answer) error {
			answers = append(answers, answer)
			return nil
		})
		return answers, err
	})
	for answer := range slices.Values(answers) {
		if err == nil {
			err = s.Send(answer)
		}
	}
	return err
}

package shards

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/splitfold/splitfold/internal/peers"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

const (
	// askTimeout is how long an assignment waits for an answer from another process. One
	// that has not given any in that time is not asked again for askRest.
	askTimeout, askRest = 500 * time.Millisecond, time.Second
	// maxBatch keeps a batch well within askTimeout.
	maxBatch = 256
)

// Ask answers a question about one unit. It does not wait for a shard that is moving.
// Nothing is cached, so a cohort sees what sync has waited for.
func (a *All) Ask(q *reach.Question) (*reach.Answer, error) {
	number := schemas.ShardOf([]byte(q.ID), a.owners.Count)
	if a.owners.Look == nil || a.fold.Holds(number) {
		return a.fold.Ask(q)
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	before, _ := a.owners.Of(number)
	answer, err := a.askOwner(ctx, number, q)
	if errors.Is(err, topics.ErrAway) {
		a.owners.Refresh(ctx)
		if now, away := a.owners.Of(number); away == nil && (now != before || now == peers.Here) {
			return a.askOwner(ctx, number, q)
		}
	}
	return answer, err
}

// Await is Ask for a caller that can wait, for a shard that is moving too.
func (a *All) Await(ctx context.Context, q *reach.Question) (answer *reach.Answer, err error) {
	number := schemas.ShardOf([]byte(q.ID), a.owners.Count)
	err = a.owners.Scatter(ctx, []int{number}, func(ctx context.Context, contact string, _ []int) (err error) {
		if contact == peers.Here {
			answer, err = a.fold.Ask(q)
			return err
		}
		b := &batch{questions: []reach.Question{*q}}
		if b.call(ctx, a.owners.Node, contact); b.err == nil {
			answer, err = b.answer(0, number)
		}
		return cmp.Or(b.err, err)
	})
	return answer, err
}

func (a *All) askOwner(ctx context.Context, number int, q *reach.Question) (*reach.Answer, error) {
	contact, err := a.owners.Of(number)
	if err != nil {
		return nil, err
	} else if contact == peers.Here {
		return a.fold.Ask(q)
	}
	l, known := a.lines.Load(contact)
	if !known {
		l, _ = a.lines.LoadOrStore(contact, &line{all: a, contact: contact})
	}
	b, at := l.(*line).join(*q)
	select {
	case <-b.done:
		return b.answer(at, number)
	case <-ctx.Done():
		return nil, fmt.Errorf("shard %d: %w", number, ctx.Err())
	}
}

// answerUnits gives nil for a unit whose shard is not here.
func (a *All) answerUnits(ctx context.Context, questions *[]reach.Question) ([]*reach.Answer, error) {
	answers := make([]*reach.Answer, len(*questions))
	for i := 0; i < len(answers) && ctx.Err() == nil; i++ {
		answers[i], _ = a.fold.Ask(&(*questions)[i])
	}
	return answers, ctx.Err()
}

// batch is some questions to one process. Its answers and its error are set when done is closed.
type batch struct {
	questions []reach.Question
	began     time.Time
	answers   []*reach.Answer
	err       error
	done      chan struct{}
}

func (b *batch) call(ctx context.Context, node *peers.Node, contact string) {
	if b.err = node.Call(ctx, contact, "units", b.questions, &b.answers); b.err == nil && len(b.answers) != len(b.questions) {
		b.err = errors.New("a process answered for other units than it was asked about")
	}
}

func (b *batch) answer(at, shard int) (*reach.Answer, error) {
	if b.err != nil {
		return nil, b.err
	} else if b.answers[at] == nil {
		return nil, fmt.Errorf("shard %d %w", shard, topics.ErrAway)
	}
	return b.answers[at], nil
}

// line carries questions to one process, a batch at a time. Those that come while one is
// under way make the next, so the busier the line, the less each costs.
type line struct {
	all     *All
	contact string
	// broken fails all questions at once, until the line is replaced. Only carry uses it.
	broken error

	mu      sync.Mutex
	waiting []*batch
	busy    bool
}

func (l *line) join(q reach.Question) (b *batch, at int) {
	q.ID = strings.Clone(q.ID) // It may point into a buffer of the caller's.
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 || len(l.waiting[len(l.waiting)-1].questions) == maxBatch {
		l.waiting = append(l.waiting, &batch{began: time.Now(), done: make(chan struct{})})
	}
	b = l.waiting[len(l.waiting)-1]
	if b.questions = append(b.questions, q); !l.busy {
		l.busy = true
		go l.carry() // It ends when no question is left.
	}
	return b, len(b.questions) - 1
}

func (l *line) take() (b *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy = len(l.waiting) > 0; l.busy {
		b, l.waiting = l.waiting[0], l.waiting[1:]
	}
	return b
}

func (l *line) carry() {
	for b := l.take(); b != nil; b = l.take() {
		if b.err = l.broken; b.err == nil && time.Since(b.began) > askTimeout {
			b.err = context.DeadlineExceeded // The line is behind, and their callers have gone.
		} else if b.err == nil {
			l.call(b)
		}
		close(b.done)
	}
}

func (l *line) call(b *batch) {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	if b.call(ctx, l.all.owners.Node, l.contact); peers.Unreachable(b.err) {
		l.broken = b.err
		time.AfterFunc(askRest, func() { l.all.lines.Delete(l.contact) })
	}
}

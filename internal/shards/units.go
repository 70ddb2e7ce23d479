package shards

import (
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

// askTimeout is how long an assignment waits for another process's shard. One that has
// not answered is not asked again for askRest.
const askTimeout, askRest = 500 * time.Millisecond, time.Second

// Ask answers a question about one unit. It does not wait for a shard that is moving.
// Nothing is cached, so a cohort sees what sync has waited for.
func (a *All) Ask(q *reach.Question) (*reach.Answer, error) {
	number := schemas.ShardOf([]byte(q.ID), a.owners.Count)
	answer, err := a.askOwner(number, q)
	if errors.Is(err, topics.ErrAway) && a.owners.Look != nil {
		before, _ := a.owners.Of(number)
		a.owners.Refresh(context.Background())
		if now, away := a.owners.Of(number); away == nil && (now != before || now == peers.Here) {
			return a.askOwner(number, q)
		}
	}
	return answer, err
}

// Await is Ask for a caller that can wait for a shard that is moving.
func (a *All) Await(ctx context.Context, q *reach.Question) (answer *reach.Answer, err error) {
	err = a.owners.Patiently(ctx, func() (err error) {
		answer, err = a.Ask(q)
		return err
	})
	return answer, err
}

func (a *All) askOwner(number int, q *reach.Question) (*reach.Answer, error) {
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
	answer, err := l.(*line).ask(*q)
	if err == nil && answer == nil {
		err = fmt.Errorf("shard %d %w", number, topics.ErrAway)
	}
	return answer, err
}

// answerUnits gives nil for a unit whose shard is not here.
func (a *All) answerUnits(_ context.Context, questions *[]reach.Question) ([]*reach.Answer, error) {
	answers := make([]*reach.Answer, len(*questions))
	for i := range *questions {
		answers[i], _ = a.fold.Ask(&(*questions)[i])
	}
	return answers, nil
}

// line carries questions to one process, a batch at a time. Those that come while one is
// under way make the next, so the busier the line, the less each costs.
type line struct {
	all     *All
	contact string

	mu   sync.Mutex
	next *batch
	busy bool
	// broken fails all questions at once, until the line is replaced. Only carry uses it.
	broken error
}

type batch struct {
	questions []reach.Question
	answers   []*reach.Answer
	err       error
	done      chan struct{}
}

func (l *line) ask(q reach.Question) (*reach.Answer, error) {
	b, at := l.join(q)
	if <-b.done; b.err != nil {
		return nil, b.err
	}
	return b.answers[at], nil
}

func (l *line) join(q reach.Question) (b *batch, at int) {
	q.ID = strings.Clone(q.ID) // It may point into a buffer of the caller's.
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.next == nil {
		l.next = &batch{done: make(chan struct{})}
	}
	if l.next.questions = append(l.next.questions, q); !l.busy {
		l.busy = true
		go l.carry() // It ends when no question is left.
	}
	return l.next, len(l.next.questions) - 1
}

func (l *line) take() (b *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b, l.next, l.busy = l.next, nil, l.next != nil
	return b
}

func (l *line) carry() {
	for b := l.take(); b != nil; b = l.take() {
		if b.err = l.broken; b.err == nil {
			b.err = l.call(b)
		}
		close(b.done)
	}
}

func (l *line) call(b *batch) error {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	err := l.all.owners.Call(ctx, l.contact, "units", b.questions, &b.answers)
	if peers.Unreachable(err) {
		l.broken = err
		time.AfterFunc(askRest, func() { l.all.lines.Delete(l.contact) })
	} else if err == nil && len(b.answers) != len(b.questions) {
		err = errors.New("a process answered for other units than it was asked about")
	}
	return err
}

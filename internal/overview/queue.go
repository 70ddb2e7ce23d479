package overview

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/topics"
)

type question struct {
	experiment              string
	options                 readout.Options
	version, metricVersions int64
}

type answer struct {
	summary *readout.Summary
	days    []readout.Day
	err     error
	at      time.Time
	took    time.Duration
}

type entry struct {
	answer
	asked  time.Time
	queued bool
}

// queue holds the answers, and the questions that wait for one, in order of arrival.
type queue struct {
	mu      sync.Mutex
	entries map[question]*entry
	waiting []question
	swept   time.Time
	// wake tells the worker of a question, and settled closes at each answer.
	wake, settled chan struct{}
}

func newQueue() *queue {
	return &queue{entries: map[question]*entry{}, wake: make(chan struct{}, 1), settled: make(chan struct{})}
}

// ask returns the answers once all are usable, or those that it has when ctx ends.
func (q *queue) ask(ctx context.Context, questions ...question) []answer {
	answers, missing := make([]answer, len(questions)), make([]int, len(questions))
	for i := range missing {
		missing[i] = i
	}
	for {
		q.mu.Lock()
		now, settled := time.Now(), q.settled
		missing = slices.DeleteFunc(missing, func(i int) bool {
			answers[i] = q.want(questions[i], now)
			return now.Sub(answers[i].at) < usableFor && (answers[i].err == nil || now.Sub(answers[i].at) < freshFor)
		})
		q.mu.Unlock()
		if len(missing) == 0 {
			return answers
		}
		select {
		case <-settled:
		case <-time.After(wantedFor / 2):
		case <-ctx.Done():
			return answers
		}
	}
}

func (q *queue) want(asked question, now time.Time) answer {
	e := q.entries[asked]
	if e == nil {
		e = new(entry)
		q.entries[asked] = e
	}
	if e.asked = now; !e.queued && now.Sub(e.at) > max(freshFor, restFactor*e.took) {
		e.queued, q.waiting = true, append(q.waiting, asked)
		topics.Signal(q.wake)
	}
	return e.answer
}

// next waits for a question that is still wanted.
func (q *queue) next(ctx context.Context) (question, bool) {
	for ctx.Err() == nil {
		if asked, ok := q.pop(); ok {
			return asked, true
		}
		select {
		case <-q.wake:
		case <-ctx.Done():
		}
	}
	return question{}, false
}

func (q *queue) pop() (question, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if time.Since(q.swept) > usableFor {
		q.swept = time.Now()
		maps.DeleteFunc(q.entries, func(_ question, e *entry) bool { return !e.queued && time.Since(e.asked) > keptFor })
	}
	for len(q.waiting) > 0 {
		asked := q.waiting[0]
		q.waiting = q.waiting[1:]
		if e := q.entries[asked]; time.Since(e.asked) < wantedFor {
			return asked, true
		}
		q.entries[asked].queued = false
	}
	return question{}, false
}

func (q *queue) settle(asked question, a answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[asked]
	a.at = time.Now()
	e.answer, e.queued = a, false
	close(q.settled)
	q.settled = make(chan struct{})
}

// Package turns keeps heavy reads from starving the rest of the process, without
// ever giving a caller an answer that is older than its call.
package turns

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Queue runs one job at a time, in order of arrival. Callers of one key share a
// job, but only one that has yet to start. When callers compete, each job is
// followed by a rest as long as itself, even if it failed, so jobs get at most half
// of the time. A lone caller never waits. The zero value is ready to use.
type Queue struct {
	mu      sync.Mutex
	waiting []*job
	busy    bool
}

type job struct {
	key     any
	run     func() (any, error)
	cancel  context.CancelFunc
	callers int

	done   chan struct{}
	result any
	err    error
}

// Do returns what work returns, or what that of another caller with an equal key
// does. The work is cancelled once all of its callers have gone.
func Do[K comparable, T any](ctx context.Context, q *Queue, key K, work func(context.Context) (T, error)) (result T, err error) {
	j := q.join(ctx, key, func(ctx context.Context) (any, error) { return work(ctx) })
	defer q.leave(j)
	select {
	case <-j.done:
		result, _ = j.result.(T) // There is none after a panic.
		return result, j.err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

func (q *Queue) join(ctx context.Context, key any, work func(context.Context) (any, error)) *job {
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.IndexFunc(q.waiting, func(j *job) bool { return j.key == key })
	if at < 0 {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		at = len(q.waiting)
		q.waiting = append(q.waiting, &job{key: key, run: func() (any, error) { return work(ctx) }, cancel: cancel, done: make(chan struct{})})
	}
	if q.waiting[at].callers++; !q.busy {
		q.busy = true
		go q.serve() // It ends when no caller is left.
	}
	return q.waiting[at]
}

func (q *Queue) leave(j *job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if j.callers--; j.callers == 0 {
		j.cancel()
		q.waiting = slices.DeleteFunc(q.waiting, func(other *job) bool { return other == j })
	}
}

func (q *Queue) serve() {
	for j := q.next(); j != nil; j = q.next() {
		start := time.Now()
		j.work()
		crowded := q.crowded(j)
		if close(j.done); crowded {
			time.Sleep(time.Since(start))
		}
	}
}

// crowded reports whether a job and those behind it have several callers.
func (q *Queue) crowded(j *job) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	callers := j.callers
	for _, other := range q.waiting {
		callers += other.callers
	}
	return callers > 1
}

func (q *Queue) next() (j *job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.busy = len(q.waiting) > 0; q.busy {
		j, q.waiting = q.waiting[0], q.waiting[1:]
	}
	return j
}

// work fails the job at a panic, as a server would fail the request.
func (j *job) work() {
	defer func() {
		if cause := recover(); cause != nil {
			j.err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	j.result, j.err = j.run()
}

package peers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/topics"
)

const (
	// MoveWait is how long a query waits for a partition that is moving.
	MoveWait = 5 * time.Second
	// Kafka is asked for the owners at most once in lookInterval. Callers wait for
	// its answer only for lookWait from when it was asked.
	lookInterval, lookWait = 50 * time.Millisecond, 250 * time.Millisecond
)

// Here is the contact of the partitions that this process holds.
const Here = ""

// Owners finds the processes that hold a group's partitions. What it knows may be out
// of date: the process that is asked decides whether it holds a partition.
type Owners struct {
	*Node
	// Noun names a partition in errors, and Count is their number.
	Noun  string
	Count int
	// Holds reports whether this process can answer for a partition.
	Holds func(partition int) bool
	// Look asks Kafka for the contacts. It is nil where there are no other processes.
	Look func(context.Context) (map[int]string, error)

	contacts atomic.Pointer[map[int]string]
	mu       sync.Mutex
	looked   time.Time
	// looking is closed when the last look ends.
	looking chan struct{}
}

// Of returns the contact of a partition's owner, as far as it is known.
func (o *Owners) Of(partition int) (contact string, err error) {
	if o.Holds(partition) {
		return Here, nil
	}
	if known := o.contacts.Load(); known != nil {
		contact = (*known)[partition]
	}
	if contact == "" || contact == o.contact {
		return "", fmt.Errorf("%s %d %w", o.Noun, partition, topics.ErrAway)
	}
	return contact, nil
}

// Refresh learns of partitions that have moved. It waits little for a Kafka that is away.
func (o *Owners) Refresh(ctx context.Context) {
	if o.Look == nil {
		return
	}
	o.mu.Lock()
	if o.looking == nil || (isClosed(o.looking) && time.Since(o.looked) > lookInterval) {
		o.looked, o.looking = time.Now(), make(chan struct{})
		go o.look(context.WithoutCancel(ctx), o.looking)
	}
	looking, timeout := o.looking, time.After(time.Until(o.looked.Add(lookWait)))
	o.mu.Unlock()
	select {
	case <-looking:
	case <-timeout:
	case <-ctx.Done():
	}
}

func (o *Owners) look(ctx context.Context, done chan<- struct{}) {
	defer close(done)
	ctx, cancel := context.WithTimeout(ctx, MoveWait/2)
	defer cancel()
	if contacts, err := o.Look(ctx); err == nil { // If not, the old ones are the best guess.
		o.contacts.Store(&contacts)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// All lists the partitions.
func (o *Owners) All() []int {
	all := make([]int, o.Count)
	for i := range all {
		all[i] = i
	}
	return all
}

// Visit does some work on partitions that one process holds. If it fails with
// topics.ErrAway it must leave no trace, for it is then tried again where they went.
type Visit func(ctx context.Context, contact string, partitions []int) error

// Scatter returns once each of some partitions has been in exactly one visit that
// succeeded, or fails. Visits run at the same time, those Here in the caller's goroutine.
func (o *Owners) Scatter(ctx context.Context, partitions []int, visit Visit) error {
	return o.Patiently(ctx, func() (err error) {
		partitions, err = o.round(ctx, partitions, visit)
		return err
	})
}

// Patiently calls try until it finds no partition away, for up to MoveWait from the first time.
func (o *Owners) Patiently(ctx context.Context, try func() error) error {
	var deadline time.Time
	for rest := time.Duration(0); ; rest = min(rest+topics.PollInterval, lookInterval) {
		err := try()
		if !errors.Is(err, topics.ErrAway) {
			return err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(MoveWait)
		} else if time.Now().After(deadline) {
			return err
		}
		if cause := topics.Pause(ctx, rest); cause != nil || ctx.Err() != nil {
			return fmt.Errorf("%w: %w", err, context.Cause(ctx))
		}
		o.Refresh(ctx)
	}
}

// Split groups partitions by their owner. It also returns those that have none, and why.
func (o *Owners) Split(partitions []int) (held map[string][]int, left []int, away error) {
	held = map[string][]int{}
	for _, p := range partitions {
		if contact, err := o.Of(p); err == nil {
			held[contact] = append(held[contact], p)
		} else if left = append(left, p); away == nil {
			away = err
		}
	}
	return held, left, away
}

// round returns the partitions that were away.
func (o *Owners) round(ctx context.Context, partitions []int, visit Visit) ([]int, error) {
	held, left, away := o.Split(partitions)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var mu sync.Mutex
	try := func(contact string) error {
		err := visit(ctx, contact, held[contact])
		if !errors.Is(err, topics.ErrAway) {
			if err != nil {
				cancel(err)
			}
			return err
		}
		if Unreachable(err) {
			err = fmt.Errorf("%s %d: %w", o.Noun, held[contact][0], err)
		}
		mu.Lock()
		defer mu.Unlock()
		left, away = append(left, held[contact]...), err
		return nil
	}
	var others errgroup.Group
	for contact := range held {
		if contact != Here {
			others.Go(func() error { return try(contact) })
		}
	}
	var err error
	if held[Here] != nil {
		err = try(Here)
	}
	if errors.Join(others.Wait(), err) != nil {
		return nil, context.Cause(ctx) // The first failure, which the others follow from.
	}
	slices.Sort(left)
	return left, away
}

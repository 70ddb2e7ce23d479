// Package budget bounds the memory that requests hold together.
package budget

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// ErrSpent reports that others hold the memory. The caller may try again.
var ErrSpent = errors.New("the server holds as many requests as it has memory for; send this one again")

const (
	// patience is how long a claim waits for room, and pause how often it looks.
	patience, pause = time.Second, 5 * time.Millisecond
)

// Budget is safe for concurrent use.
type Budget struct {
	Limit int64
	used  atomic.Int64
}

// Used returns the bytes that claims hold.
func (b *Budget) Used() int64 { return b.used.Load() }

// Claim is what one request holds. It serves one goroutine.
type Claim struct {
	Budget *Budget
	held   int64
}

// Take adds to the claim at once, or fails.
func (c *Claim) Take(bytes int64) error {
	if !c.take(bytes, c.Budget.Limit) {
		return ErrSpent
	}
	return nil
}

// Await adds to the claim as soon as that leaves all claims within a share of the
// limit, and fails if that is not soon. Work that has yet to start asks for a small
// share, so that work under way can finish.
func (c *Claim) Await(ctx context.Context, bytes int64, share float64) error {
	for waited := time.Duration(0); !c.take(bytes, int64(share*float64(c.Budget.Limit))); waited += pause {
		if waited >= patience || ctx.Err() != nil {
			return ErrSpent
		}
		time.Sleep(pause)
	}
	return nil
}

func (c *Claim) take(bytes, limit int64) bool {
	for used := c.Budget.used.Load(); used+bytes <= limit; used = c.Budget.used.Load() {
		if c.Budget.used.CompareAndSwap(used, used+bytes) {
			c.held += bytes
			return true
		}
	}
	return false
}

// Release gives back all that the claim holds.
func (c *Claim) Release() {
	if c.held > 0 {
		c.Budget.used.Add(-c.held)
		c.held = 0
	}
}

type contextKey struct{}

// With returns a context under which Charge adds to a claim.
func With(ctx context.Context, c *Claim) context.Context {
	return context.WithValue(ctx, contextKey{}, c)
}

// Charge is Take on the claim of a context, if it has one.
func Charge(ctx context.Context, bytes int64) error {
	if c, ok := ctx.Value(contextKey{}).(*Claim); ok {
		return c.Take(bytes)
	}
	return nil
}

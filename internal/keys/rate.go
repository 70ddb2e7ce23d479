package keys

import (
	"cmp"
	"sync"

	"golang.org/x/time/rate"
)

// Rates holds callers to their requests a second, with bursts of one second's worth.
// It is safe for concurrent use.
type Rates struct {
	// Default is for the stored keys that have no rate of their own. Zero is no limit.
	Default int

	limiters sync.Map
}

// Of returns a caller's limit, or zero. The process's own admin key has none, so
// that it can always revoke another.
func (r *Rates) Of(caller Caller) int {
	if caller.Name == AdminName {
		return 0
	}
	return cmp.Or(caller.Rate, r.Default)
}

// Allow counts a request, unless it is one too many.
func (r *Rates) Allow(caller Caller) bool {
	limit := r.Of(caller)
	if limit == 0 {
		return true
	}
	limiter, ok := r.limiters.Load(caller)
	if !ok {
		limiter, _ = r.limiters.LoadOrStore(caller, rate.NewLimiter(rate.Limit(limit), limit))
	}
	return limiter.(*rate.Limiter).Allow()
}

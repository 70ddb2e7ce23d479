package main

import (
	"context"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/bench/workload"
)

// produce sends events for as long as busy lasts.
func (b *bench) produce(ctx, busy context.Context) error {
	const ticks = 50
	p, err := workload.NewProducer(b.front)
	if err != nil {
		return err
	}
	_ = measure.Every(busy, time.Second/ticks, func() (bool, error) { // It only ends with busy.
		for range trickle / ticks {
			b.shop.Next(time.Now(), p.Emit)
		}
		return false, nil
	})
	return p.Finish(ctx)
}

// calls counts the assignments of known units. One fails if it is refused, or gives another answer.
type calls struct {
	made, failed int
	slowest      time.Duration
}

func (c *calls) repeat(ctx, busy context.Context, b *bench) error {
	return measure.Every(ctx, 5*time.Millisecond, func() (bool, error) {
		unit, start := c.made%len(b.known), time.Now()
		if answer, err := b.assign(ctx, unit); err != nil || answer != b.known[unit] {
			c.failed++
		}
		c.made, c.slowest = c.made+1, max(c.slowest, time.Since(start))
		return busy.Err() != nil, nil
	})
}

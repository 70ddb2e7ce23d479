package turns_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/splitfold/splitfold/internal/turns"
)

// The clock in these tests is simulated, and a job takes a second of it.

func TestCallersShareJobsButGetNothingOlderThanTheirCall(t *testing.T) {
	for _, keys := range []int{1, 7, 100} {
		synctest.Test(t, func(t *testing.T) {
			var queue turns.Queue
			var jobs, answers atomic.Int64
			var callers sync.WaitGroup
			start := time.Now()
			for caller := range 100 {
				callers.Go(func() {
					for range 5 {
						time.Sleep(time.Duration(caller) * time.Millisecond)
						asked := time.Now()
						read, err := turns.Do(t.Context(), &queue, caller%keys, func(context.Context) (time.Time, error) {
							jobs.Add(1)
							defer time.Sleep(time.Second)
							return time.Now(), nil
						})
						if answers.Add(1); err != nil || read.Before(asked) {
							t.Errorf("a call at %v got an answer of %v: %v", asked, read, err)
						}
					}
				})
			}
			callers.Wait()
			if busy := float64(jobs.Load()) / (time.Since(start).Seconds() + 2); busy > 0.5 || jobs.Load() > int64(6*keys) {
				t.Errorf("%d keys: %d jobs for %d answers took %.2f of the time", keys, jobs.Load(), answers.Load(), busy)
			}
			time.Sleep(time.Second)
		})
	}
}

func second(ctx context.Context) (bool, error) {
	select {
	case <-time.After(time.Second):
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func TestALoneCallerNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue turns.Queue
		start := time.Now()
		for range 3 {
			if _, err := turns.Do(t.Context(), &queue, 0, second); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(start); took != 3*time.Second {
			t.Errorf("three jobs took %v", took)
		}
	})
}

func TestJobsThatFailAreFollowedByARest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue turns.Queue
		var callers sync.WaitGroup
		start := time.Now()
		for key := range 3 {
			callers.Go(func() {
				_, _ = turns.Do(t.Context(), &queue, key, func(context.Context) (int, error) {
					time.Sleep(time.Second)
					return 0, errors.New("too many groups")
				})
			})
		}
		if callers.Wait(); time.Since(start) != 5*time.Second {
			t.Errorf("three jobs took %v", time.Since(start))
		}
	})
}

func TestAJobEndsWithItsLastCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue turns.Queue
		ask := func(key string, patience time.Duration, want error) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if done, err := turns.Do(ctx, &queue, key, second); !errors.Is(err, want) || done != (want == nil) {
				t.Errorf("%s: %v, %v", key, done, err)
			}
		}
		start := time.Now()
		go ask("given up while it runs", 100*time.Millisecond, context.DeadlineExceeded)
		synctest.Wait()
		go ask("given up while it waits", 50*time.Millisecond, context.DeadlineExceeded)
		go ask("shared", 500*time.Millisecond, context.DeadlineExceeded)
		synctest.Wait()
		if ask("shared", time.Hour, nil); time.Since(start) != 1200*time.Millisecond {
			t.Errorf("the shared job ended after %v", time.Since(start))
		}
		if _, err := turns.Do(t.Context(), &queue, 0, func(context.Context) (int, error) { panic("bug") }); err == nil {
			t.Error("a panic is no error")
		}
	})
}

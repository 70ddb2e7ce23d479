package measure

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/systemtest/harness"
)

// Cost is what a process took to work off a backlog in Kafka.
type Cost struct {
	// Wall and CPU are the process's, and Broker is Kafka's CPU meanwhile.
	Wall, CPU, Broker time.Duration
	// Peak is the most that was ever resident, in bytes. PeakAnonymous is the
	// most that was seen of it not to be mapped from files.
	Peak, PeakAnonymous int64
}

// MicrosEach divides a time over some events.
func MicrosEach(d time.Duration, events int64) float64 {
	return float64(d.Microseconds()) / float64(events)
}

// Meter measures a process and its broker for as long as wait takes.
func Meter(ctx context.Context, pid int, kafka *harness.Kafka, wait func() error) (c Cost, err error) {
	start := time.Now()
	cpuBefore, cpuErr := CPU(pid)
	brokerBefore, brokerErr := CPU(kafka.PID())
	if err := errors.Join(cpuErr, brokerErr); err != nil {
		return c, err
	}
	sampling, stop := context.WithCancel(ctx)
	var sampler errgroup.Group
	sampler.Go(func() error {
		return Every(sampling, 250*time.Millisecond, func() (bool, error) {
			anonymous, err := Memory(pid, "RssAnon")
			c.PeakAnonymous = max(c.PeakAnonymous, anonymous)
			return false, err
		})
	})
	err = wait()
	stop()
	c.Wall = time.Since(start)
	if sampleErr := sampler.Wait(); err != nil {
		return c, err
	} else if !errors.Is(sampleErr, context.Canceled) {
		return c, sampleErr
	}
	cpu, cpuErr := CPU(pid)
	broker, brokerErr := CPU(kafka.PID())
	c.CPU, c.Broker = cpu-cpuBefore, broker-brokerBefore
	c.Peak, err = Memory(pid, "VmHWM")
	return c, errors.Join(cpuErr, brokerErr, err)
}

// Replay starts a server on a backlog. It measures it from its launch until
// rollups and Parquet are current, and also has returned. The profiles are those
// of Profile.
func Replay(ctx context.Context, server *harness.Server, profiles string, profileFor time.Duration, also func(context.Context) error) (Cost, error) {
	launch := time.Now()
	if err := server.Start(ctx); err != nil {
		return Cost{}, err
	}
	starting := time.Since(launch)
	startingCPU, cpuErr := CPU(server.PID())
	profiled := Profile(ctx, server, profiles, server.Prefix, profileFor)
	c, err := Meter(ctx, server.PID(), server.Kafka, func() error {
		// What also waits for follows a sync closely, or never comes.
		late, giveUp := context.WithCancelCause(ctx)
		defer giveUp(nil)
		var waiting errgroup.Group
		waiting.Go(func() error { return also(late) })
		if err := server.API.Sync(ctx, true); err != nil {
			giveUp(err)
			return errors.Join(err, waiting.Wait())
		}
		defer time.AfterFunc(20*time.Second, func() { giveUp(errors.New("the output is incomplete after a sync")) }).Stop()
		return waiting.Wait()
	})
	c.Wall, c.CPU = c.Wall+starting, c.CPU+startingCPU
	return c, errors.Join(err, cpuErr, profiled())
}

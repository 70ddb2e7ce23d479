package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/splitfold/splitfold/bench/measure"
)

const (
	// oldGeneration holds either peer's state for the default backlog, in MiB.
	oldGeneration = 512
	// outOfMemory is the exit status of a JVM with ExitOnOutOfMemoryError.
	outOfMemory = 3
)

// jvm is a peer's process. It takes an order on each line of its input, prints
// a line at that job's first record, and ends when its input closes.
type jvm struct {
	command *exec.Cmd
	orders  io.WriteCloser
	reading chan struct{}
	exited  chan struct{}
	log     strings.Builder
}

// startJVM calls onExit with the reason when the process ends.
func startJVM(p *peer, heap int, broker, dir string, onExit func(error)) (*jvm, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// The state is a few large arrays, so full collections are quick, and what it does not need goes to the young generation.
	young := min(max(heap-oldGeneration, heap/8), heap/2)
	args := []string{
		"-XX:+UseParallelGC", fmt.Sprintf("-Xms%dm", heap), fmt.Sprintf("-Xmx%dm", heap), fmt.Sprintf("-Xmn%dm", young),
		"-XX:+UseTransparentHugePages", "-XX:+AlwaysPreTouch",
		"-XX:+ExitOnOutOfMemoryError", "-XX:+DisplayVMOutputToStderr", "-XX:-UsePerfData",
		"-Djava.io.tmpdir=" + dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", p.classPath, p.name + ".Main", broker, dir,
	}
	j := &jvm{command: exec.Command("java", args...), reading: make(chan struct{}, 1), exited: make(chan struct{})}
	j.command.Stderr = &j.log
	j.command.Env = append(os.Environ(), "MALLOC_ARENA_MAX=2") // More arenas only add to what is resident.
	orders, inErr := j.command.StdinPipe()
	out, outErr := j.command.StdoutPipe()
	if err := errors.Join(inErr, outErr, j.command.Start()); err != nil {
		return nil, err
	}
	j.orders = orders
	go func() {
		defer close(j.exited)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if lines.Text() == "reading" {
				j.reading <- struct{}{}
			}
		}
		if err := j.command.Wait(); j.command.ProcessState.ExitCode() == outOfMemory {
			onExit(errOutOfMemory)
		} else {
			onExit(errors.Join(errors.New("the JVM has ended"), err))
		}
	}()
	return j, nil
}

// work runs a job, and measures it from its first record to its last row.
func (j *jvm) work(ctx context.Context, name string, b *backlog, limit time.Duration) (c measure.Cost, err error) {
	if err := b.administer(func(admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, 1, 1, nil, name)
		return err
	}); err != nil {
		return c, errors.Join(err, context.Cause(ctx))
	}
	syscall.Sync()                                                                         // Nobody pays for writing out what came before.
	_, _ = fmt.Fprintln(j.orders, name, b.server.Topics.Events, b.server.Topics.Exposures) // If it has ended, ctx says why.
	select {
	case <-j.reading:
	case <-ctx.Done():
		return c, context.Cause(ctx)
	case <-time.After(patience(b)):
		return c, errors.New("the job has read nothing")
	}
	timed, cancel := context.WithTimeoutCause(ctx, limit, errTooSlow)
	defer cancel()
	if c, err = measure.Meter(timed, j.command.Process.Pid, b.server.Kafka, func() error { return b.await(timed, name) }); err != nil {
		return c, err
	}
	return c, b.audit(ctx, name)
}

// stop returns what the process logged.
func (j *jvm) stop() string {
	_ = j.command.Process.Kill() // It may have ended by itself.
	<-j.exited
	return j.log.String()
}

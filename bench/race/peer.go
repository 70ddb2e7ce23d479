package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/systemtest/harness"
)

// keptRate is the share of its rate that a peer must keep at a smaller heap.
const keptRate = 0.95

var (
	errTooSlow     = errors.New("too slow")
	errOutOfMemory = errors.New("out of memory")
)

// peer is a job in the Java package of its name.
type peer struct {
	name, title string
	// jar is the one whose version is the peer's.
	jar       string
	classPath string
	// heap is in MiB, and goal is the ratio of rates that Splitfold is after.
	heap int
	goal float64
}

// locate finds what make has built, and adds the version to the title.
func (p *peer) locate() error {
	root, err := harness.Root()
	if err != nil {
		return err
	}
	classes, tools := filepath.Join(root, "bin", "race", p.name), filepath.Join(root, ".tools", "race")
	prefix := filepath.Join(tools, p.name, p.jar+"-")
	jars, globErr := filepath.Glob(prefix + "*.jar")
	if _, err := os.Stat(filepath.Join(classes, ".complete")); err != nil || len(jars) != 1 {
		return errors.Join(fmt.Errorf("%s is not built; use make bench-race", p.title), err, globErr)
	}
	p.title += " " + strings.TrimSuffix(strings.TrimPrefix(jars[0], prefix), ".jar")
	p.classPath = strings.Join([]string{classes, filepath.Join(tools, "job", "*"), filepath.Join(tools, p.name, "*")}, ":")
	return nil
}

// enter times a peer at its heap, or at the smallest that a search finds.
func (r *race) enter(ctx context.Context, p *peer) (measure.Cost, error) {
	heaps := r.heaps
	if len(heaps) == 0 {
		heaps = []int{p.heap}
	}
	largest := len(heaps) - 1
	best, err := r.trial(ctx, p, heaps[largest], patience(r.full))
	limit := time.Duration(float64(best.Wall) / keptRate)
	smallest := sort.Search(largest, func(i int) bool {
		if err != nil {
			return false
		}
		c, trialErr := r.trial(ctx, p, heaps[i], limit)
		switch {
		case errors.Is(trialErr, errTooSlow):
			fmt.Printf("  %-38s under %.0f%% of the rate\n", p.at(heaps[i]), 100*keptRate)
		case errors.Is(trialErr, errOutOfMemory):
			fmt.Printf("  %-38s out of memory\n", p.at(heaps[i]))
		default:
			best, err = c, trialErr
		}
		return trialErr == nil
	})
	if err == nil && largest > 0 {
		fmt.Printf("  The search gives -%s-heap %d\n", p.name, heaps[smallest])
	}
	return best, err
}

func (p *peer) at(heap int) string { return fmt.Sprintf("%s, heap %d MiB", p.title, heap) }

// patience is how long a peer may take before its output is held to be incomplete.
func patience(b *backlog) time.Duration {
	return time.Minute + time.Duration(b.shop.Events)*20*time.Microsecond
}

// trial starts a JVM, warms it, and times it on the full backlog for at most a limit.
func (r *race) trial(ctx context.Context, p *peer, heap int, limit time.Duration) (c measure.Cost, err error) {
	name := fmt.Sprint(p.name, heap)
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	j, err := startJVM(p, heap, r.kafka.Address, filepath.Join(r.dir, name), abort)
	if err != nil {
		return c, err
	}
	// One pass is not enough, for the end of a job makes the JVM throw away compiled code.
	for pass, start := 0, time.Now(); err == nil && time.Since(start) < r.warmFor; pass++ {
		_, err = j.work(ctx, fmt.Sprint(name, "-warm", pass), r.small, patience(r.small))
	}
	if err == nil {
		err = measure.Rest(ctx, j.command.Process.Pid) // The compiler works off its queue.
	}
	if err == nil {
		c, err = j.work(ctx, name+"-race", r.full, limit)
	}
	if log := j.stop(); err != nil {
		err = fmt.Errorf("%w\n%s", err, log)
	} else {
		r.print(p.at(heap), c)
	}
	return c, errors.Join(err, r.dropTopics(context.WithoutCancel(ctx), name+"-"))
}

// dropTopics frees the disk of a trial's changelogs.
func (r *race) dropTopics(ctx context.Context, prefix string) error {
	return r.full.administer(func(admin *kadm.Client) error {
		topics, err := admin.ListTopics(ctx)
		if err != nil {
			return err
		}
		_, err = admin.DeleteTopics(ctx, slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, prefix) })...)
		return err
	})
}

func (b *backlog) administer(do func(*kadm.Client) error) error {
	client, err := b.server.KafkaClient()
	if err != nil {
		return err
	}
	defer client.Close()
	return do(kadm.NewClient(client))
}

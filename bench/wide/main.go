// Command wide looks for cliffs. It takes data of many shapes through a server, and calls each
// feature through each interface, at one size and at ten times that. It has no peer: what
// it shows is which costs stand out, and which grow faster than their input.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/bench/workload"
	"github.com/splitfold/splitfold/systemtest/harness"
)

type bench struct {
	dir, binary, profiles string
	scale                 float64
	// sizes are multiples of the small one.
	sizes      []int
	ingestOnly bool
}

func main() {
	b, all := bench{sizes: []int{1, 10}}, []string{}
	for _, shape := range workload.Shapes {
		all = append(all, shape.Name)
	}
	all = append(all, "features")
	only := flag.String("only", strings.Join(all, ","), "the shapes to run, and whether to run the features")
	once := flag.Bool("once", false, "leave out the small size")
	flag.BoolVar(&b.ingestOnly, "ingest-only", false, "end each shape once it is ingested and checked")
	other := flag.String("binary", "", "a build of splitfold to measure, in place of this tree's")
	flag.Float64Var(&b.scale, "scale", 1, "what to multiply all sizes by")
	flag.StringVar(&b.profiles, "profiles", "", "a folder for the server's profiles, which go tool pprof adds up: DIR/SHAPE-10x-STEP-*-cpu.pprof")
	flag.Parse()
	if *once {
		b.sizes = b.sizes[1:]
	}
	measure.Main(func(ctx context.Context) error {
		chosen := strings.Split(*only, ",")
		if i := slices.IndexFunc(chosen, func(name string) bool { return !slices.Contains(all, name) }); i >= 0 {
			return fmt.Errorf("-only takes %s, not %q", strings.Join(all, ", "), chosen[i])
		}
		return measure.WithBinary(ctx, "", func(dir, binary string) error {
			b.dir, b.binary = dir, cmp.Or(*other, binary)
			return b.run(ctx, chosen)
		})
	})
}

func (b *bench) run(ctx context.Context, chosen []string) error {
	fmt.Println(measure.Hardware())
	var shapes, features table
	defer features.print("Feature") // What was measured before a failure is worth having too.
	defer shapes.print("Shape")
	for _, shape := range workload.Shapes {
		if !slices.Contains(chosen, shape.Name) {
			continue
		}
		if err := b.atEachSize(ctx, shape.Name, func(t *trial) error {
			t.note = func(what string, f figure) { shapes.add(shape.About, what, f) }
			return t.shape(ctx, shape, b.ingestOnly)
		}); err != nil {
			return err
		}
	}
	if !slices.Contains(chosen, "features") {
		return nil
	}
	return b.atEachSize(ctx, "features", func(t *trial) error {
		t.note = func(what string, f figure) {
			feature, through, _ := strings.Cut(what, "/")
			features.add(feature, through, f)
		}
		return t.features(ctx)
	})
}

// trial is one server, at one size.
type trial struct {
	*harness.Server
	name, profiles string
	scale          float64
	note           func(what string, f figure)
}

func (b *bench) atEachSize(ctx context.Context, name string, run func(*trial) error) error {
	for _, size := range b.sizes {
		t := &trial{name: fmt.Sprintf("%s-%dx", name, size), profiles: b.profiles, scale: b.scale * float64(size)}
		t.Server = harness.NewServer(harness.Config{Binary: b.binary, Dir: filepath.Join(b.dir, t.name), Flags: []string{"--query-cache", "0"}})
		start := time.Now()
		if err := errors.Join(run(t), t.Kill(), os.RemoveAll(t.Dir), ctx.Err()); err != nil {
			return fmt.Errorf("%s: %w\n%s", t.name, err, t.Log())
		}
		fmt.Fprintf(os.Stderr, "%s took %.0f s\n", t.name, time.Since(start).Seconds())
	}
	return nil
}

// sized returns what a small size is in this trial.
func (t *trial) sized(small int) int { return max(1, int(float64(small)*t.scale)) }

// profiled runs a step. Its length is not known ahead, so the profile is taken in pieces.
func (t *trial) profiled(ctx context.Context, step string, run func() error) error {
	if t.profiles == "" {
		return run()
	}
	over, saved := make(chan struct{}), make(chan error)
	go func() {
		for piece := 0; ; piece++ {
			err := measure.Profile(ctx, t.Server, t.profiles, fmt.Sprintf("%s-%s-%02d", t.name, step, piece), 2*time.Second)()
			select {
			case <-over:
			default:
				if err == nil {
					continue
				}
			}
			saved <- err
			return
		}
	}()
	err := run()
	close(over)
	return errors.Join(err, <-saved)
}

// cost returns the time that run takes, and the server's CPU time meanwhile.
func (t *trial) cost(run func() error) (wall, cpu time.Duration, _ error) {
	before, beforeErr := measure.CPU(t.PID())
	wall, err := timed(run)
	after, afterErr := measure.CPU(t.PID())
	return wall, after - before, errors.Join(err, beforeErr, afterErr)
}

func timed(run func() error) (time.Duration, error) {
	start := time.Now()
	err := run()
	return time.Since(start), err
}

// time notes how long run takes.
func (t *trial) time(what string, run func() error) error {
	took, err := timed(run)
	if t.note(what, millis(took)); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

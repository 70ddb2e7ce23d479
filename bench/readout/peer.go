package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/systemtest/harness"
)

func (b *bench) python(ctx context.Context, action string) (string, error) {
	root, err := harness.Root()
	if err != nil {
		return "", err
	}
	python, script := filepath.Join(root, ".tools", "venv", "bin", "python"), filepath.Join(root, "bench", "readout", "peer.py")
	return harness.Run(exec.CommandContext(ctx, python, script, action, b.dir), "")
}

// trial is DuckDB's fastest plan on one layout of the events.
type trial struct {
	Name, Plan string
	MS         float64
	// Rows has each variant's units, and then each metric's mean and variance.
	Rows [][]float64
}

// compare times DuckDB, and fails unless its numbers are ours. The goal is against its faster layout.
func (b *bench) compare(ctx context.Context, results *readout.Results, ours time.Duration) error {
	out, err := b.python(ctx, "time")
	if err != nil {
		return err
	}
	var trials []trial
	if err := json.Unmarshal([]byte(out), &trials); err != nil {
		return err
	}
	for _, trial := range trials {
		for v, variant := range results.Variants {
			want := []float64{float64(variant.Units)}
			for _, m := range results.Metrics {
				want = append(want, *m.Variants[v].Mean, *m.Variants[v].Variance)
			}
			for i, x := range want {
				if !(math.Abs(trial.Rows[v][i]/x-1) < 1e-9) {
					return fmt.Errorf("%s has %v for variant %s, and Splitfold %v", trial.Name, trial.Rows[v], variant.Name, want)
				}
			}
		}
		fmt.Printf("    %-42s %8.1f ms, %.1f times as long\n", trial.Name+": "+trial.Plan, trial.MS, trial.MS/milliseconds(ours))
	}
	best := slices.MinFunc(trials, func(a, b trial) int { return cmp.Compare(a.MS, b.MS) })
	return measure.Report(measure.Goal{
		Name: fmt.Sprintf("Readout of three metrics, on %g million events", float64(eventsPerUnit*b.units)/1e6),
		Ours: fmt.Sprintf("%.1f ms", milliseconds(ours)), Peer: fmt.Sprintf("%s: %.0f ms", best.Name, best.MS), Ratio: best.MS / milliseconds(ours), Least: 10,
	})
}

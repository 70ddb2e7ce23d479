package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/systemtest/harness"
)

func python(ctx context.Context, action, dir string, task any) (string, error) {
	root, err := harness.Root()
	if err != nil {
		return "", err
	}
	input, _ := json.Marshal(task) // Plain data cannot fail.
	interpreter, script := filepath.Join(root, ".tools", "venv", "bin", "python"), filepath.Join(root, "bench", "query", "peers.py")
	return harness.Run(exec.CommandContext(ctx, interpreter, script, action, dir), string(input))
}

// trial is one system's time for a query, and its answer.
type trial struct {
	MS   float64
	Rows [][]any
}

type peer struct {
	Name        string
	Rows, Bytes int
	Trials      []trial
}

func (b *bench) ask(ctx context.Context, datasource string, q *question) (t trial, err error) {
	var times []float64
	var answer json.RawMessage
	for range b.rounds + 1 {
		start := time.Now()
		if answer, err = b.server.API.Query(ctx, q.body(datasource)); err != nil {
			return t, fmt.Errorf("%s: %w", q.Name, err)
		}
		times = append(times, time.Since(start).Seconds()*1000)
	}
	var parsed any
	err = json.Unmarshal(answer, &parsed)
	return trial{measure.Percentile(times[1:], 50), rowsOf(parsed, q.fields)}, err
}

// rowsOf returns some fields of each object in an answer that has them.
func rowsOf(answer any, fields []string) (rows [][]any) {
	switch answer := answer.(type) {
	case []any:
		for _, item := range answer {
			rows = append(rows, rowsOf(item, fields)...)
		}
	case map[string]any:
		if _, ok := answer[fields[0]]; !ok {
			return rowsOf([]any{answer["result"], answer["event"], answer["events"]}, fields)
		}
		rows = make([][]any, 1)
		for _, field := range fields {
			rows[0] = append(rows[0], answer[field])
		}
	}
	return rows
}

func (q *question) agree(ours, theirs [][]any) bool {
	return len(ours) > 0 && slices.EqualFunc(ours, theirs, func(a, b []any) bool {
		return slices.EqualFunc(a, b, func(a, b any) bool {
			x, isNumber := a.(float64)
			y, _ := b.(float64)
			return a == b || (isNumber && math.Abs(y/x-1) <= max(q.tolerance, 1e-9))
		})
	})
}

// race times the systems one after another, and fails unless their answers agree.
func (b *bench) race(ctx context.Context, datasource, title string, all []question) error {
	fmt.Printf("\nOn %s\n", title)
	// A start may have rollups to finish, and a load leaves pages to be written.
	if err := b.server.API.Sync(ctx, true); err != nil {
		return err
	}
	syscall.Sync()
	questions := slices.DeleteFunc(slices.Clone(all), func(q question) bool { return !strings.Contains(q.Name, b.only) || b.rounds == 0 })
	var ours []trial
	if b.profiles != "" && len(questions) > 0 {
		_, _ = b.server.API.Query(ctx, questions[0].body(datasource)) // This opens the files. It is asked again below.
	}
	profiled := measure.Profile(ctx, b.server, b.profiles, datasource, 3*time.Second)
	for i := range questions {
		t, err := b.ask(ctx, datasource, &questions[i])
		if ours = append(ours, t); err != nil {
			return err
		} else if b.profiles != "" {
			fmt.Printf("  %-40s %9.2f\n", questions[i].Name, t.MS)
		}
	}
	if b.profiles != "" || len(questions) == 0 {
		return profiled()
	}
	var peers []peer
	out, err := python(ctx, "time", filepath.Join(b.dir, datasource), map[string]any{"rounds": b.rounds, "questions": questions})
	if err == nil {
		err = json.Unmarshal([]byte(out), &peers)
	}
	if err != nil {
		return err
	}
	if info, err := b.server.API.Datasource(ctx, datasource); err == nil {
		fmt.Printf("  Splitfold: %d rows in %d segments, %.1f bytes a row\n", info.Rows, info.Segments, float64(info.Bytes)/float64(info.Rows))
	}
	return report(title, questions, ours, peers)
}

// Package measure reads what a process has used, on Linux, and summarises samples.
package measure

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// CPU returns the processor time that a process has used.
func CPU(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	const userField, tick = 11, 10 * time.Millisecond // counted after the name
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system int64
	if _, err := fmt.Sscan(fields[userField]+" "+fields[userField+1], &user, &system); err != nil {
		return 0, err
	}
	return time.Duration(user+system) * tick, nil
}

// Memory returns one size from a process's status, such as VmHWM for its peak
// resident memory, in bytes.
func Memory(pid int, field string) (int64, error) {
	text, err := procField(fmt.Sprintf("/proc/%d/status", pid), field)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseInt(strings.TrimSuffix(text, " kB"), 10, 64)
	return kibibytes << 10, err
}

func procField(path, field string) (string, error) {
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == field {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s: %w", path, field, err)
}

// Hardware describes the machine in a line.
func Hardware() string {
	model, _ := procField("/proc/cpuinfo", "model name") // Not every kernel gives one.
	return fmt.Sprintf("%d cores, %s, %s/%s, %s", runtime.NumCPU(), model, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// Percentile returns the least sample that p percent of them do not exceed.
func Percentile[T time.Duration | float64](samples []T, p int) T {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[max(0, (len(sorted)*p+99)/100-1)]
}

// Every calls step at an interval until it reports that it is done, it fails,
// or ctx ends.
func Every(ctx context.Context, interval time.Duration, step func() (done bool, err error)) error {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		if done, err := step(); done || err != nil {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Rest waits until a process has nothing left to do.
func Rest(ctx context.Context, pid int) error {
	const interval = 1500 * time.Millisecond
	last := -interval
	return Every(ctx, interval, func() (bool, error) {
		used, err := CPU(pid)
		idle := used-last < interval/10
		last = used
		return idle, err
	})
}

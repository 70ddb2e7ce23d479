// Package systemtest tests the real binary from outside, as its users meet it.
//
// One suite runs on the embedded broker and, with the build tag system, on
// Apache Kafka too, with more seeds and with clients in other languages.
// SPLITFOLD_TEST_SEED replays the records and choices of one seed.
package systemtest

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/splitfold/splitfold/systemtest/harness"
)

// patience bounds each test, so that one that hangs fails with its logs.
const patience = 3 * time.Minute

var (
	root, binary string
	// apacheKafka is shared by all tests. It is nil without the tag.
	apacheKafka *harness.Kafka
	kafkaDoors  *harness.Doors
	prefixes    atomic.Int64
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "splitfold-systemtest-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if root, err = harness.Root(); err != nil {
		return err
	}
	if binary, err = harness.Build(ctx, dir); err != nil {
		return err
	}
	if full {
		// Tests are too short to repay the optimising compiler.
		if apacheKafka, err = harness.NewKafka(ctx, filepath.Join(dir, "kafka"), "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"); err != nil {
			return err
		}
		if kafkaDoors, err = apacheKafka.Secure(); err != nil {
			return err
		}
		if err := apacheKafka.Start(ctx); err != nil {
			return err
		}
	}
	if m.Run(); apacheKafka != nil {
		if err := apacheKafka.Kill(); err != nil {
			return fmt.Errorf("the broker: %w\n%s", err, apacheKafka.Log())
		}
	}
	return endShared()
}

// listSources shows go test that results depend on the program's sources. It
// would otherwise repeat a cached result after they change.
func listSources() error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}

// onEachBroker runs a test once for each broker, beside other tests. The
// installation that it gets has not been started.
func onEachBroker(t *testing.T, test func(*testing.T, *installation)) {
	t.Parallel()
	forBrokers(t, func(t *testing.T, kafka *harness.Kafka) { test(t, newInstallation(t, kafka)) })
}

func forBrokers(t *testing.T, test func(*testing.T, *harness.Kafka)) {
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, nil)
	})
	if apacheKafka != nil {
		t.Run("kafka", func(t *testing.T) {
			t.Parallel()
			test(t, apacheKafka)
		})
	}
}

func needFullSuite(t *testing.T) {
	if !full {
		t.Skip("this needs more than Go: run make test-system")
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("it succeeded; want an error with %q", parts)
	}
	wantText(t, err.Error(), parts...)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

package systemtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/systemtest/harness"
)

// It sets the credentials of this process, so it does not run beside other tests.
func TestStorageKeepsItsContract(t *testing.T) {
	t.Run("folder", func(t *testing.T) { storageContract(t, t.TempDir()) })
	t.Run("s3", func(t *testing.T) {
		logInToS3(t)
		s3, prefix := needS3(t)
		storageContract(t, s3.URL(prefix))
	})
}

func logInToS3(t *testing.T) {
	for _, variable := range harness.S3Env() {
		name, text, _ := strings.Cut(variable, "=")
		t.Setenv(name, text)
	}
}

// oneWinner races writers, each of which writes a text of its own, and reads who won.
func oneWinner(lost error, write func(writer int, text []byte) error, read func() (*os.File, error)) error {
	var writers sync.WaitGroup
	round, errs := rand.Text(), make([]error, 3)
	for i := range errs {
		writers.Go(func() { errs[i] = write(i, fmt.Append(nil, round, i)) })
	}
	writers.Wait()
	file, err := read()
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	for i, got := range errs {
		if won := string(content) == fmt.Sprint(round, i); (won && got != nil) || (!won && !errors.Is(got, lost)) {
			return fmt.Errorf("the writers got %v, and the object holds %q", errs, content)
		}
	}
	return err
}

func storageContract(t *testing.T, location string) {
	ctx := t.Context()
	var buckets [2]bucket.Bucket
	for i := range buckets {
		var err error
		buckets[i], err = bucket.Open(location, t.TempDir())
		check(t, err)
	}
	store, err := bucket.OpenStore(location, t.TempDir())
	check(t, err)

	var races errgroup.Group
	races.Go(func() error { return bucket.Check(ctx, buckets[0]) })
	races.Go(func() error { return errors.Join(bucket.CheckStore(ctx, store), bucket.RaceStore(ctx, store)) })
	var names, swapped []string
	var versions [16]bucket.Version
	for i := range versions {
		names, swapped = append(names, fmt.Sprintf("%02d", i)), append(swapped, fmt.Sprintf("date=1/%02d", i))
		created, replaced := "f/"+names[i], "f/"+swapped[i]
		races.Go(func() error {
			return oneWinner(fs.ErrExist,
				func(writer int, text []byte) error { return buckets[writer%2].Create(ctx, created, bucket.Bytes(text)) },
				func() (*os.File, error) { return buckets[0].Open(ctx, created) })
		})
		swap := func() error {
			return oneWinner(bucket.ErrChanged,
				func(_ int, text []byte) error {
					_, err := bucket.SwapBytes(ctx, store, replaced, text, versions[i])
					return err
				},
				func() (file *os.File, err error) {
					file, versions[i], err = store.Get(ctx, replaced)
					return file, err
				})
		}
		races.Go(func() error { return errors.Join(swap(), swap()) })
	}
	check(t, races.Wait())

	check(t, errors.Join(buckets[1].Delete(ctx, "f/00"), buckets[1].Delete(ctx, "f/00")))
	listed, listErr := buckets[0].List(ctx, "f")
	walked, walkErr := store.Walk(ctx, "f")
	if !slices.Equal(listed, names[1:]) || !slices.Equal(walked, append(names[1:], swapped...)) {
		t.Errorf("listed %v, %v; walked %v, %v", listed, listErr, walked, walkErr)
	}
	if _, err := buckets[0].Open(ctx, "f/00"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening what another process deleted: %v", err)
	}
	file, version, err := store.Get(ctx, "f/date=1/00")
	check(t, errors.Join(err, file.Close()))
	before, size, beforeErr := store.Stat(ctx, "f/date=1/00")
	check(t, store.Delete(ctx, "f/date=1/00"))
	after, _, afterErr := store.Stat(ctx, "f/date=1/00")
	if check(t, errors.Join(beforeErr, afterErr)); before != version || size == 0 || after != bucket.Absent {
		t.Errorf("version %q is %q with %d bytes to Stat, and %q once deleted", version, before, size, after)
	}
	if _, err := bucket.SwapBytes(ctx, store, "f/date=1/00", []byte("back"), versions[0]); !errors.Is(err, bucket.ErrChanged) {
		t.Errorf("replacing what was deleted: %v", err)
	}
}

func TestWhatS3HasAcknowledgedOutlivesAKill(t *testing.T) {
	needFullSuite(t)
	logInToS3(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	s3, err := harness.NewS3(t.TempDir())
	check(t, err)
	check(t, s3.Start(ctx))
	defer func() { check(t, s3.Kill()) }()
	b, err := bucket.Open(s3.URL("durable"), t.TempDir())
	check(t, err)
	contents := map[string][]byte{"small": []byte("text"), "large": bytes.Repeat([]byte("0123456789"), 1<<20)}
	for key, content := range contents {
		check(t, b.Create(ctx, key, bucket.Bytes(content)))
	}
	check(t, s3.Kill())
	check(t, s3.Start(ctx))
	for key, content := range contents {
		check(t, harness.Until(ctx, func() error {
			got, err := bucket.ReadAll(ctx, b, key)
			if errors.Is(err, fs.ErrNotExist) || (err == nil && !bytes.Equal(got, content)) {
				t.Fatalf("%s has %d bytes of %d: %v", key, len(got), len(content), err)
			}
			return err
		}))
		if err := b.Create(ctx, key, bucket.Bytes(nil)); !errors.Is(err, fs.ErrExist) {
			t.Errorf("creating %s again: %v", key, err)
		}
	}
}

func TestAStoreThatIgnoresConditionsIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	fake := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("ETag", `"1"`) }))
	defer fake.Close()
	for _, flag := range []string{"--bucket", "--warehouse"} {
		s := newInstallation(t, nil)
		s.Env, s.Flags = harness.S3Env(), []string{flag, harness.S3URL(fake.Listener.Addr().String(), "a")}
		wantError(t, s.Start(s.ctx), flag, "ignores the conditions")
	}
}

func TestShardsOnS3OutliveTheirLocalCopies(t *testing.T) {
	t.Parallel()
	s3, prefix := needS3(t)
	d, s := newDice(t, seeds(t, 1)[0], 0), newInstallation(t, nil)
	records := d.shopRecords(200)
	s.Env = harness.S3Env()
	s.start("--bucket", s3.URL(prefix), "--hand-off-bytes", "16384")
	s.apply(shop.Document())
	s.send(d.messages(records))
	s.verify(shop, records)
	s.stop()
	s.wipe()
	s.start()
	s.verify(shop, records)

	damage := func(pattern string) {
		paths, err := filepath.Glob(filepath.Join(s.Data, "cache", "bucket", "objects", "shards", "*", "files", pattern))
		if check(t, err); len(paths) == 0 {
			t.Fatalf("no copy is named %s", pattern)
		}
		for _, path := range paths {
			if file, err := os.OpenFile(path, os.O_WRONLY, 0); !errors.Is(err, fs.ErrNotExist) { // It may have been merged.
				_, err = file.WriteAt([]byte("damage"), 8)
				check(t, errors.Join(err, file.Close()))
			}
		}
	}
	damage("*.segment")
	for _, e := range shop.Experiments { // With no sync, so that a query is what meets the damage.
		wantFigures(t, "results of "+e.Name, s.results(e.Name), shop.Results(e, records))
	}
	wantText(t, s.Log(), "the checksum does not match")
	s.kill()
	damage("*.units")
	s.start()
	s.verify(shop, records)
}

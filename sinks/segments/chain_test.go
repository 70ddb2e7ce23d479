package segments_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sinks/segments"
)

// owner holds shard 0 as fold does.
type owner struct {
	chain *segments.Chain
	store *shard.Store
}

func claim(ctx context.Context, b bucket.Bucket) (*owner, error) {
	chain, err := segments.Claim(ctx, b, 0)
	if err != nil {
		return nil, err
	}
	store, err := shard.Load(ctx, chain, chain.State.Files, chain.State.Progress, shardtest.Seed)
	return &owner{chain, store}, err
}

func mustClaim(t *testing.T, b bucket.Bucket) *owner {
	t.Helper()
	o, err := claim(t.Context(), b)
	shardtest.Check(t, err)
	t.Cleanup(o.store.Close)
	return o
}

func row(n int64) shardtest.Row {
	return shardtest.Row{ID: fmt.Sprint("m", n), User: fmt.Sprint(n / 2), Name: "e", Time: n}
}

// next hands off the log's next batch: a new row, and a repeat of an earlier id.
func (o *owner) next(ctx context.Context) error {
	offset := o.chain.State.Progress.Offset
	rows := []shardtest.Row{row(offset), row(offset / 2)}
	rows[0].From, rows[1].From = schemas.Position{Offset: offset}, schemas.Position{Offset: offset, Index: 1}
	if _, err := o.store.Apply(offset, shardtest.Arrival, shardtest.Batch(rows, 0, 1)); err != nil {
		return err
	}
	h := o.store.Advance(true).HandOff
	if err := h.Write(ctx, o.chain); err != nil {
		return err
	}
	o.store.Install(h)
	return o.chain.Publish(ctx, segments.State{Progress: h.Progress, Files: h.Files})
}

// runTo claims the shard and goes through the log up to an offset.
func runTo(ctx context.Context, b bucket.Bucket, end int64) error {
	o, err := claim(ctx, b)
	if err != nil {
		return err
	}
	defer o.store.Close()
	for err == nil && o.chain.State.Progress.Offset < end {
		err = o.next(ctx)
	}
	return err
}

// expect demands that a new owner finds each row once, and exactly the published files.
func expect(t *testing.T, b bucket.Bucket, end int64) {
	t.Helper()
	o := mustClaim(t, b)
	var want []shardtest.Row
	for n := range end {
		want = append(want, row(n))
	}
	if got := shardtest.Rows(t, o.store); !slices.Equal(got, want) {
		t.Fatalf("rows %v, want %v", got, want)
	}
	var published []string
	for _, file := range o.chain.State.Files {
		published = append(published, file.Name)
	}
	slices.Sort(published)
	if stored, err := b.List(t.Context(), "shards/0000/files"); err != nil || !slices.Equal(stored, published) {
		t.Fatalf("stored %v (%v), published %v", stored, err, published)
	}
}

func TestALongChainReadsBackAtEveryLength(t *testing.T) {
	const length = 135
	b := bucket.Folder(t.TempDir())
	o := mustClaim(t, b)
	for n := range length {
		shardtest.Check(t, o.next(t.Context()))
		read, err := segments.Read(t.Context(), b, 0)
		if shardtest.Check(t, err); !reflect.DeepEqual(read.State, o.chain.State) {
			t.Fatalf("after %d hand-offs: %+v, want %+v", n+1, read.State, o.chain.State)
		}
	}
	shardtest.Check(t, b.Delete(t.Context(), "shards/0000/manifests/0000000128.json")) // A load stops short of it.
	expect(t, b, length)
}

func TestANewOwnerFencesTheOld(t *testing.T) {
	ctx, b := t.Context(), bucket.Folder(t.TempDir())
	old := mustClaim(t, b)
	shardtest.Check(t, old.next(ctx))
	if current, err := old.chain.Current(ctx); err != nil || !current {
		t.Fatalf("the only owner is current: %v, %v", current, err)
	}
	successor := mustClaim(t, b)
	if current, err := old.chain.Current(ctx); err != nil || current {
		t.Errorf("the old owner is current: %v, %v", current, err)
	}
	if err := old.next(ctx); !errors.Is(err, segments.ErrFenced) {
		t.Errorf("the old owner's hand-off: %v", err)
	}
	shardtest.Check(t, successor.next(ctx))
	expect(t, b, 2)
}

// interrupted lets a test step in at one operation of a bucket.
type interrupted struct {
	bucket.Bucket
	countdown int
	// at stands in for the operation, which it may call.
	at func(operation func() error) error
}

func (b *interrupted) do(operation func() error) error {
	if b.countdown--; b.countdown == -1 {
		return b.at(operation)
	}
	return operation()
}

func (b *interrupted) Create(ctx context.Context, key string, write func(io.Writer) error) error {
	return b.do(func() error { return b.Bucket.Create(ctx, key, write) })
}

func (b *interrupted) Delete(ctx context.Context, key string) error {
	return b.do(func() error { return b.Bucket.Delete(ctx, key) })
}

func (b *interrupted) Open(ctx context.Context, key string) (file *os.File, err error) {
	err = b.do(func() error { file, err = b.Bucket.Open(ctx, key); return err })
	return file, err
}

func (b *interrupted) List(ctx context.Context, folder string) (names []string, err error) {
	err = b.do(func() error { names, err = b.Bucket.List(ctx, folder); return err })
	return names, err
}

func TestEachOperationIsInterruptedInTurn(t *testing.T) {
	// The run in the middle includes a merge of ids, which removes files.
	const before, middle, end = 2, 5, 6
	errInjected := errors.New("injected")
	for _, fault := range []string{"refused", "done but reported as failed", "overtaken by another owner"} {
		for n, reached := 0, true; reached; n++ {
			t.Run(fmt.Sprint(fault, " ", n), func(t *testing.T) {
				ctx, b := t.Context(), bucket.Folder(t.TempDir())
				reached = false
				shardtest.Check(t, runTo(ctx, b, before))
				err := runTo(ctx, &interrupted{b, n, func(operation func() error) error {
					switch reached = true; fault {
					case "refused":
						return errInjected
					case "done but reported as failed":
						return errors.Join(operation(), errInjected)
					default:
						shardtest.Check(t, runTo(ctx, b, middle))
						return operation()
					}
				}}, middle)
				if !reached && (err != nil || n < 20) {
					t.Fatalf("without a fault: %v", err)
				}
				shardtest.Check(t, runTo(ctx, b, end))
				expect(t, b, end)
			})
		}
	}
}

func golden(t *testing.T) bucket.Folder {
	dir := t.TempDir()
	shardtest.Check(t, os.CopyFS(dir, os.DirFS("testdata/bucket-1")))
	return bucket.Folder(dir)
}

var goldenRows = []shardtest.Row{
	{User: "42", Name: "checkout", Variant: "green", Time: 1772359200e6},
	{ID: "m1", User: "42", Anonymous: "a1", Name: "purchase", Properties: `{"items":2,"revenue":9.5,"tags":["a"]}`, Time: 1772359205e6},
	{ID: "m2", User: "7", Name: "purchase", Properties: `{"geo":{"city":"京都"},"items":"many"}`, Import: "file", Time: 1772359206e6},
}

// The golden bucket holds version 1 of the manifest, segment, units and ids formats.
func TestGoldenBucket(t *testing.T) {
	o := mustClaim(t, golden(t))
	if got := shardtest.Rows(t, o.store); !slices.Equal(got, goldenRows) {
		t.Errorf("rows %v, want %v", got, goldenRows)
	}
	state := o.chain.State
	if state.Progress.Offset != 1 || !state.Progress.Clock.Equal(shardtest.Arrival) {
		t.Errorf("progress %+v", state.Progress)
	}
	folder, err := new(rollup.Primer).Folder(0, state.Rollups, o.store.Advance(false).Snapshot)
	shardtest.Check(t, err)
	folder.Refold()
	if partials := folder.Publish(); len(partials) != 1 || partials[0].Key(partials[0].Start) != "experiments/0/2026-03-01T10:00:00Z" {
		t.Errorf("the owed windows are %v", partials)
	}
	rows := append(slices.Clone(goldenRows), shardtest.Row{ID: "m3", User: "7", Name: "purchase"})
	for i := 1; i < len(rows); i++ { // The exposure is a replay, and two events are repeats.
		rows[i].From.Offset = int64(100 + i)
	}
	if kept, err := o.store.Apply(1, shardtest.Arrival, shardtest.Batch(rows, 0, 1)); err != nil || !slices.Equal(kept, []int{4}) {
		t.Errorf("kept %v, %v; want only the new event", kept, err)
	}
}

func TestDamagedAndMissingFilesAreNamed(t *testing.T) {
	paths, err := filepath.Glob("testdata/bucket-1/shards/0000/*/*")
	if err != nil || len(paths) == 0 {
		t.Fatal(paths, err)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		shardtest.Check(t, err)
		changed := bytes.Replace(data, []byte(`"epoch":1`), []byte(`"epoch":3`), 1)
		if !strings.HasSuffix(path, ".json") {
			changed[len(data)/2] ^= 1
		}
		for _, damaged := range [][]byte{changed, data[:len(data)/2], nil} {
			b := golden(t)
			target := filepath.Join(string(b), strings.TrimPrefix(path, "testdata/bucket-1"))
			if shardtest.Check(t, os.WriteFile(target, damaged, 0o600)); damaged == nil && !strings.HasSuffix(path, "2.json") {
				shardtest.Check(t, os.Remove(target))
			}
			if _, err := claim(t.Context(), b); err == nil || !strings.Contains(err.Error(), filepath.Base(path)) {
				t.Errorf("%s with %d bytes: %v", path, len(damaged), err)
			}
		}
	}
}

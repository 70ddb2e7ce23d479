package segments_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/sinks/segments"
)

// idle publishes manifests that change nothing.
func (o *owner) idle(t *testing.T, manifests int) {
	for range manifests {
		shardtest.Check(t, o.chain.Publish(t.Context(), o.chain.State))
	}
}

func list(t *testing.T, b bucket.Bucket, folder string) []string {
	names, err := b.List(t.Context(), "shards/0000/"+folder)
	shardtest.Check(t, err)
	return names
}

func TestAnOwnerThatWakesAfterItsNumberWasCollectedIsFenced(t *testing.T) {
	ctx, b := t.Context(), bucket.Folder(t.TempDir())
	old := mustClaim(t, b)
	for range 3 { // Its next hand-off merges the runs of ids, and would remove them.
		shardtest.Check(t, old.next(ctx))
	}
	successor := mustClaim(t, b)
	for range 140 {
		if successor.idle(t, 1); len(list(t, b, "manifests")) > 128 {
			t.Fatalf("the manifests are %v", list(t, b, "manifests"))
		}
	}
	const next = "0000000005.json"
	if slices.Contains(list(t, b, "manifests"), next) {
		t.Fatal("the old owner's next number is still taken")
	}
	published := list(t, b, "files")
	if current, err := old.chain.Current(ctx); err != nil || current {
		t.Errorf("the old owner is current: %v, %v", current, err)
	}
	if err := old.next(ctx); !errors.Is(err, segments.ErrFenced) {
		t.Errorf("the old owner's hand-off: %v", err)
	}
	if len(list(t, b, "files")) <= len(published) {
		t.Fatal("the old owner left no files")
	}
	successor.idle(t, 64)
	if got := list(t, b, "files"); !slices.Equal(got, published) || slices.Contains(list(t, b, "manifests"), next) {
		t.Errorf("the files are %v, want %v; the manifests are %v", got, published, list(t, b, "manifests"))
	}
	expect(t, b, 3)
}

// stubborn fails to delete files while it is told to.
type stubborn struct {
	bucket.Bucket
	refusing bool
}

func (b *stubborn) Delete(ctx context.Context, key string) error {
	if b.refusing && strings.Contains(key, "/files/") {
		return errors.New("injected")
	}
	return b.Bucket.Delete(ctx, key)
}

func TestAFileThatCouldNotBeRemovedGoesLater(t *testing.T) {
	b := &stubborn{Bucket: bucket.Folder(t.TempDir()), refusing: true}
	o := mustClaim(t, b)
	for range 5 {
		shardtest.Check(t, o.next(t.Context()))
	}
	if b.refusing = false; len(list(t, b, "files")) == len(o.chain.State.Files) {
		t.Fatal("no file was left")
	}
	if o.idle(t, 64); len(list(t, b, "files")) != len(o.chain.State.Files) {
		t.Errorf("stored %v, published %v", list(t, b, "files"), o.chain.State.Files)
	}
}

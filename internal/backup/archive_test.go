package backup

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
)

const golden = "testdata/backup-1"

func linesOf(t *testing.T, a *Archive, topic string) (lines []string) {
	shardtest.Check(t, a.records(t.Context(), topic, func(records []*kgo.Record) error {
		for _, r := range records {
			lines = append(lines, fmt.Sprintf("%d %.9s %.9s %v", r.Timestamp.UnixMilli(), r.Key, r.Value, r.Value == nil))
		}
		return nil
	}))
	return lines
}

func TestGoldenBackup(t *testing.T) {
	a, err := Open(t.Context(), bucket.Folder(golden))
	shardtest.Check(t, err)
	shardtest.Check(t, a.Verify(t.Context()))
	if len(a.Shards) != 1 || len(a.Shards[0].Files) == 0 || a.Inputs[0].Offsets[0] != 1 || a.Highest == 0 {
		t.Errorf("the contents are %+v", a.Contents)
	}
	if lines := linesOf(t, a, "other.definitions-table"); len(lines) != 1 || !strings.HasSuffix(lines[0], ` 1 {"format" false`) {
		t.Errorf("the definitions are %q", lines)
	}
}

func TestDamageToAnyFileIsNamed(t *testing.T) {
	keys, err := bucket.Folder(golden).Walk(t.Context(), "")
	if err != nil || len(keys) < 5 {
		t.Fatal(keys, err)
	}
	for _, key := range keys {
		data, err := os.ReadFile(filepath.Join(golden, key))
		shardtest.Check(t, err)
		flipped := bytes.Clone(data)
		flipped[len(data)/2] ^= 1
		for _, damaged := range [][]byte{flipped, data[:len(data)-1], {}, nil} {
			dir := t.TempDir()
			shardtest.Check(t, os.CopyFS(dir, os.DirFS(golden)))
			if shardtest.Check(t, os.WriteFile(filepath.Join(dir, key), damaged, 0o600)); damaged == nil {
				shardtest.Check(t, os.Remove(filepath.Join(dir, key)))
			}
			a, err := Open(t.Context(), bucket.Folder(dir))
			if err == nil {
				err = a.Verify(t.Context())
			}
			if err == nil || !strings.Contains(err.Error(), key) {
				t.Errorf("%s with %d bytes: %v", key, len(damaged), err)
			}
		}
	}
}

func TestATopicIsStoredInPartsAndInOrder(t *testing.T) {
	ctx, place := t.Context(), bucket.Folder(t.TempDir())
	a, err := Begin(ctx, place)
	shardtest.Check(t, err)
	a.Contents = &Contents{Shards: make([]Shard, 1)}
	w := &recorder{archive: a, topic: "a.b.links"}
	var want []string
	for n := range 30 {
		value := bytes.Repeat([]byte("v"), n%3*partBytes/8)
		shardtest.Check(t, w.add(ctx, fmt.Append(nil, n), value, time.UnixMilli(int64(n))))
		want = append(want, fmt.Sprintf("%d %[1]d %.9s %v", n, value, n%3 == 0))
	}
	shardtest.Check(t, w.flush(ctx))
	shardtest.Check(t, a.finish(ctx))
	a, err = Open(ctx, place)
	shardtest.Check(t, err)
	if got := linesOf(t, a, "c.links"); len(a.Objects) < 3 || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%d parts hold %q, want %q", len(a.Objects), got, want)
	}
}

func FuzzPart(f *testing.F) {
	seed, err := os.ReadFile(filepath.Join(golden, "topics", "assignments-table", "00000001"))
	shardtest.Check(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := decodePart(data, "t")
		for _, r := range records {
			if err == nil && r.Value != nil && len(r.Value) == 0 {
				t.Error("an absent value came back empty")
			}
		}
	})
}

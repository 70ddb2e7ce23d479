package embedded

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	tt "github.com/splitfold/splitfold/topics/topicstest"
)

func TestTablesAreCompactedWhileTheyAreWrittenAndRead(t *testing.T) {
	const keys, writes = 10, 400
	dir := t.TempDir()
	b, c := start(t, dir)
	reader, err := c.NewClient(kgo.ConsumeTopics(c.Links))
	tt.Check(t, err)
	defer reader.Close()
	written := make(chan error, 1)
	go func() {
		var err error
		for n := 0; n < writes && err == nil; n++ {
			err = c.Send(t.Context(), &kgo.Record{Topic: c.Links, Key: fmt.Append(nil, n%keys), Value: fmt.Append(nil, n)})
		}
		written <- err
	}()
	for seen := int64(0); seen < writes; {
		fetches := reader.PollFetches(t.Context())
		tt.Check(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { seen = r.Offset + 1 })
		tt.Check(t, b.compactIfGrown(t.Context(), c, 2000))
	}
	tt.Check(t, <-written)
	tt.Check(t, b.compactIfGrown(t.Context(), c, 2000))
	if held := len(tt.ReadAll(t, c, c.Links)); held > writes/4 {
		t.Errorf("the table has %d records", held)
	}
	put(t, c, c.Links, "after=1")
	_, c = start(t, killed(t, dir))
	if got := contents(t, c, c.Links); got != "0=390 1=391 2=392 3=393 4=394 5=395 6=396 7=397 8=398 9=399 after=1" {
		t.Errorf("after a kill the table has %q", got)
	}
}

func TestACompactionThatLeavesTheSameSizesKeepsTheEndThroughAKill(t *testing.T) {
	dir := t.TempDir()
	_, c := start(t, dir)
	write := func(key string) {
		tt.Check(t, c.Send(t.Context(), &kgo.Record{Topic: c.Links, Key: []byte(key), Value: []byte("1")}))
	}
	write("a")
	write("b")
	write("b") // The last batch is never compacted, nor is the one that it replaces.
	dir = killed(t, dir)
	b, c := start(t, dir)
	for range 7 {
		write("b")
	}
	tt.Check(t, b.compactIfGrown(t.Context(), c, 0))
	_, c = start(t, killed(t, dir))
	ends, err := c.Ends(t.Context(), c.Links)
	if tt.Check(t, err); ends.Sum(c.Links) != 10 {
		t.Errorf("the table ends at %v, after 10 records", ends)
	}
}

func TestNothingIsAcknowledgedThatACrashDuringCompactionWouldUndo(t *testing.T) {
	dir := t.TempDir()
	b, c := start(t, dir)
	put(t, c, c.Links, "a=1", "a=2", "b=1")
	var crashed string
	tt.Check(t, b.alone(t.Context(), c, func() {
		if err := behindCopy(b.data, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			if c.Send(ctx, &kgo.Record{Topic: c.Links, Key: []byte("c"), Value: []byte("1")}) == nil {
				t.Error("a write was taken")
			}
			crashed = killed(t, dir)
			return os.RemoveAll(filepath.Join(crashed, "data", logsFolder))
		}); err != nil {
			t.Error(err)
		}
	}))
	if _, c = start(t, crashed); contents(t, c, c.Links) != "a=2 b=1" {
		t.Errorf("the table has %q", contents(t, c, c.Links))
	}
}

func TestDeadLettersGoByAgeAndBySize(t *testing.T) {
	b, c := start(t, t.TempDir())
	put(t, c, c.DeadLetters, "old=1", "old=2")
	put(t, c, c.Events, "unread=1", "unread=2")
	for _, key := range strings.Fields("a b c d") {
		tt.Check(t, c.Send(t.Context(), &kgo.Record{Topic: c.DeadLetters, Key: []byte(key)}))
	}
	for _, step := range []struct {
		most int64
		want string
	}{{keptLetters, "a= b= c= d="}, {1, "c= d="}, {1, "d="}, {1, "d="}} {
		if tt.Check(t, b.expire(t.Context(), c, step.most)); contents(t, c, c.DeadLetters) != step.want {
			t.Errorf("within %d bytes the letters are %q, want %q", step.most, contents(t, c, c.DeadLetters), step.want)
		}
	}
	if got := contents(t, c, c.Events); got != "unread=1 unread=2" {
		t.Errorf("the events are %q", got)
	}
}

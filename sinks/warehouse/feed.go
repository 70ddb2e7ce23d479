package warehouse

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// pendingBytes of rows are written without waiting for more.
const pendingBytes = 4 << 20

// feed is a Feed during one session. It has a goroutine of its own, so that
// while one waits for the destination the others go on.
type feed struct {
	Feed
	sink    *sink
	session *topics.Session
	topic   string

	runs chan *topics.Run
	// The feed commits as soon as it has reached urgent. wake says that it changed.
	urgent atomic.Int64
	wake   chan struct{}

	writer Writer
	// position is that of what has been taken, and stored that of the last commit.
	position, stored Position
	// dirty says that rows or removals have been taken since then.
	dirty    bool
	removals Removals
	// erased holds the offset of each erasure of assignments that the session has read.
	erased map[uint64]int64

	// The rows that have yet to be written take size bytes. Those of facts lie in
	// batches, and those of a keyed table in latest.
	size    int
	pending []Rows
	batches []*schemas.Batch
	latest  latest
}

func newFeed(k *sink, s *topics.Session, topic string, of Feed) *feed {
	return &feed{
		Feed: of, sink: k, session: s, topic: topic, removals: Removals{}, erased: map[uint64]int64{},
		runs: make(chan *topics.Run, 6), wake: make(chan struct{}, 1),
	}
}

// open finds where to read from, given the first offset that Kafka still has.
func (f *feed) open(ctx context.Context, start int64) error {
	writer, stored, err := f.sink.destination.Open(ctx, f.Feed)
	if err != nil {
		return err
	}
	f.writer, f.stored, f.position = writer, stored, stored
	// The facts of a restored installation start at 0, and lack all that came before.
	if f.Table == nil && (stored.Offset < start || (stored == Position{} && f.sink.Cluster.Origin != 0)) {
		return f.refill(ctx)
	}
	// A compacted topic has the last record of every key, wherever it starts.
	f.position.Offset = max(stored.Offset, start)
	return nil
}

func (f *feed) mark() {
	p := topics.At(max(0, f.stored.Offset))
	if !f.dirty {
		p.Reached = f.position.Offset
	}
	f.session.Mark(f.topic, int32(f.Partition), p)
}

// run takes records until the session ends.
func (f *feed) run() error {
	ctx := f.session.Grace()
	var due <-chan time.Time
	for {
		now := false
		select {
		case run := <-f.runs:
			if err := f.take(ctx, run); err != nil {
				return err
			}
		case <-f.wake:
		case <-due:
			now = true
		case <-f.session.Context().Done():
			if f.session.Failed() || !f.owes() {
				return nil
			}
			return f.commit(ctx)
		}
		urgent := f.urgent.Load()
		if f.owes() && (now || (f.dirty && f.stored.Offset < urgent && urgent <= f.position.Offset)) {
			if err := f.commit(ctx); err != nil {
				return err
			}
		}
		if f.mark(); now || !f.owes() {
			due = nil
		} else if due == nil {
			due = time.After(f.sink.delay)
		}
	}
}

// owes reports whether a commit is called for. A position in facts is stored even
// without news, or retention would in the end pass it.
func (f *feed) owes() bool { return f.dirty || (f.Table == nil && f.position != f.stored) }

func (f *feed) take(ctx context.Context, run *topics.Run) error {
	for _, r := range run.Records {
		if err := f.takeRecord(ctx, r); err != nil {
			return fmt.Errorf("offset %d: %w", r.Offset, err)
		}
		if f.position.Offset = r.Offset + 1; f.size < pendingBytes {
			continue
		}
		wantsCommit, err := f.write(ctx)
		if err == nil && wantsCommit {
			err = f.commit(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *feed) takeRecord(ctx context.Context, r *kgo.Record) error {
	switch {
	case f.Table == nil:
		return f.takeFacts(r)
	case len(r.Value) == 0:
		return nil
	case f.Table == Rollups:
		return f.takeRollup(r)
	case f.Table == Definitions:
		return f.takeRevision(r)
	}
	return f.takeAssignment(ctx, r)
}

// remove has rows removed by the next commit. Removals wait for it, to share one
// pass over the destination. No later row matches one, so
// a removal is right however late and however often it is made.
func (f *feed) remove(column, value string, within Range) {
	f.removals.Add(column, value, within)
	f.dirty = true
}

func (f *feed) write(ctx context.Context) (wantsCommit bool, err error) {
	if len(f.latest.Picked) > 0 {
		f.pending = append(f.pending, f.latest.Rows)
	}
	if len(f.pending) > 0 {
		wantsCommit, err = f.writer.Write(ctx, f.pending)
	}
	for _, batch := range f.batches {
		batch.Release()
	}
	if f.latest = f.latest.emptied(); len(f.pending) > 0 && f.size < pendingBytes { // No more rows are waiting for the memory.
		f.latest = latest{}
	}
	f.size, f.pending, f.batches = 0, nil, nil
	return wantsCommit, err
}

func (f *feed) commit(ctx context.Context) error {
	if _, err := f.write(ctx); err != nil {
		return err
	}
	if err := f.writer.Commit(ctx, f.removals, f.position); err != nil {
		return err
	}
	f.stored, f.dirty, f.removals = f.position, false, Removals{}
	return nil
}

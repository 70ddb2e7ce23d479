// Package warehouse is what the sinks share: the tables, and a consumer group
// that turns records into their rows and hands those to a Destination.
//
// Each partition that the group reads is a Feed. Its position is stored in the
// destination, never behind rows that a replay would double, so a sink needs no
// local state and resumes exactly after any failure.
package warehouse

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/topics"
)

// Feed is one partition of one topic, and so a part of some tables that no
// other feed writes.
type Feed struct {
	// Table is nil for facts, which fill Events and Exposures.
	Table     *Table
	Partition int
}

// Source names the feed's kind.
func (f Feed) Source() string {
	if f.Table == nil {
		return "facts"
	}
	return f.Table.Name
}

// Tables lists the tables that the feed writes.
func (f Feed) Tables() []*Table {
	if f.Table == nil {
		return []*Table{Events, Exposures}
	}
	return []*Table{f.Table}
}

// Position says how much of a feed a destination holds.
type Position struct {
	// Offset is the feed's next record. It is negative if rows were lost.
	Offset int64 `json:"offset"`
	// Batches is, for facts, the offset of batches before which all rows have been
	// taken. After a crash of fold, facts repeats some of those.
	Batches int64 `json:"batches"`
}

// Destination is where a sink writes. It is safe for concurrent use.
type Destination interface {
	// Open returns a feed's writer, and the position of its last Commit.
	Open(ctx context.Context, feed Feed) (Writer, Position, error)
}

// Resetter is a destination as a restore or a reshard sees it, while no sink runs.
type Resetter interface {
	// Owner returns the installation that wrote it, or "" if it is new.
	Owner(ctx context.Context) (string, error)
	// Reset removes all rows and positions. After a failure it can be called again.
	Reset(ctx context.Context) error
}

// Writer writes one feed, from one goroutine. After an error it is only closed.
// If another writer of the feed has committed since, it fails and changes nothing
// that the other would not have.
type Writer interface {
	// Write takes rows in order of Offset, and all of an offset's in one call, or
	// else rows of a keyed table whose keys differ. It keeps none of their memory.
	// Rows that show before the next Commit must not show twice after a replay.
	Write(ctx context.Context, rows []Rows) (wantsCommit bool, err error)
	// Commit makes what was written show, removes rows, and stores a position.
	Commit(ctx context.Context, removals Removals, position Position) error
	// Clear removes all the rows of a feed of facts. Until the next Commit, an
	// offset's rows may come in many calls of Write.
	Clear(ctx context.Context) error
	// Close discards what does not show yet.
	Close()
}

// Config is what a member of a sink's group needs.
type Config struct {
	Cluster *topics.Cluster
	Log     *slog.Logger
	// Journal names the experiments of assignments.
	Journal *catalog.Journal
	// Bucket is read to fill a destination that is new or was lost.
	Bucket bucket.Bucket
	// Installation is the id of the installation whose rows these are.
	Installation string
}

// Run is a member of a group until ctx ends or it fails. A row or a removal
// waits for at most delay before it is committed.
func Run(ctx context.Context, config Config, group string, destination Destination, delay time.Duration) error {
	k := &sink{Config: config, group: group, destination: destination, delay: delay, hurry: make(chan struct{}, 1)}
	return config.Cluster.Consume(ctx, group, config.Cluster.SinkInputs(), k)
}

type sink struct {
	Config
	group       string
	destination Destination
	delay       time.Duration
	// hurry says that a sync is waiting for the keyed tables.
	hurry chan struct{}
	feeds map[place]*feed
}

type place struct {
	topic     string
	partition int32
}

// Rest implements topics.Unhurried. It is short, so that a fetch is little work at once.
func (*sink) Rest() time.Duration { return 15 * time.Millisecond }

func (k *sink) Begin(s *topics.Session) error {
	c := k.Cluster
	starts, err := c.Starts(s.Context(), c.SinkInputs()...)
	if err != nil {
		return err
	}
	k.feeds = map[place]*feed{}
	opening, ctx := errgroup.WithContext(s.Context())
	opening.SetLimit(4)
	tables := map[string]*Table{c.Rollups: Rollups, c.AssignmentsTable: Assignments, c.DefinitionsTable: Definitions}
	for topic, partitions := range s.Claims {
		for _, partition := range partitions {
			f := newFeed(k, s, topic, Feed{Table: tables[topic], Partition: int(partition)})
			k.feeds[place{topic, partition}] = f
			opening.Go(func() error { return f.explain(f.open(ctx, starts[topic][partition])) })
		}
	}
	if err := opening.Wait(); err != nil {
		return err
	}
	for at, f := range k.feeds {
		s.Resume(at.topic, at.partition, f.position.Offset)
		f.mark()
		s.Go(func() error { return f.explain(f.run()) })
	}
	topics.Signal(k.hurry) // A sync may have been waiting for the last owner.
	s.Go(func() error { return k.urge(s.Context()) })
	return nil
}

// urge has the keyed feeds commit once they hold all that Kafka does now. A sync
// can put its request only on facts, since others read the other topics too.
func (k *sink) urge(ctx context.Context) error {
	for {
		select {
		case <-k.hurry:
		case <-ctx.Done():
			return nil
		}
		ends, err := k.Cluster.Ends(ctx, k.Cluster.SinkInputs()...)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The session is over.
		} else if err != nil {
			return err
		}
		for at, f := range k.feeds {
			if f.Table != nil {
				f.urgent.Store(ends[at.topic][at.partition])
				topics.Signal(f.wake)
			}
		}
	}
}

func (k *sink) Handle(s *topics.Session, run *topics.Run) error {
	select {
	case k.feeds[place{run.Topic, run.Partition}].runs <- run:
	case <-s.Context().Done():
	}
	return nil
}

func (k *sink) End(*topics.Session) error {
	for _, f := range k.feeds {
		if f.writer != nil {
			f.writer.Close()
		}
	}
	k.feeds = nil
	return nil
}

func (f *feed) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s/%d: %w", f.topic, f.Partition, err)
}

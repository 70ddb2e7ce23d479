// Package parquet is the sink that keeps the warehouse's tables as Parquet files,
// in a folder or on S3.
//
// A file is only ever replaced whole, under its own name, and only if it is still
// the one that was read. A file of events or exposures has its position in its
// footer, and a row of another table has a key, so a replay adds nothing twice.
package parquet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// publishDelay is the longest that a row waits to become visible.
const publishDelay = 30 * time.Second

// Run is a member of the sink's group until ctx ends or it fails.
func Run(ctx context.Context, config warehouse.Config, destination *Destination) error {
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return destination.race(ctx) })
	running.Go(func() error { return warehouse.Run(ctx, config, config.Cluster.Parquet, destination, publishDelay) })
	return running.Wait()
}

// Destination is a warehouse in a store.
type Destination struct {
	Store bucket.Store
	// Installation is whose rows it holds.
	Installation string

	checked, raced trial
}

// trial is a test of the store, which does nothing once it has passed.
type trial struct {
	mu     sync.Mutex
	passed bool
}

func (t *trial) run(ctx context.Context, store bucket.Store, test func(context.Context, bucket.Store) error) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.passed {
		err = test(ctx, store)
		t.passed = err == nil
	}
	return err
}

// Check fails if the store ignores the conditions of writes.
func (d *Destination) Check(ctx context.Context) error {
	return d.checked.run(ctx, d.Store, bucket.CheckStore)
}

// race fails unless the conditions hold between rivals too. That can take seconds, so
// rows are read and encoded meanwhile, but none is published before it has passed.
func (d *Destination) race(ctx context.Context) error {
	return d.raced.run(ctx, d.Store, bucket.RaceStore)
}

// bookmark is a feed's position, as it is stored.
type bookmark struct {
	Format       int    `json:"format"`
	Installation string `json:"installation"`
	warehouse.Position
	// Refill tells one refill's bookmark from another's, since on S3 a version is a
	// hash of the content.
	Refill string `json:"refill,omitempty"`
}

// Open implements warehouse.Destination.
func (d *Destination) Open(ctx context.Context, feed warehouse.Feed) (warehouse.Writer, warehouse.Position, error) {
	name := fmt.Sprintf("%s-%04d", feed.Source(), feed.Partition)
	w := &writer{
		Destination: d, feed: feed, bookmark: bucket.OwnFolder + "/" + name + ".json", drafts: filepath.Join(d.Store.Drafts(), name),
		series: map[seriesKey]*series{}, bounds: map[string]warehouse.Range{}, groupRows: groupRows,
	}
	if err := d.Check(ctx); err != nil {
		return nil, warehouse.Position{}, err
	}
	position, err := w.readBookmark(ctx)
	if err == nil {
		err = errors.Join(os.RemoveAll(w.drafts), os.MkdirAll(w.drafts, 0o700))
	}
	if err == nil && feed.Table != nil && feed.Partition == 0 && w.version == bucket.Absent {
		err = w.declare(ctx)
	}
	if err == nil {
		w.spill, err = openSpill(w.drafts)
	}
	return w, position, err
}

func (w *writer) readBookmark(ctx context.Context) (warehouse.Position, error) {
	var b bookmark
	file, version, err := w.Store.Get(ctx, w.bookmark)
	if errors.Is(err, fs.ErrNotExist) {
		return b.Position, nil
	} else if err != nil {
		return b.Position, err
	}
	defer file.Close()
	if err := json.NewDecoder(file).Decode(&b); err != nil {
		return b.Position, fmt.Errorf("reading %s: %w", w.bookmark, err)
	}
	if b.Format != 1 || b.Installation != w.Installation {
		return b.Position, errors.New("the warehouse was written by another installation or a later release; move it away, or choose another --warehouse")
	}
	w.version = version
	return b.Position, nil
}

func (w *writer) writeBookmark(ctx context.Context, b bookmark) (err error) {
	b.Format, b.Installation = 1, w.Installation
	data, _ := json.Marshal(b) // It cannot fail.
	w.version, err = bucket.SwapBytes(ctx, w.Store, w.bookmark, data, w.version)
	return err
}

// fence fails if another writer has committed. Called between reading a file and
// replacing it, it keeps a writer that was paused from acting on what came later.
func (w *writer) fence(ctx context.Context) error {
	if err := w.race(ctx); err != nil {
		return err
	}
	version, _, err := w.Store.Stat(ctx, w.bookmark)
	if err != nil {
		return err
	} else if version != w.version {
		return fmt.Errorf("%s: %w", w.bookmark, bucket.ErrChanged)
	}
	return nil
}

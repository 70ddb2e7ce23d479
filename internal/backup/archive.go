// Package backup takes the state of an installation that is stopped and drained, and lays
// it down under new topics, with any number of shards. A backup, a restore, a move to
// another Kafka and a reshard are all made of those two steps.
//
// Offsets cannot be carried to a new topic. Those that only Splitfold keeps start again at 0.
// Those that others keep, in tokens and in the versions of rows, go on from an origin that is
// above all that were ever given out.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

const (
	format = 1
	// contentsKey is written last. unfinishedKey is written first, and tells the leavings
	// of a backup that was cut short from other people's files.
	contentsKey, unfinishedKey = "backup.json", "unfinished"
	// The folders of copies of the bucket's objects, and of the topics' records.
	bucketFolder, topicsFolder = "bucket/", "topics/"
	// transfers is how many objects are copied at a time.
	transfers = 4
)

// Contents says what a backup holds.
type Contents struct {
	ID           string    `json:"id"`
	Time         time.Time `json:"time"`
	Installation string    `json:"installation"`
	// Origin is the installation's, and Highest is above every position and version that it had given out.
	Origin  int64        `json:"origin"`
	Highest int64        `json:"highest"`
	Plan    schemas.Plan `json:"plan"`
	Shards  []Shard      `json:"shards"`
	// Rollups counts the partitions of that topic.
	Rollups int `json:"rollups"`
	// Inputs is how far the public topics had been read, by kind of record, and Sources the same for other people's.
	Inputs  [3]Reading `json:"inputs"`
	Sources []Reading  `json:"sources,omitempty"`
	// Ends is those of all topics but the inputs, which others may go on writing to. Topics has Kafka's ids of them.
	Ends    topics.Offsets    `json:"ends"`
	Topics  map[string]string `json:"topics"`
	Objects []Object          `json:"objects"`
}

// Shard is the state of one shard.
type Shard struct {
	Progress shard.Progress `json:"progress"`
	Files    []shard.File   `json:"files"`
}

// Reading is a group's next offset in each partition of a topic.
type Reading struct {
	Input   int32           `json:"input,omitempty"`
	Topic   string          `json:"topic"`
	TopicID string          `json:"topic_id"`
	Offsets map[int32]int64 `json:"offsets"`
}

// Object is one file of a backup.
type Object struct {
	Key      string `json:"key"`
	Size     int64  `json:"size"`
	Checksum string `json:"checksum"`
}

// Horizon returns the time before which some shard has dropped events, or 0.
func (c *Contents) Horizon() (horizon int64) {
	for _, s := range c.Shards {
		horizon = max(horizon, s.Progress.Horizon)
	}
	return horizon
}

// Size returns the bytes of all objects.
func (c *Contents) Size() (size int64) {
	for _, o := range c.Objects {
		size += o.Size
	}
	return size
}

// Archive is a folder of a bucket that holds one backup, or is to.
type Archive struct {
	*Contents
	store bucket.Bucket
	root  string
	// listed holds Objects by key.
	listed map[string]Object
}

// passing is a bucket that keeps no local copies, so that the disk need not hold all that goes through.
type passing struct{ bucket.Bucket }

func (p passing) Create(ctx context.Context, key string, write func(io.Writer) error) error {
	defer p.Drop(key)
	return p.Bucket.Create(ctx, key, write)
}

func (p passing) Open(ctx context.Context, key string) (*os.File, error) {
	p.Drop(key)
	defer p.Drop(key)
	return p.Bucket.Open(ctx, key)
}

// Begin prepares a place for a backup. It must be empty, or hold one that was cut short.
func Begin(ctx context.Context, b bucket.Bucket) (*Archive, error) {
	a := &Archive{store: passing{b}}
	keys, err := b.Walk(ctx, "")
	switch {
	case err != nil:
		return nil, err
	case slices.Contains(keys, contentsKey):
		return nil, errors.New("it holds a backup already, and none is ever overwritten")
	case len(keys) > 0 && !slices.Contains(keys, unfinishedKey):
		return nil, fmt.Errorf("it is not empty: it holds %s", keys[0])
	case len(keys) == 0:
		return a, b.Create(ctx, unfinishedKey, bucket.Bytes(nil))
	}
	return a, errors.Join(removeAll(ctx, b, bucketFolder), removeAll(ctx, b, topicsFolder))
}

func removeAll(ctx context.Context, b bucket.Bucket, folder string) error {
	keys, err := b.Walk(ctx, folder)
	if err != nil {
		return err
	}
	return each(ctx, keys, func(ctx context.Context, _ int, key string) error { return b.Delete(ctx, path.Join(folder, key)) })
}

func each[T any](ctx context.Context, items []T, work func(ctx context.Context, i int, item T) error) error {
	working, ctx := errgroup.WithContext(ctx)
	working.SetLimit(transfers)
	for i, item := range items {
		working.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return work(ctx, i, item)
		})
	}
	return working.Wait()
}

// put stores an object, and returns what Contents is to say of it.
func (a *Archive) put(ctx context.Context, key string, data []byte) (Object, error) {
	return describe(key, data), a.store.Create(ctx, a.root+key, bucket.Bytes(data))
}

func describe(key string, data []byte) Object {
	return Object{Key: key, Size: int64(len(data)), Checksum: strconv.FormatUint(xxh3.Hash(data), 16)}
}

// finish makes the archive a backup.
func (a *Archive) finish(ctx context.Context) error {
	data, err := wire.EncodeManifest(format, a.Contents)
	if err == nil {
		err = a.store.Create(ctx, a.root+contentsKey, bucket.Bytes(data))
	}
	if err != nil {
		return err
	}
	return a.store.Delete(ctx, a.root+unfinishedKey)
}

// Open returns the backup that a place holds.
func Open(ctx context.Context, b bucket.Bucket) (*Archive, error) { return open(ctx, b, "") }

func open(ctx context.Context, b bucket.Bucket, root string) (*Archive, error) {
	a := &Archive{Contents: new(Contents), store: passing{b}, root: root, listed: map[string]Object{}}
	data, err := bucket.ReadAll(ctx, b, root+contentsKey)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("it has no %s, so it is no backup, or one that was cut short", contentsKey)
	} else if err == nil {
		err = wire.DecodeManifest(data, format, a.Contents)
	}
	if err == nil && len(a.Shards) == 0 {
		err = fmt.Errorf("%w: it has no shards", wire.ErrCorrupt)
	}
	for _, o := range a.Objects {
		if a.listed[o.Key] = o; !fs.ValidPath(o.Key) {
			err = fmt.Errorf("%w: %q is no key", wire.ErrCorrupt, o.Key)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", contentsKey, err)
	}
	return a, nil
}

// Verify reads every object against its checksum.
func (a *Archive) Verify(ctx context.Context) error {
	return each(ctx, a.Objects, func(ctx context.Context, _ int, o Object) error {
		return a.read(ctx, o.Key, func([]byte) error { return nil })
	})
}

// read lends an object's content, checked, to use.
func (a *Archive) read(ctx context.Context, key string, use func([]byte) error) error {
	return lend(ctx, a.store, a.root+key, func(data []byte) error {
		if describe(key, data) != a.listed[key] {
			return fmt.Errorf("%w: the backup's %s does not match its checksum", wire.ErrCorrupt, key)
		}
		return use(data)
	})
}

// under returns the keys in a folder, in the order in which they were stored.
func (a *Archive) under(folder string) (keys []string) {
	for _, o := range a.Objects {
		if strings.HasPrefix(o.Key, folder) {
			keys = append(keys, o.Key)
		}
	}
	return keys
}

// lend maps an object into memory for the length of a call.
func lend(ctx context.Context, b bucket.Bucket, key string, use func([]byte) error) error {
	file, err := b.Open(ctx, key)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil {
		return err
	} else if info.Size() == 0 {
		return use(nil)
	}
	mapping, err := wire.Map(file)
	if err != nil {
		return err
	}
	defer mapping.Close()
	return use(mapping)
}

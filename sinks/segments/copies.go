package segments

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/wire"
)

func folderOf(shardNumber int) string { return fmt.Sprintf("shards/%04d", shardNumber) }

// DropCopies frees the local disk that a shard's files take, if they are copies.
func DropCopies(b bucket.Bucket, shardNumber int) { b.Drop(folderOf(shardNumber)) }

// DropCopy frees the local disk that one file takes, if it is a copy.
func (c *Chain) DropCopy(name string) { c.bucket.Drop(c.fileKey(name)) }

// Mend calls load, and again if it meets a damaged file: first with that file
// fetched afresh, and then with all of them.
func (c *Chain) Mend(load func() (*shard.Store, error)) (*shard.Store, error) {
	store, err := load()
	if file, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, wire.ErrCorrupt) {
		c.DropCopy(file.Path)
		store, err = load()
	}
	if errors.Is(err, wire.ErrCorrupt) {
		c.bucket.Drop(path.Join(c.folder, "files"))
		store, err = load()
	}
	if errors.Is(err, wire.ErrCorrupt) {
		err = fmt.Errorf("%w; restore it from a backup of the bucket", err)
	}
	return store, err
}

// DropOldCopies frees the local disk that copies of deleted files take. An owner needs no such
// call, since it is the one that deletes them.
func (c *Chain) DropOldCopies(ctx context.Context) error {
	_, err := c.bucket.List(ctx, path.Join(c.folder, "files"))
	return err
}

// UnlessOutdated returns a reader's error, or nil if that is only a file which the owner has replaced since.
func (c *Chain) UnlessOutdated(ctx context.Context, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if current, failure := c.Current(ctx); failure == nil && !current {
			return nil
		}
	}
	return err
}

// Package segments is the hand-off of shards to the bucket. Each shard has a
// chain of numbered manifests, written with create-if-absent. A manifest is the
// shard's one commit point, and taking the next number is what fences an
// earlier owner.
package segments

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/wire"
)

// ErrFenced reports that another owner has taken the shard.
var ErrFenced = errors.New("another process has taken over the shard")

// State is a shard as of one manifest.
type State struct {
	Progress shard.Progress    `json:"progress"`
	Rollups  rollup.Checkpoint `json:"rollups"`
	Files    []shard.File      `json:"-"`
}

// Chain is one shard's manifests and files. It implements shard.Storage.
type Chain struct {
	// State is that of the newest manifest that this value read or wrote.
	State State

	bucket bucket.Bucket
	folder string
	number int64
	epoch  int64
	// unremoved holds the names of the files that Remove failed on.
	unremoved sync.Map
}

// Read returns a shard's chain as it stands, without claiming it.
func Read(ctx context.Context, b bucket.Bucket, shardNumber int) (*Chain, error) {
	c := &Chain{bucket: b, folder: folderOf(shardNumber)}
	numbers, err := c.numbers(ctx)
	if err != nil {
		return nil, err
	}
	c.number = newest(numbers)
	return c, c.readState(ctx)
}

// Claim makes the caller the shard's owner, by publishing the newest state
// again under a new epoch. No earlier owner can publish after that.
func Claim(ctx context.Context, b bucket.Bucket, shardNumber int) (*Chain, error) {
	c, err := Fence(ctx, b, shardNumber)
	if err != nil {
		return nil, err
	}
	return c, c.sweep(ctx)
}

// Fence is Claim for a caller that removes no file, and that goes on with Replace.
func Fence(ctx context.Context, b bucket.Bucket, shardNumber int) (*Chain, error) {
	for ctx.Err() == nil {
		c, err := Read(ctx, b, shardNumber)
		if err != nil {
			return nil, err
		}
		c.epoch++
		if err = c.commit(ctx, c.nextManifest(c.State)); err == nil {
			return c, nil
		} else if !errors.Is(err, ErrFenced) {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// Current reports whether no other owner has claimed the shard since.
func (c *Chain) Current(ctx context.Context) (bool, error) {
	numbers, err := c.numbers(ctx)
	return err == nil && newest(numbers) == c.number, err
}

// Publish commits a state whose files are all stored, and removes the runs of
// ids that it no longer needs. Segments wait for their readers, and for Remove.
func (c *Chain) Publish(ctx context.Context, next State) error {
	m := c.nextManifest(next)
	if err := c.commit(ctx, m); err != nil {
		return err
	}
	for _, name := range m.Removed {
		if path.Ext(name) != "."+shard.SegmentFile {
			c.Remove(ctx, name)
		}
	}
	if m.Complete {
		_ = c.sweep(ctx) // What it leaves, a later one takes.
	}
	return nil
}

// Replace commits a state that has nothing to do with the last. The files of that
// one stay until the next Claim.
func (c *Chain) Replace(ctx context.Context, next State) error {
	return c.commit(ctx, &manifest{Number: c.number + 1, Epoch: c.epoch, State: next, Complete: true, Added: next.Files})
}

func (c *Chain) commit(ctx context.Context, m *manifest) error {
	data, err := wire.EncodeManifest(manifestFormat, m)
	if err != nil {
		return err
	}
	err = c.bucket.Create(ctx, c.manifestKey(m.Number), bucket.Bytes(data))
	c.bucket.Drop(c.manifestKey(m.Number))
	if errors.Is(err, fs.ErrExist) {
		return ErrFenced
	} else if err != nil {
		return fmt.Errorf("publishing a manifest: %w", err)
	}
	// The number may have been free only because its manifest was collected.
	numbers, err := c.numbers(ctx)
	if err != nil {
		return fmt.Errorf("publishing a manifest: %w", err)
	} else if newest(numbers) != m.Number {
		return ErrFenced
	}
	c.number, c.State = m.Number, m.State
	c.collect(ctx, numbers)
	return nil
}

// Remove deletes a file that the newest manifest does not list.
func (c *Chain) Remove(ctx context.Context, name string) {
	if c.bucket.Delete(ctx, c.fileKey(name)) != nil {
		c.unremoved.Store(name, true)
	}
}

// Put implements shard.Storage. Like Open and Remove, it may run beside any method.
func (c *Chain) Put(ctx context.Context, fileType string, write func(io.Writer) error) (string, error) {
	name := fmt.Sprintf("%06d-%s.%s", c.epoch, strings.ToLower(rand.Text()[:20]), fileType)
	if err := c.bucket.Create(ctx, c.fileKey(name), write); err != nil {
		return "", fmt.Errorf("storing %s: %w", name, err)
	}
	return name, nil
}

// Open implements shard.Storage.
func (c *Chain) Open(ctx context.Context, name string) (*os.File, error) {
	return c.bucket.Open(ctx, c.fileKey(name))
}

// FileKey returns where in the bucket a file of a shard is.
func FileKey(shardNumber int, name string) string {
	return (&Chain{folder: folderOf(shardNumber)}).fileKey(name)
}

func (c *Chain) fileKey(name string) string { return path.Join(c.folder, "files", name) }

func (c *Chain) manifestKey(number int64) string {
	return fmt.Sprintf("%s/manifests/%010d.json", c.folder, number)
}

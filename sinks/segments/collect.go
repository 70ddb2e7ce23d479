package segments

import (
	"context"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/splitfold/splitfold/internal/bucket"
)

// collectedAtOnce is above one, so that a chain which has fallen behind catches up.
const collectedAtOnce = 4

// numbers returns those of the manifests that are stored, in order.
func (c *Chain) numbers(ctx context.Context) (numbers []int64, _ error) {
	names, err := c.bucket.List(ctx, path.Join(c.folder, "manifests"))
	for _, name := range names {
		if number, err := strconv.ParseInt(strings.TrimSuffix(name, ".json"), 10, 64); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func newest(numbers []int64) int64 {
	if len(numbers) == 0 {
		return 0
	}
	return numbers[len(numbers)-1]
}

// collect deletes some manifests from before the last complete one but one, which
// is kept for a reader that is on its way back.
//
// An owner that was paused for long may then find its next number free. But the newest
// manifest is never deleted, so it sees that one before it acts on what it wrote, and no
// load reads back that far.
func (c *Chain) collect(ctx context.Context, numbers []int64) {
	kept := c.number - (c.number-1)%completeEvery - completeEvery
	for _, number := range numbers[:min(len(numbers), collectedAtOnce)] {
		if number < kept {
			_ = c.bucket.Delete(ctx, c.manifestKey(number)) // The next manifest tries again.
		}
	}
}

// sweep removes the files that no manifest can come to list: those that earlier owners
// stored and the newest lacks, and those that Remove left.
func (c *Chain) sweep(ctx context.Context) error {
	names, err := c.bucket.List(ctx, path.Join(c.folder, "files"))
	if err != nil {
		return err
	}
	live := fileNames(c.State.Files)
	for _, name := range names {
		prefix, _, _ := strings.Cut(name, "-")
		epoch, err := strconv.ParseInt(prefix, 10, 64)
		if _, left := c.unremoved.Load(name); left || (err == nil && epoch < c.epoch && !live[name]) {
			if err := c.bucket.Delete(ctx, c.fileKey(name)); err != nil {
				return err
			}
			c.unremoved.Delete(name)
		}
	}
	return nil
}

// Empty removes all files of a shard that is no more, and reports whether it ever was. Its
// chain stays, and keeps its old owners fenced.
func Empty(ctx context.Context, b bucket.Bucket, shardNumber int) (existed bool, _ error) {
	c, err := Read(ctx, b, shardNumber)
	if err != nil || c.number == 0 {
		return false, err
	}
	c.epoch++
	if err := c.Replace(ctx, State{}); err != nil {
		return true, err
	}
	return true, c.sweep(ctx)
}

package embedded

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/splitfold/splitfold/internal/durable"
)

// The folders of the broker's logs, of a whole copy of them, and of one that is being made or removed.
const logsFolder, copyFolder, scratchFolder = "partitions", "partitions.backup", "partitions.scratch"

// tidy opens, compacts and closes the broker before it serves. Closing also
// rewrites its log of commits, whose torn end would hide every later commit.
func (b *Broker) tidy(open func() (*kfake.Cluster, error)) error {
	data := b.data
	logs := filepath.Join(data, logsFolder)
	if hasCopy(data) {
		if err := os.RemoveAll(logs); err != nil {
			return err
		}
		if err := rename(filepath.Join(data, copyFolder), logs); err != nil {
			return err
		}
	}
	if err := durable.MkdirAll(logs); err != nil {
		return err
	}
	return behindCopy(data, func() error {
		cluster, err := open()
		if err != nil {
			return err
		}
		defer cluster.Close()
		if !b.hasRoom(b.tableBytes(cluster)) {
			return nil
		}
		return b.compact(cluster)
	})
}

// behindCopy guards a compaction, which deletes a partition's files before it writes the
// new ones. It runs behind a copy made of hard links, which a crash leaves to be restored.
// Nothing else may write meanwhile.
func behindCopy(data string, compact func() error) error {
	logs, scratch := filepath.Join(data, logsFolder), filepath.Join(data, scratchFolder)
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	if err := linkTree(logs, scratch); err != nil {
		return err
	}
	if err := rename(scratch, filepath.Join(data, copyFolder)); err != nil {
		return err
	}
	if err := compact(); err != nil {
		return err
	}
	if err := syncFolders(logs); err != nil {
		return err
	}
	if err := rename(filepath.Join(data, copyFolder), scratch); err != nil {
		return err
	}
	return os.RemoveAll(scratch)
}

func hasCopy(data string) bool {
	_, err := os.Stat(filepath.Join(data, copyFolder))
	return err == nil
}

func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(to))
}

func linkTree(from, to string) error {
	err := filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := filepath.Join(to, path[len(from):])
		if entry.IsDir() {
			return os.Mkdir(target, 0o700)
		}
		return os.Link(path, target)
	})
	if err != nil {
		return err
	}
	return syncFolders(to)
}

func syncFolders(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return durable.Sync(path)
	})
}

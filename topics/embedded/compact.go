package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/splitfold/splitfold/topics"
)

// compactAbove is the growth below which the tables are left as they are.
const compactAbove = 64 << 20

// tables yields the folder and the size of each partition that is compacted.
func (b *Broker) tables(cluster *kfake.Cluster) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for _, t := range new(topics.NamesFor(b.prefix)).All() {
			for _, p := range cluster.PartitionInfos(t.Name) {
				if t.Compacted && !yield(filepath.Join(b.data, logsFolder, fmt.Sprint(t.Name, "-", p.Partition)), p.NumBytes) {
					return
				}
			}
		}
	}
}

func (b *Broker) tableBytes(cluster *kfake.Cluster) (bytes int64) {
	for _, size := range b.tables(cluster) {
		bytes += size
	}
	return bytes
}

// hasRoom reports whether the disk can take the tables a second time. A compaction that ran out of
// room would stop the broker, which could otherwise go on.
func (b *Broker) hasRoom(tables int64) bool {
	var disk syscall.Statfs_t
	if syscall.Statfs(b.data, &disk) == nil && float64(disk.Bavail)*float64(disk.Bsize) < 1.1*float64(tables) {
		b.log.Warn("the embedded broker has no room to compact its tables; make some, and restart", "bytes", tables)
		return false
	}
	return true
}

// forgetSnapshots removes what the library noted of the tables when it last closed. After a crash it would
// trust that, if a compaction had left files of the same sizes, and take the tables to end where they did then.
func forgetSnapshots(folders []string) error {
	for _, folder := range folders {
		if err := os.Remove(filepath.Join(folder, "snapshot.json")); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// compactIfGrown compacts the tables once they have doubled, and grown by some bytes. They
// thus stay near the size of what they hold, at a cost in proportion to what is written.
func (b *Broker) compactIfGrown(ctx context.Context, cluster *topics.Cluster, by int64) error {
	size := b.tableBytes(b.cluster)
	if size <= b.compacted+max(b.compacted, by) {
		return nil
	} else if b.compacted = size; !b.hasRoom(size) {
		return nil
	}
	folders := slices.Collect(maps.Keys(maps.Collect(b.tables(b.cluster))))
	err := b.alone(ctx, cluster, func() {
		err := behindCopy(b.data, func() error { return errors.Join(forgetSnapshots(folders), b.compact(b.cluster)) })
		if hasCopy(b.data) {
			// The next start puts the copy back, which would undo any write that was taken from now on.
			panic(fmt.Errorf("the embedded broker failed to compact its tables, and will be whole again when it is restarted: %w", err))
		} else if err != nil {
			b.log.Warn("the embedded broker could not compact its tables", "error", err)
		}
	})
	b.compacted = b.tableBytes(b.cluster)
	debug.FreeOSMemory()
	return err
}

// compact fails if the library complains, which is all that it does when it cannot write a file.
func (b *Broker) compact(cluster *kfake.Cluster) error {
	b.complaint.Store(nil)
	if cluster.Compact(); b.complaint.Load() != nil {
		return errors.New(*b.complaint.Load())
	}
	return nil
}

// alone calls work while the broker takes no request. The library holds the others back
// for as long as a hook on one of them runs, so alone sends one that nobody else does.
func (b *Broker) alone(ctx context.Context, cluster *topics.Cluster, work func()) error {
	b.cluster.ControlKey(int16(kmsg.ListPartitionReassignments), func(request kmsg.Request) (kmsg.Response, error, bool) {
		work()
		return request.ResponseKind(), nil, true
	})
	request := kmsg.NewPtrListPartitionReassignmentsRequest()
	request.TimeoutMillis = 3_600_000
	// A stop must wait for the work, or the broker would close under it.
	_, err := request.RequestWith(context.WithoutCancel(ctx), cluster.Client)
	return err
}

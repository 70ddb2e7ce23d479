package embedded

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/splitfold/splitfold/topics"
)

// compactAbove is the growth below which the tables are left as they are.
const compactAbove = 64 << 20

func (b *Broker) tableBytes() (bytes int64) {
	for _, t := range new(topics.NamesFor(b.prefix)).All() {
		for _, p := range b.cluster.PartitionInfos(t.Name) {
			if t.Compacted {
				bytes += p.NumBytes
			}
		}
	}
	return bytes
}

// compactIfGrown compacts the tables once they have doubled, and grown by some bytes. They
// thus stay near the size of what they hold, at a cost in proportion to what is written.
func (b *Broker) compactIfGrown(ctx context.Context, cluster *topics.Cluster, by int64) error {
	if b.tableBytes() <= b.compacted+max(b.compacted, by) {
		return nil
	}
	err := b.alone(ctx, cluster, func() {
		err := behindCopy(b.data, func() error { return b.compact(b.cluster) })
		if hasCopy(b.data) {
			// The next start puts the copy back, which would undo any write that was taken from now on.
			panic(fmt.Errorf("the embedded broker failed to compact its tables, and will be whole again when it is restarted: %w", err))
		} else if err != nil {
			b.log.Warn("the embedded broker could not compact its tables", "error", err)
		}
	})
	b.compacted = b.tableBytes()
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

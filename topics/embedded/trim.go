package embedded

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/splitfold/splitfold/topics"
)

const (
	trimInterval = 5 * time.Second
	// trimAbove is the size up to which a partition keeps what has been read,
	// for people who want to look at it.
	trimAbove = 16 << 20
	// keptLetters bounds the dead letters, which a broken producer can make as fast as it sends.
	keptLetters = 256 << 20
)

// Trim deletes, until ctx ends, the records that all their readers have
// committed, and dead letters that are too old or too many, and compacts the
// tables. Start-up reads every log whole, so the logs must stay short.
func (b *Broker) Trim(ctx context.Context, cluster *topics.Cluster) error {
	for topics.Pause(ctx, trimInterval) == nil {
		err := errors.Join(b.trim(ctx, cluster, trimAbove), b.expire(ctx, cluster, keptLetters), b.compactIfGrown(ctx, cluster, compactAbove))
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

func (b *Broker) trim(ctx context.Context, cluster *topics.Cluster, above int64) error {
	sinks, err := cluster.Sinks(ctx)
	if err != nil {
		return err
	}
	for _, t := range cluster.All() {
		if t.Name == cluster.Facts {
			t.Readers = sinks
		}
		for _, p := range b.cluster.PartitionInfos(t.Name) {
			if len(t.Readers) == 0 || p.NumBytes <= above {
				continue
			}
			before := p.HighWatermark
			for _, group := range t.Readers {
				committed, _, err := cluster.Progress(ctx, group)
				if err != nil {
					return err
				}
				before = min(before, committed[t.Name][p.Partition])
			}
			if err := b.deleteBefore(t.Name, p, before); err != nil {
				return err
			}
		}
	}
	return nil
}

// expire deletes by age from the topics that have no reader to wait for, and the older
// half of the dead letters once they take more than some bytes.
func (b *Broker) expire(ctx context.Context, cluster *topics.Cluster, most int64) error {
	for _, t := range cluster.All() {
		if len(t.Readers) > 0 || t.Retention == 0 {
			continue
		}
		young, err := cluster.Since(ctx, time.Now().Add(-t.Retention), t.Name)
		if err != nil {
			return err
		}
		for _, p := range b.cluster.PartitionInfos(t.Name) {
			before := young[t.Name][p.Partition]
			if half := (p.LogStartOffset + p.HighWatermark) / 2; t.Name == cluster.DeadLetters && p.NumBytes > most && half > before {
				b.log.Warn("dead letters take too much room, so the older half is deleted", "deleted", half-p.LogStartOffset, "bytes", p.NumBytes)
				before = half
			}
			if err := b.deleteBefore(t.Name, p, before); err != nil {
				return err
			}
		}
	}
	return nil
}

// deleteBefore leaves the last record, because an empty partition restarts at offset 0.
func (b *Broker) deleteBefore(topic string, p *kfake.PartitionInfo, offset int64) error {
	if offset = min(offset, p.HighWatermark-1); offset <= p.LogStartOffset {
		return nil
	}
	if err := b.cluster.DeleteRecords(topic, p.Partition, offset); err != nil {
		return fmt.Errorf("trimming %s: %w", topic, err)
	}
	return nil
}

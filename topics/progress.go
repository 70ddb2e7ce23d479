package topics

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// PollInterval is how often a wait on Kafka looks again.
const PollInterval = 10 * time.Millisecond

// Offsets holds an offset for each topic and partition.
type Offsets map[string]map[int32]int64

// Set records one offset.
func (o Offsets) Set(topic string, partition int32, offset int64) {
	if o[topic] == nil {
		o[topic] = map[int32]int64{}
	}
	o[topic][partition] = offset
}

// Behind returns the sum of the amounts by which o falls short of ends.
func (o Offsets) Behind(ends Offsets) (lag int64) {
	for topic, partitions := range ends {
		for partition, end := range partitions {
			lag += max(0, end-o[topic][partition])
		}
	}
	return lag
}

// Ends returns the next offset of each partition of some topics.
func (c *Cluster) Ends(ctx context.Context, topics ...string) (Offsets, error) {
	return list(ctx, c.Admin.ListEndOffsets, topics)
}

// Starts returns the first offset that each partition still holds.
func (c *Cluster) Starts(ctx context.Context, topics ...string) (Offsets, error) {
	return list(ctx, c.Admin.ListStartOffsets, topics)
}

// Since returns the first offset of each partition whose record is not from before
// a time, or else its end.
func (c *Cluster) Since(ctx context.Context, t time.Time, topics ...string) (Offsets, error) {
	return list(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return c.Admin.ListOffsetsAfterMilli(ctx, max(0, t.UnixMilli()), topics...)
	}, topics)
}

func list(ctx context.Context, ask func(context.Context, ...string) (kadm.ListedOffsets, error), topics []string) (Offsets, error) {
	for {
		listed, err := ask(ctx, topics...)
		if err == nil {
			err = listed.Error()
		}
		if err == nil {
			offsets := Offsets{}
			listed.Each(func(o kadm.ListedOffset) { offsets.Set(o.Topic, o.Partition, o.Offset) })
			return offsets, nil
		}
		if !kerr.IsRetriable(err) || Pause(ctx, 10*PollInterval) != nil {
			return nil, fmt.Errorf("listing the offsets of %v: %w", topics, err)
		}
	}
}

// Progress returns a group's Position in each partition that it has committed.
func (c *Cluster) Progress(ctx context.Context, group string) (committed, reached Offsets, err error) {
	committed, reached = Offsets{}, Offsets{}
	fetched, err := c.Admin.FetchOffsets(ctx, group)
	for kerr.IsRetriable(err) && Pause(ctx, 10*PollInterval) == nil { // A new cluster has no coordinator yet.
		fetched, err = c.Admin.FetchOffsets(ctx, group)
	}
	if errors.Is(err, kerr.GroupIDNotFound) {
		return committed, reached, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("reading the offsets of %s: %w", group, err)
	}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.Err != nil || o.At < 0 {
			return
		}
		committed.Set(o.Topic, o.Partition, o.At)
		number, _, _ := strings.Cut(o.Metadata, " ")
		if stated, err := strconv.ParseInt(number, 10, 64); err == nil {
			o.At = stated
		}
		reached.Set(o.Topic, o.Partition, o.At)
	})
	return committed, reached, nil
}

// Contacts returns, for each partition of a group's one topic, the Contact of the member that
// last committed. Only an owner can commit, and it does as its session begins. Unlike
// the group's own list, this also holds during a rebalance.
func (c *Cluster) Contacts(ctx context.Context, group string) (map[int]string, error) {
	fetched, err := c.Admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("finding the members of %s: %w", group, err)
	}
	contacts := map[int]string{}
	fetched.Each(func(o kadm.OffsetResponse) { _, contacts[int(o.Partition)], _ = strings.Cut(o.Metadata, " ") })
	return contacts, nil
}

// Await returns once a group has reached some offsets, in whichever processes
// its members run.
func (c *Cluster) Await(ctx context.Context, group string, ends Offsets) error {
	for delay := PollInterval; ; delay = min(delay+PollInterval/5, 10*PollInterval) {
		_, reached, err := c.Progress(ctx, group)
		if err == nil && reached.Behind(ends) == 0 {
			return nil
		}
		if err == nil {
			err = fmt.Errorf("%s is %d records behind", group, reached.Behind(ends))
		}
		if Pause(ctx, delay) != nil {
			return fmt.Errorf("%w: %w", err, context.Cause(ctx))
		}
	}
}

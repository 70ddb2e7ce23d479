package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// The kinds of Problem.
const (
	// Lost is messages that Kafka deleted before a group had read them.
	Lost = "lost"
	// Rewound is a partition that has less than a group has read of it.
	Rewound = "rewound"
	// Replaced is a topic that was deleted, and perhaps made again.
	Replaced = "replaced"
	// Repartitioned is a topic whose number of partitions has changed.
	Repartitioned = "repartitioned"
	// Unreplicated is a topic with one copy, on a cluster that could keep more.
	Unreplicated = "unreplicated"
	// Uncompacted is a table from which retention may delete the only record of a key.
	Uncompacted = "uncompacted"
)

// ProblemKinds lists the kinds of Problem.
func ProblemKinds() []string {
	return []string{Lost, Rewound, Replaced, Repartitioned, Unreplicated, Uncompacted}
}

// Problem is something about a topic that will not mend by itself.
type Problem struct {
	Kind    string `json:"kind"`
	Topic   string `json:"topic"`
	Message string `json:"message"`
}

// inspect compares our topics with what they were at the start, and returns the names of those that exist.
func (c *Cluster) inspect(ctx context.Context, s *Survey) (present []string, _ error) {
	metadata, err := c.Admin.Metadata(ctx, c.names()...)
	if err != nil {
		return nil, fmt.Errorf("listing topics: %w", err)
	}
	for _, t := range c.All() {
		detail, known := metadata.Topics[t.Name], c.Layouts[t.Name]
		note := func(kind, format string, args ...any) {
			s.Problems = append(s.Problems, Problem{kind, t.Name, t.Name + fmt.Sprintf(format, args...)})
		}
		if errors.Is(detail.Err, kerr.UnknownTopicOrPartition) {
			note(Replaced, " has been deleted; stop every process, and restore a backup")
			continue
		}
		present = append(present, t.Name)
		switch now := len(detail.Partitions); {
		case detail.Err != nil:
		case detail.ID.String() != known.ID:
			note(Replaced, " has been deleted and made again; stop every process, and restore a backup")
		case now != known.Partitions && t.Access == Writable:
			note(Repartitioned, " has gone from %d to %d partitions, which are all read; give the three inputs the same number, and restart the processes", known.Partitions, now)
		case now != known.Partitions:
			note(Repartitioned, " has %d partitions, and only its first %d are used; adding partitions adds no shards", now, known.Partitions)
		}
		if single(detail) && len(metadata.Brokers) > 1 && c.settings.Replicas != 1 {
			note(Unreplicated, " has partitions with one copy, on a cluster of %d brokers; add replicas with Kafka's own tools", len(metadata.Brokers))
		}
	}
	c.inspectTables(ctx, s)
	return present, nil
}

// inspectTables looks for the one loss that no offset would show.
func (c *Cluster) inspectTables(ctx context.Context, s *Survey) {
	tables := slices.DeleteFunc(c.names(), func(name string) bool { return !c.topic(name).Compacted })
	described, _ := c.Admin.DescribeTopicConfigs(ctx, tables...) // A login need not be allowed to.
	for _, table := range described {
		if policy := setting(table, "cleanup.policy"); strings.Contains(policy, "delete") {
			s.Problems = append(s.Problems, Problem{Uncompacted, table.Name, fmt.Sprintf(
				"%s has cleanup.policy=%s, so retention can delete state; set it to compact", table.Name, policy)})
		}
	}
}

func setting(resource kadm.ResourceConfig, key string) string {
	for _, config := range resource.Configs {
		if config.Key == key {
			return config.MaybeValue()
		}
	}
	return ""
}

func single(detail kadm.TopicDetail) bool {
	return slices.ContainsFunc(detail.Partitions.Sorted(), func(p kadm.PartitionDetail) bool { return len(p.Replicas) == 1 })
}

// audit notes the partitions in which a group's position lies outside the log.
func (c *Cluster) audit(s *Survey, r Reader, committed Offsets) {
	for _, topic := range r.Topics {
		var lost, rewound int64
		for partition, offset := range committed[topic] {
			if end, ok := s.Ends[topic][partition]; ok {
				lost, rewound = lost+max(0, s.Starts[topic][partition]-offset), rewound+max(0, offset-end)
			}
		}
		if lost > 0 && c.topic(topic).Precious {
			s.Problems = append(s.Problems, Problem{Lost, topic, fmt.Sprintf(
				"Kafka has deleted %d messages of %s that %s had not read; %s", lost, topic, r.Group, lossAdvice)})
		}
		if rewound > 0 {
			s.Problems = append(s.Problems, Problem{Rewound, topic, fmt.Sprintf(
				"%s lacks %d messages that %s has read, so Kafka has lost writes; stop every process, and restore a backup", topic, rewound, r.Group)})
		}
	}
}

// Confine keeps to the partitions that an installation of some shards was made with.
// Units and keys are placed by that number, so partitions that somebody has added must stay empty.
// rollups has a number of its own, because a reshard leaves it to its readers as it is.
func (c *Cluster) Confine(ctx context.Context, shards, rollups int) error {
	for _, t := range c.All() {
		layout, own := c.Layouts[t.Name], shards
		if t.Single {
			own = 1
		} else if t.Name == c.Rollups {
			own = rollups
		}
		if t.Access == Writable || layout.Partitions == own || (t.Access == Readable && layout.Partitions < own) {
			continue
		}
		unfit := fmt.Errorf("%s has %d partitions, but the bucket belongs to topics with %d", t.Name, layout.Partitions, own)
		if layout.Partitions < own {
			return unfit
		}
		ends, err := c.Ends(ctx, t.Name)
		if err != nil {
			return err
		}
		for partition, end := range ends[t.Name] {
			if int(partition) >= own && end > 0 && t.Access == Internal {
				return fmt.Errorf("%w, and the others are not empty", unfit)
			}
		}
		c.Layouts[t.Name] = Layout{ID: layout.ID, Partitions: own}
	}
	c.Shards = shards
	return nil
}

// uses reports whether a partition is not one that somebody has added to a topic of our own.
func (c *Cluster) uses(topic string, partition int32) bool {
	layout, ours := c.Layouts[topic]
	return !ours || int(partition) < layout.Partitions || slices.Contains(c.Inputs(), topic)
}

// used leaves out the partitions that are not used.
func (c *Cluster) used(claims map[string][]int32) map[string][]int32 {
	kept := map[string][]int32{}
	for topic, partitions := range claims {
		for _, partition := range partitions {
			if c.uses(topic, partition) {
				kept[topic] = append(kept[topic], partition)
			}
		}
	}
	return kept
}

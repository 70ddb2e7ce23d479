// Package topics is Splitfold's view of Kafka: each topic's name, key and
// retention, the clients' settings, producing, and membership of a group.
package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/splitfold/splitfold/schemas"
)

// DefaultPrefix starts the name of every topic and group.
const DefaultPrefix = "splitfold"

// Names holds the names of one installation's topics and groups.
type Names struct {
	// Public inputs. Any key and partition will do.
	Events, Exposures, Profiles string
	// Public outputs, keyed by window and group, and by source position.
	Rollups, DeadLetters string
	// Batches and Facts have no keys; the partition is the shard.
	Batches, Facts string
	// Partials and GatherTable are partitioned by window.
	Partials, GatherTable string
	// Revisions and DefinitionsTable are keyed by revision number.
	Revisions, DefinitionsTable string
	// Proposals and AssignmentsTable are partitioned by unit. The table is keyed
	// by unit and experiment.
	Proposals, AssignmentsTable string
	// Links is the id conversion table, keyed by the hash of an outside id.
	Links string
	// Replays says which dead letters were replayed, and as what.
	Replays string

	// Consumer groups.
	Intake, Fold, Gather, Definitions, Assignments, Parquet, Postgres string
	// Offline is the group whose one member may back up, restore or reshard.
	Offline string
}

// NamesFor returns the names that start with a prefix.
func NamesFor(prefix string) Names {
	p := prefix + "."
	return Names{
		Events: p + "events", Exposures: p + "exposures", Profiles: p + "profiles",
		Rollups: p + "rollups", DeadLetters: p + "dead-letters", Replays: p + "replays",
		Batches: p + "batches", Facts: p + "facts", Partials: p + "partials", GatherTable: p + "gather-table",
		Revisions: p + "revisions", DefinitionsTable: p + "definitions-table",
		Proposals: p + "proposals", AssignmentsTable: p + "assignments-table", Assignments: p + "assignments",
		Links:  p + "links",
		Intake: p + "intake", Fold: p + "fold", Gather: p + "gather", Definitions: p + "definitions", Parquet: p + "parquet",
		Postgres: p + "postgres", Offline: p + "offline",
	}
}

// Input returns the public topic of a kind of record.
func (n *Names) Input(kind schemas.Kind) string { return n.Inputs()[kind] }

// Inputs returns the public topics, by kind of record.
func (n *Names) Inputs() []string { return []string{n.Events, n.Exposures, n.Profiles} }

// Access is what clients other than Splitfold may do with a topic.
type Access uint8

// The kinds of access.
const (
	Internal Access = iota
	Readable
	Writable
)

// Topic declares one topic.
type Topic struct {
	Name   string
	Access Access
	// Single gives it one partition, and not one for each shard.
	Single bool
	// Compacted keeps the last record of each key for good.
	Compacted bool
	// Retention is how long other records stay, and RetentionBytes how much
	// of them in each partition. Zero is no limit.
	Retention      time.Duration
	RetentionBytes int64
	// Readers are the groups of ours that must read a record before it may go.
	// Cluster.Sinks may add one to those of facts.
	Readers []string
	// Precious says that what is deleted unread is lost, and Perishable that nobody
	// misses it. The readers of other topics have another source.
	Precious, Perishable bool
}

// MaxMessageBytes is the limit of every topic.
const MaxMessageBytes = 8 << 20

// All declares every topic.
func (n *Names) All() []Topic {
	const week, inputBytes = 7 * 24 * time.Hour, 16 << 30
	return []Topic{
		// Kafka ages a record by the time that its producer gave it, so it
		// would delete replayed history unread. The inputs go by size instead.
		{Name: n.Events, Access: Writable, RetentionBytes: inputBytes, Readers: []string{n.Intake}, Precious: true},
		{Name: n.Exposures, Access: Writable, RetentionBytes: inputBytes, Readers: []string{n.Intake}, Precious: true},
		{Name: n.Profiles, Access: Writable, RetentionBytes: inputBytes, Readers: []string{n.Intake}, Precious: true},
		{Name: n.Rollups, Access: Readable, Compacted: true},
		{Name: n.DeadLetters, Access: Readable, Single: true, Retention: 4 * week},
		{Name: n.Replays, Single: true, Retention: 8 * week},
		{Name: n.Batches, Retention: week, Readers: []string{n.Fold}, Precious: true},
		{Name: n.Facts, Retention: week, Readers: []string{n.Parquet}},
		{Name: n.Partials, Retention: week, Readers: []string{n.Gather}, Precious: true},
		{Name: n.GatherTable, Compacted: true},
		{Name: n.Revisions, Single: true, Retention: week, Readers: []string{n.Definitions}, Perishable: true},
		{Name: n.DefinitionsTable, Single: true, Compacted: true},
		{Name: n.Proposals, Retention: week, Readers: []string{n.Assignments}, Perishable: true},
		{Name: n.AssignmentsTable, Compacted: true},
		{Name: n.Links, Single: true, Compacted: true},
	}
}

// topic returns the declaration of a topic, which is empty for somebody else's.
func (n *Names) topic(name string) Topic {
	for _, t := range n.All() {
		if t.Name == name {
			return t
		}
	}
	return Topic{}
}

func (n *Names) names() (names []string) {
	for _, t := range n.All() {
		names = append(names, t.Name)
	}
	return names
}

func (t *Topic) configs(embedded bool, replicas int) map[string]*string {
	configs := map[string]*string{
		"cleanup.policy":      new("delete"),
		"retention.ms":        new("-1"),
		"max.message.bytes":   new(strconv.Itoa(MaxMessageBytes)),
		"min.insync.replicas": new(strconv.Itoa(inSync(replicas))),
	}
	if t.Compacted {
		configs["cleanup.policy"], configs["delete.retention.ms"] = new("compact"), new("3600000")
	}
	switch {
	case embedded:
		// That broker trims by what was read, in small steps, and never by age.
		configs["segment.bytes"] = new(strconv.Itoa(16 << 20))
	case t.Retention > 0:
		configs["retention.ms"] = new(strconv.FormatInt(t.Retention.Milliseconds(), 10))
	case t.RetentionBytes > 0:
		configs["retention.bytes"] = new(strconv.FormatInt(t.RetentionBytes, 10))
	}
	return configs
}

// Layout is what Kafka says of a topic.
type Layout struct {
	ID         string
	Partitions int
}

// CreateTopics creates the topics that are missing. shards applies only to a
// new installation: after that, the partitions of batches are the shards.
func (c *Cluster) CreateTopics(ctx context.Context, shards int) error {
	replicas, err := c.replicas(ctx)
	if err != nil {
		return err
	}
	for {
		missing, err := c.readLayouts(ctx)
		if err != nil {
			return err
		}
		// Goka needs the inputs of one group to agree.
		first := ""
		for _, input := range c.Inputs() {
			if partitions := c.Layouts[input].Partitions; partitions > 0 && first == "" {
				first = input
			} else if partitions > 0 && partitions != c.Layouts[first].Partitions {
				return fmt.Errorf("%s has %d partitions and %s has %d; add partitions to the one with fewer, until they agree",
					first, c.Layouts[first].Partitions, input, partitions)
			}
		}
		if len(missing) == 0 {
			return nil
		}
		if c.Shards > 0 {
			shards = c.Shards
		}
		for _, t := range missing {
			partitions := shards
			if t.Single {
				partitions = 1
			} else if t.Access == Writable {
				partitions = cmp.Or(c.Layouts[first].Partitions, shards)
			}
			_, err := c.Admin.CreateTopic(ctx, int32(partitions), int16(replicas), t.configs(c.settings.Embedded, replicas), t.Name)
			if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
				return fmt.Errorf("creating topic %s with %d replicas (see --replicas): %w", t.Name, replicas, err)
			}
		}
		if err := Pause(ctx, PollInterval); err != nil {
			return err
		}
	}
}

// readLayouts fills Layouts and Shards, and returns the topics that do not exist.
func (c *Cluster) readLayouts(ctx context.Context) (missing []Topic, err error) {
	c.Client.ForceMetadataRefresh()
	details, err := c.Admin.ListTopics(ctx, c.names()...)
	if err != nil {
		return nil, fmt.Errorf("listing topics: %w", err)
	}
	c.Layouts = map[string]Layout{}
	for _, t := range c.All() {
		if detail := details[t.Name]; detail.Err != nil && !kerr.IsRetriable(detail.Err) {
			return nil, fmt.Errorf("describing topic %s: %w", t.Name, detail.Err)
		} else if len(detail.Partitions) == 0 {
			missing = append(missing, t)
		} else {
			c.Layouts[t.Name] = Layout{ID: detail.ID.String(), Partitions: len(detail.Partitions)}
		}
	}
	c.Shards = c.Layouts[c.Batches].Partitions
	return missing, nil
}

package topics

import (
	"slices"
	"time"
)

// Observer hears what this process does in its groups. It is called concurrently, and must not block.
type Observer interface {
	// Joined says that a group has given the process its partitions, which may be none.
	Joined(group string)
	// Waited says how long the first message of a run was in Kafka, if a processor wrote it.
	Waited(group string, wait time.Duration)
	// Filed says that intake or a source has sent rows to the shards.
	Filed(rows int)
	// Skipped says that a group has gone on past a gap, and has left a dead letter of it.
	Skipped(Gap)
}

func (m *member) observe(run *Run) {
	if c := m.cluster; c.Observer != nil && slices.Contains([]string{c.Batches, c.Facts, c.Partials, c.Proposals}, run.Topic) {
		c.Observer.Waited(m.group, max(0, time.Since(run.Records[0].Timestamp)))
	}
}

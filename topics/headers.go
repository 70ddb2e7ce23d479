package topics

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/schemas"
)

// Headers of the records on batches and facts.
const (
	// ControlHeader marks a record without rows. On batches its value is a
	// schemas.Control. On facts it asks the sinks to publish what they hold.
	ControlHeader = "control"
	// BacklogHeader marks a batch that intake sent while it was behind.
	BacklogHeader = "backlog"
	// SpansHeader holds the schemas.Spans of a record of facts.
	SpansHeader = "spans"
	// WithoutHeader lists the rows of a record of facts that do not count, if any.
	WithoutHeader = "without"
)

// Flag returns the headers of a record that has only this flag.
func Flag(header string) []kgo.RecordHeader {
	return []kgo.RecordHeader{{Key: header, Value: []byte{1}}}
}

// Controls returns a control record for every partition of batches or facts.
func (c *Cluster) Controls(topic string, control schemas.Control) []*kgo.Record {
	records, first := make([]*kgo.Record, c.Shards), c.Control(topic, 0, control)
	for shard := range records {
		records[shard] = new(*first)
		records[shard].Partition = int32(shard)
	}
	return records
}

// Control returns a control record for one partition.
func (c *Cluster) Control(topic string, shard int, control schemas.Control) *kgo.Record {
	control.Format = schemas.ControlFormat
	value, _ := json.Marshal(control) // It holds nothing that JSON cannot.
	return &kgo.Record{Topic: topic, Partition: int32(shard), Value: value, Headers: Flag(ControlHeader)}
}

// DeadLetter returns the record that carries a dead letter.
func (c *Cluster) DeadLetter(letter schemas.DeadLetter) *kgo.Record {
	if letter.Source.Request == "" && letter.Source.Input == 0 {
		letter.Source.TopicID = c.Layouts[letter.Source.Topic].ID
	}
	key := []byte(letter.Source.Key())
	value, _ := json.Marshal(letter) // It holds nothing that JSON cannot.
	return &kgo.Record{Topic: c.DeadLetters, Partition: c.PartitionOf(c.DeadLetters, key), Key: key, Value: value}
}

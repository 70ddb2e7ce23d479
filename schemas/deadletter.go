package schemas

import (
	"fmt"
	"time"
	"unicode/utf8"
)

// MaxOriginalBytes is how much of a bad record its dead letter keeps.
const MaxOriginalBytes = 1 << 20

// DeadLetter is the value of a record on the dead-letters topic.
type DeadLetter struct {
	Format int       `json:"format"`
	Reason string    `json:"reason"`
	Time   time.Time `json:"time"`
	// Sent is the time that the record takes if it has none.
	Sent   time.Time `json:"sent,omitzero"`
	Source Source    `json:"source"`
	// Original holds the record if it is UTF-8, and OriginalBase64 if not.
	Original       *string `json:"original,omitempty"`
	OriginalBase64 []byte  `json:"original_base64,omitempty"`
	Truncated      bool    `json:"truncated,omitempty"`
	// MessageKey and Headers are those of a source's message.
	MessageKey []byte            `json:"key_base64,omitempty"`
	Headers    map[string][]byte `json:"headers_base64,omitempty"`
}

// Bytes returns the original, however it is held.
func (l *DeadLetter) Bytes() []byte {
	if l.Original != nil {
		return []byte(*l.Original)
	}
	return l.OriginalBase64
}

// Source is where a bad record came from: a Kafka position, or an HTTP request.
type Source struct {
	// Name and Input are set if a KafkaSource read the topic.
	Name  string `json:"name,omitempty"`
	Input int32  `json:"input,omitempty"`
	Topic string `json:"topic"`
	// Partition and Offset are -1 for a record that a route turned away.
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Request   string `json:"request,omitempty"`
	// TopicID is Kafka's id of one of our topics. A restore may bring another of the same name, or read this one again.
	TopicID string `json:"topic_id,omitempty"`
	// Index is the record's place in its message or body, from 0.
	Index int `json:"index"`
}

// Key is the same for every delivery of one dead letter, and for no other.
func (s Source) Key() string {
	if s.Input != 0 {
		s.Topic = fmt.Sprintf("%s#%d", s.Topic, s.Input)
	} else if s.TopicID != "" {
		s.Topic = fmt.Sprintf("%s@%s", s.Topic, s.TopicID)
	}
	if s.Request != "" {
		return fmt.Sprintf("%s/%s/%d", s.Topic, s.Request, s.Index)
	}
	return fmt.Sprintf("%s/%d/%d/%d", s.Topic, s.Partition, s.Offset, s.Index)
}

// DeadLetter describes the reader's current, bad record.
func (r *Reader) DeadLetter(source Source) DeadLetter {
	source.Index = r.Index
	letter := DeadLetter{
		Format: 1, Reason: r.Err.Error(), Time: time.UnixMicro(r.clock.Now).UTC(), Source: source,
		Truncated: len(r.Raw) > MaxOriginalBytes,
	}
	if r.clock.Sent >= 0 && r.clock.Sent <= r.clock.Now+MaxAhead.Microseconds() {
		letter.Sent = time.UnixMicro(r.clock.Sent).UTC()
	}
	if raw := r.Raw[:min(len(r.Raw), MaxOriginalBytes)]; utf8.Valid(raw) {
		letter.Original = new(string(raw))
	} else {
		letter.OriginalBase64 = raw
	}
	return letter
}

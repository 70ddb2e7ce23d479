package pipeline

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// messageBytes is the size at which records go on in another Kafka message.
const messageBytes = 256 << 10

// messageOverhead is about what a message that waits for Kafka takes beside its value.
const messageOverhead = 512

// Receipt says what became of the records of one body.
type Receipt struct {
	Accepted int        `json:"accepted"`
	Rejected []Rejected `json:"rejected"`
}

// Rejected is a bad record. It is also sent to the dead letters.
type Rejected struct {
	Index  int    `json:"index"`
	Reason string `json:"reason"`
}

// ErrUnreadable reports a body of which nothing was taken.
var ErrUnreadable = errors.New("the body cannot be read")

// Ingest validates the records of a body, and returns once Kafka has them. A
// unit's records share a partition, so they stay in the order acknowledged.
// It keeps nothing of the body.
// If admit is set and refuses a record, nothing of the body is taken.
func (p *Pipeline) Ingest(ctx context.Context, kind schemas.Kind, body []byte, admit func(*schemas.Record) error) (*Receipt, error) {
	d := p.newDelivery(admit)
	var reader schemas.Reader
	readable := false
	for reader.Reset(kind, body, d.clock()); reader.Next(); {
		if errors.Is(reader.Err, jsonscan.ErrTooDeep) || errors.Is(reader.Err, schemas.ErrTooManyRejected) {
			return nil, fmt.Errorf("%w: %w", ErrUnreadable, reader.Err)
		}
		readable = readable || reader.Err == nil || reader.Readable()
		if err := d.take(kind, &reader); err != nil {
			return nil, err
		}
	}
	if !readable && len(d.receipt.Rejected) > 0 {
		return nil, fmt.Errorf("%w: %s", ErrUnreadable, d.receipt.Rejected[0].Reason)
	}
	return p.deliver(ctx, &d)
}

// Redeliver is Ingest for the records that dead letters were mended into.
func (p *Pipeline) Redeliver(ctx context.Context, kind schemas.Kind, lines []byte) error {
	_, err := p.Ingest(ctx, kind, lines, nil)
	return err
}

// delivery packs the records of one request into Kafka messages.
type delivery struct {
	cluster *topics.Cluster
	now     time.Time
	admit   func(*schemas.Record) error
	receipt *Receipt
	request string
	// open holds the last message of each partition, by kind of record.
	open    [schemas.Profile + 1][]*kgo.Record
	records []*kgo.Record
}

func (p *Pipeline) newDelivery(admit func(*schemas.Record) error) delivery {
	return delivery{cluster: p.Cluster, now: time.Now(), admit: admit, receipt: &Receipt{Rejected: []Rejected{}}}
}

func (d *delivery) clock() schemas.Clock {
	return schemas.Clock{Sent: d.now.UnixMicro(), Now: d.now.UnixMicro()}
}

// judge reports whether a reader's current record is accepted. A bad one becomes
// a dead letter of the topic that it was meant for.
func (d *delivery) judge(topic string, reader *schemas.Reader) (bool, error) {
	if d.admit != nil { // A bad record too, since it could be replayed.
		if err := d.admit(&reader.Record); err != nil {
			return false, fmt.Errorf("record %d: %w", reader.Index, err)
		}
	}
	if reader.Err != nil {
		if d.request == "" {
			d.request = rand.Text()
		}
		d.receipt.Rejected = append(d.receipt.Rejected, Rejected{Index: reader.Index, Reason: reader.Err.Error()})
		d.records = append(d.records, d.cluster.DeadLetter(reader.DeadLetter(schemas.Source{Topic: topic, Partition: -1, Offset: -1, Request: d.request})))
		return false, nil
	}
	d.receipt.Accepted++
	return true, nil
}

// take adds a reader's current record, or its dead letter.
func (d *delivery) take(kind schemas.Kind, reader *schemas.Reader) error {
	topic := d.cluster.Input(kind)
	if accepted, err := d.judge(topic, reader); !accepted {
		return err
	}
	if d.open[kind] == nil {
		d.open[kind] = make([]*kgo.Record, d.cluster.Layouts[topic].Partitions)
	}
	open := d.open[kind]
	partition := schemas.ShardOf(reader.Record.Unit(), len(open))
	if open[partition] == nil || len(open[partition].Value) >= messageBytes {
		message := messages.Get().(*kgo.Record)
		message.Topic, message.Partition, message.Timestamp = topic, int32(partition), d.now
		open[partition], d.records = message, append(d.records, message)
	}
	open[partition].Value = append(append(open[partition].Value, reader.Raw...), '\n')
	return nil
}

// messages holds empty Kafka messages with room in their values. Making those
// anew for each request kept the collector busier than parsing does.
var messages = sync.Pool{New: func() any { return new(kgo.Record) }}

// deliver sends a delivery's messages. After an error the producer may still hold them.
func (p *Pipeline) deliver(ctx context.Context, d *delivery) (*Receipt, error) {
	size := 0
	for _, r := range d.records {
		size += len(r.Value) + messageOverhead
	}
	if err := budget.Charge(ctx, int64(size)); err != nil {
		return nil, err
	}
	if err := p.send(ctx, d.records); err != nil {
		return nil, err
	}
	for _, message := range d.records {
		*message = kgo.Record{Value: message.Value[:0]}
		messages.Put(message)
	}
	return d.receipt, nil
}

// send withdraws what it can of records that Kafka did not take in time. Their
// sender is told to send them again, and those without ids would count twice.
func (p *Pipeline) send(ctx context.Context, records []*kgo.Record) error {
	offered, withdraw := context.WithCancel(context.WithoutCancel(ctx))
	for _, r := range records {
		r.Context = offered
	}
	defer func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			withdraw()
		}
	}()
	return p.Cluster.Send(ctx, records...)
}

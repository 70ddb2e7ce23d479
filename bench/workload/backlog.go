package workload

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
)

// eventSpacing is the event time between the events of a backlog: 5,000 a second.
const eventSpacing = 200 * time.Microsecond

// Producer sends records without keys, one event to a record, with LZ4.
type Producer struct {
	*kgo.Client
	server  *harness.Server
	records int64
	failure atomic.Pointer[error]
}

// NewProducer returns a producer to a server's input topics.
func NewProducer(server *harness.Server) (*Producer, error) {
	client, err := server.KafkaClient(kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.MaxBufferedRecords(100_000))
	return &Producer{Client: client, server: server}, err
}

// Emit sends a record, and does not wait for Kafka.
func (p *Producer) Emit(kind schemas.Kind, record []byte) {
	p.records++
	p.Produce(context.Background(), &kgo.Record{Topic: p.server.Topics.Input(kind), Value: record}, func(_ *kgo.Record, err error) {
		if err != nil {
			p.failure.Store(&err)
		}
	})
}

// Finish waits for Kafka, and closes the producer.
func (p *Producer) Finish(ctx context.Context) error {
	defer p.Close()
	if err := p.Flush(ctx); err != nil || p.failure.Load() == nil {
		return err
	}
	return *p.failure.Load()
}

// Fill creates the topics and the definitions, and writes a backlog while no
// processor runs.
func (s *Shop) Fill(ctx context.Context, server *harness.Server, events int64) (records int64, err error) {
	p, err := Prepare(ctx, server, Definitions)
	if err != nil {
		return 0, err
	}
	s.Backlog(ctx, events, p.Emit)
	return p.records, p.Finish(ctx)
}

// Prepare creates a server's topics and definitions, leaves it stopped, and
// returns a producer to it.
func Prepare(ctx context.Context, server *harness.Server, definitions string) (*Producer, error) {
	server.Flags = []string{"--roles", "api"}
	if err := server.Start(ctx); err != nil {
		return nil, err
	}
	_, err := server.API.Apply(ctx, []byte(definitions), false)
	if err := errors.Join(err, server.Stop(ctx)); err != nil {
		return nil, err
	}
	server.Flags = nil
	return NewProducer(server)
}

// Backlog emits the records of a number of events, the last of which is now.
func (s *Shop) Backlog(ctx context.Context, events int64, emit func(kind schemas.Kind, record []byte)) {
	at := time.Now().Add(-time.Duration(events) * eventSpacing)
	for ; s.Events < events && ctx.Err() == nil; at = at.Add(eventSpacing) {
		s.Next(at, emit)
	}
}

// CheckStored fails unless a server's shards hold each record exactly once.
func (s *Shop) CheckStored(ctx context.Context, server *harness.Server) error {
	status, err := server.API.Status(ctx)
	if err != nil {
		return err
	}
	if stored := status.Stored; stored == nil || stored.Events != s.Events || stored.Exposures != s.Exposures {
		return fmt.Errorf("the shards hold %+v, not %d events and %d exposures", stored, s.Events, s.Exposures)
	}
	return nil
}

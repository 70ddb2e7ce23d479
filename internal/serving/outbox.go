package serving

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/topics"
)

const (
	// OutboxBytes is the memory that a server gives to exposures that wait for Kafka.
	OutboxBytes = 256 << 20
	// recordOverhead is about what a waiting record takes beside its value.
	recordOverhead = 320
	// lastFlush is how long a stop waits for Kafka.
	lastFlush = 3 * time.Second
)

var errOutboxFull = errors.New("the exposures that wait for Kafka fill their buffer")

// Outbox delivers exposures. A unit is served its variant even while Kafka is
// away, and nobody else can send that exposure again. So these records wait for
// as long as it takes, in a producer of their own, where they hold up nothing
// else. It is safe for concurrent use.
type Outbox struct {
	client *kgo.Client
	log    *slog.Logger
	limit  int

	mu   sync.Mutex
	used int
	// waiting counts the undelivered records by the hash of their value.
	waiting map[uint64]int
	// lost counts the records that were dropped since the last report.
	lost int
	// dropped counts all of them.
	dropped int64
}

// NewOutbox returns an outbox of at most limit bytes, which the caller closes.
func NewOutbox(cluster *topics.Cluster, log *slog.Logger, limit int) (*Outbox, error) {
	client, err := cluster.NewClient(
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.UnknownTopicRetries(-1), kgo.MaxBufferedRecords(limit/recordOverhead+1),
	)
	return &Outbox{client: client, log: log, limit: limit, waiting: map[uint64]int{}}, err
}

// Send returns once Kafka has the records. The end of ctx ends only the wait.
func (o *Outbox) Send(ctx context.Context, records ...*kgo.Record) (err error) {
	results := make(chan error, len(records))
	for _, r := range records {
		hash, size := xxh3.Hash(r.Value), cap(r.Value)+recordOverhead
		if !o.admit(hash, size) {
			results <- errOutboxFull
			continue
		}
		o.client.Produce(context.WithoutCancel(ctx), r, func(_ *kgo.Record, err error) {
			o.settle(hash, size, err)
			results <- err
		})
	}
	for range records {
		select {
		case result := <-results:
			err = errors.Join(err, result)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return err
}

// admit keeps the second half of the room for records that repeat none that
// waits: results need only a unit's first exposure.
func (o *Outbox) admit(hash uint64, size int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.used+size > o.limit || (o.used+size > o.limit/2 && o.waiting[hash] > 0) {
		o.lose(errOutboxFull)
		return false
	}
	o.used += size
	o.waiting[hash]++
	return true
}

func (o *Outbox) settle(hash uint64, size int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.used -= size
	if o.waiting[hash]--; o.waiting[hash] == 0 {
		delete(o.waiting, hash)
	}
	if err != nil {
		o.lose(err)
	} else if o.used <= o.limit/4 {
		o.report()
	}
}

// State returns the bytes that wait, and the number of records that were ever dropped.
func (o *Outbox) State() (waiting int, dropped int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.used, o.dropped
}

func (o *Outbox) lose(cause error) {
	o.dropped++
	if o.lost++; o.lost == 1 {
		o.log.Error("dropping exposures", "error", cause)
	}
}

func (o *Outbox) report() {
	if o.lost > 0 {
		o.log.Error("exposures were dropped", "calls", o.lost)
		o.lost = 0
	}
}

// Close delivers what it can in a short time, and logs how much it could not.
func (o *Outbox) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), lastFlush)
	defer cancel()
	_ = o.client.Flush(ctx) // What is left fails, and is counted.
	o.client.Close()
	_ = o.client.Flush(context.Background()) // It waits for those failures.
	o.mu.Lock()
	defer o.mu.Unlock()
	o.report()
}

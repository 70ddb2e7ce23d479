package topics

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Settings say how to reach Kafka. Both client libraries are set up from them.
type Settings struct {
	Brokers []string
	Prefix  string
	Login   Login
	// Replicas is the number of copies of a new topic. Zero suits it to the cluster.
	Replicas int
	// Instance names this process in its groups. It must survive a restart,
	// which then need not wait for the dead member to time out.
	Instance string
	// Name is how surveys show this process, if not as Instance.
	Name string
	// Contact is how other processes call this one. It goes with each commit.
	Contact string
	// SessionTimeout is DefaultSessionTimeout if it is zero.
	SessionTimeout time.Duration
	// Embedded says that the broker is the one in this process.
	Embedded bool
}

// Cluster is a connection to Kafka. It is safe for concurrent use once
// CreateTopics has returned.
type Cluster struct {
	Names
	// Shards and Layouts are set by CreateTopics.
	Shards  int
	Layouts map[string]Layout
	// Origin is 0 until the installation is restored or resharded. Its offsets then
	// start again, so those that others keep, in tokens and versions, count from here.
	Origin int64
	// HasPostgres says that this process knows of that sink.
	HasPostgres bool
	// AcceptLoss lets groups go on past a Gap. Observer may be nil.
	AcceptLoss bool
	Observer   Observer

	Client *kgo.Client
	Admin  *kadm.Client

	// packed produces batches and facts, which come compressed, and verdicts, whose
	// batches are too small to repay it.
	packed   *kgo.Client
	settings Settings
}

// deliveryTimeout is how long a record waits for a broker before it fails.
const deliveryTimeout = 30 * time.Second

// fullBufferWait is how long a record whose sender has gone waits to be queued.
const fullBufferWait = 250 * time.Millisecond

// Connect returns a cluster. It does not wait for a broker.
func Connect(settings Settings) (*Cluster, error) {
	c := &Cluster{Names: NamesFor(settings.Prefix), settings: settings}
	var err error
	if c.Client, err = c.newProducer(kgo.SnappyCompression()); err != nil {
		return nil, fmt.Errorf("setting up the Kafka client: %w", err)
	}
	c.packed, _ = c.newProducer(kgo.NoCompression()) // The same settings have just passed.
	c.Admin = kadm.NewClient(c.Client)
	return c, nil
}

func (c *Cluster) newProducer(compression kgo.CompressionCodec) (*kgo.Client, error) {
	return c.NewClient(
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(compression),
		kgo.ProducerBatchMaxBytesFn(c.batchLimit),
		kgo.MaxBufferedRecords(1<<20),
		kgo.MaxBufferedBytes(256<<20),
		kgo.RecordDeliveryTimeout(deliveryTimeout),
	)
}

// batchLimit keeps to Kafka's default limit on the public inputs, which others
// may have created. Our messages there are smaller than that.
func (c *Cluster) batchLimit(topic string) int32 {
	if topic == c.Events || topic == c.Exposures || topic == c.Profiles {
		return 1_000_000
	}
	return MaxMessageBytes
}

// Process returns the name by which surveys show this process.
func (c *Cluster) Process() string { return cmp.Or(c.settings.Name, c.settings.Instance) }

// Close ends the connection.
func (c *Cluster) Close() {
	c.Client.Close()
	c.packed.Close()
}

// NewClient returns another client of the cluster, which the caller closes.
func (c *Cluster) NewClient(options ...kgo.Opt) (*kgo.Client, error) {
	base := []kgo.Opt{
		kgo.SeedBrokers(c.settings.Brokers...),
		kgo.ClientID(c.Process()),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(time.Second, 25*time.Millisecond<<min(tries, 6)) }),
	}
	login, err := c.settings.Login.Options()
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(slices.Concat(base, login, options)...)
}

// NewTableConsumer returns the consumer with which Goka reads tables.
func (c *Cluster) NewTableConsumer() (sarama.Consumer, error) {
	config := sarama.NewConfig()
	config.Version = sarama.V3_3_0_0
	config.ClientID = c.Process()
	config.Metadata.Full, config.Metadata.AllowAutoTopicCreation = false, false
	config.Consumer.Return.Errors = true
	config.Consumer.MaxWaitTime = 250 * time.Millisecond
	config.Consumer.Retry.Backoff = 250 * time.Millisecond
	if err := c.settings.Login.configure(config); err != nil {
		return nil, err
	}
	return sarama.NewConsumer(c.settings.Brokers, config)
}

// PartitionOf returns the partition of a key, as Goka chooses it.
func (c *Cluster) PartitionOf(topic string, key []byte) int32 {
	hash := fnv.New32a()
	_, _ = hash.Write(key) // A hash never fails.
	sum := int64(int32(hash.Sum32()))
	return int32(max(sum, -sum) % int64(c.Layouts[topic].Partitions))
}

// Send writes records, each to the partition that it names, and returns once
// Kafka has them all. After an error any of them may be there, or arrive later.
// A caller that must leave no gap sends one record to a partition at a time.
// The end of ctx ends only the wait. The end of a record's own Context withdraws
// it if it has not left yet, and fails the other records of its partition too.
func (c *Cluster) Send(ctx context.Context, records ...*kgo.Record) error {
	if len(records) == 0 {
		return nil
	}
	var (
		mu      sync.Mutex
		pending = len(records)
		first   error
		done    = make(chan struct{})
	)
	promise := func(r *kgo.Record, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil && first == nil {
			first = fmt.Errorf("writing to %s: %w", r.Topic, err)
		}
		if pending--; pending == 0 {
			close(done)
		}
	}
	c.queue(ctx, records, promise)
	select {
	case <-done:
		return first
	case <-ctx.Done():
		return fmt.Errorf("waiting for Kafka: %w", context.Cause(ctx))
	}
}

// queue hands records to the producers. Those watch the context of Produce for
// as long as they hold a record, so they get one that ends only if the caller
// has gone while their buffer stays full.
func (c *Cluster) queue(ctx context.Context, records []*kgo.Record, promise func(*kgo.Record, error)) {
	producing, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	var queued atomic.Bool
	stop := context.AfterFunc(ctx, func() {
		if time.Sleep(fullBufferWait); !queued.Load() {
			giveUp()
		}
	})
	for _, r := range records {
		if r.Topic == c.Batches || r.Topic == c.Facts || r.Topic == c.AssignmentsTable {
			c.packed.Produce(producing, r, promise)
		} else {
			c.Client.Produce(producing, r, promise)
		}
	}
	queued.Store(true)
	stop()
}

// Header returns the value of a record's header, or nil.
func Header(r *kgo.Record, key string) []byte {
	for _, h := range r.Headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

// Pause waits for a time, or until ctx ends.
func Pause(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

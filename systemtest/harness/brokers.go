package harness

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// replicated follows kafkaSettings, and the later of two settings holds. The time-outs are short, so
// that faults can come quickly.
const replicated = `node.id=%d
controller.quorum.voters=%s
offsets.topic.replication.factor=3
offsets.topic.num.partitions=3
min.insync.replicas=2
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
replica.lag.time.max.ms=6000
`

// Brokers is a Kafka cluster of three, each of which is a controller too.
type Brokers [3]*Kafka

// NewBrokers formats their storage in a folder, and starts nothing.
func NewBrokers(ctx context.Context, dir string, jvmOptions ...string) (*Brokers, error) {
	b := new(Brokers)
	addresses, err := freeAddresses(2 * len(b))
	if err != nil {
		return nil, err
	}
	var voters []string
	for i := range b {
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, addresses[2*i+1]))
	}
	var formatting errgroup.Group
	for i := range b {
		formatting.Go(func() (err error) {
			more := fmt.Sprintf(replicated, i+1, strings.Join(voters, ","))
			b[i], err = newKafka(ctx, filepath.Join(dir, fmt.Sprint(i+1)), addresses[2*i:], more, jvmOptions)
			return err
		})
	}
	return b, formatting.Wait()
}

// Start returns once all have joined.
func (b *Brokers) Start(ctx context.Context) error {
	var starting errgroup.Group
	for _, broker := range b {
		starting.Go(func() error { return broker.Start(ctx) })
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	return b.AwaitWhole(ctx)
}

// AwaitWhole returns once every broker is back, and in sync on every partition.
func (b *Brokers) AwaitWhole(ctx context.Context) error {
	return Until(ctx, func() error {
		client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(b.AsOne().Address, ",")...))
		if err != nil {
			return err
		}
		defer client.Close()
		metadata, err := kadm.NewClient(client).Metadata(ctx)
		if err == nil && len(metadata.Brokers) < len(b) {
			err = fmt.Errorf("%d brokers have joined", len(metadata.Brokers))
		}
		metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("%s/%d has %d replicas in sync", p.Topic, p.Partition, len(p.ISR))
			}
		})
		return err
	})
}

// AsOne returns what stands for all of them in a Config.
func (b *Brokers) AsOne() *Kafka {
	return &Kafka{Address: b[0].Address + "," + b[1].Address + "," + b[2].Address}
}

package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const kafkaSettings = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
advertised.listeners=PLAINTEXT://%[1]s
controller.quorum.voters=1@%[2]s
controller.listener.names=CONTROLLER
log.dirs=%[3]s
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=2000
offsets.topic.num.partitions=2
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
log.cleaner.dedupe.buffer.size=8388608
`

// Kafka is one Apache Kafka broker in KRaft mode, which is its own controller.
// It keeps its address and its data when it is stopped and started again.
type Kafka struct {
	Address string

	service
	java     []string
	settings string
}

// NewKafka formats a broker's storage in a folder, and starts nothing. The jars
// are those that make fetches. Options for the JVM override the small heap.
func NewKafka(ctx context.Context, dir string, jvmOptions ...string) (*Kafka, error) {
	addresses, err := freeAddresses(2)
	if err != nil {
		return nil, err
	}
	return newKafka(ctx, dir, addresses, "", jvmOptions)
}

// newKafka takes the addresses of the broker and of its controller, and more settings.
func newKafka(ctx context.Context, dir string, addresses []string, more string, jvmOptions []string) (*Kafka, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	jars := filepath.Join(root, ".tools", "kafka")
	if _, err := os.Stat(filepath.Join(jars, ".complete")); err != nil {
		return nil, fmt.Errorf("fetch Kafka first, with make .tools/kafka/.complete: %w", err)
	}
	k := &Kafka{
		Address: addresses[0], settings: filepath.Join(dir, "server.properties"),
		java: append([]string{"-cp", filepath.Join(jars, "*"), "-Xmx512m", "-XX:-UsePerfData", "-Dlog4j2.level=WARN"}, jvmOptions...),
	}
	settings := fmt.Appendf(nil, kafkaSettings, addresses[0], addresses[1], filepath.Join(dir, "logs"))
	settings = append(settings, more...)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(k.settings, settings, 0o600)); err != nil {
		return nil, err
	}
	format := slices.Concat(k.java, []string{"kafka.tools.StorageTool", "format", "--cluster-id", "c3BsaXRmb2xkLXRlc3RzIQ", "--config", k.settings})
	if out, err := Run(exec.CommandContext(ctx, "java", format...), ""); err != nil {
		return nil, fmt.Errorf("formatting Kafka's storage: %w%s", err, out)
	}
	return k, nil
}

// Start returns once the broker answers.
func (k *Kafka) Start(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Address), kgo.RequestRetries(0), kgo.MetadataMinAge(pollInterval))
	if err != nil {
		return err
	}
	defer client.Close()
	command := exec.Command("java", slices.Concat(k.java, []string{"kafka.Kafka", k.settings})...)
	return k.start(ctx, command, func() bool {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		brokers, err := kadm.NewClient(client).ListBrokers(attempt)
		return err == nil && len(brokers) > 0
	})
}

// Stop shuts the running broker down in order.
func (k *Kafka) Stop(ctx context.Context) error {
	k.log.note("SIGTERM")
	err := k.process.terminate(ctx)
	k.process = nil
	// The JVM reports the signal even after an orderly stop.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 128+15 {
		return nil
	}
	return err
}

// Package embedded hosts franz-go's kfake as a Kafka broker on disk. kfake was
// written for tests, so this package adds what keeping data takes: logins,
// synced writes, crash-safe compaction, and trimming of what has been read.
package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/splitfold/splitfold/topics"
)

// Broker is a running broker.
type Broker struct {
	// Address is where it listens.
	Address string

	cluster *kfake.Cluster
	logins  logins
	prefix  string
	data    string
	log     *slog.Logger
	// complaint is the library's last about rewriting a log.
	complaint atomic.Pointer[string]
	// compacted is the size of the tables after their last compaction. Only Trim uses it.
	compacted int64
}

// Start opens or creates the broker in a folder, which the caller has locked.
// listen must be a loopback address, because logins travel in the clear.
func Start(ctx context.Context, dir, listen, prefix string, log *slog.Logger) (*Broker, error) {
	address, err := net.ResolveTCPAddr("tcp", listen)
	if err != nil || !address.IP.IsLoopback() {
		return nil, fmt.Errorf("the embedded broker listens only on loopback, not on %q; use --brokers to serve other machines", listen)
	}
	b := &Broker{prefix: prefix, data: filepath.Join(dir, "data"), log: log}
	if b.logins, err = loadLogins(dir, prefix); err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("the embedded broker cannot listen (choose another --kafka-listen): %w", err)
	}
	if err = b.tidy(func() (*kfake.Cluster, error) { return b.open(closedListener{}) }); err == nil {
		b.cluster, err = b.open(listener)
	}
	if err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("opening the embedded broker in %s: %w", dir, err)
	}
	debug.FreeOSMemory() // Opening reads every log whole.
	b.Address, b.compacted = listener.Addr().String(), b.tableBytes(b.cluster)
	if err := b.advertiseLikeKafka(ctx); err != nil {
		b.Close()
		return nil, fmt.Errorf("reaching the embedded broker: %w", err)
	}
	return b, nil
}

func (b *Broker) open(listener net.Listener) (*kfake.Cluster, error) {
	return kfake.NewCluster(
		kfake.NumBrokers(1), kfake.ClusterID("splitfold"), kfake.WithLogger(logger{b}),
		kfake.ListenFn(func(_, _ string) (net.Listener, error) { return listener, nil }),
		kfake.DataDir(b.data),
		// Positions in the bucket refer to offsets here. A power cut that took
		// back an offset would have new records skipped as replays.
		kfake.SyncWrites(),
		kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.Superuser("PLAIN", serverUser, b.logins.Server),
		kfake.User("PLAIN", clientUser, b.logins.Client, clientACLs(b.prefix)...),
		kfake.BrokerConfigs(map[string]string{
			// The cleaner stalls the broker, and a kill during its work loses a partition.
			"log.cleaner.backoff.ms": strconv.FormatInt(math.MaxInt64/4_000_000, 10),
			// A group's offsets must outlast any pause.
			"offsets.retention.minutes": "50000000",
		}),
	)
}

// Settings returns how Splitfold itself reaches the broker.
func (b *Broker) Settings() topics.Settings {
	return topics.Settings{
		Brokers: []string{b.Address}, Prefix: b.prefix, Login: topics.Login{User: serverUser, Password: b.logins.Server},
		Instance: "embedded", Embedded: true,
	}
}

// Close stops the broker and saves its state.
func (b *Broker) Close() { b.cluster.Close() }

type logger struct{ *Broker }

func (l logger) Logf(level kfake.LogLevel, format string, args ...any) {
	if level <= kfake.LogLevelWarn {
		if strings.HasPrefix(format, "rebuildSegments") {
			l.complaint.Store(new(fmt.Sprintf(format, args...)))
		}
		l.log.Warn("embedded broker: " + fmt.Sprintf(format, args...))
	}
}

// closedListener lets the broker open its files without serving anyone.
type closedListener struct{}

func (closedListener) Accept() (net.Conn, error) { return nil, net.ErrClosed }
func (closedListener) Close() error              { return nil }
func (closedListener) Addr() net.Addr            { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

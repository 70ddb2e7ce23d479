package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/datadir"
	"github.com/splitfold/splitfold/topics"
	"github.com/splitfold/splitfold/topics/embedded"
)

const anyLoopbackPort = "127.0.0.1:0"

// Config says how to run splitfold serve.
type Config struct {
	// Binary is what Build returned.
	Binary string
	// Dir is a folder for this server alone.
	Dir string
	// Kafka is nil for the embedded broker.
	Kafka *Kafka
	// Prefix sets installations on one Kafka apart. It has its usual default.
	Prefix string
	// Flags go to serve, and Env (NAME=value) to every command.
	Flags, Env []string
	// Volume, if set, is the bytes of a file system that holds the cache, and is new at each start.
	Volume int
}

// Server is splitfold serve on one data folder, over any number of starts. Each
// start takes new ports. Start, Stop and Kill must not run beside other methods.
type Server struct {
	Config
	Topics topics.Names
	// Data is the data folder. Bucket and Warehouse are the default folders in
	// it, or those of the server that this one is a peer of.
	Data, Bucket, Warehouse string
	// API has the admin key and the URL of the last start.
	API *client.Client

	log     journal
	process *process
}

// NewServer starts nothing.
func NewServer(config Config) *Server {
	if config.Prefix == "" {
		config.Prefix = topics.DefaultPrefix
	}
	data := filepath.Join(config.Dir, "data")
	return &Server{
		Config: config, Topics: topics.NamesFor(config.Prefix),
		Data: data, Bucket: filepath.Join(data, "bucket"), Warehouse: filepath.Join(data, "warehouse"),
	}
}

// Peer returns another server of the same installation, with its own folder and
// admin key. Only servers on Apache Kafka can have peers.
func (s *Server) Peer(dir string) *Server {
	config := s.Config
	config.Dir, config.Flags = dir, slices.Concat(s.Flags, []string{"--bucket", s.Bucket, "--warehouse", s.Warehouse})
	peer := NewServer(config)
	peer.Bucket, peer.Warehouse = s.Bucket, s.Warehouse
	return peer
}

// Command prepares the binary with the server's environment, in which commands
// find the server by themselves. While it is down they are given port 0, so that
// they never fall back on a server at the default address.
func (s *Server) Command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, s.Binary, args...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SPLITFOLD_") })
	command.Env = append(inherited, "XDG_DATA_HOME="+filepath.Join(s.Dir, "home"), "SPLITFOLD_DATA="+s.Data)
	if s.process == nil {
		command.Env = append(command.Env, "SPLITFOLD_URL=http://"+anyLoopbackPort)
	}
	command.Env = append(command.Env, s.Env...)
	return command
}

// Run runs a command such as results against the server.
func (s *Server) Run(ctx context.Context, args ...string) (string, error) {
	return Run(s.Command(ctx, args...), "")
}

// Launch starts the process, and does not wait until it is ready.
func (s *Server) Launch() error {
	args := []string{"serve", "--data", s.Data, "--listen", anyLoopbackPort, "--kafka-listen", anyLoopbackPort, "--prefix", s.Prefix}
	if s.Kafka != nil {
		args = append(args, "--brokers", s.Kafka.Address)
	}
	command := s.Command(context.Background(), append(args, s.Flags...)...)
	command.Stdout, command.Stderr = &s.log, &s.log
	if s.Volume > 0 {
		if err := s.onVolume(command); err != nil {
			return err
		}
	}
	s.log.note("start")
	p, err := spawn(command)
	if err == nil {
		s.process = p
	}
	return err
}

// Start returns once the server is ready. The error of a start that is refused
// holds what the server printed.
func (s *Server) Start(ctx context.Context) error {
	from := len(s.Log())
	if err := s.Launch(); err != nil {
		return err
	}
	if err := s.process.await(ctx, func() bool { return strings.Contains(s.Log()[from:], "Splitfold is ready") }); err != nil {
		stopped, cancel := context.WithCancel(ctx)
		cancel()
		_ = s.Stop(stopped) // One that hangs logs its stacks.
		return fmt.Errorf("starting the server: %w\n%s", err, s.Log()[from:])
	}
	return s.Find()
}

// Find sets API, once the server listens.
func (s *Server) Find() error {
	url, err := os.ReadFile(filepath.Join(s.Data, datadir.URLFile))
	if err != nil {
		return err
	}
	key, err := os.ReadFile(filepath.Join(s.Data, datadir.AdminKeyFile))
	s.API = &client.Client{URL: strings.TrimSpace(string(url)), Key: strings.TrimSpace(string(key))}
	return err
}

// Stop sends the running server SIGTERM, and fails unless it exits with 0.
func (s *Server) Stop(ctx context.Context) error {
	s.log.note("SIGTERM")
	err := s.process.terminate(ctx)
	s.process = nil
	return err
}

// Kill is kill -9, if the server runs. It fails if the server had crashed.
func (s *Server) Kill() error {
	p := s.process
	if s.process = nil; p == nil {
		return nil
	}
	s.log.note("SIGKILL")
	return p.kill()
}

// PID returns the id of the running process.
func (s *Server) PID() int { return s.process.command.Process.Pid }

// Log returns all that the server has printed, over all its starts.
func (s *Server) Log() string { return s.log.String() }

// ClientSettings returns the librdkafka settings by which others reach the
// server's broker. For the embedded broker they are those of its file.
func (s *Server) ClientSettings() (map[string]string, error) {
	if s.Kafka != nil {
		return map[string]string{"bootstrap.servers": s.Kafka.Address}, nil
	}
	text, err := os.ReadFile(filepath.Join(s.Data, embedded.ClientFile))
	settings := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, setting, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[name] = setting
	}
	return settings, err
}

// KafkaClient returns a client with ClientSettings, which the caller closes.
// One of the embedded broker is good until the server stops.
func (s *Server) KafkaClient(options ...kgo.Opt) (*kgo.Client, error) {
	settings, err := s.ClientSettings()
	if err != nil {
		return nil, err
	}
	base := []kgo.Opt{kgo.SeedBrokers(strings.Split(settings["bootstrap.servers"], ",")...), kgo.DisableClientMetrics(), kgo.MetadataMinAge(10 * pollInterval)}
	if user := settings["sasl.username"]; user != "" {
		base = append(base, kgo.SASL(plain.Auth{User: user, Pass: settings["sasl.password"]}.AsMechanism()))
	}
	return kgo.NewClient(append(base, options...)...)
}

package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/netip"
	"os"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/splitfold/splitfold/internal/server"
	"github.com/splitfold/splitfold/schemas"
)

// withServerFlags gives a command all the settings of a server, and has it call run with them.
func withServerFlags(command *cobra.Command, run func(*cobra.Command, []string, server.Config, *slog.Logger) error) *cobra.Command {
	config := server.DefaultConfig()
	var file, level, format string
	var allowed []string
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := fillFlags(command.Flags()); err != nil {
			return err
		}
		log, err := newLogger(command.ErrOrStderr(), level, format)
		if err != nil {
			return err
		}
		for _, text := range allowed {
			prefix, err := netip.ParsePrefix(text)
			if err != nil {
				return fmt.Errorf("--webhook-allow: %q is not a range such as 10.0.0.0/8 or 127.0.0.1/32", text)
			}
			config.WebhookAllow = append(config.WebhookAllow, prefix)
		}
		config.AdminKey = os.Getenv("SPLITFOLD_ADMIN_KEY")
		return run(command, args, config, log)
	}
	flags := command.Flags()
	flags.StringVar(&config.Data, "data", config.Data, "the data `folder`")
	flags.StringVar(&config.Listen, "listen", config.Listen, "the `address` of the HTTP API")
	flags.StringVar(&config.Advertise, "advertise", "", "the `URL` at which other processes reach this one (default: from --listen)")
	flags.BoolVar(&config.Standby, "standby", false, "keep the shards loaded that this process would take over from another")
	flags.DurationVar(&config.SessionTimeout, "session-timeout", config.SessionTimeout, "how long this process may be silent before others take its partitions")
	flags.StringVar(&config.KafkaListen, "kafka-listen", config.KafkaListen, "the loopback `address` of the embedded broker")
	flags.StringSliceVar(&config.Brokers, "brokers", nil, "use Kafka at `HOST:PORT,...` instead of the embedded broker")
	kafkaLoginFlags(flags, &config.KafkaLogin)
	flags.IntVar(&config.Replicas, "replicas", 0, "the `number` of copies of each topic that is created (default: one for each broker, up to 3)")
	flags.BoolVar(&config.AcceptLoss, "accept-loss", false, "go on past messages that Kafka deleted before they were read")
	webFlags(flags, &config)
	flags.StringVar(&config.Bucket, "bucket", "", "the folder or s3:// `URL` for segments (default DATA/bucket)")
	flags.StringVar(&config.Warehouse, "warehouse", "", "the folder or s3:// `URL` for Parquet files (default DATA/warehouse)")
	flags.StringVar(&config.Postgres, "postgres", "", "also keep the warehouse in the PostgreSQL database at this `URL`")
	flags.StringVar(&config.PostgresSchema, "postgres-schema", config.PostgresSchema, "the `name` of the schema for those tables")
	flags.StringSliceVar(&config.Roles, "roles", config.Roles, "the `ROLE,...` of this process")
	flags.StringVar(&config.Prefix, "prefix", config.Prefix, "the `text` that starts the names of topics and groups")
	flags.IntVar(&config.Shards, "shards", 0, fmt.Sprintf("the `number` of shards at the first start (default %d)", server.DefaultShards))
	flags.Var(sizeOf(&config.HandOffBytes), "hand-off-bytes", "hand a shard off when its open rows take this many `bytes`")
	flags.DurationVar(&config.HandOffAge, "hand-off-age", config.HandOffAge, "hand a shard off when its open rows are this old")
	flags.DurationVar(&config.AssignTimeout, "assign-timeout", config.AssignTimeout, "how long an assignment waits for Kafka")
	flags.StringVar(&config.IdentitySecret, "identity-secret", "", "make client keys prove their user_id with a signature by this `secret`")
	flags.StringVar(&config.SchemaRegistry, "schema-registry", "", "the `URL` of the registry that has the schemas of Avro sources")
	flags.DurationVar(&config.WatchInterval, "watch-interval", config.WatchInterval, "the least time between looks at guardrails and bandits")
	flags.Func("profile-idle", "expire the profile of a user who has had no record for this `duration`, such as 90d (default: never)", age(&config.ProfileIdle))
	flags.Func("on-demand-after", "keep no local copy of rows past an age, by `DATASOURCE=AGE,...` such as events=30d", config.OnDemandAfter.Add)
	flags.Var(sizeOf(&config.OnDemandCache), "on-demand-cache", "the `bytes` of local disk for such rows")
	flags.Func("drop-after", "delete rows past an age for good, by `DATASOURCE=AGE,...` (default: never)", config.DropAfter.Add)
	flags.Func("forget-assignments-after", "remove an experiment's assignments this `duration` after it is deleted (default: never)", age(&config.ForgetAssignmentsAfter))
	flags.StringSliceVar(&allowed, "webhook-allow", nil, "let webhooks reach the private addresses in `CIDR,...`")
	flags.DurationVar(&config.QueryTimeout, "query-timeout", config.QueryTimeout, "the longest that a query may run")
	flags.Var(sizeOf(&config.QueryMemory), "query-memory", "the `bytes` that one query may use, and half of what all may")
	flags.IntVar(&config.QueryGroups, "query-groups", config.QueryGroups, "the `number` of groups or rows that a query may have")
	flags.Var(sizeOf(&config.QueryCache), "query-cache", "the `bytes` for what segments gave to earlier queries; 0 is no cache")
	flags.StringVar(&level, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&format, "log-format", "text", "text or json")
	flags.StringVar(&file, "config", "", "a YAML `file` of flags")
	return command
}

// age sets a duration, which may be in days or weeks.
func age(into *time.Duration) func(string) error {
	return func(text string) (err error) {
		*into, err = schemas.Duration(text).Parse()
		return err
	}
}

// size is a flag's number of bytes, which may have a unit.
type size[T int | int64] struct{ bytes *T }

func sizeOf[T int | int64](bytes *T) pflag.Value { return size[T]{bytes} }

func (size[T]) Type() string     { return "size" }
func (s size[T]) String() string { return humanize.IBytes(uint64(*s.bytes)) }

func (s size[T]) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt {
		return errors.New("must be a size such as 65536, 512MiB or 50GB")
	}
	*s.bytes = T(bytes)
	return nil
}

// kafkaLoginFlags adds the flags that secure the connections to --brokers.
func kafkaLoginFlags(flags *pflag.FlagSet, login *server.KafkaLogin) {
	flags.BoolFunc("kafka-tls", "reach Kafka over TLS (default: as soon as a login or a certificate is given)", func(text string) error {
		on, err := strconv.ParseBool(text)
		login.TLS = &on
		return err
	})
	flags.StringVar(&login.CA, "kafka-ca", "", "the PEM `file` of the authorities that sign the brokers' certificates (default: the system's)")
	flags.StringVar(&login.Cert, "kafka-cert", "", "the PEM `file` of a certificate for mutual TLS")
	flags.StringVar(&login.Key, "kafka-key", "", "the PEM `file` of its key")
	flags.StringVar(&login.ServerName, "kafka-server-name", "", "the `name` in the brokers' certificates (default: each one's host)")
	flags.StringVar(&login.Mechanism, "kafka-sasl", "", "log in to Kafka by the `mechanism` plain, scram-sha-256 or scram-sha-512")
	flags.StringVar(&login.User, "kafka-user", "", "the `name` for SASL")
	flags.StringVar(&login.Password, "kafka-password", "", "the `secret` for SASL; prefer the variable, since other users can see flags")
}

// webFlags adds the flags that secure and bound the HTTP API.
func webFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.TLS.Cert, "tls-cert", "", "serve HTTPS with the certificate in this PEM `file`, which may be renewed in place")
	flags.StringVar(&config.TLS.Key, "tls-key", "", "the PEM `file` of its key")
	flags.StringVar(&config.TLS.CA, "tls-ca", "", "the PEM `file` of the authorities that sign other processes' certificates (default: the system's)")
	flags.StringVar(&config.TLS.ServerName, "tls-server-name", "", "the `name` in other processes' certificates (default: the first in this one's)")
	flags.IntVar(&config.MaxRequests, "max-requests", config.MaxRequests, "the `number` of requests under way at which more get 503")
	flags.Var(sizeOf(&config.RequestMemory), "request-memory", "the `bytes` that bodies, and their records that wait for Kafka, may take")
	flags.IntVar(&config.KeyRate, "key-rate", 0, "the `number` of requests a second for each key that has no rate of its own (default: any)")
}

func newLogger(out io.Writer, name, format string) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(name)); err != nil {
		return nil, fmt.Errorf("--log-level: %q is not debug, info, warn or error", name)
	}
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Value.Kind() == slog.KindDuration { // JSON would have bare nanoseconds.
			a.Value = slog.StringValue(a.Value.String())
		}
		return a
	}}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	default:
		return nil, fmt.Errorf("--log-format: %q is not text or json", format)
	}
}

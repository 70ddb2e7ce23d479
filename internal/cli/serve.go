package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/splitfold/splitfold/internal/datadir"
	"github.com/splitfold/splitfold/internal/server"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics/embedded"
)

func serveCommand() *cobra.Command {
	return withServerFlags(&cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: "Run the server. Without --brokers it hosts a Kafka broker of its own, on disk.\n\n" +
			"Every flag is also a variable, such as SPLITFOLD_KAFKA_LISTEN, and a key of the --config file.\n" +
			"A flag wins over a variable, and a variable over the file.",
		Args: cobra.NoArgs,
	}, func(command *cobra.Command, _ []string, config server.Config, log *slog.Logger) error {
		if command.Flag("log-format").Value.String() == "text" {
			return server.Run(command.Context(), config, log, func(r server.Running) { announce(command.OutOrStdout(), r, config.AdminKey == "") })
		}
		err := server.Run(command.Context(), config, log, func(r server.Running) { log.Info("Splitfold is ready", "url", r.URL, "data", r.Data) })
		if err != nil {
			log.Error("the server has failed", "error", err)
			return errReported
		}
		return nil
	})
}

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
	flags.IntVar(&config.HandOffBytes, "hand-off-bytes", config.HandOffBytes, "hand a shard off when its open rows take this many `bytes`")
	flags.DurationVar(&config.HandOffAge, "hand-off-age", config.HandOffAge, "hand a shard off when its open rows are this old")
	flags.DurationVar(&config.AssignTimeout, "assign-timeout", config.AssignTimeout, "how long an assignment waits for Kafka")
	flags.StringVar(&config.IdentitySecret, "identity-secret", "", "make client keys prove their user_id with a signature by this `secret`")
	flags.StringVar(&config.SchemaRegistry, "schema-registry", "", "the `URL` of the registry that has the schemas of Avro sources")
	flags.DurationVar(&config.WatchInterval, "watch-interval", config.WatchInterval, "the least time between looks at guardrails and bandits")
	flags.Func("profile-idle", "expire the profile of a user who has had no record for this `duration`, such as 90d (default: never)", func(text string) (err error) {
		config.ProfileIdle, err = schemas.Duration(text).Parse()
		return err
	})
	flags.Func("on-demand-after", "keep no local copy of rows past an age, by `DATASOURCE=AGE,...` such as events=30d", config.OnDemandAfter.Add)
	flags.Int64Var(&config.OnDemandCache, "on-demand-cache", config.OnDemandCache, "the `bytes` of local disk for such rows")
	flags.Func("drop-after", "delete rows past an age for good, by `DATASOURCE=AGE,...` (default: never)", config.DropAfter.Add)
	flags.Func("forget-assignments-after", "remove an experiment's assignments this `duration` after it is deleted (default: never)", func(text string) (err error) {
		config.ForgetAssignmentsAfter, err = schemas.Duration(text).Parse()
		return err
	})
	flags.StringSliceVar(&allowed, "webhook-allow", nil, "let webhooks reach the private addresses in `CIDR,...`")
	flags.DurationVar(&config.QueryTimeout, "query-timeout", config.QueryTimeout, "the longest that a query may run")
	flags.Int64Var(&config.QueryMemory, "query-memory", config.QueryMemory, "the `bytes` that one query may use, and half of what all may")
	flags.IntVar(&config.QueryGroups, "query-groups", config.QueryGroups, "the `number` of groups or rows that a query may have")
	flags.Int64Var(&config.QueryCache, "query-cache", config.QueryCache, "the `bytes` for what segments gave to earlier queries; 0 is no cache")
	flags.StringVar(&level, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&format, "log-format", "text", "text or json")
	flags.StringVar(&file, "config", "", "a YAML `file` of flags")
	return command
}

func announce(out io.Writer, r server.Running, keyInFolder bool) {
	fmt.Fprintf(out, "Splitfold is ready at %s\n  data       %s\n", r.URL, r.Data)
	if keyInFolder {
		fmt.Fprintf(out, "  admin key  %s\n", filepath.Join(r.Data, datadir.AdminKeyFile))
	}
	if r.Console != "" && !isJournal(out) {
		fmt.Fprintf(out, "  console    %s\n", r.Console)
	}
	if r.Kafka != "" {
		fmt.Fprintf(out, "  Kafka      %s, with the settings in %s\n", r.Kafka, filepath.Join(r.Data, embedded.ClientFile))
	}
}

// fillFlags sets the flags that were not given from the environment, and then
// from the file that --config names.
func fillFlags(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "SPLITFOLD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if text := os.Getenv(variable); text != "" && !flag.Changed {
			if failed := flags.Set(flag.Name, text); failed != nil {
				err = cmp.Or(err, fmt.Errorf("%s: %w", variable, failed))
			}
		}
	})
	path := flags.Lookup("config").Value.String()
	if err != nil || path == "" {
		return err
	}
	if err := fillFromFile(flags, path); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func fillFromFile(flags *pflag.FlagSet, path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var settings map[string]yaml.Node
	if err := yaml.Unmarshal(text, &settings); err != nil {
		return err
	}
	for name, setting := range settings {
		flag := flags.Lookup(strings.ReplaceAll(name, "_", "-"))
		if flag == nil {
			return fmt.Errorf("%q is not a flag of serve", name)
		}
		if flag.Changed || setting.ShortTag() == "!!null" {
			continue
		}
		// The text counts as written: YAML would take a password of digits for a number.
		texts := []string{setting.Value}
		if setting.Kind == yaml.SequenceNode {
			err = setting.Decode(&texts)
		} else if setting.Decode(&texts[0]) != nil {
			err = errors.New("must be a value or a list of values")
		}
		if len(texts) == 0 {
			texts = []string{""}
		}
		for _, text := range texts {
			err = cmp.Or(err, flags.Set(flag.Name, text))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

package cli

import (
	"fmt"
	"io"
	"log/slog"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/splitfold/splitfold/internal/server"
)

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
	flags.Int64Var(&config.RequestMemory, "request-memory", config.RequestMemory, "the `bytes` that bodies, and their records that wait for Kafka, may take")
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

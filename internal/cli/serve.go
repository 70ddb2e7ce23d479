package cli

import (
	"fmt"
	"io"
	"log/slog"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/datadir"
	"github.com/splitfold/splitfold/internal/server"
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

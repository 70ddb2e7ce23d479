// Package cli is the command line: flags in, calls to the server, text out.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/datadir"
	"github.com/splitfold/splitfold/internal/release"
	"github.com/splitfold/splitfold/internal/server"
)

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

// Main runs the command that the process was given, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal then ends the process at once.

	root := &cobra.Command{
		Use:   "splitfold",
		Short: "Real-time experiment analytics on Kafka",
		Long: "Real-time experiment analytics on Kafka.\n\n" +
			"Commands find the server through SPLITFOLD_URL and SPLITFOLD_KEY, and by default use the local one.",
		SilenceUsage: true, SilenceErrors: true,
	}
	root.Version = release.Version()
	root.AddCommand(&cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, Run: func(command *cobra.Command, _ []string) {
		fmt.Fprintf(command.OutOrStdout(), "splitfold %s (%s, %s/%s)\n", root.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	}})
	root.AddCommand(
		warehouseCommand(),
		serveCommand(), demoCommand(), applyCommand(), getCommand(), deleteCommand(), historyCommand(),
		importCommand(), assignCommand(), explainCommand(), resultsCommand(), queryCommand(), datasourcesCommand(), syncCommand(), statusCommand(), keyCommand(),
		planCommand(), unitsCommand(),
	)
	root.AddCommand(deadLettersCommand(), schemaCommand())
	root.AddCommand(reachCommand(), audiencesCommand(), userCommand(), eraseCommand())
	root.AddCommand(importsCommand())
	root.AddCommand(backupCommand(), restoreCommand(), reshardCommand())
	root.AddCommand(consoleCommand())
	if err := root.ExecuteContext(ctx); err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintln(os.Stderr, "splitfold:", err)
		}
		return 1
	}
	return 0
}

// connect returns a client of the server that the environment names, or of the
// local one.
func connect() *client.Client {
	c := &client.Client{URL: os.Getenv("SPLITFOLD_URL"), Key: os.Getenv("SPLITFOLD_KEY")}
	c.Trust(os.Getenv("SPLITFOLD_TLS_CA"), os.Getenv("SPLITFOLD_TLS_SERVER_NAME"))
	data := cmp.Or(os.Getenv("SPLITFOLD_DATA"), datadir.Default())
	if c.URL == "" {
		c.URL = "http://" + server.DefaultConfig().Listen
		if running, ok := datadir.RunningURL(data); ok {
			c.URL = running
		}
	}
	if c.Key == "" {
		local, _ := datadir.LocalKey(c.URL, data)
		c.Key = cmp.Or(os.Getenv("SPLITFOLD_ADMIN_KEY"), local)
	}
	return c
}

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

	if err := Root().ExecuteContext(ctx); err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintln(os.Stderr, "splitfold:", err)
		}
		return 1
	}
	return 0
}

// Root returns the tree of commands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "splitfold",
		Short: "Real-time experiment analytics on Kafka",
		Long: "Real-time experiment analytics on Kafka. To see it at work, run splitfold demo.\n\n" +
			"Commands find the server through SPLITFOLD_URL and SPLITFOLD_KEY, and by default use the local one.",
		Version: release.Version(), SilenceUsage: true, SilenceErrors: true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(showingUsage(command))
		}
	}
	group("Start", demoCommand(), serveCommand(), consoleCommand())
	group("Define", applyCommand(), getCommand(), deleteCommand(), historyCommand(), schemaCommand())
	group("Send data", importCommand(), importsCommand(), deadLettersCommand(), syncCommand())
	group("Analyse", resultsCommand(), planCommand(), unitsCommand(), queryCommand(), datasourcesCommand(), warehouseCommand())
	group("Work with users", assignCommand(), explainCommand(), reachCommand(), audiencesCommand(), userCommand(), eraseCommand())
	group("Operate", statusCommand(), keyCommand(), backupCommand(), restoreCommand(), reshardCommand())
	root.AddCommand(&cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs, Run: func(command *cobra.Command, _ []string) {
		fmt.Fprintf(command.OutOrStdout(), "splitfold %s (%s, %s/%s)\n", root.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	}})
	root.SetFlagErrorFunc(withUsage)
	return root
}

// showingUsage has a command, and those under it, say how to call them when their arguments are wrong.
func showingUsage(command *cobra.Command) *cobra.Command {
	if check := command.Args; check != nil {
		command.Args = func(command *cobra.Command, args []string) error { return withUsage(command, check(command, args)) }
	}
	for _, under := range command.Commands() {
		showingUsage(under)
	}
	return command
}

func withUsage(command *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\nUsage: %s\nSee: %s --help", err, command.UseLine(), command.CommandPath())
}

// localData is the data folder of the server on this machine.
func localData() string { return cmp.Or(os.Getenv("SPLITFOLD_DATA"), datadir.Default()) }

// connect returns a client of the server that the environment names, or of the
// local one.
func connect() *client.Client {
	c := &client.Client{URL: os.Getenv("SPLITFOLD_URL"), Key: os.Getenv("SPLITFOLD_KEY")}
	c.Trust(os.Getenv("SPLITFOLD_TLS_CA"), os.Getenv("SPLITFOLD_TLS_SERVER_NAME"))
	data := localData()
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

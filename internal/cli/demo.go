package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/datadir"
	"github.com/splitfold/splitfold/internal/demo"
	"github.com/splitfold/splitfold/internal/demo/shop"
	"github.com/splitfold/splitfold/internal/render"
	"github.com/splitfold/splitfold/internal/server"
	"github.com/splitfold/splitfold/topics"
	"github.com/splitfold/splitfold/topics/embedded"
)

func demoCommand() *cobra.Command {
	var config demo.Config
	command := &cobra.Command{
		Use:   "demo",
		Short: "Serve a simulated shop, and watch its experiments' results form",
		Long: "Run a server in a data folder of its own, and send it the traffic of a simulated shop.\n" +
			"The shop's experiments have known true effects, which are shown beside the results.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if config.Duration < 0 {
				return errors.New("--duration: must not be negative")
			}
			out := command.OutOrStdout()
			config.Out, config.AnyPort = out, !command.Flags().Changed("listen")
			config.Terminal = func() (int, int, bool) { return terminal(out) }
			config.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
			config.Ready = func(r server.Running) { introduce(out, r, config.Data == "") }
			return demo.Run(command.Context(), config)
		},
	}
	flags := command.Flags()
	flags.StringVar(&config.Data, "data", "", "keep the data in this `folder` (default: a temporary one, removed on exit)")
	flags.StringVar(&config.Listen, "listen", server.DefaultConfig().Listen, "the `address` of the HTTP API; if the default is taken, a free port is used")
	flags.DurationVar(&config.Duration, "duration", 0, "stop after this long (default: run until interrupted)")
	flags.Uint64Var(&config.Seed, "seed", 1, "the `number` that decides what the visitors do")
	return command
}

func introduce(out io.Writer, r server.Running, temporary bool) {
	fate := "kept"
	if temporary {
		fate = "removed on exit"
	}
	link, note := r.Console, "this link signs in once"
	if isJournal(out) {
		link, note = r.URL, "sign in with the admin key"
	}
	keyFile := render.ShellWord(filepath.Join(r.Data, datadir.AdminKeyFile))
	// The commands are spelled so that they work as this one was started.
	program := render.ShellWord(os.Args[0])
	if usual := connect(); usual.Key != r.AdminKey && (os.Getenv("SPLITFOLD_KEY") != "" || os.Getenv("SPLITFOLD_ADMIN_KEY") != "") {
		program = fmt.Sprintf("SPLITFOLD_URL=%s SPLITFOLD_KEY=$(cat %s) %s", r.URL, keyFile, program)
	} else if usual.URL != r.URL {
		program = fmt.Sprintf("SPLITFOLD_URL=%s %s", r.URL, program)
	}
	fmt.Fprintf(out, `Splitfold is ready at %s. Ctrl-C stops it.
Its data is in %s (%s).

A simulated shop runs three experiments: %s truly wins, %s does
nothing, and %s only looks good, because it loses exposures. A bandit
learns which banner gets most clicks. Some records come twice, late or broken.
Two weeks of visitors rush in within %s, and then new ones trickle.

Open the console (%[15]s):
  %[14]s

Look further from another terminal:
  %[9]s results %[4]s
  %[9]s get
  curl -sS -H "Authorization: Bearer $(cat %[8]s)" \
    %[1]s%[10]s
  kcat -C -b %[11]s -t %[12]s \
    -F %[13]s
`, r.URL, r.Data, fate, shop.Winner, shop.Dud, shop.Faulty, shop.Rush, keyFile, program, client.ResultsPath(shop.Winner),
		r.Kafka, topics.NamesFor(topics.DefaultPrefix).Rollups, render.ShellWord(filepath.Join(r.Data, embedded.ClientFile)), link, note)
}

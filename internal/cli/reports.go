package cli

import (
	"encoding/json"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/render"
)

// report makes a command print an answer of the server's, as text or as JSON.
func report[T any](command *cobra.Command, path func(args []string) string, text func(io.Writer, *T)) *cobra.Command {
	asJSON := command.Flags().Bool("json", false, "print the server's answer as JSON")
	command.RunE = func(command *cobra.Command, args []string) error {
		var raw json.RawMessage
		if err := connect().Do(command.Context(), http.MethodGet, path(args), nil, &raw); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), raw)
		}
		answer := new(T)
		if err := json.Unmarshal(raw, answer); err != nil {
			return err
		}
		text(command.OutOrStdout(), answer)
		return nil
	}
	return command
}

func statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Show what is stored, the processes, and each group's members, lag and owners", Args: cobra.NoArgs}
	partitions := command.Flags().Bool("partitions", false, "list every partition, with its owner and lag")
	return report(command, func([]string) string { return "/v1/status" }, func(out io.Writer, s *pipeline.Status) {
		if render.Status(out, s); *partitions {
			render.Partitions(out, s)
		}
	})
}

func syncCommand() *cobra.Command {
	var sinks bool
	command := &cobra.Command{
		Use:   "sync",
		Short: "Wait until all that Kafka holds shows in results",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return connect().Sync(command.Context(), sinks) },
	}
	command.Flags().BoolVar(&sinks, "sinks", false, "wait for the warehouse too")
	return command
}

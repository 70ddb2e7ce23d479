package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/render"
)

func reachCommand() *cobra.Command {
	var by, experiment string
	command := report(&cobra.Command{
		Use:   "reach EXPRESSION",
		Short: "Count the users who match an expression, or whom an experiment would enrol",
		Example: `  splitfold reach 'age > 40 and within(35.69, 139.70, 5) and not audience("trial")' --by os` + "\n" +
			"  splitfold reach --experiment checkout",
		Args: cobra.MaximumNArgs(1),
	}, func([]string) string { return client.ExperimentPath(experiment, "reach") }, render.Forecast)
	forecast := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if (experiment == "") == (len(args) == 0) || (experiment != "" && by != "") {
			return errors.New("give an expression, perhaps with --by, or else --experiment")
		} else if experiment != "" {
			return forecast(command, args)
		}
		result, err := connect().Reach(command.Context(), args[0], by)
		if err != nil {
			return err
		} else if asJSON, _ := command.Flags().GetBool("json"); asJSON {
			return printJSON(command.OutOrStdout(), result)
		}
		render.Reach(command.OutOrStdout(), result)
		return nil
	}
	command.Flags().StringVar(&by, "by", "", "break the count down by an `ATTRIBUTE`")
	command.Flags().StringVar(&experiment, "experiment", "", "the `NAME` of an experiment, counted after its traffic, caps and exclusions")
	return command
}

func audiencesCommand() *cobra.Command {
	command := report(&cobra.Command{Use: "audiences", Short: "List the audiences with their sizes", Args: cobra.NoArgs},
		func([]string) string { return "/v1/audiences" }, render.Audiences)
	command.AddCommand(&cobra.Command{
		Use: "export NAME", Short: "Write an audience's users as JSON Lines", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return connect().Do(command.Context(), http.MethodGet, client.AudiencePath(args[0])+"/members", nil, command.OutOrStdout())
		},
	})
	return command
}

func userCommand() *cobra.Command {
	return &cobra.Command{
		Use: "user ID", Short: "Show a user's attributes and audiences", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			var profile json.RawMessage
			if err := connect().Do(command.Context(), http.MethodGet, client.UserPath(args[0]), nil, &profile); err != nil {
				return err
			}
			return printJSON(command.OutOrStdout(), profile)
		},
	}
}

func eraseCommand() *cobra.Command {
	return &cobra.Command{
		Use: "erase USER_ID...", Short: "Erase users everywhere, for good", Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			for _, user := range args {
				if err := connect().Do(command.Context(), http.MethodDelete, client.UserPath(user), nil, nil); err != nil {
					return fmt.Errorf("erasing %s: %w", render.Text(user), err)
				}
				fmt.Fprintf(command.OutOrStdout(), "Erased %s.\n", render.Text(user))
			}
			return nil
		},
	}
}

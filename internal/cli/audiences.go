package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/importer"
	"github.com/splitfold/splitfold/internal/render"
	"github.com/splitfold/splitfold/schemas"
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

func printJSON(out io.Writer, v any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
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

// withUserImports adds to the import command the kinds whose rows are about users.
func withUserImports(command *cobra.Command, o *importer.Options) *cobra.Command {
	var u importer.Users
	flags, others := command.Flags(), command.RunE
	flags.BoolVar(&u.Profiles, "profiles", false, "set the other columns as attributes of each row's user")
	flags.StringVar(&u.Audience, "audience", "", "replace the audience `NAME` with the rows' users")
	flags.StringVar(&u.IDType, "id-type", "", "the `TYPE` of an audience's ids: user_id (the default), email, phone, advertising_id or alias")
	flags.Func("expires", "`WHEN` the audience expires: a time, or a duration such as 30d", func(text string) error {
		u.Expires = schemas.Instant(text)
		if life, err := schemas.Duration(text).Parse(); err == nil && life > 0 {
			u.Expires = schemas.InstantOf(time.Now().Add(life).Truncate(time.Second))
		}
		return nil
	})
	flags.BoolVar(&u.Links, "links", false, "link the columns email, phone, advertising_id and alias to each row's user")
	command.Example += "\n  splitfold import crm.csv --user id --profiles\n  splitfold import buyers.csv --user email --id-type email --audience buyers"
	command.RunE = func(command *cobra.Command, args []string) error {
		if !u.Chosen() {
			return others(command, args)
		} else if flags.Changed("datasource") || flags.Changed("spec") {
			return errors.New("a datasource has no users, so it takes no --profiles, --audience or --links")
		}
		return importUsers(command, args[0], *o, u)
	}
	return command
}

func importUsers(command *cobra.Command, path string, o importer.Options, u importer.Users) error {
	if err := u.Check(&o); err != nil {
		return err
	}
	var r *importer.UsersReport
	if err := readFile(command, path, &o, func(file importer.File) (_ *importer.Report, err error) {
		r, err = importer.RunUsers(command.Context(), connect(), file, o, u)
		return &r.Report, err
	}); err != nil {
		return err
	}
	out, kind := command.OutOrStdout(), "the audience "+render.Text(u.Audience)
	if u.Profiles {
		kind = "profiles, with " + someOf(r.Properties)
	} else if u.Links {
		kind = "links from " + someOf(r.Properties)
	}
	printRows(out, &r.Report, &o, kind)
	if u.Audience != "" && !o.DryRun {
		fmt.Fprintf(out, "Matched %s of %s (%.1f%%). The audience has %s.\n",
			render.Count(r.Matched), counted(r.Rows, "id"), 100*float64(r.Matched)/float64(r.Rows), counted(int(r.Size), "user"))
	}
	return nil
}

package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/render"
	"github.com/splitfold/splitfold/schemas"
)

func applyCommand() *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "apply FILE...",
		Short: "Create or replace experiments, metrics and other definitions",
		Long:  "Create or replace the definitions in YAML or JSON files, all or none of them. The file - is standard input.",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			document, err := readDefinitions(command.InOrStdin(), paths)
			if err != nil {
				return err
			}
			applied, err := connect().Apply(command.Context(), document, dryRun)
			if err != nil {
				return err
			}
			printApplied(command.OutOrStdout(), applied)
			return nil
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "show what would change, and change nothing")
	return command
}

// readDefinitions parses each file here, so that a fault is given with its
// file and line, and returns them as one document.
func readDefinitions(stdin io.Reader, paths []string) ([]byte, error) {
	var all schemas.Definitions
	for _, path := range paths {
		text, err := readText(stdin, path)
		if err != nil {
			return nil, err
		}
		document, err := schemas.ParseDefinitions(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all.Add(document)
	}
	if all.Empty() {
		return nil, errors.New("there are no definitions to apply")
	}
	return json.Marshal(all)
}

func printApplied(out io.Writer, applied *api.Applied) {
	for _, change := range applied.Changes {
		render.Change(out, change)
	}
	if applied.DryRun {
		fmt.Fprintln(out, "This was a dry run: nothing changed.")
	}
}

func definitionPath(kindAndName []string) string {
	path := "/v1/definitions"
	for _, part := range kindAndName {
		path += "/" + url.PathEscape(part)
	}
	return path
}

func getCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "get [KIND [NAME]]",
		Short: "Print definitions, as YAML that apply takes",
		Args:  cobra.MaximumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			var document schemas.Definitions
			if err := connect().Do(command.Context(), http.MethodGet, definitionPath(args), nil, &document); err != nil {
				return err
			}
			text, err := document.YAML()
			if err != nil {
				return err
			}
			_, err = command.OutOrStdout().Write(text)
			return err
		},
	}
}

func deleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "delete KIND NAME",
		Short: "Delete a definition, whose events and exposures stay, or an imported datasource",
		Args:  cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			if args[0] == "datasource" {
				return deleteDatasource(command, args[1])
			}
			var applied api.Applied
			if err := connect().Do(command.Context(), http.MethodDelete, definitionPath(args), nil, &applied); err != nil {
				return err
			}
			printApplied(command.OutOrStdout(), &applied)
			return nil
		},
	}
}

func historyCommand() *cobra.Command {
	var limit int
	command := &cobra.Command{
		Use:   "history [KIND [NAME]]",
		Short: "Show who changed which definitions, newest first",
		Args:  cobra.MaximumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			args = append(args, "", "")
			query := url.Values{"kind": {args[0]}, "name": {args[1]}, "limit": {strconv.Itoa(limit)}}
			var history api.History
			if err := connect().Do(command.Context(), http.MethodGet, "/v1/history?"+query.Encode(), nil, &history); err != nil {
				return err
			}
			for _, entry := range history.Changes {
				fmt.Fprintf(command.OutOrStdout(), "%s  %s  ", entry.Time.Format(time.RFC3339), render.Text(entry.Actor))
				render.Change(command.OutOrStdout(), entry.Change)
			}
			return nil
		},
	}
	command.Flags().IntVar(&limit, "limit", 100, "the most changes to show")
	return command
}

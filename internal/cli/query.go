package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/render"
)

func queryCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "query FILE",
		Short:   "Run one of Druid's native queries. The file - is standard input",
		Example: "  splitfold query examples/revenue-by-country.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			query, err := readText(command.InOrStdin(), args[0])
			if err != nil {
				return err
			}
			answer, err := connect().Query(command.Context(), query)
			if err != nil {
				return err
			}
			var indented bytes.Buffer
			if err := json.Indent(&indented, answer, "", "  "); err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "%s\n", &indented)
			return err
		},
	}
}

func datasourcesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "datasources",
		Short: "List what can be queried",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var names []string
			server := connect()
			if err := server.Do(command.Context(), http.MethodGet, "/druid/v2/datasources", nil, &names); err != nil {
				return err
			}
			for _, name := range names {
				info, err := server.Datasource(command.Context(), name)
				about := fmt.Sprintf("%s in %s, %s", render.Counted(info.Rows, "row"), render.Counted(info.Segments, "segment"), info.Interval)
				if refusal, _ := errors.AsType[*api.Error](err); refusal != nil && refusal.Status == http.StatusNotFound {
					about = "live"
				} else if err != nil {
					about = err.Error()
				}
				fmt.Fprintf(command.OutOrStdout(), "%-24s %s\n", render.Text(name), about)
			}
			return nil
		},
	}
}

func deleteDatasource(command *cobra.Command, name string) error {
	if err := connect().Do(command.Context(), http.MethodDelete, client.DatasourcePath(name), nil, nil); err != nil {
		return err
	}
	_, err := fmt.Fprintf(command.OutOrStdout(), "datasource %s deleted\n", render.Text(name))
	return err
}

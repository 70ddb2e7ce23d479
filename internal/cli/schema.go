package cli

import (
	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/spec"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "schema event|exposure|profile|definitions|openapi",
		Short:     "Print a JSON Schema, or the OpenAPI document",
		ValidArgs: []string{"event", "exposure", "profile", "definitions", "openapi"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(command *cobra.Command, args []string) (err error) {
			var document any
			if args[0] == "openapi" {
				document, err = api.OpenAPI()
			} else {
				document, err = spec.Document(args[0]).Schema()
			}
			if err != nil {
				return err
			}
			return printJSON(command.OutOrStdout(), document)
		},
	}
}

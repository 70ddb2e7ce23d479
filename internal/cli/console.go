package cli

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/api"
)

func consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Print a link that signs in to the console, once",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			server, link := connect(), api.SignInLink{}
			if err := server.Do(command.Context(), http.MethodPost, "/v1/sign-in-links", nil, &link); err != nil {
				return err
			}
			fmt.Fprintln(command.OutOrStdout(), strings.TrimSuffix(server.URL, "/")+link.Path)
			return nil
		},
	}
}

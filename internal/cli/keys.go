package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/render"
)

func keyCommand() *cobra.Command {
	var key api.NewKey
	create := &cobra.Command{
		Use:   "create NAME --role ROLE",
		Short: "Create a key, and print it once",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			key.Name = args[0]
			body, _ := json.Marshal(key) // Strings cannot fail.
			if err := connect().Do(command.Context(), http.MethodPost, "/v1/keys", body, &key); err != nil {
				return err
			}
			fmt.Fprintln(command.OutOrStdout(), key.Key)
			return nil
		},
	}
	create.Flags().StringVar(&key.Role, "role", "", "client, server, read or admin")
	create.Flags().IntVar(&key.Rate, "rate", 0, "the most requests a second on each process (default: the server's --key-rate)")
	revoke := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Make a key void on every process",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := connect().Do(command.Context(), http.MethodDelete, "/v1/keys/"+url.PathEscape(args[0]), nil, nil); err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "key %s revoked\n", args[0])
			return nil
		},
	}
	list := func(use, short string) *cobra.Command {
		return report(&cobra.Command{Use: use, Short: short, Args: cobra.NoArgs},
			func([]string) string { return "/v1/keys" }, func(out io.Writer, listed *api.Keys) { render.Keys(out, listed.Keys) })
	}
	command := list("keys", "List, create and revoke API keys")
	command.AddCommand(create, list("list", "List the keys, without their secrets"), revoke)
	return command
}

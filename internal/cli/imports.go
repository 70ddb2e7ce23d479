package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/imports"
	"github.com/splitfold/splitfold/internal/render"
)

func importsCommand() *cobra.Command {
	command := report(&cobra.Command{Use: "imports", Short: "List the imports of events and exposures, newest first", Args: cobra.NoArgs},
		func([]string) string { return client.ImportsPath }, render.Imports)
	command.AddCommand(&cobra.Command{
		Use:   "undo ID|FILE",
		Short: "Take the rows of an import out of results, queries, rollups and the warehouse",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			server := connect()
			id, err := findImport(command.Context(), server, args[0])
			if err != nil {
				return err
			}
			undone, err := server.UndoImport(command.Context(), id)
			if err == nil {
				fmt.Fprintf(command.OutOrStdout(), "Undid %s. Its rows no longer count, and definitions are as they were.\n", describeImport(undone))
			}
			return err
		},
	})
	return command
}

// findImport takes an id, or the name of a file of which just one import counts.
func findImport(ctx context.Context, server *client.Client, name string) (string, error) {
	listing, err := server.Imports(ctx)
	if err != nil {
		return "", err
	}
	var ids []string
	for _, i := range listing.Imports {
		if i.ID == name {
			return name, nil
		} else if i.Name == filepath.Base(name) && i.State != imports.Undone {
			ids = append(ids, i.ID)
		}
	}
	switch len(ids) {
	case 0:
		return "", fmt.Errorf("there is no import of %q to undo; splitfold imports lists them", name)
	case 1:
		return ids[0], nil
	}
	return "", fmt.Errorf("%q was imported more than once; give one of %s", name, strings.Join(ids, ", "))
}

func describeImport(i *imports.Import) string {
	text := "the import " + i.ID
	if i.Name != "" {
		text += " of " + render.Text(i.Name)
	}
	if i.Rows > 0 {
		text += ", with " + render.Counted(i.Rows, "row")
	}
	return text
}

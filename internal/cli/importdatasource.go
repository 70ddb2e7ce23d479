package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/importer"
	"github.com/splitfold/splitfold/internal/render"
)

func importDatasource(command *cobra.Command, path string, o importer.Options, name, specFile string) (err error) {
	target := importer.Target{Datasource: name}
	if name == "" {
		return errors.New("--spec needs --datasource")
	} else if specFile != "" {
		if target.Spec, err = readText(command.InOrStdin(), specFile); err != nil {
			return err
		}
	}
	var report *importer.Indexed
	err = readFile(command, path, &o, func(file importer.File) (_ *importer.Report, err error) {
		report, err = importer.Index(command.Context(), connect(), file, o, target)
		return &report.Report, err
	})
	if err == nil {
		printIndexed(command.OutOrStdout(), report, target.Datasource, o.DryRun)
	}
	return err
}

func printIndexed(out io.Writer, r *importer.Indexed, name string, dryRun bool) {
	if r.Repeated {
		fmt.Fprintf(out, "%s was given this file before, so no rows were added. --replace indexes it again.\n", name)
		return
	}
	fmt.Fprintf(out, "%s %s into %s", map[bool]string{false: "Indexed", true: "Would index"}[dryRun], render.Counted(r.Rows, "row"), name)
	if r.Added != r.Rows {
		fmt.Fprintf(out, ", rolled up to %s", render.Count(r.Added))
	}
	for _, part := range []struct {
		count        int
		before, noun string
	}{{r.Replaced, "replacing", "earlier row"}, {r.Filtered, "filtering out", "row"}, {r.Bad, "leaving out", "bad row"}} {
		if part.count > 0 {
			fmt.Fprintf(out, ", %s %s", part.before, render.Counted(part.count, part.noun))
		}
	}
	fmt.Fprintf(out, ".\nColumns: %s\n", someOf(r.Properties))
}

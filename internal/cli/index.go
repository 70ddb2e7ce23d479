package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/importer"
	"github.com/splitfold/splitfold/internal/render"
)

// datasourceFlags adds the flags of an import into a datasource. What it returns runs
// one, and reports whether the flags asked for that.
func datasourceFlags(command *cobra.Command) func(path string, o importer.Options) (bool, error) {
	var target importer.Target
	flags := command.Flags()
	flags.StringVar(&target.Datasource, "datasource", "", "index the rows into the datasource `NAME`, for queries")
	spec := flags.String("spec", "", "a Druid ingestion spec's `FILE`, for --datasource")
	return func(path string, o importer.Options) (_ bool, err error) {
		if target.Replace, target.Append = o.Replace, o.Append; target.Datasource == "" && *spec != "" {
			return true, errors.New("--spec needs --datasource")
		} else if target.Datasource == "" {
			return false, nil
		}
		if *spec != "" {
			if target.Spec, err = readText(command.InOrStdin(), *spec); err != nil {
				return true, err
			}
		}
		return true, runIndex(command, path, o, target)
	}
}

func runIndex(command *cobra.Command, path string, o importer.Options, target importer.Target) error {
	var report *importer.Indexed
	err := readFile(command, path, &o, func(file importer.File) (_ *importer.Report, err error) {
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
	fmt.Fprintf(out, "%s %s into %s", map[bool]string{false: "Indexed", true: "Would index"}[dryRun], counted(r.Rows, "row"), name)
	if r.Added != r.Rows {
		fmt.Fprintf(out, ", rolled up to %s", render.Count(r.Added))
	}
	for _, part := range []struct {
		count        int
		before, noun string
	}{{r.Replaced, "replacing", "earlier row"}, {r.Filtered, "filtering out", "row"}, {r.Bad, "leaving out", "bad row"}} {
		if part.count > 0 {
			fmt.Fprintf(out, ", %s %s", part.before, counted(part.count, part.noun))
		}
	}
	fmt.Fprintf(out, ".\nColumns: %s\n", someOf(r.Properties))
}

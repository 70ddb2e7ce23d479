package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/splitfold/splitfold/internal/importer"
	"github.com/splitfold/splitfold/internal/imports"
	"github.com/splitfold/splitfold/internal/render"
)

func importCommand() *cobra.Command {
	var o importer.Options
	command := &cobra.Command{
		Use:   "import FILE",
		Short: "Send the rows of a CSV, JSON, Parquet or xlsx file as exposures, events, profiles, an audience or a datasource",
		Long: "Send the rows of a CSV, JSON, Parquet or xlsx file, and wait until they are queryable. The file - is standard input.\n\n" +
			"Each row is an exposure with --variant, and an event with --event or --event-column. The other columns\n" +
			"become properties. Bad rows are reported and the rest kept. The same import a second time adds no rows.\n" +
			"An experiment that is not defined yet gets a metric for each column of numbers or booleans.",
		Example: "  splitfold import orders.csv --user customer --time paid_at --id order --event purchase\n" +
			"  splitfold import test.csv --user id --experiment homepage --variant group --event-column action\n" +
			"  splitfold import crm.csv --user id --profiles\n" +
			"  splitfold import buyers.csv --user email --id-type email --audience buyers\n" +
			"  splitfold import edits.jsonl --datasource edits --time timestamp",
		Args: cobra.ExactArgs(1),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.User, "user", "", "the `COLUMN` of user ids (default: each row is a user of its own)")
	flags.StringVar(&o.Time, "time", "", "the `COLUMN` of times (default: the start of the import)")
	flags.StringVar(&o.ID, "id", "", "the `COLUMN` of ids by which a user's repeated rows count once")
	flags.StringVar(&o.Experiment, "experiment", "", "the `NAME` of the experiment, which is defined if it is not yet")
	flags.StringVar(&o.Variant, "variant", "", "the `COLUMN` of variants")
	flags.StringVar(&o.Control, "control", "", "the `VARIANT` that is the control")
	flags.StringVar(&o.Event, "event", "", "the `NAME` of every row's event")
	flags.StringVar(&o.EventColumn, "event-column", "", "the `COLUMN` of events' names")
	flags.StringVar(&o.Dates, "dates", "", "the `STYLE` of dates, where the file does not show it: dmy, mdy, ymd, serial or epoch")
	readingFlags(flags, &o)
	flags.BoolVar(&o.Replace, "replace", false, "take out an earlier version of the file, or a datasource's rows on the days that it covers")
	flags.BoolVar(&o.Append, "append", false, "keep the rows of an earlier file of the same name")
	flags.BoolVar(&o.DryRun, "dry-run", false, "read the file and report, but send nothing")
	datasource := flags.String("datasource", "", "index the rows into the datasource `NAME`, for queries")
	spec := flags.String("spec", "", "a Druid ingestion spec's `FILE`, for --datasource")
	var users importer.Users
	usersFlags(flags, &users)
	command.RunE = func(command *cobra.Command, args []string) error {
		switch indexes := *datasource != "" || *spec != ""; {
		case indexes && users.Chosen():
			return errors.New("a datasource has no users, so it takes no --profiles, --audience or --links")
		case indexes:
			return importDatasource(command, args[0], o, *datasource, *spec)
		case users.Chosen():
			return importUsers(command, args[0], o, users)
		}
		return importRecords(command, args[0], o)
	}
	return command
}

// readingFlags adds the flags that say how a file is written.
func readingFlags(flags *pflag.FlagSet, o *importer.Options) {
	flags.StringSliceVar(&o.Text, "text", nil, "keep the cells of `COLUMN,...` as text")
	flags.StringVar(&o.Decimal, "decimal", "", "the decimal `MARK`, where the file does not show it: point or comma")
	flags.StringVar(&o.Separator, "separator", "", "the `CHARACTER` between cells, or tab")
	flags.IntVar(&o.HeaderLine, "header-line", 0, "the `LINE` that holds the columns' names")
	flags.StringVar(&o.Sheet, "sheet", "", "the `NAME` of a workbook's sheet")
	flags.StringVar(&o.Encoding, "encoding", "", "the `NAME` of the file's encoding, if it is not UTF-8 and has no byte-order mark")
}

func importRecords(command *cobra.Command, path string, o importer.Options) error {
	if err := o.Check(); err != nil {
		return err
	}
	o.Start = time.Now()
	var report *importer.Report
	err := readFile(command, path, &o, func(file importer.File) (_ *importer.Report, err error) {
		report, err = importer.Run(command.Context(), connect(), file, o)
		return report, err
	})
	if err == nil {
		printImported(command.OutOrStdout(), report, &o)
	}
	return err
}

// readFile opens a file for any kind of import, shows the progress, and prints the faults.
func readFile(command *cobra.Command, path string, o *importer.Options, read func(importer.File) (*importer.Report, error)) error {
	file, done, err := importer.Open(command.Context(), path, command.InOrStdin())
	if err != nil {
		return err
	}
	defer done()
	finish := showProgress(command.ErrOrStderr(), o)
	report, err := read(file)
	finish()
	printFaults(command.ErrOrStderr(), report)
	return err
}

func printFaults(out io.Writer, r *importer.Report) {
	for _, row := range r.FirstBad {
		fmt.Fprintf(out, "line %d: %s\n", row.Line, render.Text(row.Reason))
	}
	if more := r.Bad - len(r.FirstBad); more > 0 {
		fmt.Fprintf(out, "and %s\n", render.Counted(more, "more bad row"))
	}
	for _, note := range r.Notes {
		fmt.Fprintln(out, "note:", note)
	}
}

func printRows(out io.Writer, r *importer.Report, o *importer.Options, kinds string) {
	imported := "Imported"
	if o.DryRun {
		imported = "Would import"
	}
	fmt.Fprintf(out, "%s %s as %s", imported, render.Counted(r.Rows, "row"), kinds)
	if r.Bad > 0 {
		fmt.Fprintf(out, ", leaving out %s", render.Counted(r.Bad, "bad row"))
	}
	fmt.Fprintln(out, ".")
}

func printImported(out io.Writer, r *importer.Report, o *importer.Options) {
	defined, kinds := "Defined", "exposures and events"
	if o.DryRun {
		defined = "Would define"
	}
	if o.Variant == "" {
		kinds = "events"
	} else if r.Import.Event == "" && o.EventColumn == "" {
		kinds = "exposures"
	}
	printRows(out, r, o, kinds)
	if len(r.Properties) > 0 {
		fmt.Fprintf(out, "Properties: %s\n", someOf(r.Properties))
	}
	if len(r.Defined) > 0 {
		r.Defined[0] += " (the control)"
		fmt.Fprintf(out, "%s the experiment %s with equal weights%s: %s\n", defined, o.Experiment, map[bool]string{true: " and no metrics yet"}[len(r.Metrics) == 0], someOf(r.Defined))
	}
	if len(r.Metrics) > 0 {
		fmt.Fprintf(out, "Metrics: %s\n", someOf(r.Metrics))
	}
	printListed(out, r, o.DryRun)
	if r.HasResults && !o.DryRun {
		fmt.Fprintf(out, "See: splitfold results %s\n", render.ShellWord(o.Experiment))
	}
}

func printListed(out io.Writer, r *importer.Report, dryRun bool) {
	for _, replaced := range r.Replaced {
		fmt.Fprintf(out, "%s %s.\n", map[bool]string{false: "Replaced", true: "Would replace"}[dryRun], describeImport(&replaced))
	}
	if r.Import.State == imports.Finished {
		fmt.Fprintf(out, "This import was run before, on %s. No row is added twice.\n", r.Import.Started.Format(time.DateOnly))
	}
	if !dryRun {
		fmt.Fprintf(out, "To take it back: splitfold imports undo %s\n", r.Import.ID)
	}
}

// readText returns a file's content, or for - that of standard input.
func readText(stdin io.Reader, path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(stdin)
	}
	return os.ReadFile(path)
}

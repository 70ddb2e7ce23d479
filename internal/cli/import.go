package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/splitfold/splitfold/internal/importer"
	"github.com/splitfold/splitfold/internal/imports"
	"github.com/splitfold/splitfold/internal/render"
)

func importCommand() *cobra.Command {
	var o importer.Options
	command := &cobra.Command{
		Use:   "import FILE",
		Short: "Send the rows of a CSV, JSON, Parquet or xlsx file as exposures, events, profiles or an audience",
		Long: "Send the rows of a CSV, JSON, Parquet or xlsx file, and wait until they are queryable. The file - is standard input.\n\n" +
			"Each row is an exposure with --variant, and an event with --event or --event-column. The other columns\n" +
			"become properties. Bad rows are reported and the rest kept. The same import a second time adds no rows.\n" +
			"An experiment that is not defined yet gets a metric for each column of numbers or booleans.",
		Example: "  splitfold import orders.csv --user customer --time paid_at --id order --event purchase\n" +
			"  splitfold import test.csv --user id --experiment homepage --variant group --event-column action",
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
	readingFlags(command, &o)
	flags.BoolVar(&o.Replace, "replace", false, "take out an earlier version of the file, or a datasource's rows on the days that it covers")
	flags.BoolVar(&o.Append, "append", false, "keep the rows of an earlier file of the same name")
	flags.BoolVar(&o.DryRun, "dry-run", false, "read the file and report, but send nothing")
	index := datasourceFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if asked, err := index(args[0], o); asked {
			return err
		}
		return runImport(command, args[0], o)
	}
	return withUserImports(command, &o)
}

// readingFlags adds the flags that say how a file is written.
func readingFlags(command *cobra.Command, o *importer.Options) {
	flags := command.Flags()
	flags.StringSliceVar(&o.Text, "text", nil, "keep the cells of `COLUMN,...` as text")
	flags.StringVar(&o.Decimal, "decimal", "", "the decimal `MARK`, where the file does not show it: point or comma")
	flags.StringVar(&o.Separator, "separator", "", "the `CHARACTER` between cells, or tab")
	flags.IntVar(&o.HeaderLine, "header-line", 0, "the `LINE` that holds the columns' names")
	flags.StringVar(&o.Sheet, "sheet", "", "the `NAME` of a workbook's sheet")
	flags.StringVar(&o.Encoding, "encoding", "", "the `NAME` of the file's encoding, if it is not UTF-8 and has no byte-order mark")
}

func runImport(command *cobra.Command, path string, o importer.Options) error {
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

// terminal returns the size of the terminal that out is, if it is one.
func terminal(out io.Writer) (width, height int, ok bool) {
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0, 0, false
	}
	width, height, err := term.GetSize(int(file.Fd()))
	return width, height, err == nil
}

// showProgress has an import draw a bar for each stage, on a terminal only.
// finish takes them away.
func showProgress(out io.Writer, o *importer.Options) (finish func()) {
	if _, _, ok := terminal(out); !ok {
		return func() {}
	}
	progress := mpb.New(mpb.WithOutput(out), mpb.WithWidth(40))
	var bar *mpb.Bar
	drop := func() {
		if bar != nil {
			bar.Abort(true)
		}
	}
	o.Watch = func(stage string, size int64) func(int) {
		drop()
		// A bar made without a total stays when it is full, while the import waits for the server.
		bar = progress.AddBar(0, mpb.PrependDecorators(decor.Name(stage, decor.WC{W: 9, C: decor.DindentRight})),
			mpb.AppendDecorators(decor.Percentage(decor.WC{W: 5}), decor.CountersKibiByte("  % .1f of % .1f")))
		bar.SetTotal(size, false)
		return bar.IncrBy
	}
	return func() {
		drop()
		progress.Wait()
	}
}

func printFaults(out io.Writer, r *importer.Report) {
	for _, row := range r.FirstBad {
		fmt.Fprintf(out, "line %d: %s\n", row.Line, render.Text(row.Reason))
	}
	if more := r.Bad - len(r.FirstBad); more > 0 {
		fmt.Fprintf(out, "and %s\n", counted(more, "more bad row"))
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
	fmt.Fprintf(out, "%s %s as %s", imported, counted(r.Rows, "row"), kinds)
	if r.Bad > 0 {
		fmt.Fprintf(out, ", leaving out %s", counted(r.Bad, "bad row"))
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
		fmt.Fprintf(out, "See: splitfold results %s\n", shellWord(o.Experiment))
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

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return render.Count(n) + " " + noun
}

func someOf(names []string) string {
	const most = 20
	text := render.Text(strings.Join(names[:min(len(names), most)], ", "))
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}

// shellWord quotes a word that a shell would split or expand.
func shellWord(word string) string {
	if strings.ContainsAny(word, " \t'\"\\$`&|;<>()[]{}*?!#~") {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}

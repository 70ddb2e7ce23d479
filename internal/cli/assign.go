package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/importer"
	"github.com/splitfold/splitfold/internal/preassign"
	"github.com/splitfold/splitfold/internal/render"
	"github.com/splitfold/splitfold/internal/serving"
)

func assignCommand() *cobra.Command {
	var o preassign.Options
	var output string
	command := &cobra.Command{
		Use:   "assign FILE --user COLUMN",
		Short: "Enrol the units of a file ahead of time, and write their variants as CSV",
		Long: "Enrol the units of a CSV or JSON Lines file ahead of time. The file - is standard input.\n\n" +
			"The other columns are attributes. The output has the ids and a column for each experiment, which is empty\n" +
			"where the unit is not in it. Units keep these variants, and are in no results until they are exposed.",
		Example: "  splitfold assign customers.csv --user id --experiment newsletter --output variants.csv",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return runAssign(command, args[0], output, o) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.Reading.User, "user", "", "the `COLUMN` of user ids")
	flags.StringVar(&o.Reading.Anonymous, "anonymous", "", "the `COLUMN` of anonymous ids")
	flags.StringArrayVar(&o.Experiments, "experiment", nil, "the `NAME` of an experiment; may be repeated (default: all that are serving)")
	flags.StringVar(&output, "output", "-", "the `FILE` to write, or - for standard output")
	flags.BoolVar(&o.Verbatim, "verbatim", false, "put no ' before text that a spreadsheet would run as a formula")
	readingFlags(flags, &o.Reading)
	return command
}

func runAssign(command *cobra.Command, path, output string, o preassign.Options) error {
	if err := o.Check(); err != nil {
		return err
	} else if output == "" {
		return errors.New("--output: the file's name is empty")
	} else if sameFile(path, output) {
		return errors.New("--output: this is the file that is read, whose attributes would be lost; name another")
	}
	file, done, err := importer.Open(command.Context(), path, command.InOrStdin())
	if err != nil {
		return err
	}
	defer done()
	report, messages := new(preassign.Report), command.ErrOrStderr()
	write := func(out io.Writer) (err error) {
		if _, _, shared := terminal(out); !shared {
			defer showProgress(messages, &o.Reading)()
		}
		report, err = preassign.Run(command.Context(), connect(), file, out, o)
		return err
	}
	if output == "-" {
		err = write(command.OutOrStdout())
	} else {
		err = preassign.WriteFile(output, write)
	}
	if printFaults(messages, &report.Report); err == nil {
		printAssigned(messages, report)
	}
	return err
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, other := os.Stat(b)
	return err == nil && other == nil && first.Mode().IsRegular() && os.SameFile(first, second)
}

func printAssigned(out io.Writer, r *preassign.Report) {
	fmt.Fprintf(out, "Wrote %s", render.Counted(r.Rows, "row"))
	if r.Bad > 0 {
		fmt.Fprintf(out, ", leaving out %s", render.Counted(r.Bad, "bad row"))
	}
	fmt.Fprintln(out, ".")
	if len(r.Properties) > 0 {
		fmt.Fprintf(out, "Attributes: %s\n", someOf(r.Properties))
	}
	for _, e := range r.Experiments {
		var parts []string
		outside := r.Rows
		for _, variant := range slices.Sorted(maps.Keys(e.Rows)) {
			parts, outside = append(parts, variant+" "+render.Count(e.Rows[variant])), outside-e.Rows[variant]
		}
		if len(parts) == 0 {
			parts = append(parts, "nobody is in it (splitfold explain says why)")
		} else if outside > 0 {
			parts = append(parts, "not in it "+render.Count(outside))
		}
		fmt.Fprintf(out, "%s: %s\n", render.Text(e.Name), someOf(parts))
	}
}

func explainCommand() *cobra.Command {
	var call struct {
		UserID      string         `json:"user_id,omitempty"`
		AnonymousID string         `json:"anonymous_id,omitempty"`
		Attributes  map[string]any `json:"attributes,omitempty"`
		Paths       []string       `json:"paths,omitempty"`
	}
	var attributes []string
	var asJSON bool
	command := &cobra.Command{
		Use:     "explain (--user ID | --anonymous ID)",
		Short:   "Say why a unit is or is not in each experiment, and what its flags are",
		Long:    "Say why a unit is or is not in each experiment, and what its flags are. It enrols nobody, and is no exposure.",
		Example: `  splitfold explain --user 42 --attribute country=JP --attribute 'version="2.10"' --path /checkout`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if call.UserID == "" && call.AnonymousID == "" {
				return errors.New("say who, with --user ID, --anonymous ID or both")
			} else if call.Attributes, err = parseAttributes(attributes); err != nil {
				return err
			}
			body, _ := json.Marshal(call) // It holds only strings and valid JSON.
			explanation := new(serving.Explanation)
			if err := connect().Do(command.Context(), http.MethodPost, "/v1/explain", body, explanation); err != nil {
				return err
			}
			if !asJSON {
				render.Explanation(command.OutOrStdout(), explanation)
				return nil
			}
			return printJSON(command.OutOrStdout(), explanation)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&call.UserID, "user", "", "the user `ID`")
	flags.StringVar(&call.AnonymousID, "anonymous", "", "the anonymous `ID`")
	flags.StringArrayVar(&attributes, "attribute", nil, "an attribute as `NAME=VALUE`, where VALUE is JSON or else text; may be repeated")
	flags.StringArrayVar(&call.Paths, "path", nil, "consider only the experiments on a `PATH`; may be repeated")
	flags.BoolVar(&asJSON, "json", false, "print the server's answer as JSON")
	return command
}

func parseAttributes(pairs []string) (map[string]any, error) {
	attributes := map[string]any{}
	for _, pair := range pairs {
		name, text, ok := strings.Cut(pair, "=")
		switch {
		case !ok || name == "":
			return nil, fmt.Errorf("--attribute: %q is not NAME=VALUE", pair)
		case attributes[name] != nil:
			return nil, fmt.Errorf(`--attribute: %q is given twice; a list is written as ["a","b"]`, name)
		case json.Valid([]byte(text)):
			attributes[name] = json.RawMessage(text)
		default:
			attributes[name] = text
		}
	}
	return attributes, nil
}

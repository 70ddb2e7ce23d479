// Package render writes the server's answers for people at a terminal.
package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/splitfold/splitfold/internal/catalog"
)

// Text returns users' text, quoted if it holds anything that a terminal would act on.
func Text(s string) string {
	if !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}

var english = message.NewPrinter(language.English)

// Count returns a whole number with its thousands set apart.
func Count[T int | int64](n T) string { return english.Sprintf("%d", n) }

// number gives four significant digits, and more only to finish a whole number.
func number(x float64) string {
	size := math.Abs(x)
	if size == 0 || size < 1e-6 || size >= 1e15 {
		return strconv.FormatFloat(x, 'g', 4, 64)
	}
	return english.Sprintf("%.*f", max(0, 3-int(math.Floor(math.Log10(size)))), x)
}

// table aligns rows into columns.
func table(out io.Writer, indent string, rows [][]string) {
	var aligned bytes.Buffer
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // A buffer cannot fail.
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(out, indent+strings.TrimRight(line, " \n"))
	}
}

// Change says what happened to a definition and, for an update, to which fields.
func Change(out io.Writer, c catalog.Change) {
	fmt.Fprintf(out, "%s %s %s (version %d)\n", c.Kind, Text(c.Name), c.Action, c.Version)
	happened(out, c)
	var before, after map[string]json.RawMessage
	if json.Unmarshal(c.Before, &before) != nil || json.Unmarshal(c.After, &after) != nil {
		return
	}
	fields := maps.Clone(before)
	maps.Copy(fields, after)
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if !bytes.Equal(before[field], after[field]) {
			fmt.Fprintf(out, "  %s: %s -> %s\n", field, setting(before[field]), setting(after[field]))
		}
	}
}

func happened(out io.Writer, c catalog.Change) {
	for _, variant := range slices.Sorted(maps.Keys(c.Shares)) {
		fmt.Fprintf(out, "  %s: %.1f%%\n", Text(variant), 100*c.Shares[variant])
	}
	if h := c.Harm; h != nil {
		fmt.Fprintf(out, "  variant %s moves the guardrail %s by %s, within [%s, %s]\n",
			Text(h.Variant), Text(h.Metric), number(h.Difference), number(h.Interval[0]), number(h.Interval[1]))
	}
	if n := c.Notice; n != nil && n.Error == "" {
		fmt.Fprintf(out, "  webhook %s was told\n", Text(n.Webhook))
	} else if n != nil {
		fmt.Fprintf(out, "  webhook %s was not told: %s\n", Text(n.Webhook), n.Error)
	}
}

func setting(raw json.RawMessage) string {
	if raw == nil {
		return "(not set)"
	}
	return Text(strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(raw)))
}

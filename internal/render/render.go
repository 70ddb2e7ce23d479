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

// Counted returns a number of things, as in "1 row" and "1,200 rows".
func Counted[T int | int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// ShellWord quotes a word that a shell would split or expand.
func ShellWord(word string) string {
	if word == "" || strings.ContainsAny(word, " \t\n'\"\\$`&|;<>()[]{}*?!#~") {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return word
}

// Number gives four significant digits, and more only to finish a whole number.
func Number(x float64) string {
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
	for _, line := range Happened(c) {
		fmt.Fprintf(out, "  %s\n", line)
	}
	for _, d := range Differences(c.Before, c.After) {
		fmt.Fprintf(out, "  %s: %s -> %s\n", d.Field, d.Before, d.After)
	}
}

// Difference is one field of a definition that changed.
type Difference struct{ Field, Before, After string }

// Differences compares two versions of a definition. There are none if either is missing.
func Differences(was, is json.RawMessage) (differences []Difference) {
	var before, after map[string]json.RawMessage
	if json.Unmarshal(was, &before) != nil || json.Unmarshal(is, &after) != nil {
		return nil
	}
	fields := maps.Clone(before)
	maps.Copy(fields, after)
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if !bytes.Equal(before[field], after[field]) {
			differences = append(differences, Difference{field, setting(before[field]), setting(after[field])})
		}
	}
	return differences
}

// Happened says what a change did that left the definition alone.
func Happened(c catalog.Change) (lines []string) {
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, variant := range slices.Sorted(maps.Keys(c.Shares)) {
		say("%s: %.1f%%", Text(variant), 100*c.Shares[variant])
	}
	if h := c.Harm; h != nil {
		say("variant %s moves the guardrail %s by %s, within [%s, %s]",
			Text(h.Variant), Text(h.Metric), Number(h.Difference), Number(h.Interval[0]), Number(h.Interval[1]))
	}
	if n := c.Notice; n != nil && n.Error == "" {
		say("webhook %s was told", Text(n.Webhook))
	} else if n != nil {
		say("webhook %s was not told: %s", Text(n.Webhook), n.Error)
	}
	return lines
}

func setting(raw json.RawMessage) string {
	if raw == nil {
		return "(not set)"
	}
	return Text(strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(raw)))
}

package measure

import (
	"errors"
	"fmt"
	"os"
)

// Goal is one row of the table that make bench prints.
type Goal struct {
	// Name says what was measured. Ours and Peer are figures with their units,
	// and Peer names the peer and its version.
	Name, Ours, Peer string
	// Ratio is above one where Splitfold is ahead, and Least is its target.
	Ratio, Least float64
}

// Report prints goals as rows of Markdown, and adds them to the file that
// BENCH_TABLE names, if any.
func Report(goals ...Goal) error {
	var rows []byte
	for _, g := range goals {
		verdict := "met"
		if !(g.Ratio >= g.Least) { // A ratio that is no number misses too.
			verdict = "**missed**"
		}
		rows = fmt.Appendf(rows, "| %s | %s | %s | %.2f | %g | %s |\n", g.Name, g.Ours, g.Peer, g.Ratio, g.Least, verdict)
	}
	fmt.Printf("\n%s", rows)
	path := os.Getenv("BENCH_TABLE")
	if path == "" {
		return nil
	}
	table, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = table.Write(rows)
	return errors.Join(err, table.Close())
}

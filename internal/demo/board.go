package demo

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/demo/shop"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/render"
)

// board shows the shop's results beside the truth.
type board struct {
	server *client.Client
	out    io.Writer
	// terminal is as in Config.
	terminal func() (width, height int, ok bool)
	opened   time.Time
	// drawn is how many lines the next drawing replaces.
	drawn int
}

// interval is the time until the next drawing. A log grows slowly once the rush is over.
func (b *board) interval() time.Duration {
	switch _, _, redraws := b.terminal(); {
	case time.Since(b.opened) > shop.Rush+shop.MaxDelay && !redraws:
		return time.Minute
	case time.Since(b.opened) < shop.Rush && redraws:
		return time.Second
	}
	return 3 * time.Second
}

// show reads the results and draws them. What it cannot read it says, because
// the user may well have changed the definitions.
func (b *board) show(ctx context.Context) {
	var text strings.Builder
	fmt.Fprintf(&text, "After %s", time.Since(b.opened).Round(time.Second))
	if status, err := b.server.Status(ctx); err == nil && status.Stored != nil {
		fmt.Fprintf(&text, ": %s visitors, %s events, %s exposures",
			render.Count(status.Stored.UserIDs), render.Count(status.Stored.Events), render.Count(status.Stored.Exposures))
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\n  EXPERIMENT\tMETRIC\tTRUE\tMEASURED\t95% INTERVAL\tVERDICT")
	var results *readout.Results
	var err error
	for _, effect := range shop.Effects() {
		if results == nil || results.Experiment != effect.Experiment {
			results, err = b.server.Results(ctx, effect.Experiment)
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t", effect.Experiment, effect.Metric, percent(effect.Lift))
		if err != nil {
			fmt.Fprintf(table, "-\t-\t%s\n", render.Text(err.Error()))
		} else {
			fmt.Fprintln(table, estimate(results, effect.Metric))
		}
	}
	if _ = table.Flush(); ctx.Err() == nil { // A builder cannot fail.
		b.draw(text.String())
	}
}

func percent(lift float64) string { return fmt.Sprintf("%+.1f%%", 100*lift) }

// estimate returns the last cells of a row. The verdict rests on the sequential
// test, which stays valid however often it is looked at.
func estimate(r *readout.Results, metric string) string {
	at := slices.IndexFunc(r.Metrics, func(m readout.MetricResult) bool { return m.Name == metric })
	if at < 0 || len(r.Variants) < 2 {
		return "-\t-\tno longer defined"
	}
	c := r.Metrics[at].Variants[1].Comparison
	if c == nil || c.Lift == nil || c.LiftInterval == nil || c.Sequential == nil {
		return "-\t-\ttoo few visitors yet"
	}
	verdict := "no clear effect"
	switch c.Verdict {
	case readout.Invalid:
		verdict = "invalid: split is off"
	case readout.Better:
		verdict = "winner"
	case readout.Worse, readout.Harmful:
		verdict = "loser"
	}
	return fmt.Sprintf("%s\t[%s, %s]\t%s", percent(*c.Lift), percent(c.LiftInterval[0]), percent(c.LiftInterval[1]), verdict)
}

// draw replaces the last drawing on a terminal, and otherwise adds to it.
func (b *board) draw(text string) {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	width, height, ok := b.terminal()
	if !ok || height <= len(lines)+1 || width < 2 {
		fmt.Fprint(b.out, "\n", text)
		b.drawn = 0
		return
	}
	// A line that wrapped would put the count of lines out.
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%.*s", width-1, line)
	}
	erase := "\n"
	if b.drawn > 0 {
		erase = fmt.Sprintf("\r\x1b[%dA\x1b[J", b.drawn)
	}
	fmt.Fprint(b.out, erase+strings.Join(lines, "\n")+"\n")
	b.drawn = len(lines)
}

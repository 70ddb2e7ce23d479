// Command console times the console's pages in a large installation, and what it costs
// to keep many of them open. It fails if a page is not quick.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/bench/workload"
	"github.com/splitfold/splitfold/systemtest/harness"
)

const (
	// quick bounds each page's median.
	quick = 200 * time.Millisecond
	loads = 30
	// openLists is how many pages of the list are kept open, for watched.
	openLists, watched = 20, 10 * time.Second
)

// typing is the experiment form, as it is posted after a pause in typing.
func typing(operation string) url.Values {
	return url.Values{
		"_do": {operation}, "_draft": {`{"status":"draft"}`}, "_lift": {"5"}, "name": {"new"}, "variants.#": {"2"}, "variants.0.name": {"a"}, "variants.1.name": {"b"},
		"metrics.primary.#": {"1"}, "metrics.primary.0": {"metric-0"}, "cohort.#": {"2"}, "cohort.0.subject": {"audience"}, "cohort.0.of": {"audience-0005"},
		"cohort.1.of": {"country"}, "cohort.1.value": {"JP"},
	}
}

// page must say something, which shows that it did its work.
type page struct {
	title, path, says string
	form              url.Values
}

var pages = []page{
	{"The list of experiments", "experiments", "Undecided", nil},
	{"A search in it", "experiments?q=many+04", "experiment-049", nil},
	{"Results, with every user in the experiment", "experiments/experiment-000", "Show as a table", nil},
	{"Its breakdown", "experiments/experiment-000/breakdown?by=country", "metric-0 by country", nil},
	{"The form's reach and YAML, after typing", "new/experiments", "known users", typing("preview")},
	{"Its days needed", "new/experiments", "for a verdict on metric-0", typing("plan")},
	{"The list of audiences", "audiences", "audience-0049", nil},
	{"A search in it", "audiences?q=many+004", "audience-0049", nil},
	{"An audience, by an attribute", "audiences/audience-0000?by=country", "JP", nil},
	{"Explore, by event and country over time", "explore?split=event&split=country", "purchase · JP", nil},
	{"The live feed", "feed", "revenue", nil},
	{"A user, explained in every experiment", "users?id=u7", "experiment-049", nil},
}

type bench struct {
	workload.Installation
	server  *harness.Server
	browser *measure.Browser
}

func main() {
	var b bench
	flag.IntVar(&b.Experiments, "experiments", 500, "the number of experiments, 50 or more")
	flag.IntVar(&b.Audiences, "audiences", 5000, "the number of audiences, a multiple of 5 and no fewer")
	flag.IntVar(&b.Users, "users", 50_000, "the number of users, each with 10 events and 10 exposures")
	flag.Parse()
	measure.Main(func(ctx context.Context) error {
		return measure.WithBinary(ctx, "", func(dir, binary string) error {
			b.server = harness.NewServer(harness.Config{Binary: binary, Dir: filepath.Join(dir, "server")})
			return errors.Join(b.run(ctx), b.server.Kill())
		})
	})
}

func (b *bench) run(ctx context.Context) (slow error) {
	if err := b.server.Start(ctx); err != nil {
		return err
	}
	if err := b.Load(ctx, b.server.API); err != nil {
		return err
	}
	var err error
	if b.browser, err = measure.SignIn(ctx, b.server); err != nil {
		return err
	}
	fmt.Printf("%s\n\n| Page | First load | Whole after | Median | Slowest |\n|---|---|---|---|---|\n", measure.Hardware())
	for _, p := range pages {
		first, whole, times, err := b.time(ctx, p)
		if err != nil {
			return fmt.Errorf("%s: %w", p.path, err)
		}
		median := measure.Percentile(times, 50)
		fmt.Printf("| %s | %s | %s | %s | %s |\n", p.title, millis(first), millis(whole), millis(median), millis(measure.Percentile(times, 100)))
		if median > quick {
			slow = errors.Join(slow, fmt.Errorf("%s takes %v", p.path, median))
		}
	}
	return errors.Join(slow, b.watch(ctx))
}

func millis(d time.Duration) string { return fmt.Sprintf("%.0f ms", 1e3*d.Seconds()) }

// time returns how long the first load took, when the page was first whole, and the times of the loads after that.
func (b *bench) time(ctx context.Context, p page) (first, whole time.Duration, times []time.Duration, _ error) {
	for begun := time.Now(); len(times) < loads; {
		start := time.Now()
		text, err := b.browser.Get(ctx, p.path, p.form)
		switch first = cmp.Or(first, time.Since(start)); {
		case err != nil:
			return 0, 0, nil, err
		case !strings.Contains(text, p.says) || strings.Contains(text, "Reading the results"):
			if time.Since(begun) > time.Minute {
				return 0, 0, nil, fmt.Errorf("it does not say %q", p.says)
			}
		case whole == 0:
			whole = time.Since(begun)
		default:
			times = append(times, time.Since(start))
		}
	}
	return first, whole, times, nil
}

// watch keeps every page of the list open and live, several times over.
func (b *bench) watch(ctx context.Context) error {
	before, err := measure.CPU(b.server.PID())
	ctx, cancel := context.WithTimeout(ctx, watched)
	defer cancel()
	var all sync.WaitGroup
	streams, faults := make([]string, openLists), make([]error, openLists)
	for i := range streams {
		all.Go(func() {
			var ended error
			streams[i], ended = b.browser.Get(ctx, fmt.Sprint("experiments?page=", 1+i%(b.Experiments/50)), nil, "text/event-stream")
			switch events := strings.Count(streams[i], "\n\n"); {
			case !errors.Is(ended, context.DeadlineExceeded):
				faults[i] = errors.Join(fmt.Errorf("list %d was not kept open", i), ended)
			case updatesIn(streams[i]) < 2 || strings.Contains(streams[i], "event: trouble\n"):
				faults[i] = fmt.Errorf("list %d was updated by %d of its %d events", i, updatesIn(streams[i]), events)
			}
		})
	}
	all.Wait()
	after, afterErr := measure.CPU(b.server.PID())
	updates := updatesIn(strings.Join(streams, ""))
	fmt.Printf("\n%d open lists, over all the experiments, were updated %d times in %v, and took %.0f%% of a core.\n", openLists, updates, watched, 100*(after-before).Seconds()/watched.Seconds())
	return errors.Join(append(faults, err, afterErr)...)
}

func updatesIn(stream string) int {
	return strings.Count(stream, "event: page\n") + strings.Count(stream, "event: same\n")
}

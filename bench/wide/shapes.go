package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/bench/workload"
	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/schemas"
)

// body is records of one kind, as JSON Lines.
type body struct {
	kind  schemas.Kind
	lines []byte
}

// bodiesOf returns the stream's next events, and the bytes of all records.
func bodiesOf(stream *workload.Stream, events int) (bodies []body, size int) {
	const bodyBytes = 512 << 10
	open := []body{{kind: schemas.Exposure}, {kind: schemas.Event}}
	for i := range events {
		stream.Next(func(kind schemas.Kind, record []byte) {
			b := &open[1]
			if kind == schemas.Exposure {
				b = &open[0]
			}
			b.lines, size = append(append(b.lines, record...), '\n'), size+len(record)
		})
		if len(open[0].lines)+len(open[1].lines) < bodyBytes && i < events-1 {
			continue
		}
		for k, b := range open {
			if open[k].lines = nil; len(b.lines) > 0 {
				bodies = append(bodies, b)
			}
		}
	}
	return bodies, size
}

// send returns once the bodies show in results, rollups and the warehouse.
func (t *trial) send(ctx context.Context, bodies []body) error {
	var sending errgroup.Group
	sending.SetLimit(2)
	for _, b := range bodies {
		sending.Go(func() error {
			receipt, err := t.API.Send(ctx, b.kind, b.lines)
			if err == nil && len(receipt.Rejected) > 0 {
				err = fmt.Errorf("records were rejected: %+v", receipt.Rejected[0])
			}
			return err
		})
	}
	if err := sending.Wait(); err != nil {
		return err
	}
	return t.API.Sync(ctx, true)
}

// shape takes one shape through ingestion, questions, both at once, and restarts.
func (t *trial) shape(ctx context.Context, shape workload.Shape, ingestOnly bool) error {
	events := t.sized(shape.Events)
	stream := workload.NewStream(shape, events)
	if shape.Crowded { // At the larger size, that shard is large enough for bands.
		t.Flags = append(t.Flags, "--shards", "1")
	}
	if err := t.Start(ctx); err != nil {
		return err
	}
	if _, err := t.API.Apply(ctx, []byte(shape.Definitions()), false); err != nil {
		return err
	}
	for _, step := range []struct {
		name string
		run  func() error
	}{
		{"ingest", func() error { return t.ingest(ctx, stream, events) }},
		{"ask", func() error { return t.ask(ctx, stream) }},
		{"both", func() error { return t.askWhileIngesting(ctx, stream, events/5) }},
	} {
		if err := t.profiled(ctx, step.name, step.run); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		} else if ingestOnly {
			return t.check(ctx, stream)
		}
	}
	return t.restart(ctx, stream)
}

func (t *trial) ingest(ctx context.Context, stream *workload.Stream, events int) error {
	bodies, size := bodiesOf(stream, events)
	var wall time.Duration
	_, cpu, err := t.cost(func() (err error) { // Merging segments goes on after the sync.
		if wall, err = timed(func() error { return t.send(ctx, bodies) }); err != nil {
			return err
		}
		return measure.Rest(ctx, t.PID())
	})
	peak, peakErr := measure.Memory(t.PID(), "VmHWM")
	t.note("Events", figure{float64(events), "", 15, 0})
	t.note("Until synced", millis(wall))
	t.note("CPU until at rest", millis(cpu))
	t.note("CPU for an event", each(1e6*cpu.Seconds()/float64(events), " µs"))
	t.note("For a byte", each(1e9*cpu.Seconds()/float64(size), " ns"))
	t.note("Peak memory", mebibytes(peak))
	return errors.Join(err, peakErr)
}

// question is a Druid query, or with no body a readout.
type question struct{ title, path, body string }

func druid(title, source, rest string) question {
	return question{title, "/druid/v2", fmt.Sprintf(`{"dataSource":%q,"intervals":["2000/2100"],%s}`, source, rest)}
}

const countRows = `"aggregations":[{"type":"count","name":"n"}]`

var (
	readout = question{title: "Readout", path: client.ResultsPath("exp-0")}
	total   = druid("Total", "events", `"queryType":"timeseries","granularity":"all",`+countRows)
	grouped = druid("By event and country", "events", `"queryType":"groupBy","granularity":"all","dimensions":["event","country"],`+countRows)
	credits = druid("The built-in rollup", "experiments", `"queryType":"timeseries","granularity":"all","aggregations":[{"type":"longSum","name":"n","fieldName":"events"}]`)
)

func (t *trial) put(ctx context.Context, q question, answer any) error {
	if q.body == "" {
		return t.API.Do(ctx, http.MethodGet, q.path, nil, answer)
	}
	return t.API.Do(ctx, http.MethodPost, q.path, []byte(q.body), answer)
}

// ask notes each question's first time, which is the one that a user waits longest for.
func (t *trial) ask(ctx context.Context, stream *workload.Stream) error {
	for _, q := range []question{
		readout, {title: "By country", path: readout.path + "?by=country"}, total, grouped,
		druid("Top pages", "events", `"queryType":"topN","granularity":"all","dimension":"page","metric":"n","threshold":10,`+countRows),
		druid("Top users", "events", `"queryType":"topN","granularity":"all","dimension":"user_id","metric":"n","threshold":10,`+countRows),
		druid("One user's last events", "events", fmt.Sprintf(`"queryType":"scan","order":"descending","limit":100,"filter":{"type":"selector","dimension":"user_id","value":%q}`, stream.User(0))),
		credits,
	} {
		if err := t.time(q.title, func() error { return t.put(ctx, q, nil) }); err != nil {
			return err
		}
	}
	return t.check(ctx, stream)
}

// askWhileIngesting notes the slowest answers, to questions that are put ten times a second.
func (t *trial) askWhileIngesting(ctx context.Context, stream *workload.Stream, events int) error {
	bodies, _ := bodiesOf(stream, events)
	var over atomic.Bool
	var asking errgroup.Group
	questions := []question{readout, grouped}
	slowest := make([]time.Duration, len(questions))
	for i, q := range questions {
		asking.Go(func() error {
			return measure.Every(ctx, 100*time.Millisecond, func() (bool, error) {
				took, err := timed(func() error { return t.put(ctx, q, nil) })
				slowest[i] = max(slowest[i], took)
				return over.Load(), err
			})
		})
	}
	err := t.time("A fifth more, beside questions", func() error { return t.send(ctx, bodies) })
	over.Store(true)
	err = errors.Join(err, asking.Wait())
	t.note("Slowest readout meanwhile", millis(slowest[0]))
	t.note("Slowest groupBy meanwhile", millis(slowest[1]))
	return err
}

func (t *trial) restart(ctx context.Context, stream *workload.Stream) error {
	resume := func() error {
		if err := t.Start(ctx); err != nil {
			return err
		}
		return t.put(ctx, readout, nil)
	}
	if err := t.Kill(); err != nil {
		return err
	}
	if err := t.time("Start after kill -9", resume); err != nil {
		return err
	}
	if err := t.time("Synced after that", func() error { return t.API.Sync(ctx, true) }); err != nil {
		return err
	}
	if err := t.time("Stop", func() error { return t.Stop(ctx) }); err != nil {
		return err
	}
	if err := t.time("Start", resume); err != nil {
		return err
	}
	t.note("Bucket", mebibytes(measure.Disk(t.Bucket)))
	t.note("Warehouse", mebibytes(measure.Disk(t.Warehouse)))
	t.note("All on disk", mebibytes(measure.Disk(t.Data)))
	return t.check(ctx, stream)
}

// check fails unless queries, rollups, results and the warehouse have each record once.
func (t *trial) check(ctx context.Context, stream *workload.Stream) error {
	var faults []error
	want := func(what string, got, wanted int64, err error) {
		if err == nil && got != wanted {
			err = fmt.Errorf("%s: %d, and not %d", what, got, wanted)
		}
		faults = append(faults, err)
	}
	for q, wanted := range map[question]int64{total: stream.Events, credits: stream.Credits} {
		var answer [1]struct{ Result struct{ N json.Number } }
		err := t.put(ctx, q, &answer)
		got, _ := answer[0].Result.N.Int64() // Nonsense is not what is wanted.
		want(q.title, got, wanted, err)
	}
	var results struct{ Variants [2]struct{ Units int64 } }
	err := t.put(ctx, readout, &results)
	want("units", results.Variants[0].Units+results.Variants[1].Units, stream.Units, err)
	for table, wanted := range map[string]int64{"events": stream.Events, "exposures": stream.Exposures} {
		_, rows, err := measure.ParquetRows(filepath.Join(t.Warehouse, table))
		want(table+" in the warehouse", rows, wanted, err)
	}
	return errors.Join(faults...)
}

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/bench/workload"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
	"github.com/splitfold/splitfold/topics"
)

const definitions = `
rollups:
  - name: race
    by: [experiment, variant, event]
    aggregates: {events: count, revenue: sum(revenue), users: uniques(user_id)}
`

// backlog is an installation's filled topics, and the rows that they must give.
type backlog struct {
	shop   *workload.Shop
	server *harness.Server
	want   rows
	// plain says that the shop's records are all there are.
	plain bool
}

type emitter = func(kind schemas.Kind, record []byte)

// fill writes a shop's records, and then any more, under a prefix.
func (r *race) fill(ctx context.Context, prefix string, events int64, more func(emitter)) (*backlog, error) {
	users := max(1, int(int64(r.users)*events/r.events)) // A small backlog has the mix of the full one.
	b := &backlog{plain: more == nil, shop: workload.NewShop(0, users), server: harness.NewServer(harness.Config{
		Binary: r.binary, Dir: filepath.Join(r.dir, prefix), Kafka: r.kafka, Prefix: prefix,
	})}
	p, err := workload.Prepare(ctx, b.server, definitions)
	if err != nil {
		return nil, err
	}
	o := oracle{records: make([]record, 0, events+events/50+int64(users))}
	emit := func(kind schemas.Kind, record []byte) {
		p.Emit(kind, record)
		err = errors.Join(err, o.add(kind, record))
	}
	if b.shop.Backlog(ctx, events, emit); more != nil {
		more(emit)
	}
	b.want = o.rows()
	return b, errors.Join(err, p.Finish(ctx))
}

// awkward emits the cases that the shop lacks: events with no exposure, before
// one and at its very time, users in two experiments, an earlier exposure that
// comes second, a tie between variants, and one id from different users.
func awkward(emit emitter) {
	start := time.Now().Truncate(time.Second)
	for user := range 100 {
		send := func(kind schemas.Kind, second int, rest string, args ...any) {
			at := start.Add(time.Duration(second) * time.Second).UTC().Format(time.RFC3339)
			emit(kind, fmt.Appendf(nil, `{"user_id":"awkward-%d","time":%q,%s}`, user, at, fmt.Sprintf(rest, args...)))
		}
		for second := range 5 {
			send(schemas.Event, second, `"id":"%d","event":"purchase","properties":{"revenue":%d}`, second, second+1)
		}
		if user%10 > 0 {
			const arm = `"experiment":%q,"variant":%q`
			send(schemas.Exposure, 3, arm, "overtaken", "a")
			send(schemas.Exposure, 2, arm, "tied", "b")
			send(schemas.Exposure, 1, arm, "overtaken", "b")
			send(schemas.Exposure, 2, arm, "tied", "a")
		}
	}
}

// await reads committed rows from a topic until they count every event, and
// then fails unless they are the right ones.
func (b *backlog) await(ctx context.Context, topic string) error {
	return b.read(ctx, topic, func(got rows, _ topics.Offsets) bool { return got.cover(b.want) })
}

// audit is for when the clock has stopped. It reads to the topic's end, where a row may have counted too many.
func (b *backlog) audit(ctx context.Context, topic string) error {
	ends := topics.Offsets{}
	if err := b.administer(func(admin *kadm.Client) error {
		listed, err := admin.ListCommittedOffsets(ctx, topic)
		listed.Each(func(end kadm.ListedOffset) { ends.Set(topic, end.Partition, end.Offset) })
		return errors.Join(err, listed.Error())
	}); err != nil {
		return err
	}
	return b.read(ctx, topic, func(_ rows, next topics.Offsets) bool { return next.Behind(ends) == 0 })
}

func (b *backlog) read(ctx context.Context, topic string, done func(got rows, next topics.Offsets) bool) error {
	client, err := b.server.KafkaClient(
		kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(50*time.Millisecond),
	)
	if err != nil {
		return err
	}
	defer client.Close()
	got, versions, next := rows{}, map[group]int64{}, topics.Offsets{}
	for !done(got, next) {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return fmt.Errorf("%w: %w", context.Cause(ctx), got.check(b.want))
		} else if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if next.Set(topic, record.Partition, record.Offset+1); record.Attrs.IsControl() {
				continue
			}
			var row struct {
				Rollup  string    `json:"rollup"`
				Version int64     `json:"version"`
				Start   time.Time `json:"start"`
				Group   group     `json:"group"`
				Values  values    `json:"values"`
			}
			text := record.Value
			if head, _, found := bytes.Cut(text, []byte(`,"sketches":`)); found {
				text = append(head, '}') // Decoding those would take the cores from the server.
			}
			if err := json.Unmarshal(text, &row); err != nil {
				return err
			}
			if row.Group.minute = row.Start.Unix() / 60; row.Rollup == "race" && row.Version >= versions[row.Group] {
				got[row.Group], versions[row.Group] = row.Values, row.Version
			}
		}
	}
	return got.check(b.want)
}

package systemtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
	"github.com/splitfold/splitfold/systemtest/oracle"
	"github.com/splitfold/splitfold/topics"
)

func (s *installation) group(name string) topics.Group {
	s.t.Helper()
	status, err := s.API.Status(s.ctx)
	check(s.t, err)
	return status.Group(name)
}

// wantNoRowTwice fails if a destination shows more than all that will be sent.
func wantNoRowTwice(t *testing.T, what string, read tables, all []oracle.Record) {
	t.Helper()
	most := oracle.Rows(all)
	for row, count := range read.records(t) {
		if limit, _ := most[row].(float64); count.(float64) > limit {
			t.Fatalf("%s shows %s %v times", what, row, count)
		}
	}
}

func TestEachRowIsInEachDestinationOnceThroughFaults(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	d, core := newDice(t, seeds(t, 1)[0], 0), newInstallation(t, apacheKafka)
	pg, err := harness.NewPostgres(core.ctx)
	check(t, err)
	t.Cleanup(func() { check(t, pg.Close()) })
	s3, err := harness.NewS3(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, s3.Kill()) })
	startBoth := func() {
		check(t, pg.Start(core.ctx))
		check(t, s3.Start(core.ctx))
	}
	startBoth()
	db := database{pg.URL, "splitfold"}
	newSinks := func() *installation {
		s := adopt(t, core.Peer(t.TempDir()))
		s.Env, s.Flags = harness.S3Env(), nil
		s.start("--roles", "sinks", "--bucket", core.Bucket, "--warehouse", s3.URL("w"), "--postgres", pg.URL)
		return s
	}
	awaitSinks := func(n int) {
		core.until(func() error {
			for _, name := range []string{core.Topics.Parquet, core.Topics.Postgres} {
				if g := core.group(name); len(g.Members) != n || g.State != "Stable" {
					return fmt.Errorf("%s is %+v, want %d members", name, g, n)
				}
			}
			return nil
		})
	}
	const parts = 9
	records := d.shopRecords(400)
	sent := d.withRepeats(records)
	messages := d.messages(sent)
	// during sends a part, and strikes while the sinks are being asked to commit it.
	during := func(i int, strike func()) {
		core.send(part(messages, i, parts))
		check(t, core.API.Sync(core.ctx, false))
		ctx, cancel := context.WithCancel(core.ctx)
		var syncing sync.WaitGroup
		syncing.Go(func() { _ = core.API.Sync(ctx, true) }) // It is cut short.
		time.Sleep(time.Duration(50+d.IntN(250)) * time.Millisecond)
		strike()
		cancel()
		syncing.Wait()
	}

	core.start("--roles", "api,intake,assignments,fold", "--hand-off-bytes", "16384")
	core.apply(draftShop.Document())
	first := newSinks()
	awaitSinks(1)
	core.sync()
	for i := range 2 {
		during(i, first.kill)
		wantNoRowTwice(t, "S3", parquetOn(s3, "w"), records)
		wantNoRowTwice(t, "PostgreSQL", db.tables(), records)
		first.start()
	}
	var second *installation
	during(2, func() { second = newSinks() })
	awaitSinks(2)
	core.apply(shop.Document())
	during(3, func() { core.kill(); core.start() }) // fold sends some facts again.
	core.sync()

	during(4, func() {
		check(t, pg.Kill())
		check(t, s3.Kill())
	})
	core.send(part(messages, 5, parts))
	check(t, core.API.Sync(core.ctx, false))
	impatient, cancel := context.WithTimeout(core.ctx, 3*time.Second)
	defer cancel()
	if core.API.Sync(impatient, true) == nil {
		t.Error("sync returned while the destinations were away")
	}
	wantText(t, first.Log(), "service=postgres")
	wantEqual(t, "readiness while the destinations are away", first.call(http.MethodGet, "/readyz", "", "").status, http.StatusOK)
	startBoth()

	during(6, second.kill)
	during(7, func() {})
	awaitSinks(1)
	core.send(part(messages, 8, parts))
	core.sync()
	parquetOn(s3, "w").verify(t, "S3", shop, oracle.Distinct(sent))
	db.tables().verify(t, "PostgreSQL", shop, oracle.Distinct(sent))
}

func TestSinksAddedLaterAreFilledFromSegments(t *testing.T) {
	t.Parallel()
	db, d, s := needPostgres(t), newDice(t, seeds(t, 1)[0], 0), newInstallation(t, apacheKafka)
	s3, prefix := needS3(t)
	records := d.shopRecords(200)
	s.Env = harness.S3Env()
	s.start()
	s.apply(shop.Document())
	s.send(d.messages(part(records, 0, 2)))
	s.sync()
	s.stop()
	s.expire()

	without := slices.Clone(s.Flags)
	s.start(append(db.flags(), "--warehouse", s3.URL(prefix))...)
	s.send(d.messages(part(records, 1, 2)))
	s.sync()
	parquetOn(s3, prefix).verify(t, "S3", shop, records)
	db.tables().verify(t, "PostgreSQL", shop, records)
	wantEqual(t, "refills", strings.Count(s.Log(), "filling the warehouse"), 2*shards)

	s.stop()
	db.query(t, "DROP TABLE exposures, rollups")
	s.start()
	s.sync()
	db.tables().verify(t, "PostgreSQL, after tables were dropped", shop, records)

	// Nothing waits for a sink that has been taken away again.
	s.stop()
	s.Flags = without
	s.start()
	s.verify(shop, records)
	wantEqual(t, "the status of the sink", s.group(s.Topics.Postgres).Name, "")
}

func TestAssignmentsAndDefinitionsReachTheWarehouse(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	destinations := map[string]tables{"Parquet": parquetIn(s.Warehouse)}
	if full {
		db := needPostgres(t)
		s.Flags, destinations["PostgreSQL"] = append(s.Flags, db.flags()...), db.tables()
	}
	s.start("--roles", "api,intake,assignments,fold")
	s.newKey("read")
	s.apply(`
metrics: [{name: bought, kind: conversion, event: purchase}]
experiments:
  - {name: kept, variants: [{name: a}, {name: b}]}
  - {name: deleted, unit: anonymous_id, variants: [{name: c}, {name: d}]}
webhooks: [{name: hook, url: "http://127.0.0.1:1/hunter2"}]`)
	want := oracle.Figures{}
	for unit, told := range s.preassign(40, func(unit int) string { return fmt.Sprintf(`{"user_id":"u%d","anonymous_id":"a%[1]d"}`, unit) }) {
		want.Count(fmt.Sprintf("kept %s u%d <nil>", told["kept"], unit))
		want.Count(fmt.Sprintf("deleted %s <nil> a%d", told["deleted"], unit))
	}
	s.run("delete", "experiment", "deleted")
	s.apply(`metrics: [{name: bought, kind: count, event: purchase}]`)
	s.kill()
	s.Flags = s.Flags[:len(s.Flags)-2]
	s.start()
	started := time.Now()
	if s.sync(); time.Since(started) > 25*time.Second {
		t.Error("sync waited for the sink's timer")
	}
	for name, read := range destinations {
		got := oracle.Figures{}
		for _, row := range read(t, "assignments") {
			got.Count(fmt.Sprintf("%v %v %v %v", row["experiment"], row["variant"], row["user_id"], row["anonymous_id"]))
		}
		wantExactly(t, "the assignments in "+name, got, want)
		var versions []string
		for _, row := range read(t, "definitions") {
			var kind any = "gone"
			if row["definition"] != nil {
				kind = decoded[map[string]any](t, row["definition"])["kind"]
			}
			versions = append(versions, fmt.Sprintf("%v %v %v %v", row["kind"], row["name"], row["version"], kind))
		}
		slices.Sort(versions)
		wantEqual(t, "the definitions in "+name, strings.Join(versions, ", "),
			"experiment deleted 1 <nil>, experiment deleted 2 gone, experiment kept 1 <nil>, metric bought 1 conversion, metric bought 2 count")
	}
}

func TestPostgresTakesEveryRecordAndOnlyItsOwnSchema(t *testing.T) {
	t.Parallel()
	db, s := needPostgres(t), newInstallation(t, nil)
	s.start(db.flags()...)
	s.post(schemas.Event,
		`{"user_id":"a\u0000b","event":"odd","time":"0001-01-01T00:00:00Z","properties":{"\u0000":"\ud800","n":1e999999,"z":1e-99999}}`,
		`{"user_id":"\\N\t\"","event":"odd","time":"1969-12-31T23:59:59.999999Z","properties":{"long":0.`+strings.Repeat("1", 20_000)+`}}`)
	s.until(func() error { // There is no sync: rows show by themselves.
		if len(db.query(t, "SELECT FROM pg_tables WHERE schemaname = current_schema AND tablename = 'events'")) == 0 ||
			len(db.query(t, "SELECT FROM events")) < 2 {
			return errors.New("the rows do not show")
		}
		return nil
	})
	wantExactly(t, "the rows", db.tables().records(t), oracle.Rows([]oracle.Record{
		{UserID: "a\uFFFDb", Event: "odd", Properties: map[string]any{"\uFFFD": "\uFFFD", "n": "1e999999", "z": 0}},
		{UserID: "\\N\t\"", Event: "odd", Time: time.UnixMicro(-1), Properties: map[string]any{"long": 1.0 / 9}},
	}))
	s.stop()

	before := db.tables().records(t)
	for _, refusal := range []string{"written by another installation", "rows that are not this sink's"} {
		other := newInstallation(t, nil)
		other.start(db.flags()...)
		other.post(schemas.Event, oneEvent)
		other.until(func() error {
			if !strings.Contains(other.Log(), refusal) {
				return fmt.Errorf("the log does not say %q", refusal)
			}
			return nil
		})
		other.kill()
		db.query(t, "DROP TABLE IF EXISTS splitfold_positions")
	}
	if !maps.Equal(db.tables().records(t), before) {
		t.Error("another installation has changed the rows")
	}
}

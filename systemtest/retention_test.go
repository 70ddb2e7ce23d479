package systemtest

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
	"github.com/splitfold/splitfold/systemtest/oracle"
)

// rowsIn counts the rows of a datasource in an interval.
func (s *installation) rowsIn(source, interval string) (int, error) {
	answer, err := s.API.Query(s.ctx, fmt.Appendf(nil,
		`{"queryType":"timeseries","dataSource":%q,"granularity":"all","intervals":[%q],"aggregations":[{"type":"count","name":"n"}],"context":{"useCache":false}}`,
		source, interval))
	if err != nil {
		return 0, err
	}
	return decoded[[]struct{ Result struct{ N int } }](s.t, string(answer))[0].Result.N, nil
}

func (s *installation) wantRowsIn(source, interval string, want int) {
	s.t.Helper()
	got, err := s.rowsIn(source, interval)
	check(s.t, err)
	wantEqual(s.t, "the rows of "+source+" in "+interval, got, want)
}

func (s *installation) importWeather() {
	s.run("import", s.file("sky.csv", "at,city\n2024-02-27,Oslo\n2024-02-28,Lima\n2024-03-01,Pune\n"), "--datasource", "weather", "--time", "at")
}

func usersOf(records []oracle.Record, counts func(oracle.Record) bool) int64 {
	users := map[string]bool{}
	for _, r := range records {
		if r.UserID != "" && counts(r) {
			users[r.UserID] = true
		}
	}
	return int64(len(users))
}

func TestOldSegmentsAreFetchedOnDemand(t *testing.T) {
	t.Parallel()
	const cache, bulk = 512 << 10, 7000
	d, s := newDice(t, seeds(t, 1)[0], 0), newInstallation(t, nil)
	if full {
		s3, prefix := needS3(t)
		s.Env, s.Flags = harness.S3Env(), []string{"--bucket", s3.URL(prefix)}
	}
	s.start("--shards", "1")
	s.apply(draftShop.Document())
	all := d.shopRecords(200)
	records := slices.Clone(all[:len(all)/2])
	for range bulk { // One segment that is larger than the cache, so that reading it evicts all others.
		records = append(records, oracle.Record{ID: rand.Text() + rand.Text() + rand.Text() + rand.Text(), UserID: "bulk", Event: "old", Time: opening.AddDate(-20, 0, 0)})
	}
	s.postRecords(d, records)
	s.importWeather()
	s.sync()
	s.stop()
	s.start("--on-demand-after", "events=30d,weather=30d", "--on-demand-cache", fmt.Sprint(cache), "--hand-off-age", "1s")

	evict := func() {
		s.until(func() error { // The shard's own work may have some pinned.
			_, err := s.rowsIn("events", "2004/2005")
			return err
		})
	}
	for _, step := range []func(){
		func() { s.apply(shop.Document()) },
		func() {
			s.postRecords(d, all[len(all)/2:])
			records = append(records, all[len(all)/2:]...)
		},
		func() {
			imported := s.importRecords("undone.jsonl", []oracle.Record{{ID: "i", UserID: "undone", Event: "purchase", Time: opening}})
			evict()
			s.run("imports", "undo", imported[0].Import)
		},
		func() {
			user := all[slices.IndexFunc(all, func(r oracle.Record) bool { return r.Event != "" && strings.HasPrefix(r.UserID, "u-") })].UserID
			s.run("erase", user)
			records = slices.DeleteFunc(records, func(r oracle.Record) bool { return r.UserID == user })
		},
		func() {
			s.kill()
			s.start()
		},
	} {
		evict()
		step()
		s.sync()
		evict()
		s.verify(shop, records)
	}
	evict()
	s.wantReach(`did("purchase", 1, 3650)`, usersOf(records, func(r oracle.Record) bool { return r.Event == "purchase" }))
	evict()
	s.wantRowsIn("weather", "2024/2025", 3)
	s.wantRowsIn("events", "2004/2005", bulk)
	_, err := s.rowsIn("events", "2000/2100")
	wantError(t, err, "--on-demand-cache")

	if full {
		s.until(func() error {
			copies, err := filepath.Glob(filepath.Join(s.Data, "cache", "bucket", "objects", "shards", "*", "files", "*.segment"))
			var size int64
			for _, path := range copies {
				if info, err := os.Stat(path); err == nil {
					size += info.Size()
				}
			}
			if err != nil || size == 0 || size > cache {
				return fmt.Errorf("the copies take %d bytes: %w", size, err)
			}
			return nil
		})
	}
	if strings.Contains(s.Log(), "level=ERROR") {
		t.Error("the server logged an error")
	}
}

func TestNoAnswerSilentlyLacksWhatWasDropped(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		d, horizon := newDice(t, seeds(t, 1)[0], 0), time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC)
		old := func(r oracle.Record) bool { return !r.IsExposure() && r.Time.Before(horizon) }
		recent := oracle.Experiment{Name: "recent", Variants: []string{"a", "b"}, Weights: []float64{1, 1}}
		definitions := shop
		definitions.Experiments = append(slices.Clone(shop.Experiments), recent)
		records := append(d.shopRecords(200), oracle.Record{UserID: "only old", Event: "visit", Time: opening})
		for n := range 60 {
			records = append(records, oracle.Record{UserID: fmt.Sprint(n), Experiment: "recent", Variant: recent.Variants[n%2], Time: horizon})
		}
		s.start()
		s.apply(definitions.Document())
		s.send(d.messages(records))
		s.importWeather()
		s.verify(definitions, records)
		kept, windows := slices.DeleteFunc(slices.Clone(records), old), definitions.Windows(records)
		groups, err := s.rowsIn("traffic", "2000/2100")
		check(t, err)
		s.stop()

		s.wantRefused([]string{"serve", "--drop-after", "exposures=1d"}, "always kept")
		age := int(time.Since(horizon.Add(12 * time.Hour)).Hours())
		s.start("--drop-after", fmt.Sprintf("events=%dh,weather=%[1]dh", age))
		s.until(func() error {
			if stored := s.status().Stored; stored.Events+stored.Exposures != int64(len(kept)) {
				return fmt.Errorf("%+v are stored, want %d rows", stored, len(kept))
			}
			return nil
		})
		wantHonest := func() {
			t.Helper()
			s.sync()
			const why = "none from before 2024-02-29T00:00:00Z"
			wantError(t, s.API.Do(s.ctx, http.MethodGet, client.ResultsPath("checkout"), nil, new(any)), why)
			wantFigures(t, "a later experiment", s.results("recent"), definitions.Results(recent, records))
			_, err := s.API.Reach(s.ctx, `did("visit")`, "")
			wantError(t, err, why)
			_, err = s.API.Apply(s.ctx, []byte(`audiences: [{name: seen, where: 'did("visit")', snapshot: true}]`), false)
			wantError(t, err, why)
			s.wantReach("true", usersOf(records, func(oracle.Record) bool { return true }))
			for _, source := range []string{"events", "weather"} {
				_, err = s.rowsIn(source, "2024-02-28/2025")
				wantError(t, err, why)
			}
			s.wantRowsIn("events", "2024-02-29/2025", len(slices.DeleteFunc(slices.Clone(kept), func(r oracle.Record) bool { return r.IsExposure() })))
			s.wantRowsIn("weather", "2024-02-29/2025", 1)
			_, err = s.API.Query(s.ctx, []byte(`{"queryType":"timeBoundary","dataSource":"events"}`))
			check(t, err)
			wantExactly(t, "rollups", s.rollups(), windows)
			s.wantRowsIn("traffic", "2000/2100", groups)
		}
		wantHonest()

		// A late event must not have its window folded again from the rows that are left.
		late := oracle.Record{UserID: "late", Event: "visit", Time: opening}
		records = append(records, late)
		s.post(schemas.Event, d.spell(late))
		s.sync()
		s.run("erase", "only old")
		records = slices.DeleteFunc(records, func(r oracle.Record) bool { return r.UserID == "only old" })
		s.stop()
		s.start()
		wantHonest()
		wantExactly(t, "the warehouse", s.warehouse().rows, oracle.Rows(records))

		s.stop()
		s.wantRefused(s.offline("reshard", "2"), "keep it as an archive")
		archive := s.Warehouse
		s.Warehouse = t.TempDir()
		s.Flags = append(s.Flags, "--warehouse", s.Warehouse)
		s.run(s.offline("reshard", "2")...)
		s.start()
		wantHonest()
		wantExactly(t, "the new warehouse's rollups", parquetIn(s.Warehouse).rollups(t), windows)
		if !maps.Equal(parquetIn(archive).records(t), oracle.Rows(records)) {
			t.Error("the archive has changed")
		}
	})
}

func TestAssignmentsOfADeletedExperimentAreForgotten(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		const units = 50
		define := func(name string, a, b int) {
			s.apply(fmt.Sprintf(`experiments: [{name: %s, variants: [{name: a, weight: %d}, {name: b, weight: %d}]}]`, name, a, b))
		}
		s.start(append(slowKafka, "--forget-assignments-after", "1s")...)
		define("kept", 1, 0)
		define("again", 1, 0)
		s.preassign(units, callFor("kept", "again"))
		s.sync()
		s.run("delete", "experiment", "again")
		define("again", 0, 1)
		define("kept", 0, 1)
		s.preassign(units, callFor("again"))
		s.until(func() error { return containing(s.Log(), "forgot the assignments of a deleted experiment") })
		s.sync()
		wantEqual(t, "rows in the warehouse", len(parquetIn(s.Warehouse)(t, "assignments")), 3*units)

		// A rebuilt warehouse shows what the table still has.
		s.stop()
		s.run(s.offline("reshard", "2")...)
		wantEqual(t, "rows in the new warehouse", len(parquetIn(s.Warehouse)(t, "assignments")), 2*units)
		s.start()
		for _, variants := range s.preassign(units, callFor("kept", "again")) {
			wantEqual(t, "the variants", variants["kept"]+variants["again"], "ab")
		}
	})
}

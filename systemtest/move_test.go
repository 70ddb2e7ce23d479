package systemtest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
	"github.com/splitfold/splitfold/systemtest/oracle"
)

// offline prepares a command that takes the server's flags, apart from its number of shards.
func (s *installation) offline(args ...string) []string {
	args = append(args, "--prefix", s.Prefix)
	if s.Kafka != nil {
		args = append(args, "--brokers", s.Kafka.Address)
	}
	if i := slices.Index(s.Flags, "--shards"); i >= 0 {
		s.Flags = slices.Delete(slices.Clone(s.Flags), i, i+2)
	}
	return append(args, s.Flags...)
}

func (s *installation) wantRefused(args []string, parts ...string) {
	s.t.Helper()
	_, err := s.Run(s.ctx, args...)
	wantError(s.t, err, parts...)
}

// cutShort runs a command, and kills it a moment after it has logged a text.
func (s *installation) cutShort(args []string, text string, moment time.Duration) {
	s.t.Helper()
	command := s.Command(s.ctx, args...)
	log, err := command.StderrPipe()
	check(s.t, err)
	check(s.t, command.Start())
	defer command.Wait()         //nolint:errcheck // It is killed.
	defer command.Process.Kill() //nolint:errcheck // It may have ended by itself.
	var seen []string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if seen = append(seen, lines.Text()); strings.Contains(lines.Text(), text) {
			time.Sleep(moment)
			return
		}
	}
	s.t.Fatalf("%s ended before it said %q:\n%s", args[0], text, strings.Join(seen, "\n"))
}

// history is an installation with some of everything, and what its answers must be.
type history struct {
	*installation
	dice
	// pg is nil without PostgreSQL.
	pg      tables
	records []oracle.Record
	// refused holds records of an erased user, and of an import that was undone.
	refused        []string
	variants       []map[string]string
	token, readKey string
	rounds         int
	letters        int
	restored       bool
}

const seats = 90

var enrolling = callFor("capped", "turns")

func newHistory(s *installation) *history {
	h := &history{installation: s, dice: newDice(s.t, seeds(s.t, 1)[0], 0)}
	if full {
		d := needPostgres(s.t)
		s.Flags, h.pg = append(s.Flags, d.flags()...), d.tables()
	}
	s.start(append(slowKafka, "--hand-off-bytes", "16384")...)
	s.apply(draftShop.Document())
	h.ingest()
	s.sync()
	s.apply(shop.Document())
	// With the weights reversed, only the table gives a unit the variant that it had.
	for _, weights := range [][]any{{1, 0}, {0, 1}} {
		s.apply(fmt.Sprintf(`experiments:
  - {name: capped, max_units: %d, variants: [{name: a, weight: %d}, {name: b, weight: %d}]}
  - {name: turns, method: round_robin, variants: [{name: a}, {name: b}, {name: c}]}`, append([]any{seats}, weights...)...))
		h.variants = s.preassign(60, enrolling)
	}
	h.token, h.readKey = s.ask("%s", enrolling(1)).Token, s.newKey("read")

	purchase := func(user string) []oracle.Record {
		return []oracle.Record{{ID: "i", UserID: user, Event: "purchase", Time: opening, Properties: map[string]any{"revenue": 7.0}}}
	}
	undone := s.importRecords("undone.jsonl", purchase("undone"))
	s.run("imports", "undo", undone[0].Import)
	h.records = append(h.records, s.importRecords("kept.jsonl", purchase("imported"))...)
	h.refused = []string{`{"id":"e1","user_id":"erased","event":"purchase"}`, `{"user_id":"erased","event":"purchase","time":"2024-02-28"}`}
	s.post(schemas.Event, h.refused...)
	s.ask(`{"user_id":"erased","experiments":["capped"]}`)
	s.run("erase", "erased")
	h.refused = append(h.refused, fmt.Sprintf(`{"user_id":"undone","event":"purchase","import":%q}`, undone[0].Import))

	var profiles []string
	for n := range 200 {
		profiles = append(profiles, fmt.Sprintf(`{"user_id":"%d","set":{"age":%d,"tags":["t%d"],"location":{"lat":%d,"lon":0}},"add":["a%d"]}`, n, n%70, n%3, n%9, n%2))
	}
	s.post(schemas.Profile, profiles...)
	s.run("import", s.file("contacts.csv", "id,email\n7,ada@example.com\n8,bob@example.com\n"), "--user", "id", "--links")
	s.run("import", s.file("vip.csv", "id\n1\n2\nuploaded\n"), "--user", "id", "--audience", "vip")
	s.run("import", s.file("sky.csv", "at,city,rain\n2024-01-01,Oslo,3\n2024-01-02,Lima,0\n"), "--datasource", "weather", "--time", "at")
	h.reject()
	return h
}

// ingest sends the records of some new people, and retries of all earlier ones that have ids.
func (h *history) ingest() {
	h.rounds++
	fresh := h.shopRecords(40)
	for i := range fresh {
		if fresh[i].ID != "" {
			fresh[i].ID += fmt.Sprint("/", h.rounds)
		}
	}
	retries := slices.DeleteFunc(slices.Clone(h.records), func(r oracle.Record) bool { return r.ID == "" || r.Import != "" })
	h.postRecords(h.dice, append(retries, fresh...), h.refused...)
	h.records = append(h.records, fresh...)
}

// postRecords sends records over HTTP, after some events that are spelled out.
func (s *installation) postRecords(d dice, records []oracle.Record, events ...string) {
	s.t.Helper()
	lines := [2][]string{slices.Clone(events)}
	for _, r := range records {
		if r.IsExposure() {
			lines[schemas.Exposure] = append(lines[schemas.Exposure], d.spell(r))
		} else {
			lines[schemas.Event] = append(lines[schemas.Event], d.spell(r))
		}
	}
	s.post(schemas.Event, lines[schemas.Event]...)
	s.post(schemas.Exposure, lines[schemas.Exposure]...)
}

// reject makes a dead letter. After a restore it has the position that an earlier one had.
func (h *history) reject() {
	h.letters++
	h.produce(&kgo.Record{Topic: h.Topics.Profiles, Partition: 0, Value: []byte(`{"userId":"mended"}`)})
}

// answers returns all that the installation says, apart from when it says it.
func (h *history) answers() oracle.Figures {
	h.t.Helper()
	h.sync()
	all := oracle.Figures{}
	ask := func(method, path, body string) {
		var answer any
		check(h.t, h.API.Do(h.ctx, method, path, []byte(body), &answer))
		flatten(all, path+body+"/", answer)
	}
	for _, e := range shop.Experiments {
		ask(http.MethodGet, "/v1/experiments/"+e.Name+"/results?by=country", "")
	}
	for _, path := range []string{"/v1/dead-letters", "/v1/imports", "/v1/audiences", "/v1/users/7", "/druid/v2/datasources"} {
		ask(http.MethodGet, path, "")
	}
	for _, where := range []string{`true`, `age > 30 and \"t1\" in tags`, `within(3, 0, 200)`, `audience(\"vip\") or audience(\"a1\")`, `did(\"purchase\", 2)`} {
		ask(http.MethodPost, "/v1/reach", `{"where":"`+where+`"}`)
	}
	for source, by := range map[string]string{"events": `"event","country","variant"`, "exposures": `"variant"`, "sales": `"country"`, "weather": `"city"`} {
		ask(http.MethodPost, "/druid/v2", `{"queryType":"groupBy","dataSource":"`+source+`","granularity":"day","intervals":["2000/2100"],"dimensions":[`+by+
			`],"aggregations":[{"type":"count","name":"n"},{"type":"doubleSum","name":"sum","fieldName":"revenue"}]}`)
	}
	maps.DeleteFunc(all, func(path string, _ any) bool {
		return strings.HasSuffix(path, "/as_of") || strings.HasSuffix(path, "/bytes_read")
	})
	all["history"], all["definitions"], all["stored"] = h.run("history"), h.run("get"), *h.status().Stored
	for name, read := range h.destinations() {
		for _, table := range []string{"assignments", "definitions"} {
			for _, row := range read(h.t, table) {
				all.Count(name + table + oracle.Text(row))
			}
		}
	}
	return all
}

func (h *history) destinations() map[string]tables {
	if h.pg == nil {
		return map[string]tables{"Parquet": parquetIn(h.Warehouse)}
	}
	return map[string]tables{"Parquet": parquetIn(h.Warehouse), "PostgreSQL": h.pg}
}

// versions returns the highest of each group of a rollup that is not empty.
func (h *history) versions() map[string]int64 {
	highest := map[string]rollupRecord{}
	for _, raw := range h.consume(h.Topics.Rollups) {
		var r rollupRecord
		if check(h.t, json.Unmarshal(raw.Value, &r)); r.Version >= highest[r.Key].Version {
			highest[r.Key] = r
		}
	}
	versions := map[string]int64{}
	for key, r := range highest {
		if !r.Empty {
			versions[key] = r.Version
		}
	}
	return versions
}

// wantOracle compares the outputs with the oracle's, and the variants with those that were told.
func (h *history) wantOracle() {
	h.t.Helper()
	h.sync()
	records := oracle.Distinct(h.records)
	for _, e := range shop.Experiments {
		wantFigures(h.t, "results of "+e.Name, h.results(e.Name), shop.Results(e, records))
	}
	wantExactly(h.t, "rollups", h.rollups(), shop.Windows(records))
	for name, read := range h.destinations() {
		read.verify(h.t, name, shop, records)
	}
	wantEqual(h.t, "dead letters", len(h.installation.letters("from=profiles").Letters), h.letters)
	if now := h.preassign(len(h.variants), enrolling); !slices.EqualFunc(now, h.variants, maps.Equal) {
		h.t.Errorf("the variants are %v, and were %v", now, h.variants)
	}
	if h.t.Failed() {
		h.t.FailNow()
	}
}

// across stops the server, has move do its work and start one, and demands the same answers.
func (h *history) across(shards int, move func()) {
	h.t.Helper()
	before, versions := h.answers(), h.versions()
	h.stop()
	move()
	wantEqual(h.t, "shards", h.status().Shards, shards)
	wantExactly(h.t, "the answers", h.answers(), before)
	now := h.versions()
	for key, version := range versions {
		if now[key] <= version {
			h.t.Fatalf("%s has version %d after %d", key, now[key], version)
		}
	}
	h.reject()
	h.ingest()
	h.wantOracle()
}

// acrossUnfolded is across for a server that is killed with records that it has only acknowledged.
func (h *history) acrossUnfolded(move func()) {
	h.t.Helper()
	h.stop()
	flags := h.Flags
	h.start("--roles", "api")
	h.Flags = flags
	h.ingest()
	h.reject()
	h.kill()
	move()
	h.wantOracle()
}

// goOn uses what no answer shows: caps, counts, tokens, keys, links, erasures and dead letters.
func (h *history) goOn() {
	h.t.Helper()
	counts := map[string]int{}
	for _, variants := range h.preassign(300, enrolling) {
		counts["capped "+variants["capped"]]++
		counts["turns "+variants["turns"]]++
	}
	wantEqual(h.t, "the units", fmt.Sprint(counts), fmt.Sprint(map[string]int{
		"capped a": 60, "capped b": seats - 60, "capped ": 300 - seats, "turns a": 100, "turns b": 100, "turns c": 100,
	}))
	wantEqual(h.t, "an old key", h.call(http.MethodGet, "/v1/status", h.readKey, "").status, http.StatusOK)
	h.call(http.MethodPost, "/v1/audiences/list/upload", h.API.Key, `{"id_type":"email","ids":["bob@example.com"]}`)
	wantText(h.t, h.run("audiences", "export", "list"), "8")
	wantText(h.t, h.run("dead-letters", "replay", "--all", "--rename", "userId=user_id"), fmt.Sprint(h.letters, "  replayed"))

	// An old token outlasts a reshard, and no restore: what it holds of an experiment that the call leaves out is carried on.
	withToken := func() told { return h.ask(`{"user_id":"1","experiments":["turns"],"token":%q}`, h.token) }
	if with, without := withToken().Token, h.ask(`{"user_id":"1","experiments":["turns"]}`).Token; (len(with) <= len(without)) != h.restored {
		h.t.Errorf("an old token gives %s, and without it %s", with, without)
	}
	// It does not outlast an erasure, which reaches rows from before the move.
	h.run("erase", "1")
	wantEqual(h.t, "after an erasure", h.ask(`{"user_id":"1","experiments":["capped"],"token":%q}`, h.token).variant("capped"), "b")
	h.records = slices.DeleteFunc(h.records, func(r oracle.Record) bool { return r.UserID == "1" || r.UserID == "imported" })
	h.run("imports", "undo", h.imports()[0].ID)
	h.variants = nil
	h.letters = 0
	h.wantOracle()
}

// reshard runs the command, and starts the server.
func (h *history) reshard(shards int) {
	h.run(h.offline("reshard", fmt.Sprint(shards))...)
	h.start()
}

func TestReshardUpAndDown(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		h := newHistory(s)
		h.across(5, func() {
			args := s.offline("reshard", "5")
			for _, text := range []string{"copying a topic", "making the topics", "writing the shards"} {
				s.cutShort(args, text, 0)
			}
			wantError(t, s.Start(s.ctx), "run splitfold reshard 5 again")
			s.cutShort(s.offline("reshard", "7"), "writing the shards", 0)
			s.wantRefused(s.offline("backup", t.TempDir()), "run splitfold reshard 5 again")
			s.cutShort(args, "writing the shards", time.Duration(h.IntN(300))*time.Millisecond)
			s.cutShort(args, "the data is in place", time.Duration(h.IntN(500))*time.Millisecond)
			h.reshard(5)
		})
		h.acrossUnfolded(func() { h.reshard(2) })
		h.goOn()
		wantEqual(t, "files of the shards that are no more", len(s.inBucket("../000[234]/files/*")), 0)
	})
}

// restore lays a backup down as another installation, which takes the place of this one.
func (h *history) restore(from string, kafka *harness.Kafka, flags ...string) {
	next := newInstallation(h.t, kafka)
	next.Flags = h.Flags
	args := next.offline(append([]string{"restore", from}, flags...)...)
	if h.pg != nil {
		next.wantRefused(args, "--postgres-schema", "--rebuild-warehouse")
		args = append(args, "--rebuild-warehouse")
	}
	next.cutShort(args, "making the topics", time.Duration(h.IntN(100))*time.Millisecond)
	wantError(h.t, next.Start(next.ctx), "run the same splitfold restore again")
	next.cutShort(args, "writing the shards", 0)
	wantText(h.t, next.run(args...), "Restored")
	next.start()
	h.installation, h.restored = next, true
}

// Without Apache Kafka, both moves are to the embedded broker.
func TestMoveFromTheEmbeddedBrokerToKafkaAndBack(t *testing.T) {
	t.Parallel()
	h := newHistory(newInstallation(t, nil))
	h.across(shards, func() {
		place := t.TempDir()
		h.cutShort(h.offline("backup", place), "copying the bucket", 0)
		h.wantRefused(h.offline("restore", place), "cut short")
		h.run(h.offline("backup", place)...)
		h.restore(place, apacheKafka)
	})
	h.acrossUnfolded(func() {
		place := t.TempDir()
		h.run(h.offline("backup", place)...)
		h.restore(place, nil, "--shards", "4")
	})
	wantEqual(t, "shards", h.status().Shards, 4)
	h.goOn()
}

func TestOfflineCommandsDestroyNothing(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.wantRefused(s.offline("backup", t.TempDir()), "holds no installation")
		s.start("--shards", "1")
		s.post(schemas.Event, oneEvent)
		s.wantEvents(1)
		place := t.TempDir()
		s.wantRefused(s.offline("backup", place), "in use by another splitfold process")
		if s.Kafka != nil {
			peer := adopt(t, s.Peer(t.TempDir()))
			peer.wantRefused(peer.offline("reshard", "2", "--session-timeout", "2s"), "stop every process")
		}
		s.stop()
		s.wantRefused(s.offline("reshard", "0"), "must be 1 to")
		s.wantRefused(s.offline("backup", s.Dir), "not empty")
		s.run(s.offline("backup", place)...)
		s.wantRefused(s.offline("backup", place), "holds a backup already")
		s.wantRefused(s.offline("restore", place), "the bucket holds an installation")
		s.wantRefused(s.offline("restore", place, "--bucket", t.TempDir()), "these topics are in use", s.Topics.Batches)

		other := newInstallation(t, nil)
		other.start()
		other.sync()
		other.stop()
		s.wantRefused(s.offline("reshard", "2", "--warehouse", other.Warehouse), "another installation")
		fresh := newInstallation(t, nil)
		fresh.wantRefused(fresh.offline("restore", place, "--warehouse", other.Warehouse, "--rebuild-warehouse"), "another installation")
		fresh.wantRefused(fresh.offline("restore", place, "--warehouse", s.Warehouse), "--rebuild-warehouse")
		secrets, err := filepath.Glob(filepath.Join(place, "bucket", "*.secret"))
		check(t, err)
		wantEqual(t, "the secrets", strings.ReplaceAll(fmt.Sprint(secrets), filepath.Join(place, "bucket")+"/", ""), "[links.secret peers.secret webhook.secret]")
		wantText(t, fresh.run(fresh.offline("restore", place, "--dry-run")...), "Would restore")
		segments, err := filepath.Glob(filepath.Join(place, "bucket", "shards", "*", "files", "*.segment"))
		check(t, err)
		check(t, os.WriteFile(segments[0], []byte("damage"), 0o600))
		fresh.wantRefused(fresh.offline("restore", place), filepath.Base(segments[0]), "checksum")
		wantEqual(t, "what the refusals left", len(fresh.inBucket("*")), 0)

		s.start()
		s.wantEvents(1)
	})
}

// Sources have no ids here, so only their positions keep them from counting twice.
func TestSourcesAndInputsGoOnWhereTheyWere(t *testing.T) {
	s, topic := withSources(t)
	s3, prefix := needS3(t)
	s.Env = harness.S3Env()
	s.createTopic(topic)
	s.start("--bucket", s3.URL(prefix+"/first"))
	s.apply(activitySources(topic))
	users := 0
	more := func() {
		s.produce(append(activity(topic, users, users+100), &kgo.Record{Topic: s.Topics.Events, Value: []byte(`{"user_id":"u","event":"visit"}`)})...)
		users += 100
	}
	more()
	s.wantActivity(100, 1)
	s.stop()
	more()
	s.run(s.offline("reshard", "2", "--no-wait")...)
	more()
	s.start()
	s.wantActivity(300, 3)
	s.stop()
	s.run(s.offline("backup", s3.URL(prefix+"/backup"))...)

	// The bucket is lost. What came after the backup is still in Kafka, and counts. A letter that was replayed does so once.
	more()
	s.produce(&kgo.Record{Topic: s.Topics.Events, Value: []byte(`{"userId":"u","event":"visit"}`)})
	replay := func() {
		s.start()
		s.sync()
		wantText(t, s.run("dead-letters", "replay", "--all", "--rename", "userId=user_id"), "1  replayed")
	}
	replay()
	s.stop()
	var own []string
	for _, declared := range s.Topics.All() {
		if !slices.Contains(s.Topics.Inputs(), declared.Name) {
			own = append(own, declared.Name)
		}
	}
	s.deleteTopics(own...)
	s.Flags = append(s.Flags, "--bucket", s3.URL(prefix+"/second"))
	s.run(s.offline("restore", s3.URL(prefix+"/backup"), "--rebuild-warehouse")...)
	replay()
	s.wantActivity(400, 5)

	s.deleteTopics(topic)
	s.createTopic(topic)
	more()
	elsewhere := newInstallation(t, apacheKafka)
	elsewhere.Env = s.Env
	elsewhere.wantRefused(elsewhere.offline("restore", s3.URL(prefix+"/backup")), topic, "--reread-sources")
}

func (s *installation) deleteTopics(names ...string) {
	s.t.Helper()
	deleted, err := kadm.NewClient(s.kafka()).DeleteTopics(s.ctx, names...)
	check(s.t, err)
	check(s.t, deleted.Error())
}

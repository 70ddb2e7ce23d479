package systemtest

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
	"github.com/splitfold/splitfold/topics"
)

func (s *installation) scrape() string {
	s.t.Helper()
	var text strings.Builder
	check(s.t, s.API.Do(s.ctx, http.MethodGet, "/metrics", nil, &text))
	return text.String()
}

// metrics returns each series, by its name and labels as Prometheus writes them.
func (s *installation) metrics() map[string]float64 {
	s.t.Helper()
	series := map[string]float64{}
	for line := range strings.Lines(s.scrape()) {
		if i := strings.LastIndexByte(line, ' '); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
			check(s.t, err)
			series[strings.TrimPrefix(line[:i], "splitfold_")] = value
		}
	}
	return series
}

func (s *installation) awaitMetric(series string, holds func(float64) bool) {
	s.t.Helper()
	s.until(func() error {
		if value, ok := s.metrics()[series]; !ok || !holds(value) {
			return fmt.Errorf("%s is %v (exported: %v)", series, value, ok)
		}
		return nil
	})
}

func is(want float64) func(float64) bool { return func(got float64) bool { return got == want } }

func above(least float64) func(float64) bool { return func(got float64) bool { return got > least } }

func TestMetricsFollowTheRecords(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start("--roles", "api,fold")
		s.call(http.MethodPost, "/v1/events", s.API.Key, oneEvent+oneEvent+"{}")
		s.call(http.MethodPost, "/v1/events", "", oneEvent)
		s.call(http.MethodGet, "/some/path", s.API.Key, "")
		s.apply(doorExperiment)
		s.call(http.MethodPost, "/v1/assign", s.API.Key, `{"user_id":"u"}`)
		intake := fmt.Sprintf("{group=%q}", s.Topics.Intake)
		s.awaitMetric("freshness_seconds", above(1))
		got := s.metrics()
		for series, want := range map[string]float64{
			`http_requests_total{code="200",route="POST /v1/events"}`: 1, `http_requests_total{code="401",route="POST /v1/events"}`: 1,
			`http_requests_total{code="404",route="other"}`: 1, `http_request_duration_seconds_count{route="POST /v1/events"}`: 2,
			`http_records_total{outcome="accepted"}`: 2, `http_records_total{outcome="rejected"}`: 1, "dead_letters_total": 1,
			"group_lag_messages" + intake: 1, "group_unowned_partitions" + intake: 3 * shards, "assignments_incomplete_total": 1,
			"shards_held": shards, "ready": 1, "kafka_up": 1,
		} {
			wantEqual(t, series, got[series], want)
		}

		s.stop()
		s.start("--roles", "intake") // A repeated flag adds to the roles.
		check(t, s.API.Sync(s.ctx, false))
		s.awaitMetric("group_messages_total"+intake, is(1))
		s.awaitMetric("freshness_seconds", is(0))
		s.awaitMetric("intake_rows_total", is(2))
		s.awaitMetric(fmt.Sprintf("group_wait_seconds_count{group=%q}", s.Topics.Fold), above(0))
		wantText(t, s.scrape(), `roles="api,fold,intake"`)
	})
}

func TestRolesOfAFlagReplaceThoseOfTheVariableAndTheFile(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.Flags = append(s.Flags, "--config", s.file("settings.yaml", "roles: []"))
	wantError(t, s.Start(s.ctx), "at least one role")
	s.Env = []string{"SPLITFOLD_ROLES=fold"}
	s.start("--roles", "sinks")
	wantText(t, s.scrape(), `roles="sinks"`)
	wantEqual(t, "a route of the api role", s.call(http.MethodPost, "/v1/events", s.API.Key, oneEvent).status, http.StatusNotFound)
}

// onFakeKafka returns an installation on a broker of the test's own, which can be made to misbehave.
func onFakeKafka(t *testing.T, options ...kfake.Opt) (*installation, *kfake.Cluster) {
	broker, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1)}, options...)...)
	check(t, err)
	t.Cleanup(broker.Close)
	return newInstallation(t, &harness.Kafka{Address: broker.ListenAddrs()[0]}), broker
}

func TestReadinessWhileKafkaIsAway(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	front, broker := onFakeKafka(t)
	back := adopt(t, front.Peer(t.TempDir()))
	front.start("--roles", "api")
	back.start("--roles", "intake")
	wantEqual(t, "readiness", front.call(http.MethodGet, "/readyz", "", "").figures["status"], "ready")
	broker.Close()
	for _, s := range []*installation{front, back} {
		s.awaitMetric("kafka_up", is(0))
		wantNoText(t, s.scrape(), "group_lag_messages")
		wantEqual(t, "liveness", s.call(http.MethodGet, "/healthz", "", "").status, http.StatusOK)
	}
	wantText(t, fmt.Sprint(front.call(http.MethodGet, "/readyz", "", "")), "200", "degraded", "Kafka")
	wantText(t, fmt.Sprint(back.call(http.MethodGet, "/readyz", "", "")), "503", "Kafka")
}

func TestProbesAnswerBeforeKafkaDoes(t *testing.T) {
	t.Parallel()
	s, broker := onFakeKafka(t)
	asked, resume := make(chan struct{}), make(chan struct{})
	broker.ControlKey(int16(kmsg.CreateTopics), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.DropControl()
		close(asked)
		broker.SleepControl(func() { <-resume })
		return nil, nil, false //nolint:nilnil // The broker then answers as usual.
	})
	check(t, s.Launch())
	<-asked
	check(t, s.Find())
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		wantEqual(t, path, s.call(http.MethodGet, path, "", "").status, want)
	}
	close(resume)
	s.awaitMetric("ready", is(1))
}

func TestTopicsGetReplicasThatSuitTheCluster(t *testing.T) {
	t.Parallel()
	s, broker := onFakeKafka(t, kfake.NumBrokers(4))
	s.start()
	topic := broker.TopicInfo(s.Topics.Batches)
	wantEqual(t, "replicas, and those in sync", fmt.Sprint(topic.NumReplicas, " ", *topic.Configs["min.insync.replicas"]), "3 2")

	s, _ = onFakeKafka(t, kfake.BrokerConfigs(map[string]string{"offsets.topic.replication.factor": "3"}))
	wantError(t, s.Start(s.ctx), "with 3 replicas", "--replicas")
	s.start("--replicas", "1")
}

// launchUnready starts a server that will answer, and may never be ready.
func (s *installation) launchUnready() {
	s.t.Helper()
	check(s.t, s.Launch())
	s.until(func() error {
		_, err := s.Run(s.ctx, "status")
		return err
	})
	check(s.t, s.Find())
}

// deleteAll does to a topic what retention would.
func (s *installation) deleteAll(topic string) {
	s.t.Helper()
	admin := kadm.NewClient(s.kafka())
	ends, err := admin.ListEndOffsets(s.ctx, topic)
	check(s.t, err)
	deleted, err := admin.DeleteRecords(s.ctx, ends.Offsets())
	check(s.t, err)
	check(s.t, deleted.Error())
}

func TestLostMessagesStopAGroupUntilTheLossIsAccepted(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	for topic, before := range map[string]string{"events": "api", "batches": "api,intake", "partials": "api,intake,fold"} {
		t.Run(topic, func(t *testing.T) {
			t.Parallel()
			s := newInstallation(t, apacheKafka)
			topic, usual := s.Prefix+"."+topic, s.Flags
			s.start()
			s.apply(`rollups: [{name: all, aggregates: {n: count}}]`)
			for unit := range 30 {
				s.post(schemas.Event, fmt.Sprintf(`{"user_id":%d,"event":"kept","time":1}`, unit))
			}
			s.sync()
			s.stop()
			s.start("--roles", "api")
			s.post(schemas.Event, `{"user_id":"u","event":"lost","time":1}`)
			s.stop()
			s.start("--roles", before)
			if topic != s.Topics.Events {
				s.awaitMetric("intake_rows_total", is(1))
			}
			if s.stop(); topic == s.Topics.Partials {
				// gather runs wherever fold does, so it has to be put back.
				var back kadm.Offsets
				for partition := range int32(shards) {
					back.AddOffset(topic, partition, 0, -1)
				}
				check(t, kadm.NewClient(s.kafka()).CommitAllOffsets(s.ctx, s.Topics.Gather, back))
			}
			s.deleteAll(topic)

			s.Flags = usual
			s.launchUnready()
			s.awaitMetric(`problems{kind="lost"}`, is(1))
			wantText(t, s.run("status"), "PROBLEM: Kafka has deleted", topic, "--accept-loss")
			s.until(func() error { return s.logs("were deleted before they were read") })
			wantText(t, s.Log(), "a topic needs an operator")
			s.awaitMetric("ready", is(0))
			wantEqual(t, "dead letters, while nothing is skipped", len(s.letters("").Letters), 0)
			s.kill()

			s.start("--accept-loss")
			s.sync()
			s.awaitMetric(fmt.Sprintf("gaps_skipped_total{topic=%q}", topic), above(0))
			wantText(t, s.run("dead-letters"), "were deleted before they were read")
			s.stop()
			s.Flags = usual
			s.start()
			s.post(schemas.Event, oneEvent)
			s.wantEvents(map[bool]int{false: 31, true: 32}[topic == s.Topics.Partials])
			wantEqual(t, "problems", len(s.status().Problems), 0)
		})
	}
}

func TestAddedPartitionsAreReportedAndLoseNothing(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	s := newInstallation(t, apacheKafka)
	s.start()
	s.apply(doorExperiment)
	admin, n := kadm.NewClient(s.kafka()), &s.Topics
	grow := func(names ...string) {
		grown, err := admin.CreatePartitions(s.ctx, 2, names...)
		check(t, err)
		check(t, grown.Error())
	}
	sent := 0
	flows := func() {
		for range 20 {
			sent++
			s.post(schemas.Event, fmt.Sprintf(`{"user_id":%d,"event":"visit"}`, sent))
		}
		s.wantEvents(sent)
	}
	grow(n.Events, n.Batches, n.Facts, n.Partials, n.Proposals, n.AssignmentsTable, n.DefinitionsTable)
	s.produce(&kgo.Record{Topic: n.Events, Partition: shards + 1, Value: []byte(oneEvent)})
	sent++
	s.awaitMetric(`problems{kind="repartitioned"}`, is(7))
	wantText(t, s.run("status"), n.Events+" has gone from 3 to 5 partitions", n.Batches+" has 5 partitions, and only its first 3 are used")
	wantText(t, s.Log(), "problem="+topics.Repartitioned)
	flows()

	s.stop()
	wantError(t, s.Start(s.ctx), "add partitions to the one with fewer")
	grow(n.Exposures, n.Profiles)
	s.start()
	wantText(t, s.Log(), "an input has gained partitions")
	flows()
	wantEqual(t, "problems that stay", len(s.status().Problems), 6)
	wantNoText(t, s.Log(), "a service failed")

	_, err := admin.DeleteTopic(s.ctx, n.Replays)
	check(t, err)
	s.awaitMetric(`problems{kind="replaced"}`, is(1))
}

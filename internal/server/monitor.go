package server

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/splitfold/splitfold/internal/telemetry"
	"github.com/splitfold/splitfold/topics"
)

const (
	// surveyInterval is the rest between surveys, and surveyTimeout bounds each.
	surveyInterval, surveyTimeout = 2 * time.Second, 5 * time.Second
	// reminderInterval is how often a problem that lasts is logged again.
	reminderInterval = 10 * time.Minute
)

var errKafkaAway = errors.New("no full answer comes from Kafka; the server's log says why")

// monitor keeps what the process knows of its groups and of the whole installation,
// so that neither a scrape nor a probe waits for Kafka. It is the cluster's Observer.
type monitor struct {
	log     *slog.Logger
	metrics *telemetry.Metrics
	survey  func(context.Context) (*topics.Survey, error)

	joined sync.Map
	rows   atomic.Int64
	// latest is nil before the first survey, and after one that failed, which sets away.
	latest atomic.Pointer[finding]
	away   atomic.Bool

	// Only run uses these.
	backlogs map[string]*telemetry.Backlog
	logged   map[[2]string]time.Time
}

// finding is a survey, with the time for which each group's oldest message has waited.
type finding struct {
	*topics.Survey
	delays map[string]time.Duration
}

func (m *monitor) Joined(group string) { m.joined.Store(group, true) }

func (m *monitor) hasJoined(group string) bool {
	_, joined := m.joined.Load(group)
	return joined
}

func (m *monitor) Filed(rows int) { m.rows.Add(int64(rows)) }

func (m *monitor) Waited(group string, wait time.Duration) {
	m.metrics.Waits.WithLabelValues(group).Observe(wait.Seconds())
}

func (m *monitor) Skipped(gap topics.Gap) {
	m.metrics.Skipped.WithLabelValues(gap.Topic).Inc()
	m.log.Error("going on without messages that Kafka has deleted", "group", gap.Group, "topic", gap.Topic, "partition", gap.Partition, "gap", gap.String())
}

// kafka returns why Kafka cannot be counted on, or nil.
func (m *monitor) kafka() error {
	if m.away.Load() {
		return errKafkaAway
	}
	return nil
}

func (m *monitor) run(ctx context.Context) error {
	m.backlogs, m.logged = map[string]*telemetry.Backlog{}, map[[2]string]time.Time{}
	for {
		if m.look(ctx); topics.Pause(ctx, surveyInterval) != nil {
			return nil //nolint:nilerr // It was asked to stop.
		}
	}
}

func (m *monitor) look(ctx context.Context) {
	attempt, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	survey, err := m.survey(attempt)
	if ctx.Err() != nil {
		return
	}
	if wasAway := m.away.Swap(err != nil); err != nil {
		if m.latest.Store(nil); !wasAway {
			m.log.Error("Kafka does not answer", "error", err)
		}
		return
	} else if wasAway {
		m.log.Info("Kafka answers again")
	}
	now, found, backlogs := time.Now(), &finding{survey, map[string]time.Duration{}}, map[string]*telemetry.Backlog{}
	for _, g := range survey.Groups {
		if backlogs[g.Name] = m.backlogs[g.Name]; backlogs[g.Name] == nil {
			backlogs[g.Name] = new(telemetry.Backlog)
		}
		found.delays[g.Name] = backlogs[g.Name].Age(now, g.Partitions)
	}
	m.backlogs = backlogs
	for _, p := range survey.Problems {
		if key := [2]string{p.Kind, p.Topic}; now.Sub(m.logged[key]) >= reminderInterval {
			m.log.Error("a topic needs an operator", "problem", p.Kind, "topic", p.Topic, "detail", p.Message)
			m.logged[key] = now
		}
	}
	m.latest.Store(found)
}

// export adds the metrics of the installation. Every process has the same ones,
// and none while Kafka is away: stale figures would pass for good ones.
func (m *monitor) export(c *topics.Cluster) {
	read := func(name, help string, labels []string, read func(*finding, telemetry.Add)) {
		m.metrics.ReadAll(name, help, labels, func(add telemetry.Add) {
			if found := m.latest.Load(); found != nil {
				read(found, add)
			}
		})
	}
	byGroup := func(name, help string, value func(*finding, *topics.Group) float64) {
		read(name, help, []string{"group"}, func(found *finding, add telemetry.Add) {
			for _, g := range found.Groups {
				add(value(found, &g), g.Name)
			}
		})
	}
	byGroup("group_lag_messages", "Kafka messages that have yet to take effect.", func(_ *finding, g *topics.Group) float64 { return float64(g.Lag) })
	byGroup("group_messages_total", "Kafka messages that have taken effect.", func(_ *finding, g *topics.Group) float64 { return float64(g.Reached) })
	byGroup("group_members", "Processes in the group.", func(_ *finding, g *topics.Group) float64 { return float64(len(g.Members)) })
	byGroup("group_delay_seconds", "Time for which the group's oldest unfinished message has been seen to wait.",
		func(found *finding, g *topics.Group) float64 { return found.delays[g.Name].Seconds() })
	byGroup("group_unowned_partitions", "Partitions that no process holds.", func(_ *finding, g *topics.Group) float64 {
		return float64(len(slices.DeleteFunc(slices.Clone(g.Partitions), func(p topics.Partition) bool { return p.Owner != "" })))
	})
	read("freshness_seconds", "The most that results are behind the input topics: the delays of intake and fold together.", nil, func(found *finding, add telemetry.Add) {
		add((found.delays[c.Intake] + found.delays[c.Fold]).Seconds())
	})
	read("dead_letters_total", "Dead letters of the whole installation.", nil, func(found *finding, add telemetry.Add) {
		add(float64(found.Ends.Sum(c.DeadLetters)))
	})
	read("problems", "Topics that need an operator. Status and the log name them.", []string{"kind"}, func(found *finding, add telemetry.Add) {
		for _, kind := range topics.ProblemKinds() {
			add(float64(len(slices.DeleteFunc(slices.Clone(found.Problems), func(p topics.Problem) bool { return p.Kind != kind }))), kind)
		}
	})
	for _, t := range c.All() {
		if t.Precious {
			m.metrics.Skipped.WithLabelValues(t.Name) // A counter that starts at 1 shows no increase.
		}
	}
	m.metrics.Read("kafka_up", "Whether Kafka answered the last survey.", func() float64 { return telemetry.Flag(m.kafka() == nil) })
	m.metrics.Read("intake_rows_total", "Rows that intake and sources have sent to the shards.", func() float64 { return float64(m.rows.Load()) })
}

package server

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/telemetry"
)

// assembleMonitor comes after all that it measures, and before any service starts.
func (s *server) assembleMonitor() {
	m := telemetry.New(s.name(), s.config.Roles)
	s.memory, s.services = &budget.Budget{Limit: s.config.RequestMemory}, newSupervisor(s.log, m.Failures)
	s.monitor = &monitor{log: s.log, metrics: m, survey: s.pipeline.Survey}
	s.cluster.Observer, s.cluster.AcceptLoss = s.monitor, s.config.AcceptLoss
	s.monitor.export(s.cluster)

	m.Read("ready", "Whether every route and role of the process works.", func() float64 { return telemetry.Flag(s.ready() == nil) })
	m.Read("definitions_revision", "The revision of the definitions that the process has.", func() float64 {
		return float64(s.pipeline.Definitions.Current().Revision)
	})
	m.Read("shards_held", "Shards that the process can answer for.", func() (held float64) {
		for shard := range s.cluster.Shards {
			held += telemetry.Flag(s.fold.Holds(shard))
		}
		return held
	})
	m.Read("shards", "Shards of the installation.", func() float64 { return float64(s.cluster.Shards) })
	m.Read("http_connections", "Open connections.", func() float64 { return float64(s.web.connections.Load()) })
	m.Read("request_memory_bytes", "What requests hold of --request-memory.", func() float64 { return float64(s.memory.Used()) })
	m.Read("exposures_waiting_bytes", "Exposures of assignment calls that wait in memory for Kafka.", func() float64 {
		waiting, _ := s.serving.Outbox.State()
		return float64(waiting)
	})
	m.Read("exposures_dropped_total", "Assignment calls whose exposures were dropped.", func() float64 {
		_, dropped := s.serving.Outbox.State()
		return float64(dropped)
	})
	m.ReadAll("certificate_expiry_timestamp_seconds", "When the certificate of --tls-cert expires.", nil, func(add telemetry.Add) {
		if s.certificate != nil {
			add(float64(s.certificate.Current().Leaf.NotAfter.Unix()))
		}
	})
}

// readiness keeps a process with the role api in its load balancer once it has served. A rebalance
// or an outage of Kafka meets all of them at once, and known units must still be answered.
func (s *server) readiness() error {
	if s.config.has(RoleAPI) && s.served.Load() {
		return nil
	}
	return s.ready()
}

// ready returns why some route or some role of the process does not work, or nil.
func (s *server) ready() error {
	if err := cmp.Or(s.monitor.kafka(), s.services.trouble()); err != nil {
		return err
	}
	switch c := s.cluster; {
	case !s.pipeline.Definitions.Loaded():
		return errors.New("the definitions are loading")
	case s.config.has(RoleAPI) && !s.serving.Proposer.Loaded():
		return errors.New("the assignments are loading")
	case s.config.has(RoleAPI) && s.config.has(RoleAssignments) && !s.serving.Proposer.HasAnswered():
		return errors.New("the assignments group has yet to answer")
	case s.config.has(RoleFold) && !s.fold.Ready():
		return errors.New("shards are loading")
	default:
		for _, part := range [][2]string{{RoleIntake, c.Intake}, {RoleAssignments, c.Assignments}, {RoleSinks, c.Parquet}} {
			if role, group := part[0], part[1]; s.config.has(role) && !s.monitor.hasJoined(group) {
				return fmt.Errorf("%s has yet to join its group", role)
			}
		}
		return nil
	}
}

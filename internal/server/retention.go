package server

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// Ages holds an age for some datasources, by name.
type Ages map[string]time.Duration

// Add reads DATASOURCE=AGE,...
func (a *Ages) Add(text string) error {
	for rule := range strings.SplitSeq(text, ",") {
		name, written, _ := strings.Cut(strings.TrimSpace(rule), "=")
		age, err := schemas.Duration(written).Parse()
		switch {
		case rule == "":
			continue
		case err != nil || age <= 0 || datasource.CheckName(name) != nil:
			return fmt.Errorf("%q is not a datasource and an age, as in events=90d", rule)
		case name == schemas.Exposure.String() || name == schemas.BuiltInRollup().Name:
			return fmt.Errorf("%s is always kept; a rule is for events or for an imported datasource", name)
		case *a == nil:
			*a = Ages{}
		}
		(*a)[name] = age
	}
	return nil
}

// dropImported applies --drop-after to imported datasources, at the start and then hourly.
func (s *server) dropImported(ctx context.Context) error {
	for rest := time.Duration(0); topics.Pause(ctx, rest) == nil; rest = time.Hour {
		for name, age := range s.config.DropAfter {
			if err := s.analytics.Imported.Drop(ctx, name, pipeline.Horizon(time.Now().Add(-age), nil)); err != nil {
				return fmt.Errorf("datasource %s: %w", name, err)
			}
		}
	}
	return nil
}

// forgetAssignments applies --forget-assignments-after.
func (s *server) forgetAssignments(ctx context.Context) error {
	age, journal := s.config.ForgetAssignmentsAfter, s.pipeline.Definitions.Journal
	for age > 0 && topics.Pause(ctx, min(age, time.Minute)) == nil {
		for _, id := range journal.DeletedBefore(time.Now().Add(-age)) {
			current := journal.Current()
			name, units := current.NamesOf(id).Experiment, s.serving.Proposer.Used(id)
			if life := current.Life(name); units == 0 || (life != nil && life.ID == id) {
				continue
			} else if err := s.serving.Proposer.Retire(ctx, id); err != nil {
				return err
			}
			s.log.Info("forgot the assignments of a deleted experiment", "experiment", name, "units", units)
		}
	}
	<-ctx.Done()
	return nil
}

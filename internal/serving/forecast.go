package serving

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/internal/assign"
	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/schemas"
)

// Forecast is how many of the known units an experiment would enrol, if it ran now
// at its last step of traffic and all of them came.
type Forecast struct {
	Experiment string `json:"experiment"`
	// Cohort counts the units that match the cohort, or are on the include list.
	Cohort int64 `json:"cohort"`
	// LeftOut counts those that would not be enrolled, by reason. Reach is the rest.
	LeftOut map[string]int64 `json:"left_out"`
	Reach   int64            `json:"reach"`
}

// Forecast finds an experiment's cohort with count, and puts each of its units to
// the rules of assignment. It enrols nobody.
func (s *Service) Forecast(ctx context.Context, name string, count func(context.Context, reach.Query) (*reach.Result, error)) (*Forecast, error) {
	if !s.Proposer.Loaded() {
		return nil, ErrLoading
	}
	current := s.Journal.Current()
	defined, _, err := current.Experiment(name)
	if err != nil {
		return nil, err
	}
	plan, err := assign.Compile(launched(*current, *defined))
	if err != nil {
		return nil, err
	}
	cohort, err := count(ctx, reach.Query{Where: cohortOf(defined), Unit: defined.UnitKind(), Members: true})
	if err != nil {
		return nil, err
	}
	f := &Forecast{Experiment: name, Cohort: cohort.Count, LeftOut: map[string]int64{}}
	var mu sync.Mutex
	var work errgroup.Group
	work.SetLimit(runtime.GOMAXPROCS(0))
	for _, members := range cohort.Members {
		work.Go(func() error {
			reasons, err := s.decideAll(ctx, plan, plan.Experiment(name), &members)
			mu.Lock()
			defer mu.Unlock()
			f.add(reasons)
			return err
		})
	}
	if err := work.Wait(); err != nil {
		return nil, err
	}
	if defined.MaxUnits > 0 && f.Reach > defined.MaxUnits {
		f.Reach, f.LeftOut[assign.Full.String()] = defined.MaxUnits, f.Reach-defined.MaxUnits
	}
	return f, nil
}

func (f *Forecast) add(reasons map[assign.Reason]int64) {
	for reason, units := range reasons {
		if reason == assign.Eligible || reason == assign.Assigned || reason == assign.NotChosen {
			f.Reach += units
		} else {
			f.LeftOut[reason.String()] += units
		}
	}
}

// launched returns the definitions with an experiment running, for units that are
// known to be in its cohort.
func launched(c catalog.Catalog, e schemas.Experiment) *catalog.Catalog {
	if len(e.Ramp) > 0 {
		e.Traffic, e.Ramp = &e.Ramp[len(e.Ramp)-1].Traffic, nil
	}
	e.Status, e.Start, e.End, e.Winner, e.Cohort, e.MaxUnits = schemas.Running, "", "", "", "", 0
	c.Experiments = maps.Clone(c.Experiments)
	c.Experiments[e.Name] = &e
	return &c
}

func cohortOf(e *schemas.Experiment) string {
	if len(e.Include) == 0 || strings.TrimSpace(e.Cohort) == "" {
		return e.Cohort
	}
	include, _ := json.Marshal(e.Include) // Strings cannot fail.
	return fmt.Sprintf("(%s\n) or %s in %s", e.Cohort, [...]string{"user_id", "anonymous_id"}[e.UnitKind()], include)
}

func (s *Service) decideAll(ctx context.Context, plan *assign.Plan, e *assign.Experiment, members *reach.Members) (map[assign.Reason]int64, error) {
	c, reasons, now := s.NewCall(), map[assign.Reason]int64{}, time.Now().UnixMicro()
	defer c.Release()
	for c.IDs[e.Kind] = range members.All {
		c.Reset(plan, &c.Subject, now)
		c.Held[e.Kind], _ = s.Proposer.Held(c.Held[e.Kind], c.Unit(e.Kind))
		reason := c.Decide(e).Reason
		if reason == assign.Unavailable {
			return nil, errors.New("a shard went away; ask again")
		} else if err := ctx.Err(); err != nil {
			return nil, err
		}
		reasons[reason]++
	}
	return reasons, nil
}

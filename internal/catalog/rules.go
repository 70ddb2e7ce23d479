package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/schemas"
)

// references returns every way in which the objects of a catalog disagree, each
// with the object at fault. They agreed before some changes, so a cohort is compiled
// again only if those touch its object, or any audience.
func (c *Catalog) references(changes []Change, now int64) (faults []fault) {
	changed := map[ref]bool{}
	for _, change := range changes {
		changed[ref{change.Kind, change.Name}] = true
	}
	audiences := slices.ContainsFunc(changes, func(change Change) bool { return change.Kind == Audience })
	add := func(kind Kind, name, format string, args ...any) {
		faults = append(faults, fault{ref{kind, name}, fmt.Errorf(format, args...)})
	}
	cohort := func(kind Kind, name, field, text string) {
		if at := (ref{kind, name}); audiences || changed[at] {
			faults = append(faults, c.cohortFaults(at, field, text)...)
		}
	}
	if faults = c.ratioFaults(); audiences {
		for _, a := range sorted(c.Audiences, "") {
			cohort(Audience, a.Name, "where", a.Where)
		}
		faults = append(faults, c.audienceFaults()...)
	}
	if len(faults) > 0 {
		return faults
	}
	experiments := sorted(c.Experiments, "")
	for _, e := range experiments {
		for _, metric := range undefined(e.Metrics.All(), c.Metrics) {
			add(Experiment, e.Name, "metrics: %w", notFound(Metric, metric))
		}
		cohort(Experiment, e.Name, "cohort", e.Cohort)
	}
	for _, h := range sorted(c.Holdouts, "") {
		for _, name := range h.Experiments {
			if e := c.Experiments[name]; e == nil {
				add(Holdout, h.Name, "experiments: %w", notFound(Experiment, name))
			} else if e.UnitKind() != h.UnitKind() {
				add(Holdout, h.Name, "unit: differs from that of experiment %q", name)
			}
		}
	}
	for _, w := range sorted(c.Webhooks, "") {
		for _, name := range undefined(w.Experiments, c.Experiments) {
			add(Webhook, w.Name, "experiments: %w", notFound(Experiment, name))
		}
	}
	for _, f := range sorted(c.Flags, "") {
		for i, rule := range f.Rules {
			cohort(Flag, f.Name, fmt.Sprintf("rules[%d].cohort", i), rule.Cohort)
		}
		if c.Experiments[f.Name] != nil {
			add(Flag, f.Name, "name: is also that of an experiment, which is a flag too")
		} else if err := overrides(&f, experiments, now); err != nil {
			add(Flag, f.Name, "%w", err)
		}
	}
	return faults
}

func (c *Catalog) cohortFaults(at ref, field, text string) (faults []fault) {
	for _, audience := range filter.Audiences(text) {
		if audience != filter.Staff && c.Audiences[audience] == nil {
			faults = append(faults, fault{at, fmt.Errorf("%s: %w", field, notFound(Audience, audience))})
		}
	}
	if at.kind == Audience { // audienceFaults compiles those.
		return faults
	} else if _, err := schemas.Audiences(c.Audiences).Compile(text); err != nil {
		faults = append(faults, fault{at, fmt.Errorf("%s: %w", field, err)})
	}
	return faults
}

func undefined[T any](names []string, defined map[string]*T) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return defined[name] != nil })
}

// ratioFaults checks the metrics that ratios name.
func (c *Catalog) ratioFaults() (faults []fault) {
	for _, m := range sorted(c.Metrics, "") {
		for _, field := range [][2]string{{"numerator", m.Numerator}, {"denominator", m.Denominator}} {
			switch part := c.Metrics[field[1]]; {
			case m.Kind != schemas.Ratio:
			case part == nil:
				faults = append(faults, fault{ref{Metric, m.Name}, fmt.Errorf("%s: %w", field[0], notFound(Metric, field[1]))})
			case !part.Divisible():
				faults = append(faults, fault{ref{Metric, m.Name}, fmt.Errorf("%s: %q is a %s, and must be a conversion, count or sum", field[0], part.Name, part.Kind)})
			}
		}
	}
	return faults
}

// overrides checks the experiments whose variants set a flag.
func overrides(f *schemas.Flag, experiments []schemas.Experiment, now int64) error {
	var live []*schemas.Experiment
	for i := range experiments {
		e, sets := &experiments[i], false
		for _, variant := range e.Variants {
			if v, ok := variant.Config[f.Name]; ok && (!e.Ended(now) || e.Winner == variant.Name) {
				if sets = true; f.Admits(v) != nil {
					return fmt.Errorf("variant %q of experiment %q sets it, but %w", variant.Name, e.Name, f.Admits(v))
				}
			}
		}
		if !sets || e.Status == schemas.Draft || e.Ended(now) {
			continue
		}
		for _, other := range live {
			apart := e.UnitKind() == other.UnitKind() && (e.Exclusive || other.Exclusive || (e.Layer != "" && e.Layer == other.Layer))
			if !apart && e.Start.Micros(schemas.Earliest) < other.End.Micros(schemas.Latest) && other.Start.Micros(schemas.Earliest) < e.End.Micros(schemas.Latest) {
				return fmt.Errorf("experiments %q and %q both set it, and a unit could be in both; put them in one layer", other.Name, e.Name)
			}
		}
		live = append(live, e)
	}
	return nil
}

// stop gives a stopped experiment its end: the one that it states if that has
// passed, else the one that it got when it was first stopped, else now. Naming
// a winner stops an experiment.
func stop(e, before *schemas.Experiment, now time.Time) {
	if e.Winner != "" && e.Status == "" {
		e.Status = schemas.Stopped
	}
	if e.Status != schemas.Stopped || (e.End != "" && e.End.Micros(schemas.Earliest) <= now.UnixMicro()) {
		return
	}
	if before != nil && before.End.Micros(schemas.Latest) <= now.UnixMicro() {
		e.End = before.End
	} else if e.End = schemas.InstantOf(now); e.Start.Micros(schemas.Earliest) > now.UnixMicro() {
		e.End = e.Start
	}
}

func sameJSON(a, b any) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return errX == nil && errY == nil && string(x) == string(y)
}

// corrupts returns why an edit would spoil an experiment that has started, or nil.
func (c *Catalog) corrupts(before, after *schemas.Experiment, now int64) error {
	if before == nil || !before.Started(now) {
		return nil
	}
	for _, rule := range []struct {
		broken     bool
		field, why string
	}{
		{after.Status == schemas.Draft, "status", "cannot go back to draft; pause it instead"},
		{after.Start.Micros(schemas.Earliest) > now, "start", "cannot move into the future; pause it instead"},
		{after.UnitKind() != before.UnitKind(), "unit", "cannot change, since assignments are stored under it"},
		{cmp.Or(after.Method, schemas.Random) != cmp.Or(before.Method, schemas.Random), "method", "cannot change, since results assume one design"},
		{!slices.Equal(after.Strata, before.Strata), "strata", "cannot change, since results assume one design"},
		{after.Cluster != before.Cluster, "cluster", "cannot change, since results assume one design"},
		{after.Layer != before.Layer, "layer", "cannot change, since its units may be in the rivals that it would get"},
		{after.Exclusive != before.Exclusive, "exclusive", "cannot change, since its units may be in the rivals that it would get"},
		{
			after.MaxUnits > 0 && (before.MaxUnits == 0 || after.MaxUnits < before.MaxUnits),
			"max_units", "can only be raised or removed, since more units may be in already; traffic: 0 stops enrolment",
		},
		{
			before.Ended(now) && !after.Ended(now) && c.mayHaveMoved(before),
			"status", "cannot be reopened, since its units were released to other experiments, to its winner or to a new config",
		},
	} {
		if rule.broken {
			return fmt.Errorf("%s: %s", rule.field, rule.why)
		}
	}
	for _, old := range before.Variants {
		if !slices.Contains(after.VariantNames(), old.Name) {
			return fmt.Errorf("variants: %q cannot be removed or renamed, since units have it; give it the weight 0", old.Name)
		}
	}
	if variant := reconfigured(before, after); variant != "" && !after.Ended(now) {
		return fmt.Errorf("variants: the config of %q cannot change, since its results would mix two treatments; add a variant", variant)
	}
	for cluster, variant := range before.ClusterMap {
		if after.ClusterMap[cluster] != variant {
			return fmt.Errorf("cluster_map: %q cannot change, since a cluster keeps its variant", cluster)
		}
	}
	return nil
}

// mayHaveMoved reports whether the units of an experiment that has ended may
// since have got something that it would have kept them from.
func (c *Catalog) mayHaveMoved(e *schemas.Experiment) bool {
	for _, other := range c.Experiments {
		if other.Exclusive && other.UnitKind() == e.UnitKind() {
			return true
		}
	}
	return e.Layer != "" || e.Winner != "" || c.lives[e.Name].Diverted
}

// leaks returns why a holdout would hold units that have already met one of its
// experiments, or nil.
func (c *Catalog) leaks(before, after *schemas.Holdout, now int64) error {
	for _, name := range after.Experiments {
		if e := c.Experiments[name]; e == nil || !e.Started(now) {
			continue
		}
		if before == nil || !slices.Contains(before.Experiments, name) {
			return fmt.Errorf("experiments: %q has started, so the held-out units may have seen it", name)
		}
		if after.Percent > before.Percent {
			return errors.New("percent: cannot be raised, since the added units may have seen its experiments")
		}
	}
	return nil
}

// Package assign decides which experiments and flag values a unit is eligible
// for. It does no I/O: a Plan is the catalog compiled, and an Evaluation a pure
// function of a plan, a unit and what the unit already holds.
package assign

import (
	"fmt"
	"maps"
	"slices"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/paths"
	"github.com/splitfold/splitfold/schemas"
)

// Plan is immutable, and safe for concurrent use.
type Plan struct {
	Catalog *catalog.Catalog
	// Experiments and Flags are in order of name.
	Experiments []*Experiment
	Flags       []*Flag

	byName map[string]*Experiment
	byID   map[uint32]*Experiment
	flags  map[string]*Flag
	paths  paths.Index[*Experiment]
	global []*Experiment
	// fields lists the attributes that cohorts, strata and clusters read.
	fields     []string
	fieldIndex map[string]int
	// changes lists the times at which a schedule changes anything, in order.
	changes []int64
}

// Compile prepares a catalog for evaluation.
func Compile(c *catalog.Catalog) (*Plan, error) {
	p := &Plan{
		Catalog: c, byName: map[string]*Experiment{}, byID: map[uint32]*Experiment{},
		flags: map[string]*Flag{}, fieldIndex: map[string]int{},
	}
	for _, name := range slices.Sorted(maps.Keys(c.Experiments)) {
		e, err := compileExperiment(c.Experiments[name], c.Life(name))
		if err == nil {
			e.cohort, err = p.compileCohort(e.Cohort)
		}
		if err != nil {
			return nil, fmt.Errorf("experiment %s: %w", name, err)
		}
		p.add(e)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Holdouts)) {
		for _, experiment := range c.Holdouts[name].Experiments {
			e := p.byName[experiment]
			e.holdouts = append(e.holdouts, holdout{name, salt("holdout", name), c.Holdouts[name].Percent / 100})
		}
	}
	for _, audience := range c.Audiences {
		p.changes = append(p.changes, audience.Expires.Micros(schemas.Latest))
	}
	slices.Sort(p.changes)
	for _, name := range slices.Sorted(maps.Keys(c.Flags)) {
		f, err := p.compileFlag(c.Flags[name])
		if err != nil {
			return nil, fmt.Errorf("flag %s: %w", name, err)
		}
		p.Flags, p.flags[name] = append(p.Flags, f), f
	}
	return p, nil
}

func (p *Plan) add(e *Experiment) {
	for _, other := range p.Experiments {
		if e.Kind == other.Kind && e.Isolation.Excludes(other.Isolation) && e.status == Eligible && other.status == Eligible {
			e.rivals, other.rivals = append(e.rivals, other), append(other.rivals, e)
		}
	}
	p.need(e.Cluster)
	p.need(e.Strata...)
	e.index = len(p.Experiments)
	p.Experiments, p.byName[e.Name], p.byID[e.Life.ID] = append(p.Experiments, e), e, e
	for _, pattern := range e.Paths {
		p.paths.Add(pattern, e)
	}
	if len(e.Paths) == 0 {
		p.global = append(p.global, e)
	}
	p.changes = append(p.changes, e.From, e.Until)
	for _, s := range e.traffic {
		p.changes = append(p.changes, s.from)
	}
}

// Experiment returns the experiment of a name, or nil.
func (p *Plan) Experiment(name string) *Experiment { return p.byName[name] }

// ExperimentByID returns the experiment of a catalog.Life's ID, or nil.
func (p *Plan) ExperimentByID(id uint32) *Experiment { return p.byID[id] }

// Flag returns the flag of a name, or nil.
func (p *Plan) Flag(name string) *Flag { return p.flags[name] }

// On appends the experiments that sit on any of some paths, in order of name.
func (p *Plan) On(dst []*Experiment, paths []string) []*Experiment {
	dst = append(dst, p.global...)
	for _, path := range paths {
		dst = p.paths.Match(dst, path)
	}
	slices.SortFunc(dst, func(a, b *Experiment) int { return a.index - b.index })
	return slices.Compact(dst)
}

// NextChange returns the first time after now at which a schedule changes anything.
func (p *Plan) NextChange(now int64) int64 {
	if i, _ := slices.BinarySearch(p.changes, now+1); i < len(p.changes) {
		return p.changes[i]
	}
	return schemas.Latest
}

// Released reports whether an experiment is known to have let its units go. One
// that is newer than the plan has not.
func (p *Plan) Released(id uint32, now int64) bool {
	if e := p.byID[id]; e != nil {
		return e.over(now)
	}
	return p.Catalog.Created(id)
}

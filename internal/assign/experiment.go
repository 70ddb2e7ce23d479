package assign

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/schemas"
)

// Experiment is one experiment, compiled.
type Experiment struct {
	*schemas.Experiment
	Life *catalog.Life
	Kind schemas.UnitKind
	// Configs holds each variant's config as JSON, in the order of Life.Variants.
	Configs [][]byte
	// From and Until are start and end, in microseconds.
	From, Until int64
	Isolation   sticky.Isolation

	index    int
	status   Reason // Eligible, if the status allows enrolment
	cohort   filter.Node
	traffic  []step
	bounds   []bound
	listed   map[string]listing
	holdouts []holdout
	clusters map[string]uint32
	rivals   []*Experiment
	winner   int

	entrySalt, variantSalt, claimSalt uint64
}

type step struct {
	from  int64
	share float64
}

// bound is a variant with weight, which takes the draws below a limit.
type bound struct {
	variant      uint32
	share, below float64
}

type holdout struct {
	name  string
	salt  uint64
	share float64
}

// listing is what an experiment's lists say of one unit.
type listing struct {
	reason  Reason // Excluded, Forced, or Eligible for one that is included
	variant uint32
}

func compileExperiment(d *schemas.Experiment, life *catalog.Life) (*Experiment, error) {
	e := &Experiment{
		Experiment: d, Life: life, Kind: d.UnitKind(), Configs: make([][]byte, len(life.Variants)),
		From: d.Start.Micros(schemas.Earliest), Until: d.End.Micros(schemas.Latest),
		Isolation: sticky.Isolation{Exclusive: d.Exclusive},
		status:    map[string]Reason{schemas.Draft: Draft, schemas.Paused: Paused, schemas.Stopped: Ended}[d.Status],
		winner:    slices.Index(life.Variants, d.Winner),
		entrySalt: salt("entry", d.Name), variantSalt: salt("variant", d.Name), claimSalt: salt("claim", d.Name),
	}
	if d.Layer != "" {
		e.Isolation.Layer = salt("layer", d.Layer) | 1
	}
	below := 0.0
	for _, v := range d.Variants {
		number, _ := e.Variant(v.Name)
		config, err := json.Marshal(v.Config)
		if err != nil {
			return nil, err
		}
		if e.Configs[number] = config; len(v.Config) == 0 {
			e.Configs[number] = []byte("{}")
		}
		if share := life.Phases[e.Phase()].Shares[v.Name]; share > 0 {
			below += share
			e.bounds = append(e.bounds, bound{number, share, below})
		}
	}
	e.compileTraffic()
	e.compileLists()
	e.compileClusters()
	return e, nil
}

func (e *Experiment) compileTraffic() {
	e.traffic = []step{{from: schemas.Earliest}}
	if e.Traffic != nil {
		e.traffic[0].share = *e.Traffic / 100
	} else if len(e.Ramp) == 0 {
		e.traffic[0].share = 1
	}
	for _, s := range e.Ramp {
		e.traffic = append(e.traffic, step{s.At.Micros(0), s.Traffic / 100})
	}
}

func (e *Experiment) compileLists() {
	e.listed = map[string]listing{}
	for _, id := range e.Include {
		e.listed[id] = listing{reason: Eligible}
	}
	for _, id := range e.Exclude {
		e.listed[id] = listing{reason: Excluded}
	}
	for name, ids := range e.Forced {
		variant, _ := e.Variant(name)
		for _, id := range ids {
			e.listed[id] = listing{Forced, variant}
		}
	}
}

// compileClusters places the clusters of known size, largest first, each where
// it leaves the least overshoot.
func (e *Experiment) compileClusters() {
	e.clusters = map[string]uint32{}
	load := make([]float64, len(e.Configs))
	for cluster, name := range e.ClusterMap {
		e.clusters[cluster], _ = e.Variant(name)
		load[e.clusters[cluster]] += float64(e.ClusterSizes[cluster])
	}
	for _, cluster := range slices.SortedFunc(maps.Keys(e.ClusterSizes), func(a, b string) int {
		return cmp.Or(cmp.Compare(e.ClusterSizes[b], e.ClusterSizes[a]), cmp.Compare(a, b))
	}) {
		if _, placed := e.clusters[cluster]; placed {
			continue
		}
		size, least := float64(e.ClusterSizes[cluster]), math.Inf(1)
		first := int(mix(salt("cluster", cluster), e.variantSalt) % uint64(len(e.bounds)))
		for i := range e.bounds {
			if b := e.bounds[(first+i)%len(e.bounds)]; (load[b.variant]+size/2)/b.share < least {
				e.clusters[cluster], least = b.variant, (load[b.variant]+size/2)/b.share
			}
		}
		load[e.clusters[cluster]] += size
	}
}

// Variant returns the number of a variant that the experiment has now.
func (e *Experiment) Variant(name string) (uint32, bool) {
	return uint32(slices.Index(e.Life.Variants, name)), slices.ContainsFunc(e.Variants, func(v schemas.Variant) bool { return v.Name == name })
}

// Phase returns the number of the phase in which new units are enrolled.
func (e *Experiment) Phase() uint32 { return uint32(len(e.Life.Phases) - 1) }

func (e *Experiment) over(now int64) bool { return e.status == Ended || e.Until <= now }

// Serves reports whether the experiment can give anyone a variant, now or later.
func (e *Experiment) Serves(now int64) bool {
	return e.Winner != "" || (!e.over(now) && e.status != Paused && (e.status != Draft || len(e.Forced) > 0))
}

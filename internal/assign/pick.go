package assign

import (
	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// Cluster returns the subject's cluster, which has no ID if the attribute is
// missing, empty or too long for one.
func (ev *Evaluation) Cluster(e *Experiment) sticky.Unit {
	cluster := sticky.Unit{Kind: sticky.ClusterKind}
	if v := ev.Get(e.Cluster); v.Kind != value.Missing && len(v.Text) <= schemas.MaxTextBytes {
		cluster.ID = v.AppendText(nil)
	}
	return cluster
}

// Pick returns the entry to propose for an eligible subject, or in a cluster
// experiment for its cluster. Unless settled, the variant is still to be chosen
// with Balance, from the counts of the entry's stratum.
func (ev *Evaluation) Pick(e *Experiment) (entry sticky.Entry, settled bool) {
	entry.Arm = sticky.Arm{Experiment: e.Life.ID, Phase: e.Phase(), Isolation: e.Isolation}
	if e.Method == schemas.External {
		entry.Variant, _ = e.Variant(ev.subject.Choose[e.Name])
	} else if e.Method == schemas.RoundRobin || len(e.Strata) > 0 {
		entry.Stratum = ev.stratum(e)
	}
	hash := ev.hashes[e.Kind]
	if e.Cluster != "" {
		cluster := ev.Cluster(e).ID
		if variant, placed := e.clusters[string(cluster)]; placed {
			entry.Variant = variant
			return entry, true
		}
		hash = xxh3.Hash(cluster)
	}
	if entry.Stratum == 0 && e.Method != schemas.External {
		entry.Variant = e.byHash(hash)
	}
	return entry, entry.Stratum == 0
}

// stratum is never 0. Without strata, all units share one.
func (ev *Evaluation) stratum(e *Experiment) uint64 {
	if len(e.Strata) == 0 {
		return 1
	}
	var key []byte
	for _, attribute := range e.Strata {
		key = wire.AppendBytes(key, ev.Get(attribute).AppendText(nil))
	}
	return xxh3.Hash(key) | 1
}

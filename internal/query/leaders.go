package query

import (
	"context"
	"errors"
	"maps"
	"math/bits"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/value"
)

// manyValues is the size of a dictionary from which naming every group costs more than a second pass.
const manyValues = 200_000

// manyValuesError ends an aggregation that meets such a dictionary, and gives its size.
type manyValuesError int

func (manyValuesError) Error() string { return "a dimension has many values" }

// Leaders is Aggregate for a caller that wants only the k groups with the greatest of
// one aggregator, which weigh turns into a number that adds up over rows. It may leave
// out groups that are behind all those k.
//
// With many values, a first pass adds each group's weight into a slot that it shares with
// others, and notes only the groups whose slots are ahead. A second aggregates those.
// Should that not prove that no other can be among the k, all are aggregated.
func (r *Run) Leaders(ctx context.Context, source Source, a *Aggregation, k, which int, weigh func(monoid.State) float64) (*Groups, error) {
	if len(a.Dimensions) != 1 || !a.Dimensions[0].KeepsStrings || !a.Granularity.All() || k > manyValues/200 {
		return r.Aggregate(ctx, source, a)
	}
	r.passes++
	run := func(heat Heat) (*Groups, error) { return r.aggregateAll(ctx, source, heat.narrow(a), heat) }
	enter := func(heat Heat) ([]*Share, error) {
		return r.shares(ctx, source, heat, func(ctx context.Context, source Local) (*Share, error) {
			return r.race(ctx, source, a, which, &race{weigh: weigh, room: 250 + 16*k}, heat.Slots)
		})
	}
	if r.errand != nil && r.errand.Heat.Slots > 0 {
		_, err := enter(r.errand.Heat)
		return nil, err
	} else if r.errand != nil {
		return run(r.errand.Heat)
	}
	groups, err := run(Heat{FewValues: true})
	size, many := errors.AsType[manyValuesError](err)
	if !many {
		return groups, err
	}
	shares, err := enter(Heat{Slots: 1 << min(bits.Len(uint(3*size)), 23)})
	if err != nil {
		return nil, err
	}
	// A group that is ahead nowhere weighs at most the sum of the cutoffs.
	final, cutoff := Heat{Final: true}, 0.0
	for _, s := range shares {
		final.Ahead, cutoff = append(final.Ahead, s.Ahead...), cutoff+s.Cutoff
	}
	if groups, err = run(final); err != nil {
		return nil, err
	}
	groups, proven := final.finalists(groups, a), 0
	for group := range uint32(groups.Len()) {
		proven += branchless.OneIf(weigh(groups.State(group, which)) > cutoff)
	}
	if proven < k {
		return run(Heat{})
	}
	return groups, nil
}

// Heat is one of the passes of Leaders. The zero value aggregates all groups.
type Heat struct {
	// FewValues gives up at a dimension with many.
	FewValues bool
	// Slots is the size of a race.
	Slots int
	// Final aggregates only the groups whose keys are in Ahead.
	Final bool
	Ahead []string
}

// race returns the groups that are ahead among this process's rows.
func (r *Run) race(ctx context.Context, source Local, a *Aggregation, which int, race *race, slots int) (*Share, error) {
	defer func() { _ = r.Charge(-4 * slots) }() // Giving back cannot fail.
	if err := r.Charge(4 * slots); err != nil {
		return nil, err
	}
	race.slots, race.ahead, race.cutoff = make([]float32, slots), map[string]float32{}, leastCutoff
	_, err := r.aggregate(ctx, source, &Aggregation{Selection: a.Selection, Dimensions: a.Dimensions, Aggregators: a.Aggregators[which : which+1], race: race})
	return &Share{Ahead: slices.Collect(maps.Keys(race.ahead)), Cutoff: float64(race.cutoff)}, err
}

// leastCutoff is above any weight that a slot could round away.
const leastCutoff = 1e-20

// race finds the groups that may lead. No group weighs more than its slot, so one that
// is not in ahead at the end weighs at most cutoff.
type race struct {
	weigh func(monoid.State) float64
	room  int

	mu     sync.Mutex
	slots  []float32
	ahead  map[string]float32
	cutoff float32
}

// enter takes in the folder's batch of ids, of its one dimension. It makes keys only for those that are ahead.
func (r *race) enter(f *folder, start int64) {
	var places [batchKeys]uint32
	var bounds [batchKeys]float32
	f.entrants.columns[0].resize(batchKeys)
	f.flushKernels(f.entrants, everyPosition[:len(f.from)])
	slots, weights := r.slots, f.entrants.columns[0]
	for i, id := range f.from {
		f.grouper.decode(id, f.codes)
		places[i] = uint32(xxh3.Hash(f.dims[0].entryOf(f.codes[0])) & uint64(len(slots)-1))
		bounds[i] = float32(max(r.weigh(weights.at(uint32(i))), 0))
		weights.reset(uint32(i))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, place := range places[:len(f.from)] {
		// Rounding must never take a slot below the weights in it. This loop is short, so that its cache misses overlap.
		bounds[i] = (slots[place] + bounds[i]) * (1 + 1e-6)
		slots[place] = bounds[i]
	}
	for i, id := range f.from {
		if !(bounds[i] <= r.cutoff) {
			r.ahead[string(f.appendKey(f.keys.Data, start, id))] = bounds[i]
		}
	}
	if len(r.ahead) >= 2*r.room {
		r.cutoff = max(r.cutoff, slices.Sorted(maps.Values(r.ahead))[len(r.ahead)-r.room])
		maps.DeleteFunc(r.ahead, func(_ string, bound float32) bool { return bound <= r.cutoff })
	}
}

// narrow returns the aggregation of the heat. That of the final has only the rows of the groups that are ahead.
func (h *Heat) narrow(a *Aggregation) *Aggregation {
	final := *a
	if final.fewValues = h.FewValues; !h.Final {
		return &final
	}
	d, texts, null := &a.Dimensions[0], map[string]bool{}, false
	for _, key := range h.Ahead {
		if v := dimensionOf([]byte(key), 0); v.Kind == value.Missing {
			null = true
		} else {
			texts[v.Text] = true
		}
	}
	isAhead := func(v value.Value) bool {
		return (v.Kind == value.Missing && null) || (v.Kind != value.Missing && texts[v.Text])
	}
	test := &filter.Test{Field: d.Field, Strings: slices.AppendSeq([]string{}, maps.Keys(texts)), Holds: func(v value.Value) bool {
		if v.Kind == value.String {
			return texts[v.Text]
		}
		return slices.ContainsFunc(d.GroupsOf(nil, v), isAhead)
	}}
	if final.Key, final.Filter = "", test; a.Filter != nil {
		final.Filter = filter.Junction{Left: test, Right: a.Filter}
	}
	return &final
}

// finalists drops the groups that came along in lists, and have only some of their rows.
func (h *Heat) finalists(all *Groups, a *Aggregation) *Groups {
	kept, ahead := newGroups(a.Aggregators), slices.Sorted(slices.Values(h.Ahead))
	for group := range uint32(all.Len()) {
		if _, ok := slices.BinarySearch(ahead, all.keys.String(group)); ok {
			to := kept.keys.Add(all.keys.At(group))
			kept.resize()
			for which := range a.Aggregators {
				kept.State(to, which).Merge(all.State(group, which))
			}
		}
	}
	kept.Span = all.Span
	return kept
}

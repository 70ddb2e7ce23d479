package reach

import (
	"math"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
)

// behaviour is a fact about events or exposures, for one kind of unit at one time.
type behaviour struct {
	filter.Fact
	unit schemas.UnitKind
	now  int64
}

func (f behaviour) from() int64 {
	if f.Window == 0 {
		return schemas.Earliest
	}
	return f.now - f.Window
}

// eventsFrom returns the time from which some facts read events.
func eventsFrom(facts []filter.Fact, now int64) int64 {
	from := int64(math.MaxInt64)
	for _, fact := range facts {
		if fact.Kind != filter.InAudience && fact.Kind != filter.Exposed {
			from = min(from, behaviour{Fact: fact, now: now}.from())
		}
	}
	return from
}

// counts returns the test of a block's rows, or nil if none of them can count.
func (f behaviour) counts(b *segment.Block, units *segment.Units) func(row int) bool {
	from := f.from()
	if b.Name != f.Name || (b.Kind == schemas.Exposure) != (f.Kind == filter.Exposed) || b.Filing.Unit() != f.unit || b.MaxTime < from {
		return nil
	}
	if f.Variant == "" {
		return func(row int) bool { return b.Times[row] >= from && !b.Hides(row) }
	}
	variants := b.Dim("variant", units)
	for code := range uint32(variants.Size) {
		if variants.Value(code).Text == f.Variant {
			return func(row int) bool { return variants.Codes.At(row) == code && !b.Hides(row) }
		}
	}
	return nil
}

// units returns all of which the fact is true.
func (f behaviour) units(snapshot *shard.Snapshot) (units bitset.Pages) {
	var seen []uint32
	for _, b := range snapshot.Blocks {
		counts := f.counts(b, &snapshot.Units)
		if counts == nil {
			continue
		}
		if seen == nil && f.Times > 1 {
			seen = make([]uint32, snapshot.Units[f.unit].Len())
		}
		for row, end := b.Between(f.from(), schemas.Latest); row < end; row++ {
			if !counts(row) {
				continue
			}
			if unit := b.Units[row]; seen == nil {
				units.Add(unit)
			} else if seen[unit]++; seen[unit] == f.Times {
				units.Add(unit)
			}
		}
	}
	return units
}

// holds reports whether the fact is true of one unit.
func (f behaviour) holds(snapshot *shard.Snapshot, unit uint32) bool {
	var seen uint32
	for _, b := range snapshot.Blocks {
		if counts := f.counts(b, &snapshot.Units); counts != nil && seen < f.Times {
			b.RowsOf(unit, func(row int) {
				if counts(row) {
					seen++
				}
			})
		}
	}
	return seen >= f.Times
}

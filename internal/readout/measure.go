package readout

import (
	"context"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/schemas"
)

// perUnit is a number for each ordinal: in counts if all fit there, or else in floats.
type perUnit struct {
	counts []uint16
	floats []float64
}

func (v perUnit) at(unit uint32) float64 {
	if v.floats != nil {
		return v.floats[unit]
	}
	return float64(v.counts[unit])
}

func (v perUnit) release() {
	if v.floats != nil {
		floatPool.put(v.floats)
	} else {
		counterPool.put(v.counts)
	}
}

// measured returns each member's number, before its goal and cap.
func (s *Scan) measured(ctx context.Context, index int) (values perUnit, err error) {
	if values, ok := s.values[index]; ok {
		return values, nil
	}
	switch m := &s.measures[index]; {
	case len(m.steps) > 1:
		values.counts, err = s.climb(ctx, m)
	case m.value == "" || m.listed:
		values, err = s.count(ctx, m)
	default:
		values.floats, err = s.sum(ctx, m)
	}
	if err == nil {
		s.values[index] = values
	}
	return values, err
}

// eachCounted calls use with events, and the places of those that count.
func (s *Scan) eachCounted(ctx context.Context, m *measure, prepare func(lo, hi int), use func(events, []uint16)) error {
	p := s.periodOf(m)
	from, to := p.bounds()
	return s.eachEvent(ctx, m.steps[0], m.value, from, to, prepare, func(batch events) { use(batch, p.sift(batch)) })
}

func (s *Scan) sum(ctx context.Context, m *measure) ([]float64, error) {
	sums := floatPool.get(s.units())
	return sums, s.eachCounted(ctx, m, func(lo, hi int) { clear(sums[lo:hi]) }, func(batch events, counted []uint16) {
		sums, units, amounts := sums, batch.units, batch.amounts
		for _, i := range counted {
			sums[units[i]] += amounts[i]
		}
	})
}

// count counts in a byte for each unit, which stays in the cache, and a list of carries.
func (s *Scan) count(ctx context.Context, m *measure) (perUnit, error) {
	p, counters := s.periodOf(m), counterPool.get(s.units())
	var carries []uint32
	from, to := p.bounds()
	err := s.eachEvent(ctx, m.steps[0], m.value, from, to, func(lo, hi int) { p.reset(counters, lo, hi) },
		func(batch events) { carries = p.count(batch, counters, carries) })
	for unit := range counters {
		counters[unit] %= carry
	}
	for len(carries) > 0 && counters[carries[0]] <= math.MaxUint16-carry {
		counters[carries[0]] += carry
		carries = carries[1:]
	}
	if len(carries) == 0 {
		return perUnit{counts: counters}, err
	}
	defer counterPool.put(counters)
	values := floatPool.get(len(counters))
	for unit, counter := range counters {
		values[unit] = float64(counter)
	}
	for _, unit := range carries {
		values[unit] += carry
	}
	return perUnit{floats: values}, err
}

// next returns the time of each unit's first event that is at least gap after a
// time of its own, or schemas.Latest.
func (s *Scan) next(ctx context.Context, src source, after []int64, gap int64) ([]int64, error) {
	found := timePool.get(len(after))
	return found, s.eachEvent(ctx, src, "", schemas.Earliest, s.end, func(lo, hi int) { fill(found[lo:hi], schemas.Latest) }, func(batch events) {
		for i, unit := range batch.units {
			if time := batch.times[i]; time-gap >= after[unit] {
				found[unit] = min(found[unit], time)
			}
		}
	})
}

// climb counts the steps of a funnel that each unit takes in order. Taking each
// step at the first chance leaves the most time for the rest.
func (s *Scan) climb(ctx context.Context, m *measure) ([]uint16, error) {
	p, climbed := s.periodOf(m), counterPool.zeros(s.units())
	reached, gap := p.times, p.from
	for i, step := range m.steps {
		if slices.ContainsFunc(m.steps[:i], func(earlier source) bool { return earlier.event == step.event }) {
			gap = 1 // One event must not be two steps.
		}
		next, err := s.next(ctx, step, reached, gap)
		if err != nil {
			return nil, err
		}
		for _, members := range s.roll.stretches {
			for _, unit := range members {
				climbed[unit] += uint16(branchless.OneIf(p.holds(unit, next[unit])))
			}
		}
		if i > 0 {
			timePool.put(reached)
		}
		reached, gap = next, 0
	}
	timePool.put(reached)
	return climbed, nil
}

// list holds the numbers of a measure that are ranked, in order of members: the
// value of each event for a quantile, and for a cap each unit's unless it is zero.
type list struct {
	numbers []float64
	// Member i has the numbers from starts[i] to starts[i+1].
	starts []int
}

func (l *list) release() {
	floatPool.put(l.numbers)
	placePool.put(l.starts)
}

func (s *Scan) listed(ctx context.Context, index int) (*list, error) {
	if l := s.lists[index]; l != nil {
		return l, nil
	}
	values, err := s.measured(ctx, index)
	if err != nil {
		return nil, err
	}
	m, members := &s.measures[index], s.roll.members
	l := &list{starts: placePool.get(s.units() + 1)[:len(members)+1]}
	if l.starts[0] = 0; !m.listed {
		numbers, n := floatPool.get(s.units()), 0
		for i, unit := range members {
			x := m.reach(values.at(unit))
			numbers[n] = x
			n += branchless.OneIf(math.Abs(x) > 0) // NaN is not.
			l.starts[i+1] = n
		}
		l.numbers, s.lists[index] = numbers[:n], l
		return l, nil
	}
	next := timePool.get(s.units())
	defer timePool.put(next)
	for i, unit := range members {
		next[unit], l.starts[i+1] = int64(l.starts[i]), l.starts[i]+int(values.at(unit))
	}
	l.numbers = make([]float64, l.starts[len(members)])
	err = s.eachCounted(ctx, m, func(int, int) {}, func(batch events, counted []uint16) {
		for _, i := range counted {
			at := &next[batch.units[i]]
			l.numbers[*at] = batch.amounts[i]
			*at++
		}
	})
	if err == nil {
		s.lists[index] = l
	}
	return l, err
}

// reach applies the goal, if there is one.
func (m *measure) reach(x float64) float64 {
	if m.goal == 0 {
		return x
	}
	return float64(branchless.OneIf(x >= m.goal))
}

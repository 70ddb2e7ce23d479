package readout

import (
	"context"
	"slices"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/stats"
	"github.com/splitfold/splitfold/schemas"
)

// chunkUnits is how many units' values are held at once, in the nearest cache.
const chunkUnits = 1024

// columns turns measures into one metric's values, a chunk of units at a time.
type columns struct {
	*Scan
	recipe *recipe
	caps   map[int]float64
	raw    [monoid.Width]perUnit
	buffer [monoid.Width][chunkUnits]float64
	ready  [chunkUnits]uint32
}

func (s *Scan) columnsOf(ctx context.Context, r *recipe, caps map[int]float64) (c *columns, err error) {
	c = &columns{Scan: s, recipe: r, caps: caps}
	for i, index := range r.columns {
		if index != unused && err == nil {
			c.raw[i], err = s.measured(ctx, index)
		}
	}
	return c, err
}

// mature reports whether a unit has had all the time that the metric waits for.
func (c *columns) mature(unit uint32) bool {
	return c.recipe.wait == 0 || c.roll.started.times[unit]+c.recipe.wait <= min(c.Now, c.end)
}

// of returns the values of up to chunkUnits units, which are valid until the next call.
func (c *columns) of(units []uint32) (out [monoid.Width][]float64) {
	for i, index := range c.recipe.columns {
		if index == unused {
			continue
		}
		out[i] = c.buffer[i][:len(units)]
		if raw, goal := c.raw[i], c.measures[index].goal; raw.floats != nil {
			gather(out[i], raw.floats, units, goal)
		} else {
			gather(out[i], raw.counts, units, uint16(goal))
		}
	}
	for part := range 2 {
		if limit, capped := c.caps[c.recipe.columns[stats.Value+part]]; capped {
			trim(out[stats.Value+part], out[stats.Denominator-part], limit)
			trim(out[stats.ValueBefore+part], out[stats.DenominatorBefore-part], limit)
		}
	}
	return out
}

// gather copies some units' numbers, or whether those reach a goal if there is one.
func gather[T uint16 | float64](column []float64, raw []T, units []uint32, goal T) {
	if goal == 0 {
		for k, unit := range units {
			column[k] = float64(raw[unit])
		}
		return
	}
	for k, unit := range units {
		column[k] = zeroOrOne[branchless.OneIf(raw[unit] >= goal)&1]
	}
}

var zeroOrOne = [...]float64{0, 1}

// trim caps the values that are not zero. The other part of a ratio shrinks by
// the same factor, so that the unit weighs less and keeps its own ratio.
func trim(values, other []float64, limit float64) {
	for i, x := range values {
		if x > limit && x != 0 {
			if values[i] = limit; other != nil && limit > 0 {
				other[i] = other[i] / x * limit
			}
		}
	}
}

func (c *columns) addMoments(total *monoid.Comoments, members []uint32) {
	for units := range slices.Chunk(members, chunkUnits) {
		if c.recipe.wait > 0 {
			units = slices.DeleteFunc(append(c.ready[:0], units...), func(unit uint32) bool { return !c.mature(unit) })
		}
		chunk := monoid.ComomentsOf(c.of(units))
		total.Merge(&chunk)
	}
}

// steps counts the units that reached each step of a funnel.
func (c *columns) steps(members []uint32) []int64 {
	reached := make([]int64, len(c.recipe.Steps))
	for _, unit := range members {
		for step := range int(c.raw[stats.Value].at(unit)) {
			reached[step]++
		}
	}
	return reached
}

// fold reduces every metric to the moments of each cell. Those of a quantile are
// of the number of events.
func (s *Scan) fold(ctx context.Context, caps map[int]float64, t *Tally) error {
	r := s.roll
	*t = Tally{Cells: make([]Cell, len(r.cells)), Arrivals: slices.Clone(r.arrivals), Excluded: r.excluded, Earliest: r.exposed.earliest, Latest: r.exposed.latest}
	for i, cell := range r.cells {
		t.Cells[i] = Cell{Key: cell.Key, Units: int64(cell.hi - cell.lo), Moments: make([]monoid.Comoments, len(s.recipes))}
	}
	for m := range s.recipes {
		c, err := s.columnsOf(ctx, &s.recipes[m], caps)
		if err != nil {
			return err
		}
		for i, members := range r.stretches {
			out := &t.Cells[i]
			if c.addMoments(&out.Moments[m], members); c.recipe.Kind == schemas.Funnel {
				out.addSteps(m, c.steps(members))
			}
		}
		s.dropValues(m)
	}
	for _, m := range s.measures {
		for _, step := range m.steps {
			s.lastSeen(step.event, t)
		}
	}
	if step := s.Experiment.Activation; step != nil {
		s.lastSeen(step.Event, t)
	}
	return nil
}

func (c *Cell) addSteps(metric int, reached []int64) {
	if c.Steps == nil {
		c.Steps = map[int][]int64{}
	}
	if c.Steps[metric] == nil {
		c.Steps[metric] = make([]int64, len(reached))
	}
	for step, units := range reached {
		c.Steps[metric][step] += units
	}
}

// dropValues frees what only the metrics up to one needed, so that memory does
// not grow with their number.
func (s *Scan) dropValues(done int) {
	for index, values := range s.values {
		needed := slices.ContainsFunc(s.recipes[done+1:], func(r recipe) bool { return slices.Contains(r.columns[:], index) })
		if !needed && !s.measures[index].listed {
			values.release()
			delete(s.values, index)
		}
	}
}

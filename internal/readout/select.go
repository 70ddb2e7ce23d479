package readout

import (
	"context"
	"math"
	"math/bits"
	"slices"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/stats"
)

// Series is the ranked numbers of one measure, in some cells.
type Series struct {
	Measure int
	// Variant is everyone, and Group empty, for no restriction.
	Variant int
	Group   string
	// Weights, if set, is what one number weighs in each phase.
	Weights map[int]float64
}

const everyone = -1

func (s *Series) covers(key Key) bool {
	return (s.Variant == everyone || s.Variant == key.Variant) && (s.Group == "" || s.Group == key.Group)
}

// Probe asks how the numbers of a series are spread from Low to High, inclusive.
// Those are ordered keys.
type Probe struct {
	Series    int
	Low, High uint64
}

// Rank asks for the moments of each unit's events that are at most Threshold, and
// as their denominator of all its events.
type Rank struct {
	Series    int
	Threshold float64
}

const binBits = 8

// Histogram divides the range of a Probe evenly.
type Histogram [1 << binBits]Bin

// Bin has the weight of some numbers, and if that is not zero their least and
// greatest keys.
type Bin struct {
	Weight    float64
	Low, High uint64
}

func (b *Bin) merge(other Bin) {
	if b.Weight == 0 {
		*b = other
	} else if other.Weight > 0 {
		*b = Bin{b.Weight + other.Weight, min(b.Low, other.Low), max(b.High, other.High)}
	}
}

func (h *Histogram) merge(other *Histogram) {
	for i := range h {
		h[i].merge(other[i])
	}
}

// orderedKey maps numbers to integers in the same order, and numberOf back.
func orderedKey(x float64) uint64 {
	raw := math.Float64bits(x)
	return raw ^ (uint64(int64(raw)>>63) | 1<<63)
}

func numberOf(key uint64) float64 {
	return math.Float64frombits(key ^ (uint64(int64(^key)>>63) | 1<<63))
}

// rank answers probes and ranks.
func (s *Scan) rank(ctx context.Context, request *Request, answer *Answer) error {
	answer.Histograms, answer.Ranks = make([]Histogram, len(request.Probes)), make([][]Cell, len(request.Ranks))
	inGroup := map[string][]span{"": s.roll.cells}
	for i := 0; s.By != "" && i < len(s.roll.cells); i++ {
		cell := s.roll.cells[i]
		inGroup[cell.Group] = append(inGroup[cell.Group], cell)
	}
	each := func(series *Series, use func(span, *list)) error {
		l, err := s.listed(ctx, series.Measure)
		if err != nil {
			return err
		}
		for _, cell := range inGroup[series.Group] {
			if phase, ok := request.ClusterPhases[cell.Cluster]; ok {
				cell.Phase = phase
			}
			if series.covers(cell.Key) {
				use(cell, l)
			}
		}
		return ctx.Err()
	}
	for i, probe := range request.Probes {
		series := &request.Series[probe.Series]
		if err := each(series, func(cell span, l *list) {
			if weight := series.Weights[cell.Phase]; series.Weights == nil || weight > 0 {
				answer.Histograms[i].add(l.numbers[l.starts[cell.lo]:l.starts[cell.hi]], weight+float64(branchless.OneIf(series.Weights == nil)), probe)
			}
		}); err != nil {
			return err
		}
	}
	var buffer [2][chunkUnits]float64
	for i, rank := range request.Ranks {
		if err := each(&request.Series[rank.Series], func(cell span, l *list) {
			moments := []monoid.Comoments{l.below(cell, rank.Threshold, &buffer)}
			answer.Ranks[i] = append(answer.Ranks[i], Cell{Key: cell.Key, Units: moments[0].N, Moments: moments})
		}); err != nil {
			return err
		}
	}
	return nil
}

func (h *Histogram) add(numbers []float64, weight float64, probe Probe) {
	width := probe.High - probe.Low
	shift := max(0, bits.Len64(width)-binBits)
	for _, x := range numbers {
		if key := orderedKey(x); key-probe.Low <= width {
			h[(key-probe.Low)>>shift].merge(Bin{weight, key, key})
		}
	}
}

func (l *list) below(cell span, threshold float64, buffer *[2][chunkUnits]float64) (total monoid.Comoments) {
	for lo := cell.lo; lo < cell.hi; lo += chunkUnits {
		n := min(chunkUnits, cell.hi-lo)
		for i := range n {
			own, below := l.numbers[l.starts[lo+i]:l.starts[lo+i+1]], 0
			for _, x := range own {
				below += branchless.OneIf(x <= threshold)
			}
			buffer[0][i], buffer[1][i] = float64(below), float64(len(own))
		}
		chunk := monoid.ComomentsOf([monoid.Width][]float64{stats.Value: buffer[0][:n], stats.Denominator: buffer[1][:n]})
		total.Merge(&chunk)
	}
	return total
}

// target is a quantile, from 0 to 1, of a series.
type target struct {
	series   int
	quantile float64
}

// seeker closes in on the number that has a given weight below it.
type seeker struct {
	Probe
	// below counts from the start of the probe.
	below float64
}

func (s *seeker) narrow(h *Histogram) {
	passed, next := 0.0, 0.0
	for _, bin := range h {
		if bin.Weight > 0 && next <= s.below {
			s.Low, s.High, passed, next = bin.Low, bin.High, next, next+bin.Weight
		}
	}
	s.below -= passed
}

// targetsAtOnce keeps a shard's histograms to 6 MB, however many groups there are.
const targetsAtOnce = 512

// find returns exact quantiles over all shards, interpolated linearly, or NaN for
// a series without numbers.
func (r *reading) find(ctx context.Context, series []Series, targets []target) (found []float64, err error) {
	for some := range slices.Chunk(targets, targetsAtOnce) {
		more, err := r.seek(ctx, series, some)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

// seek finds some targets together. Each round settles eight more bits or better, so
// there are at most eight, and the answers stay small however many numbers there are.
func (r *reading) seek(ctx context.Context, series []Series, targets []target) ([]float64, error) {
	// Each target has a seeker for the number on either side of it.
	seekers, fractions := make([]seeker, 2*len(targets)), make([]float64, len(targets))
	for i := range seekers {
		seekers[i].Probe = Probe{Series: targets[i/2].series, High: math.MaxUint64}
	}
	for first := true; slices.ContainsFunc(seekers, func(s seeker) bool { return s.Low != s.High }); first = false {
		var probes distinct[Probe]
		for _, s := range seekers {
			if s.Low != s.High {
				probes.add(s.Probe)
			}
		}
		answer, err := r.ask(ctx, Request{Series: series, Probes: probes.list, ClusterPhases: r.clusterPhases})
		if err != nil {
			return nil, err
		}
		for i := range seekers {
			s := &seekers[i]
			if s.Low == s.High {
				continue
			}
			h := &answer.Histograms[probes.add(s.Probe)]
			if first {
				var all Bin
				for _, bin := range h {
					all.merge(bin)
				}
				s.below, fractions[i/2] = math.Modf(targets[i/2].quantile * max(0, all.Weight-1))
				s.below += float64(i % 2)
			}
			s.Low, s.High = orderedKey(math.NaN()), orderedKey(math.NaN())
			s.narrow(h)
		}
	}
	found := make([]float64, len(targets))
	for i, fraction := range fractions {
		if found[i] = numberOf(seekers[2*i].Low); fraction > 0 {
			found[i] += fraction * (numberOf(seekers[2*i+1].Low) - found[i])
		}
	}
	return found, nil
}

// distinct lists values once each.
type distinct[T comparable] struct {
	list  []T
	index map[T]int
}

// add returns a value's place in the list.
func (d *distinct[T]) add(v T) int {
	if _, listed := d.index[v]; !listed {
		if d.index == nil {
			d.index = map[T]int{}
		}
		d.index[v], d.list = len(d.list), append(d.list, v)
	}
	return d.index[v]
}

// findCaps resolves the cap of each measure that has one. A percentile of no
// values is no cap.
func (r *reading) findCaps(ctx context.Context) error {
	var series []Series
	var targets []target
	r.caps = map[int]float64{}
	for index, m := range r.measures {
		if m.cap.Value > 0 {
			r.caps[index] = m.cap.Value
		} else if m.cap.Percentile > 0 {
			targets = append(targets, target{len(series), m.cap.Percentile / 100})
			series = append(series, Series{Measure: index, Variant: everyone})
		}
	}
	found, err := r.find(ctx, series, targets)
	for i, limit := range found {
		if figure(limit) != nil {
			r.caps[series[i].Measure] = limit
		}
	}
	return err
}

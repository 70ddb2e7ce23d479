package readout

import (
	"context"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// A unit's standing is its variant's index plus one, or one of these.
const (
	unexposed = 0
	inactive  = math.MaxUint8 - 3
	forced    = math.MaxUint8 - 2
	unknown   = math.MaxUint8 - 1
	multiple  = math.MaxUint8
)

func counts(standing uint8) bool { return standing-1 < schemas.MaxVariants }

// roll is who is in an experiment, in one shard.
type roll struct {
	// exposed has each unit's first exposure, and started the time from which its
	// events count. They are one clock, unless there is an activation.
	exposed, started *clock
	// members lists the units that count, cell by cell.
	members  []uint32
	cells    []span
	excluded Excluded
	arrivals []Arrivals
}

// span is the part of members that is one cell.
type span struct {
	Key
	lo, hi int
}

// stretches yields the members of each cell, with its index, a part at a time. The
// parts that come together are of about the same ordinals, so a per-unit array is
// fetched from memory once, and not once for each cell.
func (r *roll) stretches(yield func(cell int, members []uint32) bool) {
	const stretchUnits = 1 << 15
	parts := 1 + len(r.members)/max(stretchUnits, len(r.cells)*chunkUnits/4)
	for part := range parts {
		for i, cell := range r.cells {
			size := cell.hi - cell.lo
			if !yield(i, r.members[cell.lo+size*part/parts:cell.lo+size*(part+1)/parts]) {
				return
			}
		}
	}
}

func (r *roll) release() {
	if r.exposed.release(); r.started != r.exposed {
		r.started.release()
	}
	ordinalPool.put(r.members)
}

func (s *Scan) enrol(ctx context.Context) (*roll, error) {
	r, standing := &roll{exposed: &clock{times: timePool.get(s.units())}}, bytePool.get(s.units())
	defer bytePool.put(standing)
	blocks := s.blocks(s.exposes, append([]string{"variant", schemas.PhaseProperty, s.Experiment.Cluster, s.By}, s.Experiment.Strata...))
	for b := range s.walk(blocks, func(lo, hi int) {
		clear(standing[lo:hi])
		clear(r.exposed.times[lo:hi]) // This only brings them into the cache.
	}) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		variants := s.variantsOf(b)
		for lo, hi := range runs(b, s.start, s.end) {
			expose(b.Units[lo:hi], b.Times[lo:hi], variants.of(lo, hi), standing, r.exposed.times)
		}
	}
	s.findTesters(standing)
	if r.started = r.exposed; s.Experiment.Activation != nil {
		if err := s.activate(ctx, r, standing); err != nil {
			return nil, err
		}
	}
	var census [math.MaxUint8 + 1]int64
	for _, own := range standing {
		census[own]++
	}
	r.excluded = Excluded{
		MultipleVariants: census[multiple], UnknownVariant: census[unknown], Forced: census[forced], NotActivated: census[inactive],
		OtherUnit: s.countOthers(),
	}
	if labels := s.newLabels(); labels == nil {
		keys := make([]Key, len(s.Experiment.Variants))
		for v := range keys {
			keys[v].Variant = v
		}
		sortMembers(r, keys, census[1:len(keys)+1], standing)
	} else if err := labels.sort(ctx, r, blocks, standing); err != nil {
		return nil, err
	}
	if r.exposed.set(r); r.started != r.exposed {
		r.started.set(r)
	}
	r.countArrivals()
	return r, nil
}

func (s *Scan) exposes(b *segment.Block) bool {
	if s.Entry != nil {
		return b.Kind == schemas.Event && b.Filing.Unit() == s.kind && (*s.Entry == "" || b.Name == *s.Entry)
	}
	return b.Kind == schemas.Exposure && b.Filing.Unit() == s.kind && b.Name == s.Experiment.Name
}

// variants gives the standing that each row of a block speaks for, which is
// unexposed for a variant that is not defined.
type variants struct {
	codes  segment.Packed
	byCode []uint8
	buffer [segment.FrameRows]uint8
}

func (s *Scan) variantsOf(b *segment.Block) *variants {
	if s.Entry != nil {
		return &variants{byCode: []uint8{1}}
	}
	dim, names := b.Dim("variant", &s.snapshot.Units), s.Experiment.VariantNames()
	v := &variants{codes: dim.Codes, byCode: make([]uint8, dim.Size)}
	for code := range v.byCode {
		v.byCode[code] = uint8(slices.Index(names, dim.Value(uint32(code)).Text) + 1)
	}
	return v
}

func (v *variants) of(lo, hi int) []uint8 {
	out, byCode := v.buffer[:hi-lo], v.byCode
	if v.codes.U8 != nil {
		for i, code := range v.codes.U8[lo:hi] {
			out[i] = byCode[code]
		}
		return out
	}
	for i := range out {
		out[i] = byCode[v.codes.At(lo+i)]
	}
	return out
}

func expose(units []uint32, times []int64, seen, standing []uint8, exposed []int64) {
	times, seen = times[:len(units)], seen[:len(units)]
	for i, unit := range units {
		switch own := &standing[unit]; {
		case seen[i] == unexposed:
			if *own == unexposed {
				*own = unknown
			}
		case *own == unexposed || *own == unknown:
			*own, exposed[unit] = seen[i], times[i]
		case *own != seen[i]:
			*own = multiple
		default:
			exposed[unit] = min(exposed[unit], times[i])
		}
	}
}

func (s *Scan) findTesters(standing []uint8) {
	testers := map[string]bool{}
	for _, id := range s.Experiment.Testers() {
		testers[id] = true
	}
	for unit := 0; len(testers) > 0 && unit < len(standing); unit++ {
		if standing[unit] != unexposed && testers[s.snapshot.Units[s.kind].String(uint32(unit))] {
			standing[unit] = forced
		}
	}
}

// activate starts each unit at its first activation, and leaves out those with none.
func (s *Scan) activate(ctx context.Context, r *roll, standing []uint8) error {
	step := s.Experiment.Activation
	started, err := s.next(ctx, sourceOf(step.Event, step.Where), r.exposed.times, 0)
	if err != nil {
		return err
	}
	r.started = &clock{times: started}
	for unit, own := range standing {
		if counts(own) && started[unit] == schemas.Latest {
			standing[unit] = inactive
		}
	}
	return nil
}

// countOthers counts the units of the other kind that were exposed without an id
// of this kind.
func (s *Scan) countOthers() int64 {
	wanted := [...]string{schemas.UserUnit: "user_id", schemas.AnonymousUnit: "anonymous_id"}[s.kind]
	others := map[uint32]struct{}{}
	for _, b := range s.snapshot.Blocks {
		if b.Kind != schemas.Exposure || b.Name != s.Experiment.Name || b.Filing.Unit() == s.kind || b.Filing == schemas.Alias {
			continue
		}
		ids := b.Dim(wanted, &s.snapshot.Units)
		for lo, hi := range runs(b, s.start, s.end) {
			for row := lo; row < hi; row++ {
				if ids.Value(ids.Codes.At(row)).Kind == value.Missing {
					others[b.Units[row]] = struct{}{}
				}
			}
		}
	}
	return int64(len(others))
}

// sortMembers lists units by cell. cellOf holds each unit's index in keys plus
// one, or any other number if it is in none.
func sortMembers[T uint8 | uint32](r *roll, keys []Key, sizes []int64, cellOf []T) {
	next, total := make([]uint32, len(keys)+1), 0
	for i, size := range sizes {
		if next[i] = uint32(total); size > 0 {
			r.cells = append(r.cells, span{keys[i], total, total + int(size)})
		}
		total += int(size)
	}
	// The others go after the members, which spares the loop a branch.
	next[len(keys)] = uint32(total)
	members, rest := ordinalPool.get(len(cellOf)), uint32(len(keys))
	for unit, cell := range cellOf {
		at := &next[min(uint32(cell)-1, rest)]
		members[*at] = uint32(unit)
		*at++
	}
	r.members = members[:total]
}

// countArrivals counts members by day. Counters for the last few days seen stand
// before the map.
func (r *roll) countArrivals() {
	var all distinct[Arrivals]
	var units []int64
	flush := func(a *Arrivals) {
		count := a.Units
		if a.Units = 0; count == 0 {
			return
		}
		if at := all.add(*a); at == len(units) {
			units = append(units, count)
		} else {
			units[at] += count
		}
	}
	var recent [512]Arrivals
	times := r.exposed.times
	for i, members := range r.stretches {
		cell := &r.cells[i]
		for _, unit := range members {
			day := chrono.Day(times[unit])
			a := &recent[uint64(day)%uint64(len(recent))]
			if a.Day != day || a.Variant != cell.Variant || a.Phase != cell.Phase {
				flush(a)
				*a = Arrivals{Day: day, Variant: cell.Variant, Phase: cell.Phase}
			}
			a.Units++
		}
	}
	for i := range recent {
		flush(&recent[i])
	}
	r.arrivals = all.list
	for i, count := range units {
		r.arrivals[i].Units = count
	}
}

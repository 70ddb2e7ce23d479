package readout

import (
	"math"
	"math/bits"
	"slices"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/segment"
)

// clock is one time for each unit, from which its periods are reckoned.
type clock struct {
	// times is by ordinal, and means nothing for a unit that is no member.
	times []int64
	// earliest and latest bound the members' times.
	earliest, latest int64
	// ticks has the same times in one byte each, since earliest, or never for a unit
	// that is no member. Events come in no order of unit, and millions of ticks fit
	// a cache that the times do not.
	ticks []uint8
	shift int
}

const never = math.MaxUint8

func (c *clock) set(r *roll) {
	earliest, latest := int64(math.MaxInt64), int64(math.MinInt64)
	for _, members := range r.stretches {
		first, last := extremes(c.times, members)
		earliest, latest = min(earliest, first), max(latest, last)
	}
	if len(r.members) == 0 {
		earliest, latest = 0, 0
	}
	shift := bits.Len64(uint64(latest-earliest) / never)
	c.earliest, c.latest, c.shift, c.ticks = earliest, latest, shift, bytePool.get(len(c.times))
	fill(c.ticks, never)
	for _, members := range r.stretches {
		c.tick(members)
	}
}

func extremes(times []int64, members []uint32) (earliest, latest int64) {
	earliest, latest = math.MaxInt64, math.MinInt64
	for _, unit := range members {
		earliest, latest = min(earliest, times[unit]), max(latest, times[unit])
	}
	return earliest, latest
}

func (c *clock) tick(members []uint32) {
	times, ticks, earliest, shift := c.times, c.ticks, c.earliest, c.shift
	for _, unit := range members {
		ticks[unit] = uint8((times[unit] - earliest) >> (shift & 63))
	}
}

func (c *clock) release() {
	timePool.put(c.times)
	bytePool.put(c.ticks)
}

// period is when each member's events count: from some time after that of its
// clock, for a length.
type period struct {
	*clock
	from, length int64

	// These are for one batch of events.
	byTick         [never + 1]uint32
	places, doubts [segment.FrameRows]uint16
}

func (s *Scan) periodOf(m *measure) *period {
	p := &period{clock: s.roll.started, from: m.from, length: m.length}
	if m.before {
		p.clock = s.roll.exposed
	}
	return p
}

// bounds returns the start of the first member's period, and the end of the last.
func (p *period) bounds() (from, to int64) { return p.earliest + p.from, p.latest + p.from + p.length }

func (p *period) holds(unit uint32, time int64) bool {
	return uint64(time-p.from-p.times[unit]) < uint64(p.length)
}

// What a unit's tick says of its events in one batch. With neither, none counts.
// Added up, they count both kinds at once.
const (
	sure   = 1
	unsure = 1 << 16
)

// foresee fills byTick. A batch mostly spans little time, so few ticks are unsure.
func (p *period) foresee(batch events) {
	first, last := batch.times[0], batch.times[len(batch.times)-1]
	if !batch.sorted {
		first, last = slices.Min(batch.times), slices.Max(batch.times)
	}
	start, slack := p.earliest+p.from, int64(1)<<p.shift-1
	for tick := range never {
		if p.byTick[tick] = 0; first >= start+slack && last < start+p.length {
			p.byTick[tick] = sure
		} else if last >= start && first < start+slack+p.length {
			p.byTick[tick] = unsure
		}
		start += slack + 1
	}
}

// A readout spends its time in sift and countSure. Their loops have no branch that
// the data makes hard to foresee, so the cache misses of many events overlap.

// rowMask changes no place in a batch, and spares a check of its bounds.
const rowMask = segment.FrameRows - 1

// sift returns the places of the events that count, until the next call.
func (p *period) sift(batch events) []uint16 {
	p.foresee(batch)
	counts, ticks := uint32(0), p.ticks
	for i, unit := range batch.units {
		p.places[counts&rowMask], p.doubts[counts/unsure&rowMask] = uint16(i), uint16(i)
		counts += p.byTick[ticks[unit]]
	}
	return p.settle(batch, counts%unsure, counts/unsure)
}

// reset makes some of the counters for count.
func (p *period) reset(counters []uint16, lo, hi int) {
	counters = counters[lo:hi]
	for i, tick := range p.ticks[lo:hi] {
		counters[i] = uint16(tick) << 8
	}
}

// carry is what a counter cannot hold.
const carry = 1 << 7

// count adds one to the counter of each event that counts. A counter has its unit's
// tick in its high byte, so an event touches one line of the cache. The units whose
// count reaches a carry are appended to carries.
func (p *period) count(batch events, counters []uint16, carries []uint32) []uint32 {
	p.foresee(batch)
	for _, i := range p.settle(batch, 0, p.countSure(batch.units, counters)) {
		unit := batch.units[i]
		if counters[unit]++; counters[unit]&carry != 0 {
			counters[unit], carries = counters[unit]-carry, append(carries, unit)
		}
	}
	return carries
}

// countSure leaves as doubts the few events that are unsure, or would carry.
func (p *period) countSure(units []uint32, counters []uint16) (doubts uint32) {
	for i, unit := range units {
		counter := uint32(counters[unit])
		if counter += p.byTick[counter>>8]; counter&(unsure|carry) == 0 {
			counters[unit] = uint16(counter)
		} else {
			p.doubts[doubts&rowMask] = uint16(i)
			doubts++
		}
	}
	return doubts
}

// settle adds the doubts that count to the places.
func (p *period) settle(batch events, places, doubts uint32) []uint16 {
	for _, i := range p.doubts[:doubts] {
		p.places[places&rowMask] = i
		places += uint32(branchless.OneIf(p.holds(batch.units[i], batch.times[i])))
	}
	return p.places[:places]
}

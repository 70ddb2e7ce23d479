package readout

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/branchless"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
)

// Scan answers the rounds of one query on one snapshot, and keeps per-unit
// arrays between them. It serves one goroutine at a time.
type Scan struct {
	*Query
	*program
	// snapshot is the part of whole that the query needs.
	whole, snapshot *shard.Snapshot
	kind            schemas.UnitKind
	frame           *segment.Frame

	// start and end bound the exposures that count, and end the events too.
	start, end int64
	roll       *roll
	// values and lists are by measure.
	values map[int]perUnit
	lists  map[int]*list
}

// NewScan reads nothing yet.
func (q *Query) NewScan(snapshot *shard.Snapshot) *Scan {
	return &Scan{
		Query: q, program: q.compile(), whole: snapshot, snapshot: snapshot, kind: q.Experiment.UnitKind(), frame: segment.NewFrame(&snapshot.Units),
		start: q.Experiment.Start.Micros(schemas.Earliest), values: map[int]perUnit{}, lists: map[int]*list{},
	}
}

// Answer does one round.
func (s *Scan) Answer(ctx context.Context, request *Request) (answer *Answer, err error) {
	if end := min(request.Until, s.Experiment.End.Micros(schemas.Latest)); s.roll == nil || end != s.end {
		s.forget()
		s.end = end
		if s.snapshot, err = s.whole.Events(ctx, s.eventsFrom(), end); err != nil {
			return nil, err
		}
		if s.roll, err = s.enrol(ctx); err != nil {
			return nil, err
		}
	}
	if request.Last {
		defer s.forget()
	}
	answer = new(Answer)
	switch {
	case request.Tally:
		err = s.fold(ctx, request.Caps, &answer.Tally)
	case request.Rows:
		err = s.export(ctx, request.Caps, &answer.Rows)
	default:
		err = s.rank(ctx, request, answer)
	}
	return answer, err
}

// eventsFrom returns a time before which no event counts.
func (s *Scan) eventsFrom() int64 {
	first, back := int64(math.MaxInt64), int64(0)
	for _, b := range s.whole.Blocks {
		if s.exposes(b) && b.MaxTime >= s.start && len(b.Hidden) < b.Len() {
			first = min(first, max(b.MinTime, s.start))
		}
	}
	if s.Entry != nil {
		first = s.start // Its units would be missing too.
	}
	for _, m := range s.measures {
		if m.before {
			back = max(back, m.length)
		}
		back = max(back, -m.from)
	}
	return first - back
}

func (s *Scan) forget() {
	if s.roll != nil {
		s.roll.release()
	}
	for _, values := range s.values {
		values.release()
	}
	for _, l := range s.lists {
		l.release()
	}
	s.roll = nil
	clear(s.values)
	clear(s.lists)
}

func (s *Scan) units() int { return s.snapshot.Units[s.kind].Len() }

// blocks returns those that match, for reading some fields. They come band by band,
// so that only a part of each per-unit array is in use at a time, and then in order
// of time, so that the same snapshot adds up in the same order.
func (s *Scan) blocks(match func(*segment.Block) bool, fields []string) (blocks []*segment.Block) {
	var whole []*segment.Block
	for _, b := range s.snapshot.Blocks {
		if match(b) {
			whole = append(whole, b)
		}
	}
	slices.SortFunc(whole, func(a, b *segment.Block) int {
		return cmp.Or(cmp.Compare(a.MinTime, b.MinTime), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Filing, b.Filing), a.Len()-b.Len())
	})
	for _, b := range whole {
		blocks = append(blocks, b.Bands(fields)...)
	}
	slices.SortStableFunc(blocks, func(a, b *segment.Block) int { return s.ceiling(a) - s.ceiling(b) })
	return blocks
}

// ceiling is above every ordinal in a block.
func (s *Scan) ceiling(b *segment.Block) int {
	if b.Band == 0 {
		return s.units()
	}
	return min(b.Band*segment.BandUnits, s.units())
}

// walk yields what blocks returned. It has all ordinals prepared, each range just
// before the first block that needs it, which then finds it in the cache.
func (s *Scan) walk(blocks []*segment.Block, prepare func(lo, hi int)) iter.Seq[*segment.Block] {
	return func(yield func(*segment.Block) bool) {
		ready := 0
		for _, b := range blocks {
			prepare(ready, s.ceiling(b))
			if ready = s.ceiling(b); !yield(b) {
				return
			}
		}
		prepare(ready, s.units())
	}
}

func (s *Scan) eventBlocks(name string, fields []string) []*segment.Block {
	return s.blocks(func(b *segment.Block) bool { return s.holdsEvent(b, name) }, fields)
}

func (s *Scan) holdsEvent(b *segment.Block, name string) bool {
	return b.Kind == schemas.Event && b.Name == name && b.Filing.Unit() == s.kind
}

// runs yields the rows of a block with from <= time < to, as ranges that fit a
// frame. Every row that a readout counts comes through here, and none that is hidden.
func runs(b *segment.Block, from, to int64) iter.Seq2[int, int] {
	return func(yield func(lo, hi int) bool) {
		lo, end := b.Between(from, to)
		exact, hidden := b.Sorted || (from <= b.MinTime && b.MaxTime < to), b.Hidden
		for lo < end {
			for len(hidden) > 0 && int(hidden[0]) < lo {
				hidden = hidden[1:]
			}
			hi := min(lo+segment.FrameRows, end)
			if len(hidden) > 0 {
				hi = min(hi, int(hidden[0]))
			}
			for row := lo; !exact && row < hi; row++ {
				if b.Times[row] < from || b.Times[row] >= to {
					hi = row
				}
			}
			if hi > lo && !yield(lo, hi) {
				return
			}
			lo = max(hi, lo+1)
		}
	}
}

// events is some events, each with what it adds to a sum.
type events struct {
	units   []uint32
	times   []int64
	amounts []float64
	// sorted promises that the times ascend.
	sorted bool
}

var ones = slices.Repeat([]float64{1}, segment.FrameRows)

// eachEvent calls use with the events of a source that come before to and the
// end. It may leave out those before from. With a property, only events in which
// that is a number are given. prepare is as for walk.
func (s *Scan) eachEvent(ctx context.Context, src source, property string, from, to int64, prepare func(lo, hi int), use func(events)) error {
	var where filter.Node
	for _, text := range src.conditions {
		node, err := filter.Parse(text)
		if err != nil {
			return err
		}
		if where != nil {
			node = filter.Junction{Left: where, Right: node}
		}
		where = node
	}
	fields := []string{property}
	if where != nil {
		fields = where.Fields(fields)
	}
	buffer := sievePool.Get().(*sieve)
	defer sievePool.Put(buffer)
	for b := range s.walk(s.eventBlocks(src.event, fields), prepare) {
		if err := ctx.Err(); err != nil {
			return err
		}
		first := from
		if !b.Sorted && from <= b.MaxTime {
			first = schemas.Earliest // Skipping rows would only cut the runs short.
		}
		for lo, hi := range runs(b, first, min(to, s.end)) {
			batch := events{b.Units[lo:hi], b.Times[lo:hi], ones[:hi-lo], b.Sorted}
			if s.frame.SetRange(b, lo, hi); property != "" {
				vector := s.frame.Field(property)
				batch.amounts = vector.Floats(buffer.amounts[:hi-lo])
			}
			if where != nil {
				where.Select(s.frame, buffer.selected[:hi-lo])
				batch = buffer.keep(batch, buffer.selected[:hi-lo])
			} else if property != "" && slices.ContainsFunc(batch.amounts, math.IsNaN) {
				batch = buffer.keep(batch, always[:hi-lo])
			}
			if len(batch.units) > 0 {
				use(batch)
			}
		}
	}
	return nil
}

// sieve holds the events of one frame that are left after a condition.
type sieve struct {
	selected [segment.FrameRows]bool
	units    [segment.FrameRows]uint32
	times    [segment.FrameRows]int64
	amounts  [segment.FrameRows]float64
}

var always = slices.Repeat([]bool{true}, segment.FrameRows)

// keep returns the selected events that have an amount.
func (s *sieve) keep(batch events, selected []bool) events {
	n := 0
	for i, amount := range batch.amounts {
		s.units[n], s.times[n], s.amounts[n] = batch.units[i], batch.times[i], amount
		n += branchless.OneIf(selected[i]) & branchless.OneIf(!math.IsNaN(amount))
	}
	return events{s.units[:n], s.times[:n], s.amounts[:n], batch.sorted}
}

// lastSeen notes when an event last came, for this kind of unit.
func (s *Scan) lastSeen(event string, t *Tally) {
	for _, b := range s.whole.Blocks { // Some of which may not be at hand.
		if s.holdsEvent(b, event) && len(b.Hidden) == 0 {
			t.see(event, b.MaxTime)
		}
	}
	for _, b := range s.eventBlocks(event, nil) {
		if len(b.Hidden) == 0 {
			t.see(event, b.MaxTime)
			continue
		}
		for lo, hi := range runs(b, schemas.Earliest, schemas.Latest) {
			t.see(event, slices.Max(b.Times[lo:hi]))
		}
	}
}

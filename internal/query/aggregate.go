package query

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/wire"
)

// Aggregation groups rows by bucket of time and by dimensions.
type Aggregation struct {
	Selection
	Granularity chrono.Granularity
	Dimensions  []Dimension
	Aggregators []Aggregator
	// Key is equal only for aggregations that are, but for their intervals. With
	// none, the cache is left alone.
	Key string

	// Leaders sets these: to give up at a dimension with many values, and to take the groups in place of the result.
	fewValues bool
	race      *race
}

// Aggregate returns the groups that have rows.
func (r *Run) Aggregate(ctx context.Context, source Source, a *Aggregation) (*Groups, error) {
	r.passes++
	return r.aggregateAll(ctx, source, a, Heat{})
}

// aggregate returns the groups of rows that are in this process.
func (r *Run) aggregate(ctx context.Context, source Local, a *Aggregation) (*Groups, error) {
	var selecting, others []string
	for _, d := range a.Dimensions {
		selecting = append(selecting, d.Field)
	}
	for _, aggregator := range a.Aggregators {
		others = aggregator.Fields(others)
	}
	need := a.need(selecting, others)
	p := &pass[*folder]{run: r, read: (*folder).read, start: func(w *worker) *folder { return newFolder(w, a, need) }}
	err := p.over(ctx, source, need)
	for _, f := range p.states {
		_ = r.Charge(-f.charged) // Giving back cannot fail.
	}
	if err != nil {
		return nil, err
	}
	total := newGroups(a.Aggregators)
	slices.SortFunc(p.states, func(a, b *folder) int { return b.groups.Len() - a.groups.Len() })
	for i, f := range p.states {
		if i == 0 {
			total = f.groups
		} else {
			total.merge(f.groups)
		}
	}
	total.Span = p.span
	return total, r.Allow(int64(total.Len()))
}

// folder is one worker's part of an Aggregation.
type folder struct {
	*worker
	*Aggregation
	groups *Groups
	// entrants holds a batch of groups on its way to a race.
	entrants *Groups
	grouper  grouper
	dims     []*mapped
	// lanes[0] has the aggregators without a filter, and each other one of the rest.
	lanes []*lane
	// held is what check has been told of groups and kernels, and unmeasured how
	// many rows have been added since.
	held, unmeasured int
	// resume is the first row of the present table that is still to be folded.
	resume int

	keys            intern.List
	from, to, codes []uint32
}

// lane is some aggregators that see the same rows.
type lane struct {
	aggregators []int
	kernels     []kernel
	// onEchoes says that the lane tells arms apart, and so takes in echoed rows.
	// perArm says that arms are what it aggregates, so that it needs each.
	onEchoes, perArm bool
	condition        condition
	once             once
	counts           []uint32
	// onlyCounts says that no aggregator needs to know which rows there are.
	onlyCounts bool

	positions, rows, ids *buffer
}

func newFolder(w *worker, a *Aggregation, need *Need) *folder {
	f := &folder{worker: w, Aggregation: a, groups: newGroups(a.Aggregators), entrants: newGroups(a.Aggregators), lanes: []*lane{{onEchoes: true}}, codes: make([]uint32, len(a.Dimensions))}
	f.grouper.scratch = w.scratch
	for i, aggregator := range a.Aggregators {
		l := f.lanes[0]
		own := &lane{onEchoes: readsArms(need.Selecting) || readsArms(aggregator.Fields(nil)), perArm: readsArms(aggregator.Inputs())}
		if aggregator.Filter != nil || own.perArm || (readsArms(need.Fields) && !own.onEchoes) {
			l, f.lanes = own, append(f.lanes, own)
		}
		l.aggregators, l.kernels = append(l.aggregators, i), append(l.kernels, nil)
	}
	return f
}

func (f *folder) read(t *Table) error {
	key, cache := f.cacheKey(t), f.run.engine.Cache
	if key == "" {
		return f.fold(t, f.groups)
	}
	groups := cache.get(key, f.run.UseCache)
	if groups == nil && !f.run.PopulateCache {
		return f.fold(t, f.groups)
	}
	if groups == nil {
		groups = newGroups(f.Aggregators)
		if err := f.fold(t, groups); err != nil || f.run.ended.Load() {
			return err
		}
		cache.put(key, groups)
	}
	f.groups.merge(groups)
	return f.measure(f.groups)
}

// fold adds a table's rows to some groups. Where lists multiply them, that takes several parts.
func (f *folder) fold(t *Table, into *Groups) error {
	t, err := f.prepare(t)
	lent, temporary := f.lent, f.temporary
	for f.resume = 0; err == nil && f.resume < len(t.Times); f.lent, f.temporary = lent, temporary {
		err = f.foldPart(t, into)
	}
	return err
}

func (f *folder) foldPart(t *Table, into *Groups) error {
	found, err := f.bindTable(t)
	if err != nil || found.expected == 0 {
		return err
	}
	t = found.table
	// Two intervals can share a bucket. It is then flushed twice, which adds up.
	for _, interval := range chrono.Clip(f.Intervals, t.Span) {
		lo, end := t.between(interval)
		for lo = found.next(lo); lo < end && !f.run.ended.Load(); lo = found.next(lo) {
			bucket := f.Granularity.Bucket(chrono.Millis(t.Times[lo]))
			hi := lo + gallop(t.Times[lo:end], chrono.Micros(bucket.End))
			if err := f.foldBucket(found, lo, hi, bucket.Start, into); err != nil {
				return err
			}
			lo = hi
		}
	}
	return f.measure(into)
}

// gallop returns how many of some times are before a limit, at a cost that follows the answer.
func gallop(times []int64, limit int64) int {
	reach := 1
	for reach < len(times) && times[reach] < limit {
		reach *= 2
	}
	n, _ := slices.BinarySearch(times[reach/2:min(reach, len(times))], limit)
	return reach/2 + n
}

func (f *folder) bindTable(t *Table) (*selector, error) {
	const partRows = 1 << 18 // Only the first list to be exploded cuts the table into parts.
	from, room := f.resume, partRows
	found, err := f.selectFrom(t, &f.Selection)
	if f.resume = len(t.Times); err != nil || found.expected == 0 {
		return found, err
	}
	found.lo = max(found.lo, from)
	f.dims = f.dims[:0]
	for i := range f.Dimensions {
		d := f.Dimensions[i].on(t)
		if t.origins != nil && isArmField(d.Field) {
			d = d.collapsed(len(t.Times)) // Else an event could count twice in one group.
		}
		f.dims = append(f.dims, d)
	}
	columns := make([]*segment.Dim, len(f.dims))
	for i := range f.dims {
		if !f.dims[i].several() {
			continue
		}
		if t, err = f.explode(found, f.dims, i, room); room == partRows {
			f.resume, room = found.lo, math.MaxInt
		}
		if err == nil {
			found, err = f.selectFrom(t, &Selection{Intervals: f.Intervals})
		}
		if err != nil || found.expected == 0 {
			return found, err
		}
	}
	for i, d := range f.dims {
		if columns[i] = d.column; f.fewValues && min(d.column.Size, found.expected) > manyValues {
			return nil, manyValuesError(d.column.Size)
		}
	}
	hull := t.Span.Intersect(chrono.Interval{Start: f.Intervals[0].Start, End: f.Intervals[len(f.Intervals)-1].End})
	// Each aggregator has an array by id, which is made before it can be measured.
	f.grouper.reset(columns, min(int(int64(found.expected)/f.Granularity.Buckets(hull)), 2*maxDense/(1+len(f.Aggregators))))
	for _, l := range f.lanes {
		f.bindLane(l, found)
	}
	return found, f.check()
}

func (f *folder) bindLane(l *lane, found *selector) {
	t := found.table
	l.condition, l.once = constant(l.onEchoes || !t.echo), once{}
	l.positions, l.rows, l.ids = f.buffer(), f.buffer(), f.buffer()
	l.onlyCounts = t.origins == nil
	for k, i := range l.aggregators {
		a := &f.Aggregators[i]
		l.onlyCounts = l.onlyCounts && a.Op == Count
		if l.kernels[k] = a.bind(found, &f.grouper, l.kernels[k]); a.Filter != nil && l.condition == constant(true) {
			l.condition = f.bind(a.Filter, t)
		}
	}
}

func (f *folder) foldBucket(found *selector, lo, hi int, start int64, into *Groups) error {
	filled := false
	for rows := range found.frames(lo, hi) {
		ids := f.grouper.group(rows)
		for _, l := range f.lanes {
			if err := f.addToLane(l, found.table, rows, ids); err != nil {
				return err
			}
		}
		if err := f.count(rows.len, into); err != nil {
			return err
		}
		filled = true
	}
	if filled {
		return f.flush(start, into)
	}
	return nil
}

// count notes that some rows or groups have been added, and now and then measures.
func (f *folder) count(added int, into *Groups) error {
	const measureEvery = 1 << 16
	if f.unmeasured += added * (1 + len(f.Aggregators)/8); f.unmeasured <= measureEvery {
		return nil
	} else if f.run.ended.Load() {
		return context.Canceled
	}
	return f.measure(into)
}

func (f *folder) addToLane(l *lane, t *Table, rows frame, ids []uint32) error {
	size := f.grouper.size()
	l.counts = grown(l.counts, size)
	if l.onlyCounts && ids == nil && l.condition != constant(true) {
		l.counts[0] += uint32(countOf(l.condition, rows, l.positions))
		return nil
	}
	narrow := func(positions []uint32) {
		if ids != nil && len(positions) < rows.len {
			ids = gather(ids, positions, l.ids[:])
		}
		rows = rows.narrow(positions, l.rows)
	}
	if l.condition != constant(true) {
		narrow(l.condition.pick(rows, l.positions))
	}
	if t.origins != nil && !l.perArm {
		narrow(l.once.pick(t.origins, rows, ids, l.positions))
	}
	if rows.len == 0 {
		return nil
	}
	if countIDs(l.counts[:size], ids); ids == nil {
		l.counts[0] += uint32(rows.len)
	}
	for _, k := range l.kernels {
		if k != nil {
			if err := k.add(rows, ids, size); err != nil {
				return err
			}
		}
	}
	return nil
}

// flush names the ids that have rows, and moves what they hold into the groups.
func (f *folder) flush(start int64, into *Groups) error {
	f.from = f.from[:0]
	for id, count := range f.lanes[0].counts[:f.grouper.size()] {
		if count == 0 {
			continue
		}
		if f.from = append(f.from, uint32(id)); len(f.from) == batchKeys {
			f.flushBatch(start, into)
			if err := f.count(4*batchKeys+len(f.keys.Data)/64, into); err != nil {
				return err
			}
		}
	}
	f.flushBatch(start, into)
	f.grouper.forget()
	return nil
}

func (f *folder) flushBatch(start int64, into *Groups) {
	if f.keys.Ends, f.keys.Data = f.keys.Ends[:0], f.keys.Data[:0]; f.race != nil {
		f.race.enter(f, start)
	} else {
		for _, id := range f.from {
			f.keys.Data = f.appendKey(f.keys.Data, start, id)
			f.keys.Ends = append(f.keys.Ends, uint32(len(f.keys.Data)))
		}
		f.to = into.number(f.to[:0], &f.keys, 0, len(f.from))
		f.flushKernels(into, f.to)
	}
	f.from = f.from[:0]
}

// appendKey appends the key that an id has in Groups.
func (f *folder) appendKey(key []byte, start int64, id uint32) []byte {
	f.grouper.decode(id, f.codes)
	key = binary.LittleEndian.AppendUint64(key, uint64(start))
	for i, d := range f.dims {
		key = wire.AppendBytes(key, d.entryOf(f.codes[i]))
	}
	return key
}

func (f *folder) flushKernels(into *Groups, to []uint32) {
	for _, l := range f.lanes {
		for k, kernel := range l.kernels {
			if kernel != nil {
				kernel.flush(into.columns[l.aggregators[k]], f.from, to, l.counts)
			}
		}
		for _, id := range f.from {
			l.counts[id] = 0
		}
	}
}

// measure fails if the groups have grown past a limit.
func (f *folder) measure(current *Groups) error {
	held := f.groups.bytes() + f.grouper.bytes()
	if current != f.groups {
		held += current.bytes()
	}
	for _, l := range f.lanes {
		held += 4 * cap(l.counts)
		for _, k := range l.kernels {
			if k != nil {
				held += k.bytes()
			}
		}
	}
	f.kept, f.held, f.unmeasured = f.kept+held-f.held, held, 0
	if err := f.run.Allow(int64(max(current.Len(), f.groups.Len()))); err != nil {
		return err
	}
	return f.check()
}

package analytics

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/processors/gather"
	"github.com/splitfold/splitfold/schemas"
)

// Rollups shows gather's windows as rows, one for each window and group. It keeps the
// days that are queried as columns, and reads again only the windows that have changed.
type Rollups struct {
	gather *gather.Gather
	days   *otter.Cache[dayKey, *day]
}

// NewRollups returns Rollups that keep about that many bytes of columns.
func NewRollups(g *gather.Gather, bytes int64) *Rollups {
	const dayCost = 1024
	return &Rollups{gather: g, days: otter.Must(&otter.Options[dayKey, *day]{
		MaximumWeight: uint64(bytes), Weigher: func(_ dayKey, d *day) uint32 { return uint32(min(dayCost+d.bytes, math.MaxInt32)) },
	})}
}

// columnTypes says how each monoid is a column.
var columnTypes = map[monoid.Kind]druid.Column{
	monoid.KindCount:     {Type: druid.Long, Aggregator: "longSum"},
	monoid.KindSum:       {Type: druid.Double, Aggregator: "doubleSum"},
	monoid.KindMin:       {Type: druid.Double, Aggregator: "doubleMin"},
	monoid.KindMax:       {Type: druid.Double, Aggregator: "doubleMax"},
	monoid.KindMoments:   {Type: druid.Moments, Aggregator: string(druid.Moments)},
	monoid.KindUniques:   {Type: druid.Uniques, Aggregator: string(druid.Uniques)},
	monoid.KindQuantiles: {Type: druid.Quantiles, Aggregator: string(druid.Quantiles)},
}

// rollupSource is some partitions of one rollup, for one query.
type rollupSource struct {
	*Rollups
	definition schemas.PlannedRollup
	columns    []druid.Column
	partitions []int
	run        *query.Run
}

func schemaOf(definition *schemas.PlannedRollup) druid.Schema {
	schema := druid.Schema{Rollup: true, Granularity: fmt.Appendf(nil, `{"type":"duration","duration":%d}`, definition.WindowMicros()/1000)}
	for _, field := range definition.By {
		schema.Columns = append(schema.Columns, druid.Column{Name: field})
	}
	aggregates, _ := definition.ParseAggregates() // The catalog has checked them.
	for _, a := range aggregates {
		c := columnTypes[a.Kind]
		schema.Columns = append(schema.Columns, druid.Column{Name: a.Name, Type: c.Type, Aggregator: c.Aggregator})
	}
	return schema
}

// Read is a query.Local.
func (s *rollupSource) Read(ctx context.Context, need *query.Need, use func(context.Context, []*query.Table) error) error {
	listed, err := s.gather.Days(s.partitions, s.definition.Name, s.definition.Generation)
	if err != nil {
		return err
	}
	r := &reading{rollupSource: s, intervals: need.Intervals, use: use, held: fmt.Sprint(s.partitions)}
	r.sketches = slices.ContainsFunc(s.columns, func(c druid.Column) bool {
		return (c.Type == druid.Uniques || c.Type == druid.Quantiles) && slices.Contains(need.Fields, c.Name)
	})
	byDay := map[int64][]gather.Day{}
	for _, part := range listed {
		if byDay[part.Start] == nil {
			byDay[part.Start] = make([]gather.Day, 0, len(s.partitions))
		}
		byDay[part.Start] = append(byDay[part.Start], part)
	}
	for _, start := range slices.Sorted(maps.Keys(byDay)) {
		over := time.Since(time.UnixMicro(start)) > 24*time.Hour // Until then, it keeps changing.
		if err := r.readDay(ctx, byDay[start], over && len(byDay[start]) > 1); err != nil {
			return err
		}
	}
	return use(ctx, r.ready)
}

// reading is one call of Read.
type reading struct {
	*rollupSource
	intervals []chrono.Interval
	sketches  bool
	// held names the partitions.
	held  string
	use   func(context.Context, []*query.Table) error
	ready []*query.Table
}

// smallDay is the most rows of a day whose parts are joined. In parts that small,
// a query would spend longer on naming each one's groups than on its rows.
const smallDay = 1 << 16

func (r *reading) readDay(ctx context.Context, parts []gather.Day, joinable bool) error {
	key := dayKey{parts[0].Name, r.sketches, r.held}
	joined, _ := r.days.GetIfPresent(key)
	if joined.current(parts) {
		return r.offer(ctx, joined, false)
	}
	var small []*day
	rows := 0
	for i := range parts {
		span := chrono.Interval{Start: chrono.Millis(parts[i].First), End: chrono.Millis(parts[i].Last) + 1}
		if len(chrono.Clip(r.intervals, span)) == 0 {
			r.ready = append(r.ready, &query.Table{Span: span})
			continue
		}
		part, built, err := r.part(ctx, parts[i:i+1])
		if err != nil {
			return err
		} else if part.block != nil {
			rows += part.block.Len()
		}
		if joinable && rows <= smallDay {
			small = append(small, part)
		} else if err := r.offer(ctx, part, built); err != nil {
			return err
		}
	}
	if len(small) == len(parts) {
		if err := r.run.Do(ctx, func() (err error) {
			joined, err = r.join(small, key)
			return err
		}); err != nil {
			return err
		}
		return r.offer(ctx, joined, true)
	}
	for _, part := range small {
		if part.table != nil {
			r.ready = append(r.ready, part.table)
		}
	}
	return nil
}

// part returns the columns of the one listed part, and whether they had to be built.
func (r *reading) part(ctx context.Context, listed []gather.Day) (kept *day, built bool, err error) {
	key := dayKey{name: listed[0].Name, sketches: r.sketches}
	if kept, _ = r.days.GetIfPresent(key); kept.current(listed) {
		return kept, false, nil
	}
	err = r.run.Do(ctx, func() (err error) {
		kept, err = r.build(ctx, &listed[0], key, kept)
		return err
	})
	return kept, true, err
}

// offer uses a day that was just built at once, so that a query may cover more days than are kept.
func (r *reading) offer(ctx context.Context, d *day, built bool) error {
	if d.table != nil && built {
		return r.use(ctx, []*query.Table{d.table})
	} else if d.table != nil {
		r.ready = append(r.ready, d.table)
	}
	return nil
}

package analytics

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/maypok86/otter/v2"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/processors/gather"
	"github.com/splitfold/splitfold/schemas"
)

// Rollups shows gather's windows as rows, one for each window and group. It keeps the
// days that are queried as columns, and reads again only the windows that have changed.
type Rollups struct {
	gather *gather.Gather
	days   *otter.Cache[dayKey, *day]
}

// dayKey has a day apart for queries that need no sketches, which are most of its size.
type dayKey struct {
	name     string
	sketches bool
}

type day struct {
	version int64
	// block and table are nil if no group has events.
	block *segment.Block
	table *query.Table
	bytes int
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

// Read implements query.Source. A day that must be built is used at once, so that a
// query may cover more days than are kept.
func (s *rollupSource) Read(ctx context.Context, need *query.Need, use func(context.Context, []*query.Table) error) error {
	days, err := s.gather.Days(s.partitions, s.definition.Name, s.definition.Generation)
	if err != nil {
		return err
	}
	sketches := slices.ContainsFunc(s.columns, func(c druid.Column) bool {
		return (c.Type == druid.Uniques || c.Type == druid.Quantiles) && slices.Contains(need.Fields, c.Name)
	})
	var ready []*query.Table
	for _, listed := range days {
		span := chrono.Interval{Start: chrono.Millis(listed.First), End: chrono.Millis(listed.Last) + 1}
		key := dayKey{listed.Name, sketches}
		kept, _ := s.days.GetIfPresent(key)
		switch {
		case len(chrono.Clip(need.Intervals, span)) == 0:
			ready = append(ready, &query.Table{Span: span})
		case kept == nil || kept.version < listed.Version:
			err = s.run.Do(ctx, func() (err error) {
				kept, err = s.build(ctx, &listed, key, kept)
				return err
			})
			if err == nil && kept.table != nil {
				err = use(ctx, []*query.Table{kept.table})
			}
			if err != nil {
				return err
			}
		case kept.table != nil:
			ready = append(ready, kept.table)
		}
	}
	return use(ctx, ready)
}

// build makes a day's columns. It copies from an older version, if there is one, what has not changed.
func (s *rollupSource) build(ctx context.Context, listed *gather.Day, key dayKey, older *day) (_ *day, err error) {
	if older == nil {
		older = new(day)
	}
	b := &dayBuilder{rows: segment.NewBuilder(segment.Key{Filing: schemas.Unfiled}), values: make([]value.Value, len(s.columns))}
	for _, c := range s.columns {
		b.names = append(b.names, c.Name)
	}
	charged, built := 0, new(day)
	defer func() { _ = s.run.Charge(-charged) }() // Giving back cannot fail.
	built.version, err = listed.Read(older.version, func(start int64, changed *rollup.Partial) error {
		if changed == nil {
			b.copyWindow(older.block, start)
		} else if err := b.addWindow(changed, key.sketches); err != nil {
			return err
		}
		more := b.size - charged
		charged = b.size
		return cmp.Or(s.run.Charge(more), ctx.Err())
	})
	if err == nil && b.rows.Len() > 0 {
		err = built.seal(b.rows.Snapshot(), key)
	}
	if err != nil {
		return nil, err
	}
	s.days.Set(key, built)
	return built, nil
}

// seal stores the rows as a segment in memory, whose columns are narrow and indexed.
func (d *day) seal(rows *segment.Block, key dayKey) error {
	var file bytes.Buffer
	if err := segment.DraftOf(rows).Write(&file); err != nil {
		return err
	}
	blocks, err := segment.Read(bytes.Clone(file.Bytes()), new(segment.Units))
	if err != nil {
		return err
	}
	d.block, d.table, d.bytes = blocks[0], query.TableOf(blocks[0], nil), file.Len()
	d.table.ID = fmt.Sprint(key, "@", d.version)
	return nil
}

type dayBuilder struct {
	merger rollup.Merger
	rows   *segment.Builder
	names  []string
	values []value.Value
	size   int
}

func (b *dayBuilder) copyWindow(from *segment.Block, start int64) {
	if from == nil {
		return
	}
	frame, vectors := segment.NewFrame(new(segment.Units)), make([]value.Vector, len(b.names))
	lo, hi := from.Between(start, start+1)
	frame.SetRange(from, lo, hi)
	for i, name := range b.names {
		vectors[i] = frame.Field(name)
	}
	for row := range hi - lo {
		for i := range vectors {
			b.values[i] = vectors[i].At(row)
		}
		b.size += b.rows.AppendValues(start, b.names, b.values)
	}
}

func (b *dayBuilder) addWindow(window *rollup.Partial, sketches bool) error {
	for group := range window.Cells {
		states, _, err := b.merger.Merged(window, group, sketches)
		if err != nil {
			return err
		}
		values := slices.AppendSeq(b.values[:0], value.Value{Kind: value.List, Text: group}.Elements)
		for _, state := range states {
			var v value.Value
			switch state := state.(type) {
			case *monoid.Count:
				v = value.OfInt(state.N)
			case interface{ Value() float64 }:
				v = value.OfFloat(state.Value())
			default:
				v = value.OfString(string(state.Append(nil)))
			}
			values = append(values, v)
		}
		b.size += b.rows.AppendValues(window.Start, b.names, values)
	}
	return nil
}

package query

import (
	"context"
	"slices"
	"sync"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// The fields that events get from their unit's first exposures. Together they name an arm.
const (
	ExperimentField = "experiment"
	VariantField    = "variant"
)

func readsArms(fields []string) bool {
	return slices.Contains(fields, ExperimentField) || slices.Contains(fields, VariantField)
}

// Shards is the events or the exposures that shards hold.
//
// An event has an arm for each experiment that it belongs to, or one of missing
// values. It is selected if the filter holds with any arm, and counts once in each
// group that its selected arms lead to.
type Shards struct {
	Each func(ctx context.Context, use func(context.Context, *shard.Snapshot) error) error
	Kind schemas.Kind
	// Anonymous names the experiments whose unit is the anonymous_id.
	Anonymous []string
}

// Read is a Local.
func (s *Shards) Read(ctx context.Context, need *Need, use func(context.Context, []*Table) error) error {
	attributed := s.Kind == schemas.Event && readsArms(need.Fields)
	return s.Each(ctx, func(ctx context.Context, snapshot *shard.Snapshot) error {
		var from, to int64
		if s.Kind == schemas.Event {
			from, to = need.Range(snapshot.Horizon)
		}
		snapshot, err := snapshot.Events(ctx, from, to)
		if err != nil {
			return err
		}
		attribution := sync.OnceValue(func() rollup.Attribution {
			return rollup.Attribute(snapshot, s.Anonymous, func(experiment string) bool {
				// An event that loses its arms gets the missing one, which must then fail too.
				return admits(need.Filter, ExperimentField, value.OfString(experiment)) || admits(need.Filter, ExperimentField, value.Value{})
			})
		})
		var tables []*Table
		for _, b := range snapshot.Blocks {
			if b.Kind != s.Kind || (b.Filing == schemas.Alias && (!attributed || len(s.Anonymous) == 0)) {
				continue
			}
			t := TableOf(b, &snapshot.Units)
			if t.echo = b.Filing == schemas.Alias; b.Kind == schemas.Event {
				t.Columns = &withArms{Columns: t.Columns}
			}
			if attributed && admits(need.Filter, "event", value.OfString(b.Name)) {
				t.expand = func(w *worker, t *Table) (*Table, error) { return w.attribute(t, b, attribution(), need.Intervals) }
			}
			tables = append(tables, t)
		}
		return use(ctx, tables)
	})
}

// admits reports whether a filter may hold where a field has some value.
func admits(node filter.Node, field string, v value.Value) bool {
	switch node := node.(type) {
	case *filter.Test:
		return node.Field != field || node.Holds(v)
	case filter.Junction:
		if admits(node.Left, field, v) == node.Any {
			return node.Any
		}
		return admits(node.Right, field, v)
	}
	return true
}

// attribute returns a table with a row for each arm of each event in the intervals.
func (w *worker) attribute(t *Table, b *segment.Block, attribution rollup.Attribution, intervals []chrono.Interval) (*Table, error) {
	lo, hi := b.Between(chrono.Micros(intervals[0].Start), chrono.Micros(intervals[len(intervals)-1].End))
	var order []uint32
	if t.order != nil {
		order = t.order()
	}
	none, kind, before := uint32(attribution.Arms()), b.Filing.Unit(), w.temporary
	rows, arms, repeats := make([]uint32, 0, hi-lo), make([]uint32, 0, hi-lo), false
	for i := lo; i < hi; i++ {
		if i%frameRows == 0 {
			w.temporary = before + viewRowCost*len(rows)
			if err := w.check(); err != nil {
				return nil, err
			}
		}
		row := uint32(i)
		if order != nil {
			row = order[i]
		}
		if len(t.Hidden) > 0 && t.Hidden.Has(row) {
			continue
		}
		if arms = attribution.Append(arms, kind, b.Units[row], b.Times[row]); len(arms) == len(rows) && !t.echo {
			arms = append(arms, none)
		}
		for repeats = repeats || len(arms) > len(rows)+1; len(rows) < len(arms); {
			rows = append(rows, row)
		}
	}
	expanded := &Table{Columns: t.Columns, Times: t.Times, Span: t.Span, echo: t.echo}
	if repeats || order != nil || len(rows) != len(t.Times) {
		expanded = t.pick(rows)
	}
	if expanded.Columns = (&withArms{Columns: expanded.Columns, attribution: attribution, arms: arms}); repeats {
		expanded.origins = rows
	}
	return expanded, nil
}

// withArms gives events their fields experiment and variant. A property of such a
// name stays within reach as "properties.experiment".
type withArms struct {
	Columns
	attribution rollup.Attribution
	// arms is nil until the events are attributed.
	arms []uint32
}

func isArmField(name string) bool { return name == ExperimentField || name == VariantField }

func (c *withArms) Names() []string {
	names := c.Columns.Names()
	for i, name := range names {
		if isArmField(name) {
			names[i] = "properties." + name
		}
	}
	return names
}

func (c *withArms) Contents(name string) segment.Contents {
	if isArmField(name) {
		return segment.Texts
	}
	return c.Columns.Contents(name)
}

func (c *withArms) Dim(name string) *segment.Dim {
	switch {
	case !isArmField(name):
		return c.Columns.Dim(name)
	case c.arms == nil:
		return segment.Constant(value.Value{})
	}
	return &segment.Dim{Codes: segment.Packed{U32: c.arms}, Size: c.attribution.Arms() + 1, Value: func(arm uint32) value.Value {
		if int(arm) == c.attribution.Arms() {
			return value.Value{}
		}
		text, variant := c.attribution.Arm(arm)
		if name == VariantField {
			text = variant
		}
		return value.OfString(text)
	}}
}

func (c *withArms) Num(name string) *segment.Num {
	if !isArmField(name) {
		return c.Columns.Num(name)
	}
	d := c.Dim(name)
	numbers := make([]float64, d.Size)
	for code := range numbers {
		numbers[code] = d.Value(uint32(code)).Float()
	}
	if c.arms == nil {
		return new(segment.Num)
	}
	return &segment.Num{Floats: pickFrom(numbers, d.Codes.U32)}
}

package analytics

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/processors/gather"
	"github.com/splitfold/splitfold/schemas"
)

// dayKey has a day apart for queries that need no sketches, which are most of its size.
type dayKey struct {
	name     string
	sketches bool
	// partitions is set for a day that is joined from theirs. name is then that of the first.
	partitions string
}

// day is one partition's part of a day as columns, or several partitions' joined.
type day struct {
	// versions has that of each part.
	versions []int64
	// block and table are nil if no group has events.
	block *segment.Block
	table *query.Table
	bytes int
}

// current reports whether a day, which may be nil, has all that was listed.
func (d *day) current(parts []gather.Day) bool {
	return d != nil && slices.EqualFunc(d.versions, parts, func(version int64, listed gather.Day) bool { return version >= listed.Version })
}

// join makes one day of its parts.
func (s *rollupSource) join(parts []*day, key dayKey) (*day, error) {
	joined := new(day)
	var blocks []*segment.Block
	for _, part := range parts {
		if joined.versions = append(joined.versions, part.versions...); part.block != nil {
			blocks = append(blocks, part.block)
		}
	}
	if len(blocks) > 0 {
		rows, err := segment.Merge(blocks)
		if err == nil {
			err = joined.seal(rows, key)
		}
		if err != nil {
			return nil, err
		}
	}
	s.days.Set(key, joined)
	return joined, nil
}

// build makes a day's columns. It copies from an older version, if there is one, what has not changed.
func (s *rollupSource) build(ctx context.Context, listed *gather.Day, key dayKey, older *day) (_ *day, err error) {
	if older == nil {
		older = &day{versions: []int64{0}}
	}
	b := &dayBuilder{rows: segment.NewBuilder(segment.Key{Filing: schemas.Unfiled}), values: make([]value.Value, len(s.columns))}
	for _, c := range s.columns {
		b.names = append(b.names, c.Name)
	}
	charged, built := 0, &day{versions: []int64{0}}
	defer func() { _ = s.run.Charge(-charged) }() // Giving back cannot fail.
	built.versions[0], err = listed.Read(older.versions[0], func(start int64, changed *rollup.Partial) error {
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
	d.table.ID = fmt.Sprint(key, "@", d.versions)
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

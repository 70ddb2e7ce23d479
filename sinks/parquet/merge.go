package parquet

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// A change to a keyed table costs copying a file and encoding a row group, so
// both are kept small.
const fullKeyedBytes, keyedGroupRows = 8 << 20, 8192

// news is rows on their way into a keyed table, in order of their locator.
type news struct {
	warehouse.Rows
	locators []int64
	// unplaced holds, by key, the rows of which no other version has been found.
	unplaced map[string]int32
}

func newsOf(rows warehouse.Rows) *news {
	n := &news{Rows: rows.Pick(slices.Clone(rows.Picked)), locators: rows.Of(rows.Table.Locator).Ints, unplaced: map[string]int32{}}
	slices.SortStableFunc(n.Picked, func(a, b int32) int { return cmp.Compare(n.locators[a], n.locators[b]) })
	keys := &rows.Of(warehouse.KeyColumn).Texts
	for _, row := range n.Picked {
		n.unplaced[string(keys.At(int(row)))] = row
	}
	return n
}

// touch reports whether rows with locators in a range could have one of the keys.
func (n *news) touch(r warehouse.Range) bool {
	i, _ := slices.BinarySearchFunc(n.Picked, r.From, func(row int32, from int64) int { return cmp.Compare(n.locators[row], from) })
	return i < len(n.Picked) && n.locators[n.Picked[i]] <= r.Through
}

// meet finds the keys of some old rows, and returns those of them that stay and
// the new rows that replace the others.
func (n *news) meet(old warehouse.Rows) (kept, newer []int32) {
	keys, versions, ours := &old.Of(warehouse.KeyColumn).Texts, old.Of(warehouse.VersionColumn).Ints, n.Of(warehouse.VersionColumn).Ints
	for _, row := range old.Picked {
		our, met := n.unplaced[string(keys.At(int(row)))]
		if met {
			delete(n.unplaced, string(keys.At(int(row))))
		}
		if met && ours[our] > versions[row] {
			newer = append(newer, our)
		} else {
			kept = append(kept, row)
		}
	}
	return kept, newer
}

// place returns up to so many of the unplaced rows.
func (n *news) place(most int) warehouse.Rows {
	var rows []int32
	keys := &n.Of(warehouse.KeyColumn).Texts
	for _, row := range n.Picked {
		if _, ok := n.unplaced[string(keys.At(int(row)))]; ok && len(rows) < most {
			delete(n.unplaced, string(keys.At(int(row))))
			rows = append(rows, row)
		}
	}
	return n.Pick(rows)
}

func (n *news) appendTo(d *draft) error {
	for len(n.unplaced) > 0 {
		if err := d.add(n.place(keyedGroupRows)); err != nil {
			return err
		}
	}
	return nil
}

// merge puts each row in place of its older version, in the same file, so that a
// reader sees exactly one of them. Rows with new keys go to the last file.
func (w *writer) merge(ctx context.Context, rows warehouse.Rows) error {
	table, n := rows.Table, newsOf(rows)
	keys, err := w.files(ctx, table.Name)
	if err != nil {
		return err
	}
	number := 1
	for i, key := range keys {
		last := i == len(keys)-1
		if bounds, known := w.bounds[key]; known && !n.touch(bounds) {
			continue
		}
		if err := w.revise(ctx, table, key, func(r *revision) error {
			if !last {
				w.bounds[key] = r.allBounds()
			}
			return n.mergeInto(r, last && r.size < fullKeyedBytes)
		}); err != nil {
			return err
		}
		number = w.number(key) + 1
	}
	if len(n.unplaced) == 0 {
		return nil
	}
	d, err := w.newDraft(table, w.key(table.Name, number), bucket.Absent)
	if err == nil {
		err = cmp.Or(n.appendTo(d), w.fence(ctx))
	}
	if err != nil {
		return err
	}
	_, err = d.publish(ctx, w.Store)
	return err
}

func (c *content) allBounds() warehouse.Range {
	all := warehouse.Range{From: math.MaxInt64, Through: math.MinInt64}
	for group := range c.footer.RowGroups {
		one := c.bounds(group, c.table.Locator)
		all = warehouse.Range{From: min(all.From, one.From), Through: max(all.Through, one.Through)}
	}
	return all
}

// mergeInto revises one file. If that is open, it also takes the rows that are left.
func (n *news) mergeInto(r *revision, open bool) error {
	groups := r.footer.RowGroups
	for group := range groups {
		room := 0
		if open && group == len(groups)-1 {
			room = keyedGroupRows - int(groups[group].NumRows)
		}
		if room <= 0 && !n.touch(r.bounds(group, r.table.Locator)) {
			continue
		}
		old, err := r.read(group, warehouse.KeyColumn, warehouse.VersionColumn)
		if err != nil {
			return err
		}
		kept, newer := n.meet(old)
		if room > 0 {
			newer = append(newer, n.place(room).Picked...)
		}
		if len(newer) == 0 {
			continue
		}
		if old, err = r.read(group); err == nil {
			err = r.exchange(group, old.Pick(kept), n.Pick(newer))
		}
		if err != nil {
			return err
		}
	}
	if !open || len(n.unplaced) == 0 {
		return nil
	}
	if err := r.keepUpTo(len(groups)); err != nil {
		return err
	}
	return n.appendTo(r.draft)
}

// declare gives a keyed table a file without rows, if it has none. Readers learn
// the columns from it, and some refuse a folder that is empty.
func (w *writer) declare(ctx context.Context) error {
	d, err := w.newDraft(w.feed.Table, w.key(w.feed.Table.Name, 1), bucket.Absent)
	if err == nil {
		_, err = d.publish(ctx, w.Store)
	}
	if errors.Is(err, bucket.ErrChanged) {
		return nil
	}
	return err
}

package segment

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/schemas"
)

// RowSet lists rows in order.
type RowSet []uint32

// Has reports whether a row is in the set.
func (s RowSet) Has(row uint32) bool {
	_, found := slices.BinarySearch(s, row)
	return found
}

// Hides reports whether a row is among Hidden.
func (b *Block) Hides(row int) bool { return len(b.Hidden) > 0 && b.Hidden.Has(uint32(row)) }

// Hiding returns the block with more rows hidden. A sealed one gets another ID.
func (b *Block) Hiding(rows []uint32) *Block {
	next := *b
	next.Hidden = slices.Concat(b.Hidden, rows)
	slices.Sort(next.Hidden)
	if next.Hidden = slices.Compact(next.Hidden); b.ID != "" {
		id, _, _ := strings.Cut(b.ID, "~")
		next.ID = fmt.Sprintf("%s~%d", id, len(next.Hidden))
	}
	if b.bands != nil {
		next.bands = next.hidingInBands()
	}
	return &next
}

// Hide hides rows in all later snapshots.
func (b *Builder) Hide(rows []uint32) { b.block, b.snapshot = *b.block.Hiding(rows), nil }

// AliasRows visits the rows of a block of aliases whose user_id is chosen, with what
// choose returned for it.
func AliasRows[T any](b *Block, choose func(userID []byte) (T, bool), visit func(row int, of T)) {
	if b.Filing == schemas.Alias {
		chosenRows(b, b.fixedColumn(otherIDColumn), choose, visit)
	}
}

// ImportRows visits the rows whose import is chosen.
func ImportRows(b *Block, choose func(id []byte) bool, visit func(row int)) {
	chosenRows(b, b.fixedColumn(importColumn), func(id []byte) (struct{}, bool) { return struct{}{}, choose(id) }, func(row int, _ struct{}) { visit(row) })
}

// IDs returns the id of each row.
func (b *Block) IDs() (intern.List, error) { return b.text(idText) }

func chosenRows[T any](b *Block, c *column, choose func([]byte) (T, bool), visit func(row int, of T)) {
	chosen := map[uint32]T{}
	for code := range uint32(c.dict.Len()) {
		if of, ok := choose(c.dict.At(code)); ok {
			chosen[code+1] = of
		}
	}
	if len(chosen) == 0 {
		return
	}
	codes := c.codes.whole(c.codeRows, b.Len())
	for row := range b.Len() {
		if of, ok := chosen[codes.At(row)]; ok {
			visit(row, of)
		}
	}
}

// RowsOf visits the rows of one unit, hidden or not. The first call on a large sealed
// block indexes it, at four bytes a row.
func (b *Block) RowsOf(unit uint32, visit func(row int)) {
	if b.byUnit == nil {
		for row, u := range b.Units {
			if u == unit {
				visit(row)
			}
		}
		return
	}
	rows := b.byUnit()
	for i := sort.Search(len(rows), func(i int) bool { return b.Units[rows[i]] >= unit }); i < len(rows) && b.Units[rows[i]] == unit; i++ {
		visit(int(rows[i]))
	}
}

func (b *Block) orderByUnit() []uint32 {
	keys := &Block{Times: make([]int64, len(b.Units))}
	for row, unit := range b.Units {
		keys.Times[row] = int64(unit)
	}
	return orderByTime(keys).order
}

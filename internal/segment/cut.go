package segment

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
	"sort"
	"time"

	"github.com/splitfold/splitfold/schemas"
)

// maxChunks bounds the files that one Cut makes of each kind of record.
const maxChunks = 8

// Draft is a segment that is ready to be written: the rows of one kind of
// record in one time chunk.
type Draft struct {
	Kind schemas.Kind
	// Start and End bound the chunk, in microseconds. End is exclusive.
	Start, End int64
	pieces     []piece
	// Each of merges is blocks of the sources that make one. Only one is in memory at a time.
	merges  [][]*Block
	sources []*File
	// indexed is left off at hand-off, where segments are small and soon merged.
	indexed bool
}

// NewDraft returns an indexed segment of whole open blocks, which have rows of one
// kind and of one time chunk.
func NewDraft(blocks []*Block, start, end int64) *Draft {
	d := &Draft{Kind: blocks[0].Kind, Start: start, End: end, indexed: true}
	for _, b := range blocks {
		d.pieces = append(d.pieces, piece{orderByTime(b), 0, b.Len()})
	}
	return d
}

// DraftOf returns an indexed segment of one open block.
func DraftOf(b *Block) *Draft { return NewDraft([]*Block{b}, b.MinTime, b.MaxTime+1) }

// piece is the rows lo to hi of a block, counted in order of time.
type piece struct {
	*ordered
	lo, hi int
}

// ordered is a block with its rows' order in time.
type ordered struct {
	*Block
	order []uint32 // the rows, by time
	rank  []uint32 // the inverse of order
}

// Cut sorts open blocks by time and divides them into segments. Chunks are UTC
// days. Rows that are spread too thin for that, as when history arrives
// shuffled, get months, years or a single chunk, so that files stay few.
func Cut(blocks []*Block) []*Draft {
	var drafts []*Draft
	for _, kind := range []schemas.Kind{schemas.Event, schemas.Exposure} {
		var ofKind []*ordered
		for _, b := range blocks {
			if b.Kind == kind && b.Len() > 0 {
				ofKind = append(ofKind, orderByTime(b))
			}
		}
		for _, chunkOf := range []func(time.Time) (start, end time.Time){day, month, year, always} {
			if chunks, ok := divide(ofKind, chunkOf); ok {
				drafts = append(drafts, chunks...)
				break
			}
		}
	}
	return drafts
}

func day(t time.Time) (start, end time.Time) {
	start = t.Truncate(24 * time.Hour)
	return start, start.AddDate(0, 0, 1)
}

func month(t time.Time) (start, end time.Time) {
	start = time.Date(t.Year(), t.Month(), 1, 0, 0, 0, 0, time.UTC)
	return start, start.AddDate(0, 1, 0)
}

func year(t time.Time) (start, end time.Time) {
	start = time.Date(t.Year(), 1, 1, 0, 0, 0, 0, time.UTC)
	return start, start.AddDate(1, 0, 0)
}

func always(time.Time) (start, end time.Time) {
	return time.UnixMicro(math.MinInt64), time.UnixMicro(math.MaxInt64)
}

func divide(blocks []*ordered, chunkOf func(time.Time) (start, end time.Time)) ([]*Draft, bool) {
	chunks := map[int64]*Draft{}
	for _, b := range blocks {
		for lo := 0; lo < b.Len(); {
			start, end := chunkOf(time.UnixMicro(b.Times[b.order[lo]]).UTC())
			draft := chunks[start.UnixMicro()]
			if draft == nil {
				if len(chunks) == maxChunks {
					return nil, false
				}
				draft = &Draft{Kind: b.Kind, Start: start.UnixMicro(), End: end.UnixMicro()}
				chunks[draft.Start] = draft
			}
			hi := sort.Search(b.Len(), func(i int) bool { return b.Times[b.order[i]] >= draft.End })
			draft.pieces = append(draft.pieces, piece{b, lo, hi})
			lo = hi
		}
	}
	return slices.SortedFunc(maps.Values(chunks), func(a, b *Draft) int { return cmp.Compare(a.Start, b.Start) }), true
}

func orderByTime(b *Block) *ordered {
	order, rank := b.Order(), make([]uint32, b.Len())
	for i, row := range order {
		rank[row] = uint32(i)
	}
	return &ordered{Block: b, order: order, rank: rank}
}

// Order returns the rows in order of time. It is a stable radix sort, over only
// the bits in which times differ.
func (b *Block) Order() []uint32 {
	const digitBits, digits = 10, 1 << 10
	order, spare := make([]uint32, b.Len()), make([]uint32, b.Len())
	for i := range order {
		order[i] = uint32(i)
	}
	var differing uint64
	if !b.Sorted {
		for _, t := range b.Times {
			differing |= uint64(t - b.MinTime)
		}
	}
	for shift := bits.TrailingZeros64(differing); shift < bits.Len64(differing); shift += digitBits {
		var next [digits + 1]uint32
		for _, t := range b.Times {
			next[uint64(t-b.MinTime)>>shift%digits+1]++
		}
		for d := range digits {
			next[d+1] += next[d]
		}
		for _, row := range order {
			d := uint64(b.Times[row]-b.MinTime) >> shift % digits
			spare[next[d]] = row
			next[d]++
		}
		order, spare = spare, order
	}
	return order
}

// reorder returns one part of a column for the piece's rows, renumbered from
// zero. The result is sparse if less than a quarter of those rows have a value.
func reorder[T any](p piece, rows []uint32, values []T, missing T) ([]uint32, []T) {
	if len(values) == 0 {
		return nil, nil
	}
	if rows == nil && len(values) >= p.Len()/4 {
		out := make([]T, p.hi-p.lo)
		for i, row := range p.order[p.lo:p.hi] {
			if out[i] = missing; int(row) < len(values) {
				out[i] = values[row]
			}
		}
		return nil, out
	}
	var found []uint64 // the new row above the index in values
	for k := range values {
		row := uint32(k)
		if rows != nil {
			row = rows[k]
		}
		if rank := int(p.rank[row]); rank >= p.lo && rank < p.hi {
			found = append(found, uint64(rank-p.lo)<<32|uint64(k))
		}
	}
	if len(found) >= (p.hi-p.lo+3)/4 {
		out := make([]T, p.hi-p.lo)
		fill(out, missing)
		for _, f := range found {
			out[f>>32] = values[uint32(f)]
		}
		return nil, out
	}
	slices.Sort(found)
	outRows, out := make([]uint32, len(found)), make([]T, len(found))
	for i, f := range found {
		outRows[i], out[i] = uint32(f>>32), values[uint32(f)]
	}
	return outRows, out
}

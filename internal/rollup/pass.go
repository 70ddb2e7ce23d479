package rollup

import (
	"math"
	"runtime"
	"slices"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
)

// pass folds chosen rows of one block into one rollup's windows, a frame at a
// time. It is the frame that the rollup's expressions read: the block's fields,
// and the experiment and variant that each row is credited to.
type pass struct {
	*segment.Frame
	exposures *exposures
	state     *state
	block     *segment.Block

	// These rows wait to be attributed together, so that the cache misses overlap.
	waiting []candidate

	// One element for each credit: a row, with its window and its arm.
	rows    []uint32
	windows []*window
	arms    []uint32

	// keys numbers the distinct windows and codes seen in this block, and
	// cellOf gives the cell of each. That spares building a group's JSON.
	keys      intern.Table
	cellOf    []*cell
	shortcuts [128]shortcut

	selected              []bool
	cells                 []*cell
	floats                []float64
	hashes                []uint64
	experiments, variants []uint32
	combined              []uint32
	key, text             []byte
}

type candidate struct {
	window *window
	// head is the unit's first exposure.
	row, head uint32
}

// start finishes the previous block and begins another.
func (p *pass) start(s *state, b *segment.Block) {
	p.flush()
	p.state, p.block, p.keys, p.cellOf = s, b, intern.Table{}, p.cellOf[:0]
	clear(p.shortcuts[:])
}

// add credits a row to a window, once for each of its unit's experiments if the
// rollup is attributed. Rows must not descend.
func (p *pass) add(row int, w *window) {
	if !p.state.attributed {
		p.credit(row, w, 0)
		return
	}
	if p.waiting = append(p.waiting, candidate{window: w, row: uint32(row)}); len(p.waiting) == intern.Together {
		p.attribute()
	}
}

func (p *pass) attribute() {
	if len(p.waiting) == 0 {
		return
	}
	x, kind := p.exposures, p.block.Filing.Unit()
	for i := range p.waiting {
		p.waiting[i].head = x.head(kind, p.block.Units[p.waiting[i].row])
	}
	var touched uint32
	for _, c := range p.waiting {
		touched += x.entries[c.head].next
	}
	runtime.KeepAlive(touched)
	for _, c := range p.waiting {
		for i := c.head; i != 0; i = x.entries[i].next {
			if e := &x.entries[i]; e.time <= p.block.Times[c.row] && x.counts(e, kind) {
				p.credit(int(c.row), c.window, e.arm)
			}
		}
	}
	p.waiting = p.waiting[:0]
}

func (p *pass) credit(row int, w *window, arm uint32) {
	if p.block.Hides(row) {
		return
	}
	p.rows, p.windows, p.arms = append(p.rows, uint32(row)), append(p.windows, w), append(p.arms, arm)
	if len(p.rows) == segment.FrameRows {
		p.fold()
	}
}

// Field implements value.Frame.
func (p *pass) Field(name string) value.Vector {
	x := p.exposures
	switch name {
	case "unit":
		return p.Unit()
	case "experiment":
		p.experiments = resize(p.experiments, len(p.arms))
		for i, a := range p.arms {
			p.experiments[i] = x.armParts[a].experiment + 1
		}
		return value.Vector{Codes: p.experiments, Dict: &value.Dict{List: x.experiments.List, Plain: true}}
	case "variant":
		p.variants = resize(p.variants, len(p.arms))
		for i, a := range p.arms {
			p.variants[i] = x.armParts[a].variant + 1
		}
		return value.Vector{Codes: p.variants, Dict: &value.Dict{List: x.variants.List, Plain: true}}
	}
	return p.Frame.Field(name)
}

func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, max(n, 2*cap(s)))
	}
	return s[:n]
}

func (p *pass) flush() {
	p.attribute()
	p.fold()
}

func (p *pass) fold() {
	if len(p.rows) > 0 && p.keepSelected() {
		p.findCells()
		for i, a := range p.state.aggregates {
			p.aggregate(i, a.Kind, a.Field)
		}
	}
	p.rows, p.windows, p.arms = p.rows[:0], p.windows[:0], p.arms[:0]
}

// keepSelected drops the credits that fail the rollup's condition, and reports
// whether any are left.
func (p *pass) keepSelected() bool {
	p.SetRows(p.block, p.rows)
	p.selected = resize(p.selected, len(p.rows))
	p.state.where.Select(p, p.selected)
	n := 0
	for i, selected := range p.selected {
		if selected {
			p.rows[n], p.windows[n], p.arms[n] = p.rows[i], p.windows[i], p.arms[i]
			n++
		}
	}
	p.rows, p.windows, p.arms = p.rows[:n], p.windows[:n], p.arms[:n]
	p.SetRows(p.block, p.rows)
	return n > 0
}

func (p *pass) aggregate(index int, kind monoid.Kind, field string) {
	switch kind {
	case monoid.KindCount:
		for _, c := range p.cells {
			c.states[index].(*monoid.Count).N++
		}
	case monoid.KindUniques:
		p.hashes = resize(p.hashes, len(p.cells))
		p.hash(p.Field(field))
		for i, hash := range p.hashes {
			if hash != 0 {
				p.cells[i].states[index].(*monoid.Uniques).AddHash(hash)
			}
		}
	default:
		p.floats = resize(p.floats, len(p.cells))
		vector := p.Field(field)
		for i, x := range vector.Floats(p.floats) {
			if !math.IsNaN(x) {
				p.cells[i].states[index].(monoid.Numeric).Add(x)
			}
		}
	}
}

// hash fills p.hashes, with 0 for a missing value.
func (p *pass) hash(v value.Vector) {
	if v.Nums == nil && v.Codes != nil && v.Dict.Plain && v.Dict.Len() > len(v.Codes) {
		p.hashIDs(&v.Dict.List, v.Codes)
		return
	}
	value.Map(v, p.hashes, func(v value.Value) uint64 {
		if v.Kind == value.Missing {
			return 0
		}
		p.text = v.AppendText(p.text[:0])
		return monoid.HashUnique(p.text)
	})
}

// hashIDs is hash for a list of ids too long for the cache.
func (p *pass) hashIDs(ids *intern.List, codes []uint32) {
	hashes := p.hashes[:0]
	for codes := range slices.Chunk(codes, intern.Together) {
		ids.Prefetch(codes)
		for _, code := range codes {
			var hash uint64
			if code != 0 {
				hash = monoid.HashUnique(ids.At(code - 1))
			}
			hashes = append(hashes, hash)
		}
	}
}

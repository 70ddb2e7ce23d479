package reach

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/geo"
	"github.com/splitfold/splitfold/internal/profile"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

var works = sync.Pool{New: func() any { return new(profile.Work) }}

// scan is one pass over a shard. It takes the whole expression through one page
// at a time, so each bitmap is read once and nothing in between leaves the cache.
type scan struct {
	*Plan
	*profile.Work
	snapshot *shard.Snapshot
	// behaviours holds the units of which each fact about rows is true.
	behaviours map[filter.Fact]bitset.Pages
	// tests are those of all the leaves.
	tests []*profile.Test

	page   *profile.Page
	number int
	row    uint16
}

// Scan evaluates the query on one shard.
func (p *Plan) Scan(ctx context.Context, snapshot *shard.Snapshot) (*Tally, error) {
	snapshot, err := snapshot.Events(ctx, eventsFrom(p.facts, p.Now), math.MaxInt64)
	if err != nil {
		return nil, err
	}
	s := &scan{Plan: p, Work: works.Get().(*profile.Work), snapshot: snapshot, behaviours: map[filter.Fact]bitset.Pages{}}
	defer works.Put(s.Work)
	s.Bytes = 0
	t := &Tally{Groups: map[string]int64{}, Found: map[string]bool{}, Revisions: map[int64]bool{snapshot.Audiences: true}}
	for _, fact := range p.facts {
		if err := ctx.Err(); err != nil {
			return nil, err
		} else if fact.Kind != filter.InAudience {
			s.behaviours[fact] = behaviour{fact, p.Unit, p.Now}.units(snapshot)
		} else if hasList(snapshot, fact.Name) {
			t.Found[fact.Name] = true
		}
	}
	terms, whole, mask, members := join(false, s.compile(p.root)).parts, 0, s.Take(), Members{IDs: snapshot.Units[p.Unit]}
	defer s.Give(mask)
	for s.number, s.page = range snapshot.Profiles(p.Unit).Pages() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		s.page.RLock()
		s.page.Warm(s.tests)
		if s.number%pagesPerOrder == 0 {
			whole = s.order(terms)
		}
		t.Count += int64(s.match(terms, whole, mask))
		if p.By != "" && len(t.Groups) <= MaxGroups {
			s.page.Group(s.Work, p.By, mask, t.group)
		}
		if p.Attributes {
			t.name(s.page)
		}
		s.page.RUnlock()
		if p.Members {
			members.Ordinals = append(members.Ordinals, new(*mask))
		}
	}
	if t.Bytes, t.Revisions[snapshot.AudiencesNow()] = int64(s.Bytes), true; p.Members {
		t.Members = []Members{members}
	}
	return t, nil
}

// match sets mask to the rows of the current page for which all terms hold, and counts them.
// The first terms read their blocks whole, and the rest only the words that still have rows.
func (s *scan) match(terms []*term, whole int, mask *bitset.Block) int {
	defer s.Widen()
	known := s.page.Known()
	if s.Expect(known); known != bitset.Full {
		s.Bytes += bitset.BlockBytes
	}
	announce(terms[:whole])
	s.Fetch()
	mask.Copy(known)
	mask.Truncate(max(0, s.snapshot.Units[s.Unit].Len()-s.number*bitset.Rows))
	s.narrowAll(terms[:whole], mask)
	for _, t := range terms[whole:] {
		if s.Narrow(mask); s.Empty(mask) {
			break
		}
		s.narrow(t, mask)
	}
	return s.Count(mask)
}

func hasList(snapshot *shard.Snapshot, name string) bool {
	has := func(page *profile.Page) bool {
		page.RLock()
		defer page.RUnlock()
		return page.List(name) != nil
	}
	return slices.ContainsFunc(snapshot.Profiles(schemas.UserUnit).Pages(), has) || slices.ContainsFunc(snapshot.Profiles(schemas.AnonymousUnit).Pages(), has)
}

func (t *Tally) name(page *profile.Page) {
	if t.Attributes == nil {
		t.Attributes = map[string]bool{}
	}
	for name := range page.Names {
		if len(t.Attributes) < MaxGroups {
			t.Attributes[name] = true
		}
	}
}

func (t *Tally) group(v value.Value, rows int) {
	if rows > 0 && len(t.Groups) <= MaxGroups {
		t.Groups[string(profile.AppendJSON(nil, v))] += int64(rows)
	}
}

// term is a condition, ready for one scan.
type term struct {
	// A term without a leaf holds where all its parts do, or with anyPart where one does.
	parts   []*term
	anyPart bool
	// leaf adds to out the rows of a mask for which it holds, and perhaps others for which it does.
	leaf func(mask, out *bitset.Block)
	// keep, which a leaf may have, does the work of narrow if it returns true.
	keep    func(mask *bitset.Block, negated bool) bool
	negated bool
	cost    int

	// A leaf may have estimate, and expect, which tells Work of the blocks that it will read.
	// Both are about the current page.
	estimate func() profile.Estimate
	expect   func()
	profile.Estimate
}

// The costs of leaves. The dearer come later, when few rows are left.
const (
	byBitmap = iota
	byPlace
	byRow
)

func (s *scan) compile(node filter.Node) *term {
	switch n := node.(type) {
	case filter.Const:
		return &term{negated: !bool(n)}
	case filter.Defined:
		return s.compile(n.Node)
	case filter.Not:
		t := s.compile(n.Node)
		t.negated = !t.negated
		return t
	case filter.Junction:
		return join(n.Any, s.compile(n.Left), s.compile(n.Right))
	case filter.Fact:
		return s.fact(n)
	case filter.Near:
		return s.test(n.Test, n.Circle, byBitmap)
	case filter.Test:
		return s.test(n, nil, byBitmap)
	case filter.Pair:
		if now := value.OfNumber(float64(s.Now)); n.Right == filter.NowField {
			test := filter.Test{Field: n.Left, Holds: func(v value.Value) bool { return n.Holds(v, now) }}
			return s.test(test, nil, byRow)
		}
	}
	return s.rowByRow(node)
}

func join(anyPart bool, sides ...*term) *term {
	t := &term{anyPart: anyPart}
	for _, side := range sides {
		switch t.cost = max(t.cost, side.cost); {
		case side.parts == nil || side.anyPart != anyPart || side.negated:
			t.parts = append(t.parts, side)
		case t.parts == nil:
			t.parts = side.parts
		default:
			t.parts = append(t.parts, side.parts...)
		}
	}
	slices.SortStableFunc(t.parts, func(a, b *term) int { return a.cost - b.cost })
	return t
}

func (s *scan) fact(fact filter.Fact) *term {
	if fact.Kind != filter.InAudience {
		return s.among(s.behaviours[fact])
	}
	return &term{
		estimate: func() profile.Estimate { return profile.EstimateSet(s.page.List(fact.Name)) },
		expect:   func() { s.Expect(s.page.List(fact.Name).Block()) },
		keep:     func(mask *bitset.Block, negated bool) bool { return s.KeepSet(s.page.List(fact.Name), mask, negated) },
		leaf: func(_, out *bitset.Block) {
			if list := s.page.List(fact.Name); list != nil {
				s.OrSet(out, list)
				s.Bytes += list.Bytes()
			}
		},
	}
}

func (s *scan) among(units bitset.Pages) *term {
	return &term{leaf: func(_, out *bitset.Block) {
		if block := units.Page(s.number); block != nil {
			s.Or(out, block)
		}
	}}
}

// idField gives the field that holds each kind of unit's id.
var idField = [...]string{schemas.UserUnit: "user_id", schemas.AnonymousUnit: "anonymous_id"}

func (s *scan) test(test filter.Test, circle *geo.Circle, cost int) *term {
	switch {
	case test.Field == idField[s.Unit] && test.Strings != nil:
		var units bitset.Pages
		for _, id := range test.Strings {
			if ordinal, ok := s.snapshot.Find(s.Unit, id); ok && test.Holds(value.OfString(id)) {
				units.Add(ordinal)
			}
		}
		return s.among(units)
	case test.Field == idField[s.Unit]:
		return s.rowByRow(test)
	case test.Field == idField[1-s.Unit] || strings.HasPrefix(test.Field, filter.Reserved):
		return &term{negated: !test.Match(s)}
	}
	prepared := profile.NewTest(test, circle)
	s.tests = append(s.tests, prepared)
	t := &term{
		cost:   cost,
		expect: func() { s.page.Expect(s.Work, prepared) },
		keep:   func(mask *bitset.Block, negated bool) bool { return s.page.Keep(s.Work, prepared, mask, negated) },
		leaf:   func(mask, out *bitset.Block) { s.page.Select(s.Work, prepared, mask, out) },
	}
	if cost == byBitmap {
		t.estimate = func() profile.Estimate { return s.page.Estimate(prepared) }
	}
	if circle == nil {
		return t
	}
	return join(false, t, &term{cost: byPlace, leaf: func(mask, out *bitset.Block) { s.page.Confirm(s.Work, prepared, mask, out) }})
}

func (s *scan) rowByRow(node filter.Node) *term {
	return &term{cost: byRow, leaf: func(mask, out *bitset.Block) {
		for s.row = range mask.All {
			if node.Match(s) {
				out.Add(s.row)
			}
		}
	}}
}

// Get implements filter.Row, for the current row.
func (s *scan) Get(field string) value.Value {
	switch {
	case field == idField[s.Unit]:
		return value.OfString(s.snapshot.Units[s.Unit].String(uint32(s.number*bitset.Rows) + uint32(s.row)))
	case field == idField[1-s.Unit]:
		return value.Value{}
	case strings.HasPrefix(field, filter.Reserved):
		return value.OfNumber(float64(s.Now))
	}
	return s.page.Get(s.row, field)
}

// narrow keeps the rows of a mask for which a term holds.
func (s *scan) narrow(t *term, mask *bitset.Block) {
	if t.leaf == nil && !t.anyPart && !t.negated {
		s.narrowAll(t.parts, mask)
		return
	}
	if t.keep != nil && t.keep(mask, t.negated) {
		return
	}
	held := s.Take()
	s.Clear(held)
	if s.collect(t, mask, held); t.negated {
		s.AndNot(mask, held)
	} else {
		s.And(mask, held)
	}
	s.Give(held)
}

func (s *scan) narrowAll(parts []*term, mask *bitset.Block) {
	for i := 0; i < len(parts) && !s.Empty(mask); i++ {
		s.narrow(parts[i], mask)
	}
}

// collect is a term's leaf, whatever its form. It leaves negation to its caller.
func (s *scan) collect(t *term, mask, out *bitset.Block) {
	switch {
	case t.leaf != nil:
		t.leaf(mask, out)
	case t.anyPart:
		for i, part := range t.parts {
			if part.negated {
				s.collectAll(t.parts[i:i+1], mask, out)
			} else {
				s.collect(part, mask, out)
			}
		}
	default:
		s.collectAll(t.parts, mask, out)
	}
}

func (s *scan) collectAll(parts []*term, mask, out *bitset.Block) {
	rows := s.Take()
	rows.Copy(mask)
	s.narrowAll(parts, rows)
	s.Or(out, rows)
	s.Give(rows)
}

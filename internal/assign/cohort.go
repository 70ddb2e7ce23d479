package assign

import (
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// need has stored attributes fetched along with the others.
func (p *Plan) need(fields ...string) {
	for _, field := range fields {
		if _, known := p.fieldIndex[field]; !known && field != "" {
			p.fieldIndex[field], p.fields = len(p.fields), append(p.fields, field)
		}
	}
}

func (p *Plan) compileCohort(text string) (filter.Node, error) {
	node, err := schemas.Audiences(p.Catalog.Audiences).Compile(text)
	p.need(node.Fields(nil)...)
	return filter.Rewrite(node, func(leaf filter.Node) filter.Node {
		if test, ok := leaf.(filter.Test); ok && test.Field != "" {
			return &numberedTest{test, p.fieldIndex[test.Field]}
		}
		return leaf
	}), err
}

// numberedTest knows its field's place in the plan. Most cohorts read the same few
// fields, so an evaluation looks each up by name only once.
type numberedTest struct {
	filter.Test
	index int
}

// recalled is a field's value, for the subject of one Reset.
type recalled struct {
	value.Value
	reset uint64
}

// Match implements filter.Node.
func (t *numberedTest) Match(row filter.Row) bool {
	ev, ok := row.(*Evaluation)
	if !ok { // An audience reads only what is stored.
		return t.Test.Match(row)
	}
	known := &ev.recalled[t.index]
	if known.reset != ev.resets {
		// What a shard failed to give must count as missed again.
		misses := ev.stored.misses
		if known.Value = ev.Get(t.Field); ev.stored.misses == misses {
			known.reset = ev.resets
		}
	}
	return t.Holds(known.Value)
}

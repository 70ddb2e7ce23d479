package assign

import (
	"slices"

	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// Profiles answers for the shards. It fails at once for a shard that is away.
type Profiles interface {
	Ask(*reach.Question) (*reach.Answer, error)
}

// stored is what an evaluation has learnt from the subject's shards. It asks only
// when a decision needs to: once for all the plan's attributes, and once for each fact.
type stored struct {
	values []value.Value
	facts  map[filter.Fact]bool
	// asked says that a shard was, and away that one failed to answer.
	asked, away bool
	// misses counts the times that a decision went without what it needed.
	misses int
}

// AskedProfiles reports whether any decision so far rested on what is stored, and
// whether one had to do without it.
func (ev *Evaluation) AskedProfiles() (asked, away bool) { return ev.stored.asked, ev.stored.away }

// ask puts a question to the shard of each of the subject's ids, the user_id's first.
func (ev *Evaluation) ask(q reach.Question, use func(*reach.Answer)) {
	for kind, id := range ev.subject.IDs {
		if id == "" || ev.Profiles == nil || ev.stored.away {
			continue
		}
		q.Unit, q.ID, q.Now = schemas.UnitKind(kind), id, ev.Now
		answer, err := ev.Profiles.Ask(&q)
		if ev.stored.asked, ev.stored.away = true, err != nil; err == nil {
			use(answer)
		}
	}
}

func (ev *Evaluation) storedValue(field string) value.Value {
	i, needed := ev.Plan.fieldIndex[field]
	if needed && ev.stored.values == nil {
		ev.ask(reach.Question{Fields: ev.Plan.fields}, func(a *reach.Answer) {
			for i, v := range ev.stored.values {
				if v.Kind != value.Missing {
					a.Values[i] = v
				}
			}
			ev.stored.values = a.Values
		})
	}
	if ev.stored.away {
		ev.stored.misses++
	}
	if !needed || ev.stored.values == nil {
		return value.Value{}
	}
	return ev.stored.values[i]
}

// Is implements filter.Unit. A fact holds if it does for either of the subject's ids.
func (ev *Evaluation) Is(fact filter.Fact) bool {
	holds, known := ev.stored.facts[fact]
	if !known {
		ev.ask(reach.Question{Facts: []filter.Fact{fact}}, func(a *reach.Answer) { holds = holds || slices.Contains(a.Holds, true) })
		if ev.stored.facts == nil {
			ev.stored.facts = map[filter.Fact]bool{}
		}
		ev.stored.facts[fact] = holds
	}
	if ev.stored.away {
		ev.stored.misses++
	}
	return holds
}

// Stored implements filter.Unit.
func (ev *Evaluation) Stored() filter.Unit { return storedOnly{ev} }

type storedOnly struct{ *Evaluation }

func (s storedOnly) Get(field string) value.Value {
	if v, ok := s.own(field); ok {
		return v
	}
	return s.storedValue(field)
}

package reach

import (
	"context"
	"encoding/json"
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/profile"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// Question asks the shard of one unit what a cohort needs to know of it.
type Question struct {
	Unit   schemas.UnitKind
	ID     string
	Fields []string
	Facts  []filter.Fact
	// Now is in microseconds since the epoch.
	Now int64
	// Everything asks for the Profile.
	Everything bool
}

// Answer has an element for each of a question's fields and facts.
type Answer struct {
	Values []value.Value
	Holds  []bool
	// Profile is nil for a unit of which nothing is known.
	Profile *Profile
}

// Profile is a unit's attributes, and the stored lists that it is on.
type Profile struct {
	Attributes map[string]json.RawMessage `json:"attributes"`
	Audiences  []string                   `json:"audiences"`
}

// NeedsRows reports whether Answer reads a snapshot's blocks.
func (q *Question) NeedsRows() bool { return needRows(q.Facts) }

// Reach returns a snapshot with the events that Answer needs.
func (q *Question) Reach(ctx context.Context, snapshot *shard.Snapshot) (*shard.Snapshot, error) {
	return snapshot.Events(ctx, eventsFrom(q.Facts, q.Now), math.MaxInt64)
}

// Answer reads the unit's shard.
func (q *Question) Answer(snapshot *shard.Snapshot) *Answer {
	a := &Answer{Values: make([]value.Value, len(q.Fields)), Holds: make([]bool, len(q.Facts))}
	ordinal, found := snapshot.Find(q.Unit, q.ID)
	number, row := bitset.Split(ordinal)
	pages := snapshot.Profiles(q.Unit).Pages()
	if !found || number >= len(pages) {
		return a
	}
	for i, fact := range q.Facts {
		a.Holds[i] = fact.Kind != filter.InAudience && behaviour{fact, q.Unit, q.Now}.holds(snapshot, ordinal)
	}
	page := pages[number]
	page.RLock()
	defer page.RUnlock()
	for i, field := range q.Fields {
		a.Values[i] = page.Get(row, field)
	}
	for i, fact := range q.Facts {
		if list := page.List(fact.Name); fact.Kind == filter.InAudience && list != nil {
			a.Holds[i] = list.Has(row)
		}
	}
	if q.Everything && page.Known().Has(row) {
		a.Profile = profileOf(page, row)
	}
	return a
}

func profileOf(page *profile.Page, row uint16) *Profile {
	p := &Profile{Attributes: map[string]json.RawMessage{}, Audiences: []string{}}
	page.Attributes(row, func(name string, v value.Value) { p.Attributes[name] = profile.AppendJSON(nil, v) })
	for name := range page.Audiences {
		if page.List(name).Has(row) {
			p.Audiences = append(p.Audiences, name)
		}
	}
	slices.Sort(p.Audiences)
	return p
}

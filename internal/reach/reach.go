// Package reach counts the units that a cohort holds, exactly, by bitmap algebra
// over a shard's profiles. It also answers for a single unit, as assignment needs.
//
// A Query is plain data. Each shard scans it into a Tally, tallies merge, and
// Report makes the answer of their sum.
package reach

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
)

// Limits on one query.
const (
	MaxGroups     = 10_000
	MaxWhereBytes = 1 << 20
)

// ErrInvalid reports a query that cannot be answered as it stands.
var ErrInvalid = errors.New("invalid query")

// ErrMoving reports shards that were met on both sides of a change to an audience.
// The query should be run again.
var ErrMoving = errors.New("an audience is being replaced")

// Query asks for the units that match a cohort.
type Query struct {
	Where string `json:"where"`
	// By names an attribute to break the count down by.
	By   string           `json:"by,omitempty"`
	Unit schemas.UnitKind `json:"unit,omitempty"`
	// Members asks for the units themselves.
	Members bool `json:"members,omitempty"`
	// Attributes asks for the names of the attributes that any unit has had.
	Attributes bool `json:"attributes,omitempty"`
	// Audiences holds the definitions in force, and Now the time in microseconds.
	Audiences schemas.Audiences `json:"audiences,omitempty"`
	Now       int64             `json:"now"`
}

// Plan is a query compiled. It is safe for concurrent use.
type Plan struct {
	Query
	root  filter.Node
	facts []filter.Fact
}

// Compile checks the query.
func (q Query) Compile() (*Plan, error) {
	if len(q.Where) > MaxWhereBytes {
		return nil, fmt.Errorf("%w: where: is longer than %d MiB", ErrInvalid, MaxWhereBytes>>20)
	}
	if slices.Contains(idField[:], q.By) {
		return nil, fmt.Errorf("%w: by: must be an attribute, and not an id", ErrInvalid)
	}
	root, used, err := q.Audiences.Expand(q.Where)
	if err != nil {
		return nil, fmt.Errorf("%w: where: %w", ErrInvalid, err)
	}
	q.Audiences = used // A plan travels to other processes.
	return &Plan{Query: q, root: root, facts: filter.Facts(root)}, nil
}

// NeedsRows reports whether Scan reads a snapshot's blocks.
func (p *Plan) NeedsRows() bool { return needRows(p.facts) }

func needRows(facts []filter.Fact) bool {
	return slices.ContainsFunc(facts, func(f filter.Fact) bool { return f.Kind != filter.InAudience })
}

// Tally is what some shards say. The zero value is that of none.
type Tally struct {
	Count int64
	// Groups holds counts by the JSON of a value. It stops growing past MaxGroups.
	Groups  map[string]int64
	Members []Members
	// Found holds the audiences of the query that have a stored list.
	Found map[string]bool
	// Attributes stops growing at MaxGroups in each shard.
	Attributes map[string]bool
	// Revisions holds the revisions of audiences that were met.
	Revisions map[int64]bool
	// Bytes counts the bitmaps and index entries that were consulted.
	Bytes int64
}

// Members is the matching units of one shard.
type Members struct {
	Ordinals bitset.Pages
	IDs      intern.List
}

// All yields the units' ids.
func (m *Members) All(yield func(string) bool) {
	for ordinal := range m.Ordinals.All {
		if !yield(m.IDs.String(ordinal)) {
			return
		}
	}
}

// Merge adds another tally.
func (t *Tally) Merge(other *Tally) {
	if t.Groups == nil {
		t.Groups, t.Found, t.Revisions = map[string]int64{}, map[string]bool{}, map[int64]bool{}
		t.Attributes = map[string]bool{}
	}
	t.Count, t.Bytes, t.Members = t.Count+other.Count, t.Bytes+other.Bytes, append(t.Members, other.Members...)
	for group, count := range other.Groups {
		t.Groups[group] += count
	}
	maps.Copy(t.Found, other.Found)
	maps.Copy(t.Attributes, other.Attributes)
	maps.Copy(t.Revisions, other.Revisions)
}

// Detach leaves each of Members only its own ids, for the way to another process.
func (t *Tally) Detach() {
	for i, shared := range t.Members {
		var own Members
		for ordinal := range shared.Ordinals.All {
			own.Ordinals.Add(uint32(own.IDs.Len()))
			own.IDs.Append(shared.IDs.At(ordinal))
		}
		t.Members[i] = own
	}
}

// Result is the answer to a query.
type Result struct {
	Count int64 `json:"count"`
	// Groups are the largest first. A unit with a list is in the group of each element.
	Groups     []Group   `json:"groups,omitzero"`
	BytesRead  int64     `json:"bytes_read"`
	Members    []Members `json:"-"`
	Attributes []string  `json:"-"`
}

// Group is the matching units that have one value. That is null for those without any.
type Group struct {
	Value json.RawMessage `json:"value"`
	Count int64           `json:"count"`
}

// Report turns the tally of all shards into the answer.
func (p *Plan) Report(t *Tally) (*Result, error) {
	if len(t.Revisions) > 1 || t.Revisions[shard.Moving] {
		return nil, ErrMoving
	}
	for _, fact := range p.facts {
		if fact.Kind == filter.InAudience && !t.Found[fact.Name] && p.Audiences[fact.Name] == nil && fact.Name != filter.Staff {
			return nil, fmt.Errorf("%w: where: no audience is named %q", ErrInvalid, fact.Name)
		}
	}
	if len(t.Groups) > MaxGroups {
		return nil, fmt.Errorf("%w: by: %q has more than %d values among the matching users", ErrInvalid, p.By, MaxGroups)
	}
	r := &Result{Count: t.Count, BytesRead: t.Bytes, Members: t.Members, Attributes: slices.Sorted(maps.Keys(t.Attributes))}
	if p.By != "" {
		r.Groups = []Group{}
	}
	for group, count := range t.Groups {
		r.Groups = append(r.Groups, Group{Value: json.RawMessage(group), Count: count})
	}
	slices.SortFunc(r.Groups, func(a, b Group) int { return cmp.Or(cmp.Compare(b.Count, a.Count), slices.Compare(a.Value, b.Value)) })
	return r, nil
}

// Audiences returns the names of the audiences that have a stored list in a shard.
func Audiences(snapshot *shard.Snapshot) map[string]bool {
	names := map[string]bool{}
	for kind := range schemas.UnitKinds {
		for _, page := range snapshot.Profiles(kind).Pages() {
			page.RLock()
			for name := range page.Audiences {
				names[name] = true
			}
			page.RUnlock()
		}
	}
	return names
}

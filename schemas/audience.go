package schemas

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/value"
)

// Audience is a named set of users: those of its stored list, which records and
// uploads fill, and those that its definition adds.
type Audience struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	Users       []string `json:"users,omitempty"`
	// Where is a cohort. With Snapshot, it fills the stored list when it is applied,
	// and is not looked at again.
	Where    string `json:"where,omitempty"`
	Snapshot bool   `json:"snapshot,omitempty"`
	// Expires is when the audience becomes empty.
	Expires Instant `json:"expires,omitempty"`
}

// Check returns the audience's first fault, led by the name of the field.
func (a *Audience) Check() error {
	var c checker
	if c.name(a.Name); slices.ContainsFunc(a.Users, func(id string) bool { return id == "" || len(id) > MaxTextBytes }) {
		c.fail("users: an id is empty, or longer than %d bytes", MaxTextBytes)
	}
	if c.cohort("where", a.Where); a.Where != "" && strings.TrimSpace(a.Where) == "" {
		c.fail("where: is blank; write all for every user")
	}
	if a.Snapshot && a.Where == "" {
		c.fail("where: is required with snapshot")
	}
	c.instant("expires", a.Expires)
	return c.err
}

// Audiences holds definitions by name.
type Audiences map[string]*Audience

// maxConditions bounds a cohort with all its audiences written out.
const maxConditions = 10_000

// Compile parses a cohort, and puts each audience's definition in its place. A
// filter.Fact that is left for an audience stands for its stored list.
func (all Audiences) Compile(cohort string) (filter.Node, error) {
	node, _, err := all.Expand(cohort)
	return node, err
}

// Expand is Compile, and also returns the definitions that it used.
func (all Audiences) Expand(cohort string) (node filter.Node, used Audiences, err error) {
	x := expansion{all: all, used: Audiences{}}
	node = x.expand(cohort)
	return node, x.used, x.err
}

type expansion struct {
	all, used  Audiences
	path       []string
	conditions int
	err        error
}

func (x *expansion) expand(cohort string) filter.Node {
	node, err := filter.ParseCohort(cohort)
	if err != nil {
		x.err = errors.Join(x.err, err)
		return filter.Const(false)
	}
	return filter.Rewrite(node, func(leaf filter.Node) filter.Node {
		if x.conditions++; x.conditions > maxConditions && x.err == nil {
			x.err = fmt.Errorf("has more than %d conditions, with those of its audiences", maxConditions)
		}
		if fact, ok := leaf.(filter.Fact); ok && fact.Kind == filter.InAudience && x.all[fact.Name] != nil && x.err == nil {
			return x.define(x.all[fact.Name], leaf)
		}
		return leaf
	})
}

func (x *expansion) define(a *Audience, node filter.Node) filter.Node {
	x.used[a.Name] = a
	if i := slices.Index(x.path, a.Name); i >= 0 {
		x.err = fmt.Errorf("audiences form a cycle: %s", strings.Join(append(x.path[i:], a.Name), ", then "))
		return node
	}
	if a.Where != "" && !a.Snapshot {
		x.path = append(x.path, a.Name)
		node = filter.Junction{Any: true, Left: node, Right: filter.Defined{Node: x.expand(a.Where)}}
		x.path = x.path[:len(x.path)-1]
	}
	if len(a.Users) > 0 {
		x.conditions += len(a.Users) / 1000
		node = filter.Junction{Any: true, Left: filter.OneOf("user_id", a.Users), Right: node}
	}
	if a.Expires != "" {
		end := float64(a.Expires.Micros(Latest))
		node = filter.Junction{Left: filter.Test{Field: filter.NowField, Holds: func(now value.Value) bool { return now.Num < end }}, Right: node}
	}
	return node
}

// AudiencePlan is what shards need to know of audiences.
type AudiencePlan struct {
	// Revision is that of the definitions when the plan last changed.
	Revision    int64     `json:"revision"`
	Definitions Audiences `json:"definitions,omitempty"`
	// Resets are in the order in which they apply.
	Resets []Reset `json:"resets,omitempty"`
}

// Reset is the last time that an audience's stored list was replaced as a whole:
// by an upload, by a snapshot of Where as of Time, or by nothing.
type Reset struct {
	Name     string `json:"name"`
	Revision int64  `json:"revision"`
	Time     int64  `json:"time"`
	Upload   string `json:"upload,omitempty"`
	Where    string `json:"where,omitempty"`
}

// Part is some users of an upload, for one shard. They count once a Reset names the upload.
type Part struct {
	Audience string `json:"audience"`
	// Upload sorts by the time at which it began.
	Upload string   `json:"upload"`
	Users  []string `json:"users"`
}

// Sweep says what has grown too old.
type Sweep struct {
	// IdleBefore expires the profiles of units that have had no record since then,
	// in microseconds. Zero expires none.
	IdleBefore int64 `json:"idle_before,omitempty"`
	// DropBefore drops the events from before then, in microseconds. Zero drops none.
	DropBefore int64 `json:"drop_before,omitempty"`
	// UploadsBefore drops the unfinished uploads that sort before it.
	UploadsBefore string `json:"uploads_before"`
}

package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/schemas"
)

// The actions of a Change that replace an audience's stored list, and leave its definition.
const (
	Uploaded = "uploaded"
	Expired  = "expired"
)

// maxAudienceBytes keeps the plan of audiences within one Kafka message.
const maxAudienceBytes = 1 << 20

// changeAudience applies a change to an audience, and notes what shards must do about it.
func (c *Catalog) changeAudience(change Change, at time.Time) error {
	reset := schemas.Reset{Name: change.Name, Revision: c.Revision, Time: at.UnixMicro(), Upload: change.Upload}
	if change.Action == Uploaded || change.Action == Expired {
		c.resets[change.Name], c.audienceRevision = reset, c.Revision
		c.uploads[change.Name] = max(c.uploads[change.Name], change.Upload)
		return nil
	}
	before, after, err := set(c.Audiences, change)
	was, is := *cmp.Or(before, new(schemas.Audience)), *cmp.Or(after, new(schemas.Audience))
	if is.Snapshot {
		reset.Where = is.Where
	}
	if after == nil || (is.Where != "" && (is.Snapshot != was.Snapshot || (is.Snapshot && is.Where != was.Where))) {
		c.resets[change.Name], c.audienceRevision = reset, c.Revision
	} else if !slices.Equal(was.Users, is.Users) {
		c.audienceRevision = c.Revision
	}
	return err
}

// AudienceRevision returns the revision of AudiencePlan, without building it.
func (c *Catalog) AudienceRevision() int64 { return c.audienceRevision }

// AudiencePlan returns what shards need to know. Within a revision, a snapshot
// comes after the audiences that it names.
func (c *Catalog) AudiencePlan() *schemas.AudiencePlan {
	plan, seen := &schemas.AudiencePlan{Revision: c.audienceRevision, Definitions: schemas.Audiences{}}, map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if seen[name] {
			return
		}
		if seen[name] = true; c.Audiences[name] != nil {
			a := *c.Audiences[name]
			a.Description, plan.Definitions[name] = "", &a
			for _, named := range filter.Audiences(a.Where) {
				visit(named)
			}
		}
		if reset, ok := c.resets[name]; ok {
			plan.Resets = append(plan.Resets, reset)
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(c.Audiences)), slices.Sorted(maps.Keys(c.resets))) {
		visit(name)
	}
	slices.SortStableFunc(plan.Resets, func(a, b schemas.Reset) int { return cmp.Compare(a.Revision, b.Revision) })
	return plan
}

// audienceFaults returns the cycles among audiences, through snapshots too, and what else is too much.
func (c *Catalog) audienceFaults() (faults []fault) {
	live, size := schemas.Audiences{}, 0
	for _, a := range sorted(c.Audiences, "") {
		live[a.Name], size = &schemas.Audience{Name: a.Name, Users: a.Users, Where: a.Where}, size+len(a.Where)
		for _, user := range a.Users {
			size += len(user) + len(`"",`)
		}
		if size > maxAudienceBytes {
			return []fault{{ref{Audience, a.Name}, fmt.Errorf("users: all audiences' users and conditions take more than %d MiB; upload a long list", maxAudienceBytes>>20)}}
		}
	}
	for _, a := range sorted(c.Audiences, "") {
		if _, err := live.Compile(a.Where); err != nil {
			faults = append(faults, fault{ref{Audience, a.Name}, fmt.Errorf("where: %w", err)})
		}
	}
	return faults
}

// Undefined returns the audiences that a document's cohorts name, and that neither it nor the catalog defines.
func (c *Catalog) Undefined(d *schemas.Definitions) []string {
	var names []string
	for _, e := range d.Experiments {
		names = append(names, filter.Audiences(e.Cohort)...)
	}
	for _, a := range d.Audiences {
		names = append(names, filter.Audiences(a.Where)...)
	}
	for _, f := range d.Flags {
		for _, rule := range f.Rules {
			names = append(names, filter.Audiences(rule.Cohort)...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(undefined(slices.Compact(names), c.Audiences), func(name string) bool {
		return name == filter.Staff || slices.ContainsFunc(d.Audiences, func(a schemas.Audience) bool { return a.Name == name })
	})
}

// Uploadable returns why an upload cannot replace an audience, or nil. Uploads sort by their start.
func (c *Catalog) Uploadable(name, upload string) error {
	if err := schemas.CheckName(name); err != nil {
		return invalid("the audience's %v", err)
	}
	if a := c.Audiences[name]; a != nil && (a.Where != "" || len(a.Users) > 0) {
		return &Error{ErrConflict, fmt.Sprintf("audience %q is defined by its where or its users, so no upload can replace it", name)}
	}
	if upload < c.uploads[name] {
		return &Error{ErrConflict, fmt.Sprintf("an upload that began later has replaced audience %q", name)}
	}
	return nil
}

// Upload makes an upload the list of an audience, which it defines if need be.
// Without expires the audience keeps its expiry, unless that has passed.
func Upload(name, upload string, expires schemas.Instant, now time.Time) Edit {
	return func(c *Catalog) ([]Change, error) {
		if err := c.Uploadable(name, upload); err != nil || upload == c.uploads[name] {
			return []Change{{Kind: Audience, Name: name, Action: Unchanged}}, err
		}
		a := *cmp.Or(c.Audiences[name], &schemas.Audience{Name: name})
		if expires != "" || a.Expires.Micros(schemas.Latest) <= now.UnixMicro() {
			a.Expires = expires
		}
		if err := a.Check(); err != nil {
			return nil, invalid("%v", err)
		}
		change, err := c.put(Audience, name, a)
		return []Change{change, {Kind: Audience, Name: name, Action: Uploaded, Version: change.Version, Upload: upload}}, err
	}
}

// Expire empties the stored lists of the audiences whose time has come.
func Expire(now time.Time) Edit {
	return func(c *Catalog) (changes []Change, _ error) {
		for name, a := range c.Audiences { // This runs every second, and seldom finds any.
			if end := a.Expires.Micros(schemas.Latest); end <= now.UnixMicro() {
				if last := c.resets[name]; last.Time < end || last.Upload != "" || last.Where != "" {
					changes = append(changes, Change{Kind: Audience, Name: name, Action: Expired, Version: c.Version(Audience, name)})
				}
			}
		}
		slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Name, b.Name) })
		return changes, nil
	}
}

// DeleteAudience is Delete for an audience that may have no definition.
func DeleteAudience(name string, stored bool) Edit {
	return func(c *Catalog) ([]Change, error) {
		if c.Audiences[name] != nil || !stored {
			return Delete(Audience, name)(c)
		}
		return []Change{{Kind: Audience, Name: name, Action: Deleted, Version: c.Version(Audience, name) + 1}}, nil
	}
}

// Unlist takes a user out of the users of every audience.
func Unlist(user string) Edit {
	return func(c *Catalog) (changes []Change, _ error) {
		for _, a := range sorted(c.Audiences, "") {
			if slices.Contains(a.Users, user) {
				a.Users = slices.DeleteFunc(slices.Clone(a.Users), func(id string) bool { return id == user })
				change, err := c.put(Audience, a.Name, a)
				if changes = append(changes, change); err != nil {
					return nil, err
				}
			}
		}
		return changes, nil
	}
}

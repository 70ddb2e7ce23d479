package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/schemas"
)

// The kinds of refusal. An Error wraps one of them.
var (
	ErrInvalid  = errors.New("invalid")
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("conflict")
)

// Error is a refusal, in words for the caller.
type Error struct {
	kind    error
	message string
}

func (e *Error) Error() string { return e.message }
func (e *Error) Unwrap() error { return e.kind }

func invalid(format string, args ...any) error {
	return &Error{ErrInvalid, fmt.Sprintf(format, args...)}
}

func notFound(kind Kind, name string) error {
	return &Error{ErrNotFound, fmt.Sprintf("no %s is named %q", kind, name)}
}

// Edit works out the changes that a request makes to a catalog, or refuses it.
// It is called again if another revision gets in first.
type Edit func(c *Catalog) ([]Change, error)

// encoded returns an object as JSON, or nil if there is none.
func (c *Catalog) encoded(kind Kind, name string) json.RawMessage {
	object := map[Kind]any{
		Metric: c.Metrics[name], Experiment: c.Experiments[name], Rollup: c.Rollups[name],
		Flag: c.Flags[name], Holdout: c.Holdouts[name], Audience: c.Audiences[name], Webhook: c.Webhooks[name], Key: c.Keys[name],
		Source: c.Sources[name],
	}[kind]
	data, err := json.Marshal(object)
	if err != nil || string(data) == "null" {
		return nil
	}
	return data
}

// put returns the change that makes an object the one of its kind and name.
func (c *Catalog) put(kind Kind, name string, object any) (Change, error) {
	after, err := json.Marshal(object)
	if err != nil {
		return Change{}, fmt.Errorf("holds a value that JSON cannot: %w", err)
	}
	change := Change{Kind: kind, Name: name, Action: Updated, Version: c.Version(kind, name) + 1, Before: c.encoded(kind, name), After: after}
	if change.Before == nil {
		change.Action = Created
	} else if bytes.Equal(change.Before, after) {
		change = Change{Kind: kind, Name: name, Action: Unchanged, Version: change.Version - 1}
	}
	return change, nil
}

// fault is something wrong with one object.
type fault struct {
	ref
	err error
}

// draft collects the changes that a document makes to a catalog.
type draft struct {
	base    *Catalog
	changes []Change
	// places holds each object's index in its list of the document.
	places map[ref]int
	// faults make the document invalid, and conflicts only unfit for this catalog.
	faults, conflicts []fault
}

func (d *draft) add(kind Kind, index int, name string, object interface{ Check() error }) (valid bool) {
	at, err := ref{kind, name}, object.Check()
	var change Change
	if _, seen := d.places[at]; seen && err == nil {
		err = errors.New("is defined twice")
	} else if err == nil {
		change, err = d.base.put(kind, name, object)
	}
	if d.places[at] = index; err != nil {
		d.faults = append(d.faults, fault{at, err})
	}
	d.changes = append(d.changes, change)
	return err == nil
}

func (d *draft) conflict(kind Kind, name string, err error) {
	if err != nil {
		d.conflicts = append(d.conflicts, fault{ref{kind, name}, err})
	}
}

func (d *draft) describe(faults []fault) string {
	lines := make([]string, len(faults))
	for i, f := range faults {
		if index, ok := d.places[f.ref]; ok {
			lines[i] = fmt.Sprintf("%ss[%d] (%s): %v", f.kind, index, f.name, f.err)
		} else {
			lines[i] = fmt.Sprintf("%s %q: %v", f.kind, f.name, f.err)
		}
	}
	return strings.Join(lines, "\n")
}

// after returns the ways in which the objects would disagree after some changes.
func (c *Catalog) after(changes []Change, now time.Time) ([]fault, error) {
	changes = slices.DeleteFunc(slices.Clone(changes), Change.IsNone)
	next, err := c.trial(changes, now)
	return next.references(changes, now.UnixMicro()), err
}

func (c *Catalog) trial(changes []Change, now time.Time) (*Catalog, error) {
	next := c.clone()
	for name, life := range next.lives { // The trial must not append to shared slices.
		next.lives[name] = &Life{ID: life.ID, Variants: slices.Clip(life.Variants), Phases: slices.Clip(life.Phases)}
	}
	return next, next.apply(c.Revision+1, now, slices.DeleteFunc(slices.Clone(changes), Change.IsNone))
}

// IsNone reports whether the change leaves its object as it is.
func (c Change) IsNone() bool { return c.Action == Unchanged }

// Apply creates or replaces the objects of a document, and leaves the others.
func Apply(document schemas.Definitions, now time.Time) Edit {
	return func(c *Catalog) ([]Change, error) {
		d := &draft{base: c, places: map[ref]int{}}
		for i, m := range document.Metrics {
			d.add(Metric, i, m.Name, &m)
		}
		for i, e := range document.Experiments {
			if stop(&e, c.Experiments[e.Name], now); d.add(Experiment, i, e.Name, &e) {
				d.conflict(Experiment, e.Name, c.corrupts(c.Experiments[e.Name], &e, now.UnixMicro()))
			}
		}
		for i, r := range document.Rollups {
			d.add(Rollup, i, r.Name, &r)
		}
		for i, f := range document.Flags {
			d.add(Flag, i, f.Name, &f)
		}
		for i, h := range document.Holdouts {
			if d.add(Holdout, i, h.Name, &h) {
				d.conflict(Holdout, h.Name, c.leaks(c.Holdouts[h.Name], &h, now.UnixMicro()))
			}
		}
		for i, a := range document.Audiences {
			d.add(Audience, i, a.Name, &a)
		}
		d.addConnections(&document)
		if len(d.faults) == 0 {
			var err error
			if d.faults, err = c.after(d.changes, now); err != nil {
				return nil, invalid("%v", err)
			}
		}
		if len(d.faults) > 0 {
			return nil, invalid("%s", d.describe(d.faults))
		}
		if len(d.conflicts) > 0 {
			return nil, &Error{ErrConflict, "this would corrupt an experiment that has started: " + d.describe(d.conflicts)}
		}
		return d.changes, nil
	}
}

// addConnections adds the definitions that tie Splitfold to other systems.
func (d *draft) addConnections(document *schemas.Definitions) {
	for i, w := range document.Webhooks {
		d.add(Webhook, i, w.Name, &w)
	}
	for i, s := range document.Sources {
		d.add(Source, i, s.Name, &s)
	}
}

// Delete removes an object that nothing refers to.
func Delete(kind Kind, name string) Edit {
	return func(c *Catalog) ([]Change, error) {
		before := c.encoded(kind, name)
		if before == nil {
			return nil, notFound(kind, name)
		}
		changes := []Change{{Kind: kind, Name: name, Action: Deleted, Version: c.Version(kind, name) + 1, Before: before}}
		faults, err := c.after(changes, time.Now())
		if len(faults) > 0 {
			return nil, &Error{ErrConflict, fmt.Sprintf("%s %q is used by %s %q", kind, name, faults[0].kind, faults[0].name)}
		}
		return changes, err
	}
}

// AddKey stores a key under a name that is free.
func AddKey(key APIKey) Edit {
	return func(c *Catalog) ([]Change, error) {
		if err := schemas.CheckName(key.Name); err != nil {
			return nil, invalid("%v", err)
		}
		if c.Keys[key.Name] != nil {
			return nil, &Error{ErrConflict, fmt.Sprintf("a key is already named %q", key.Name)}
		}
		change, err := c.put(Key, key.Name, key)
		return []Change{change}, err
	}
}

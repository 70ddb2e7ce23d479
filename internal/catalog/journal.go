package catalog

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Journal folds revisions into the current Catalog. It is safe for concurrent use.
type Journal struct {
	// current is nil while working has changes that nobody has asked for, which
	// keeps a long replay from copying the catalog at every revision.
	current atomic.Pointer[Catalog]

	mu        sync.Mutex
	working   *Catalog
	revisions []*Revision
	changed   chan struct{}
}

// NewJournal returns a journal without revisions.
func NewJournal() *Journal { return &Journal{working: New(), changed: make(chan struct{})} }

// Add applies the next revision, and ignores one that it already has.
func (j *Journal) Add(r *Revision) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch next := j.working.Revision + 1; {
	case r.Format != RevisionFormat:
		return fmt.Errorf("revision format %d is unknown to this release, which reads format %d", r.Format, RevisionFormat)
	case r.Number < next:
		return nil
	case r.Number > next:
		return fmt.Errorf("the definitions lack revision %d", next)
	}
	if j.current.Swap(nil) != nil {
		j.working = j.working.clone()
	}
	if err := j.working.apply(r.Number, r.Time, r.Changes); err != nil {
		j.working = New() // It holds a part of the revision.
		for _, earlier := range j.revisions {
			_ = j.working.apply(earlier.Number, earlier.Time, earlier.Changes) // Each has applied before.
		}
		return err
	}
	j.revisions = append(j.revisions, r)
	close(j.changed)
	j.changed = make(chan struct{})
	return nil
}

// Current returns the catalog as of the last revision.
func (j *Journal) Current() *Catalog {
	if c := j.current.Load(); c != nil {
		return c
	}
	c, _ := j.Watch()
	return c
}

// Watch returns the current catalog, and a channel that closes when it changes.
func (j *Journal) Watch() (*Catalog, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.current.Store(j.working)
	return j.working, j.changed
}

// Revision returns the revision of a number up to the current one.
func (j *Journal) Revision(number int64) *Revision {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.revisions[number-1]
}

// Entry is one change in the history.
type Entry struct {
	Revision int64     `json:"revision"`
	Time     time.Time `json:"time"`
	Actor    string    `json:"actor"`
	Change
}

// History returns the latest changes to definitions, newest first. An empty
// kind or name matches all. Webhooks are left out without secrets.
func (j *Journal) History(kind Kind, name string, limit int, secrets bool) []Entry {
	j.mu.Lock()
	revisions := j.revisions
	j.mu.Unlock()
	entries := []Entry{}
	for _, r := range slices.Backward(revisions) {
		for _, change := range r.Changes {
			if len(entries) == limit {
				return entries
			}
			if change.Kind != Key && (secrets || change.Kind != Webhook) && (kind == "" || change.Kind == kind) && (name == "" || change.Name == name) {
				entries = append(entries, Entry{Revision: r.Number, Time: r.Time, Actor: r.Actor, Change: change})
			}
		}
	}
	return entries
}

// DeletedBefore returns the IDs of the experiments that were deleted before a time.
func (j *Journal) DeletedBefore(t time.Time) (ids []uint32) {
	lives, last := map[string]uint32{}, uint32(0)
	for number := range j.Current().Revision {
		r := j.Revision(number + 1)
		for _, c := range r.Changes {
			if c.Kind == Experiment && c.Action == Created {
				last++
				lives[c.Name] = last
			} else if c.Kind == Experiment && c.Action == Deleted && r.Time.Before(t) {
				ids = append(ids, lives[c.Name])
			}
		}
	}
	return ids
}

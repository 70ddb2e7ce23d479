package profile

import (
	"strings"
	"sync"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// Page holds all that is known of 65,536 consecutive ordinals, and refers to
// nothing outside itself. Its exported methods need its read lock.
type Page struct {
	sync.RWMutex
	columns map[string]*column
	// lists holds the audiences by name, and the lists whose names no audience can have.
	lists map[string]*bitset.Set
	// touched is when each row last had a record or was uploaded, in seconds since the epoch.
	touched  vector[uint32]
	profiled bitset.Set
	// active is the rows that have an event or an exposure. It is not stored.
	active *bitset.Block
	known  *bitset.Block

	journal
}

// The names of the lists that are not audiences.
const (
	// Listed is the users that definitions name.
	Listed = "\x00listed"
	// Dropped is the units that had events which have been dropped.
	Dropped      = "\x00dropped"
	stagedPrefix = "\x01"
)

// Staged returns the name of the list that gathers an upload. Its users do not yet count as known.
func Staged(upload, audience string) string { return stagedPrefix + upload + "/" + audience }

func newPage() *Page {
	return &Page{columns: map[string]*column{}, lists: map[string]*bitset.Set{}, active: new(bitset.Block), known: new(bitset.Block)}
}

// Known returns the rows that have a profile, an audience, an event or an exposure.
// The caller must not change it.
func (p *Page) Known() *bitset.Block {
	if p.profiled.Len() == bitset.Rows {
		return bitset.Full // It is likelier to be in the cache.
	}
	return p.known
}

// List returns the stored members of an audience, or nil if the page has never had any.
func (p *Page) List(name string) *bitset.Set { return p.lists[name] }

// Audiences yields the names of the audiences that the page has had members of.
func (p *Page) Audiences(yield func(string) bool) {
	for name := range p.lists {
		if name[0] >= ' ' && !yield(name) {
			return
		}
	}
}

// Names yields the names of the attributes that any row has had.
func (p *Page) Names(yield func(string) bool) {
	for name := range p.columns {
		if !yield(name) {
			return
		}
	}
}

// Attributes yields the attributes of a row.
func (p *Page) Attributes(row uint16, yield func(name string, v value.Value)) {
	for name, c := range p.columns {
		if c.rows.Has(row) {
			yield(name, c.get(row))
		}
	}
}

func (p *Page) findKnown() {
	p.known.Copy(p.active)
	p.profiled.AddTo(p.known)
	for name, list := range p.lists {
		if !strings.HasPrefix(name, stagedPrefix) {
			list.AddTo(p.known)
		}
	}
}

// change applies a change to a row. Unless it is staged, the row then has a profile.
func (p *Page) change(row uint16, seconds uint32, change []byte, staged bool) error {
	if p.touched.set(row, max(seconds, p.touched.get(row), 1)); !staged {
		p.profiled.Add(row)
		p.known.Add(row)
	}
	var edit schemas.Edit
	r := wire.NewReader(change)
	for r.More() {
		if !edit.Read(r) {
			return wire.ErrCorrupt
		}
		switch edit.Verb {
		case schemas.Set:
			entry(p.columns, edit.Name).set(row, value.FromJSON(edit.JSON), 0)
		case schemas.Place:
			entry(p.columns, edit.Name).set(row, value.Value{}, edit.Point)
		case schemas.Unset:
			nested := string(edit.Name) + "."
			p.unset(row, func(name string) bool { return name == string(edit.Name) || strings.HasPrefix(name, nested) })
		case schemas.Join:
			entry(p.lists, edit.Name).Add(row)
		case schemas.Leave:
			if list := p.lists[string(edit.Name)]; list != nil {
				list.Remove(row)
			}
		}
	}
	return r.Close()
}

func entry[T any](m map[string]*T, name []byte) *T {
	e := m[string(name)]
	if e == nil {
		e = new(T)
		m[string(name)] = e
	}
	return e
}

func (p *Page) unset(row uint16, which func(name string) bool) {
	for name, c := range p.columns {
		if !which(name) {
			continue
		}
		if c.remove(row); c.rows.Len() == 0 {
			delete(p.columns, name)
		}
	}
}

// forget removes a row's profile and audiences, and reports whether it had any.
func (p *Page) forget(row uint16) bool {
	had := p.touched.get(row) != 0
	p.unset(row, func(string) bool { return true })
	for name, list := range p.lists {
		had = (name != Listed && list.Remove(row)) || had
	}
	p.touched.set(row, 0)
	p.profiled.Remove(row)
	return had
}

// put replaces a list, or with nil deletes it.
func (p *Page) put(name string, list *bitset.Set) {
	if delete(p.lists, name); list != nil {
		p.lists[name] = list
	}
	p.findKnown()
}

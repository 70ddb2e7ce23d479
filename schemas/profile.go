package schemas

import (
	"encoding/binary"

	"github.com/splitfold/splitfold/internal/geo"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/wire"
)

// Limits on one profile record.
const (
	MaxEdits      = 1000
	MaxValueBytes = 16 << 10
)

// Verb says what an Edit does. The numbers are stored.
type Verb uint8

// The verbs.
const (
	Unset Verb = iota
	Set
	Place
	Leave
	Join
)

// Edit is one part of a change to a profile. A change is its edits in a row, and
// travels as the Properties of a Record.
type Edit struct {
	Verb Verb
	// Name is that of an attribute, or of an audience.
	Name []byte
	// JSON is what Set gives, and Point what Place does.
	JSON  []byte
	Point geo.Point
}

// Append appends the edit to a change.
func (e *Edit) Append(change []byte) []byte {
	change = wire.AppendBytes(append(change, byte(e.Verb)), e.Name)
	switch e.Verb {
	case Set:
		return wire.AppendBytes(change, e.JSON)
	case Place:
		return binary.LittleEndian.AppendUint64(change, uint64(e.Point))
	default:
		return change
	}
}

// Read reads the next edit of a change, and reports whether it is sound.
func (e *Edit) Read(r *wire.Reader) bool {
	e.Verb, e.Name = Verb(r.Uint()), r.Bytes()
	switch e.Verb {
	case Set:
		e.JSON = r.Bytes()
		end, err := jsonscan.Skip(e.JSON, 0)
		return err == nil && end == len(e.JSON) && e.JSON[0] != 'n'
	case Place:
		e.Point = geo.Point(r.Fixed())
		return e.Point != 0
	default:
		return e.Verb <= Join && len(e.Name) > 0
	}
}

// changer turns profile records into changes. It reuses its memory.
type changer struct {
	checker
	change, path []byte
	edits        int
}

// read returns a record's change. Within it, what is taken away goes first.
func (c *changer) read(f *fields) ([]byte, error) {
	c.err, c.change, c.edits = nil, c.change[:0], 0
	c.list("unset", "a name in unset", f.unset, Unset)
	if c.object("set", f.set); f.set != nil && c.err == nil {
		c.path = c.path[:0]
		c.members(f.set, false)
	}
	c.list("remove", "a name in remove", f.remove, Leave)
	c.list("add", "a name in add", f.add, Join)
	return c.change, c.err
}

func (c *changer) add(edit Edit) {
	switch c.edits++; {
	case c.edits > MaxEdits:
		c.fail("a record may name at most %d attributes and audiences", MaxEdits)
	case len(edit.Name) == 0 || len(edit.Name) > MaxTextBytes:
		c.fail("an attribute's name must be 1 to %d bytes", MaxTextBytes)
	case len(edit.JSON) > MaxValueBytes:
		c.fail("set: %.64q is larger than %d KiB", edit.Name, MaxValueBytes>>10)
	default:
		c.change = edit.Append(c.change)
	}
}

func (c *changer) list(field, member string, raw []byte, verb Verb) {
	if raw == nil {
		return
	}
	if raw[0] != '[' {
		c.fail("%s must be a list of names", field)
		return
	}
	for it := jsonscan.Open(raw, 0); c.err == nil && it.Next(); {
		name := c.required(member, it.Value)
		if verb != Unset {
			if err := CheckName(string(name)); err != nil {
				c.fail("%s: an audience's %w", field, err)
			}
		}
		c.add(Edit{Verb: verb, Name: name})
	}
}

// members sets an object's members, under the dotted name so far. Those that
// make up a place have been set as one.
func (c *changer) members(object []byte, placed bool) {
	prefix := len(c.path)
	for it := jsonscan.Open(object, 0); c.err == nil && it.Next(); {
		c.path = append(c.path[:prefix], it.Name()...)
		switch {
		case placed && (string(it.Key) == `"lat"` || string(it.Key) == `"lon"`):
		case it.Value[0] == 'n':
			c.add(Edit{Verb: Unset, Name: c.path})
		case it.Value[0] == '{' && len(c.path) <= MaxFlatName:
			point, err := geo.Parse(it.Value)
			if err != nil {
				c.fail("set: in %q, %w", c.path, err)
			} else if point != 0 {
				c.add(Edit{Verb: Place, Name: c.path, Point: point})
			}
			c.path = append(c.path, '.')
			c.members(it.Value, point != 0)
		default:
			c.add(Edit{Verb: Set, Name: c.path, JSON: it.Value})
		}
	}
}

package mapping

import (
	"strconv"
	"strings"

	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// Envelope gives what came with a message, as valid JSON, or nil.
type Envelope interface {
	Key() []byte
	Header(name string) []byte
}

// Message is one JSON object, ready to be looked into. It can be used again.
type Message struct {
	Envelope Envelope
	members  []member
}

// member has its key still in quotes.
type member struct{ key, value []byte }

// Read takes the object at b[i], and returns the position past it.
func (m *Message) Read(b []byte, i int) (int, error) {
	m.members = m.members[:0]
	it := jsonscan.Open(b, i)
	for it.Next() {
		m.members = append(m.members, member{it.Key, it.Value})
	}
	return it.Pos(), it.Err
}

// Get implements filter.Row.
func (m *Message) Get(field string) value.Value {
	raw := m.find(field)
	if name, spelled := strings.CutPrefix(field, "properties."); raw == nil && spelled {
		raw = m.find(name) // That is how an expression spells an awkward name.
	}
	if raw == nil {
		return value.Value{}
	}
	return value.FromJSON(raw)
}

// first returns the first value at some places. For a field of the record, null and
// the empty string are none. A property is null if that is all there is, which
// unsets an attribute.
func (m *Message) first(places []string, field bool) (null []byte) {
	for _, place := range places {
		switch raw := m.find(place); {
		case raw == nil || (field && (raw[0] == 'n' || string(raw) == `""`)):
		case raw[0] == 'n':
			null = raw
		default:
			return raw
		}
	}
	return null
}

func (m *Message) find(path string) []byte {
	if name, ok := strings.CutPrefix(path, schemas.HeadersPath); ok {
		return m.Envelope.Header(name)
	}
	if inKey(path) {
		return follow([]byte(schemas.KeyPath), m.Envelope.Key(), path)
	}
	for _, own := range m.members {
		if found := follow(jsonscan.Unquote(own.key), own.value, path); found != nil {
			return found
		}
	}
	return nil
}

func inKey(path string) bool {
	return path == schemas.KeyPath || strings.HasPrefix(path, schemas.KeyPath+".")
}

// follow returns what a path leads to through one named value, or nil. A name
// may itself hold dots.
func follow(name, raw []byte, path string) []byte {
	switch {
	case raw == nil || len(path) < len(name) || path[:len(name)] != string(name):
		return nil
	case len(path) == len(name):
		return raw
	case path[len(name)] != '.' || (raw[0] != '{' && raw[0] != '['):
		return nil
	}
	rest := path[len(name)+1:]
	var digits [20]byte
	for it, i := jsonscan.Open(raw, 0), int64(0); it.Next(); i++ {
		if it.Key != nil {
			name = it.Name()
		} else {
			name = strconv.AppendInt(digits[:0], i, 10)
		}
		if found := follow(name, it.Value, rest); found != nil {
			return found
		}
	}
	return nil
}

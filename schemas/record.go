// Package schemas defines what travels through Splitfold: the records that
// producers send, the Arrow batches that carry them, dead letters, and the
// definitions of metrics, experiments and rollups.
package schemas

import (
	"bytes"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/splitfold/splitfold/internal/instant"
	"github.com/splitfold/splitfold/internal/jsonscan"
)

// Kind says what a record is. The numbers are stored in batches and segments.
type Kind uint8

// The kinds of record.
const (
	Event Kind = iota
	Exposure
	Profile
)

// String returns the kind's plural, which names its topic, route and table.
func (k Kind) String() string { return [...]string{"events", "exposures", "profiles"}[k] }

// Limits on one record.
const (
	MaxRecordBytes = 256 << 10
	MaxTextBytes   = 1024 // of an id or a name
	MaxAhead       = 24 * time.Hour
	// MaxFlatName bounds the dotted name of a nested property. An object whose
	// own name is longer is kept whole, as text.
	MaxFlatName = 200
)

// Record is a valid record. Its slices share the memory of the message, and
// are empty where the field is absent.
type Record struct {
	ID, UserID, AnonymousID []byte
	// Name is the event, or the experiment of an exposure.
	Name, Variant []byte
	// Properties is the text of a JSON object, or the Edits of a profile record.
	Properties []byte
	// Import names the import that the record came from. Its ID is then
	// remembered for good.
	Import []byte
	// Time is in microseconds since the epoch.
	Time int64
}

// Unit returns the id that the record is first filed under.
func (r *Record) Unit() []byte {
	if len(r.UserID) > 0 {
		return r.UserID
	}
	return r.AnonymousID
}

// fields holds the raw JSON of the members that a record may have.
type fields struct {
	id, userID, anonymousID, event, experiment, variant, time, properties, imported []byte
	set, unset, add, remove                                                         []byte
}

// read scans the object at b[i], and returns the position past it. Members
// that no record has are ignored.
func (f *fields) read(b []byte, i int) (int, error) {
	*f = fields{}
	it := jsonscan.Open(b, i)
	for it.Next() {
		if it.Value[0] == 'n' {
			continue
		}
		switch string(it.Name()) {
		case "id":
			f.id = it.Value
		case "user_id":
			f.userID = it.Value
		case "anonymous_id":
			f.anonymousID = it.Value
		case "event":
			f.event = it.Value
		case "experiment":
			f.experiment = it.Value
		case "variant":
			f.variant = it.Value
		case "time":
			f.time = it.Value
		case "properties":
			f.properties = it.Value
		case "import":
			f.imported = it.Value
		case "set":
			f.set = it.Value
		case "unset":
			f.unset = it.Value
		case "add":
			f.add = it.Value
		case "remove":
			f.remove = it.Value
		}
	}
	return it.Pos(), it.Err
}

// checker keeps the first fault of a record.
type checker struct{ err error }

func (c *checker) fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

// text reads an id or a name. A number is the text that its digits spell.
func (c *checker) text(name string, raw []byte) []byte {
	switch {
	case raw == nil:
		return nil
	case raw[0] == '"':
		raw = jsonscan.Unquote(raw)
	case raw[0] == '-' || raw[0]-'0' <= 9:
		raw = bytes.TrimSuffix(raw, []byte(".0"))
	default:
		c.fail("%s must be a string or a number", name)
	}
	if len(raw) > MaxTextBytes {
		c.fail("%s is longer than %d bytes", name, MaxTextBytes)
	}
	return raw
}

// ParseID reads an id from JSON as a record's ids are read. Null is empty.
func ParseID(name string, raw []byte) ([]byte, error) {
	if raw[0] == 'n' {
		return nil, nil
	}
	var c checker
	id := c.text(name, raw)
	return id, c.err
}

func (c *checker) required(name string, raw []byte) []byte {
	text := c.text(name, raw)
	if len(text) == 0 {
		c.fail("%s is missing or empty", name)
	}
	return text
}

func (c *checker) object(name string, raw []byte) {
	if raw != nil && raw[0] != '{' {
		c.fail("%s must be an object", name)
	}
}

// Clock holds the two times that a record is read against, in microseconds.
type Clock struct {
	// Sent is the time of a record that has none. Kafka's is negative if it has none either.
	Sent int64
	// Now is what a record may be at most MaxAhead of.
	Now int64
}

// validate fills r from the fields of the object raw.
func (f *fields) validate(kind Kind, raw []byte, clock Clock, r *Record, changes *changer) error {
	if len(raw) > MaxRecordBytes {
		return fmt.Errorf("the record is larger than %d KiB", MaxRecordBytes>>10)
	}
	if !utf8.Valid(raw) {
		return errors.New("the record is not valid UTF-8")
	}
	var c checker
	*r = Record{
		ID:          c.text("id", f.id),
		UserID:      c.text("user_id", f.userID),
		AnonymousID: c.text("anonymous_id", f.anonymousID),
		Import:      c.text("import", f.imported),
		Properties:  c.properties(f.properties),
		Time:        clock.Sent,
	}
	if len(r.UserID) == 0 && len(r.AnonymousID) == 0 {
		c.fail("a record needs a user_id or an anonymous_id")
	}
	switch kind {
	case Event:
		r.Name = c.required("event", f.event)
	case Exposure:
		r.Name, r.Variant = c.required("experiment", f.experiment), c.required("variant", f.variant)
	case Profile:
		if c.err == nil {
			r.Properties, c.err = changes.read(f)
		}
	}
	if f.time != nil {
		text := f.time
		if text[0] == '"' {
			text = jsonscan.Unquote(text)
		}
		var err error
		if r.Time, err = instant.Parse(text); err != nil {
			c.fail("%w", err)
		}
	} else if clock.Sent < 0 {
		c.fail("time is missing, and so is the Kafka record's timestamp")
	}
	if r.Time > clock.Now+MaxAhead.Microseconds() {
		c.fail("time %s is more than a day ahead", time.UnixMicro(r.Time).UTC().Format(time.RFC3339))
	}
	return c.err
}

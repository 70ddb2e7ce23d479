package tracking

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"regexp"

	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/schemas"
)

// TraitPrefix starts the name of every profile attribute that identify sets.
const TraitPrefix = "traits."

// Arrival is what the server knows of a request.
type Arrival struct {
	// Time is in microseconds since the epoch.
	Time int64
	// FromApp is for a key that ships in apps, whose clocks may be wrong.
	FromApp bool
	// Experiments are those that are defined, by name.
	Experiments map[string]*schemas.Experiment
}

// Record is what a message becomes. It has not been validated.
type Record struct {
	Kind schemas.Kind
	// Text is JSON, and valid until the next record.
	Text []byte
	// Alias is set for a link from an earlier id to a user. It is spelled as an
	// event with both ids, so that those and its time are checked as any record's.
	Alias bool
	// Err is why the message cannot be taken. Text is then as near as it came.
	Err error
}

// Records yields the record of each message, with the message's index.
func (b *Body) Records(arrival Arrival) iter.Seq2[int, Record] {
	return func(yield func(int, Record) bool) {
		t := translator{Arrival: arrival, body: b, out: b.out}
		defer func() { b.out = t.out }()
		for i := range b.messages {
			if !yield(i, t.translate(&b.messages[i])) {
				return
			}
		}
	}
}

// writeKeys finds the keys in a broken message. Its text goes to the dead letters,
// which are no place for them.
var writeKeys = regexp.MustCompile(`("writeKey"\s*:\s*)"[^"]*"`)

type translator struct {
	Arrival
	body *Body
	out  []byte
}

func (t *translator) translate(m *message) Record {
	if m.err != nil {
		if bytes.Contains(m.raw, []byte(`"previousId"`)) {
			return Record{Alias: true, Err: m.err}
		}
		return Record{Text: writeKeys.ReplaceAll(m.raw, []byte("${1}null")), Err: m.err}
	}
	t.out = append(t.out[:0], '{')
	t.put(`"id":`, m.messageID)
	t.put(`"user_id":`, m.userID)
	t.putTime(m)
	r := t.putContent(m)
	t.out = append(t.out, '}')
	r.Text = t.out
	return r
}

func (t *translator) putContent(m *message) Record {
	kind := text(m.kind)
	if t.body.kind != Batch {
		kind = []byte(t.body.kind)
	}
	if string(kind) == Alias {
		t.put(`"anonymous_id":`, m.previousID)
		t.put(`"event":`, []byte(`"alias"`))
		if len(text(m.previousID)) == 0 || len(text(m.userID)) == 0 {
			return Record{Alias: true, Err: errors.New("an alias needs a previousId and a userId")}
		}
		return Record{Alias: true}
	}
	t.put(`"anonymous_id":`, m.anonymousID)
	switch string(kind) {
	case Track:
		if bytes.EqualFold(text(m.event), []byte("Experiment Viewed")) {
			return Record{Kind: schemas.Exposure, Err: t.putExposure(m)}
		}
		t.put(`"event":`, m.event)
		t.putProperties(m, m.properties)
	case Page, Screen:
		t.put(`"event":`, jsonscan.AppendQuote(nil, string(kind)))
		t.putProperties(m, m.properties, extra{"name", m.name}, extra{"category", m.category})
	case Group:
		t.put(`"event":`, []byte(`"group"`))
		t.putProperties(m, m.traits, extra{"group_id", m.groupID})
	case Identify:
		return Record{Kind: schemas.Profile, Err: t.putTraits(m.traits)}
	default:
		t.put(`"event":`, m.event)
		t.putProperties(m, m.properties)
		return Record{Err: fmt.Errorf("type %.64q is not track, identify, page, screen, group or alias", kind)}
	}
	return Record{}
}

// comma prepares for the next member.
func (t *translator) comma() {
	if t.out[len(t.out)-1] != '{' {
		t.out = append(t.out, ',')
	}
}

// put adds a member, if it has a value.
func (t *translator) put(label string, value []byte) {
	if value != nil {
		t.comma()
		t.out = append(append(t.out, label...), value...)
	}
}

// extra is a member of a message that becomes a property.
type extra struct {
	name  string
	value []byte
}

func isObject(raw []byte) bool { return len(raw) > 0 && raw[0] == '{' }

// unclosed returns an object without its closing brace, to add members to.
func unclosed(object []byte) []byte {
	if object == nil {
		return []byte("{")
	}
	return bytes.TrimRight(object[:len(object)-1], " \t\r\n")
}

// member returns the value of an object's first member of a name.
func member(object []byte, name string) []byte {
	if !isObject(object) || !bytes.Contains(object, []byte(name)) {
		return nil
	}
	for it := jsonscan.Open(object, 0); it.Next(); {
		if string(it.Name()) == name {
			return it.Value
		}
	}
	return nil
}

// putProperties adds the extras and the context to an object's own members,
// which win over them.
func (t *translator) putProperties(m *message, own []byte, extras ...extra) {
	if string(own) == "[]" { // PHP cannot tell an empty map from an empty list.
		own = nil
	}
	if own != nil && !isObject(own) {
		t.put(`"properties":`, own) // Validation says what is wrong with it.
		return
	}
	t.put(`"properties":`, unclosed(own))
	for _, e := range extras {
		if e.value != nil && member(own, e.name) == nil {
			t.out = append(jsonscan.AppendName(t.out, e.name), e.value...)
		}
	}
	if member(own, "context") == nil {
		t.putContext(m.context, t.body.envelope.context)
	}
	t.out = append(t.out, '}')
}

// putContext merges the batch's context into a message's own.
func (t *translator) putContext(own, shared []byte) {
	switch {
	case !isObject(shared):
		t.put(`"context":`, own)
	case !isObject(own):
		t.put(`"context":`, shared)
	default:
		t.put(`"context":`, unclosed(own))
		has := make(map[string]bool, 8)
		for it := jsonscan.Open(own, 0); it.Next(); {
			has[string(it.Key)] = true
		}
		for it := jsonscan.Open(shared, 0); it.Next(); {
			if !has[string(it.Key)] {
				t.comma()
				t.out = append(append(append(t.out, it.Key...), ':'), it.Value...)
			}
		}
		t.out = append(t.out, '}')
	}
}

func (t *translator) putTraits(traits []byte) error {
	if traits == nil || string(traits) == "[]" {
		return nil
	}
	if !isObject(traits) {
		t.put(`"traits":`, traits)
		return errors.New("traits must be an object")
	}
	t.put(`"set":`, []byte("{"))
	for it := jsonscan.Open(traits, 0); it.Next(); {
		t.put(`"`+TraitPrefix, it.Key[1:])
		t.out = append(append(t.out, ':'), it.Value...)
	}
	t.out = append(t.out, '}')
	return nil
}

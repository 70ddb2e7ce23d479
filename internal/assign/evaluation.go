package assign

import (
	"strings"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/geo"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// Subject is who asks.
type Subject struct {
	// IDs holds the user_id and the anonymous_id. One may be empty.
	IDs [schemas.UnitKinds]string
	// Attributes is a valid JSON object, or empty.
	Attributes []byte
	// Claimed says that the attributes come from an app, and so yield to stored ones.
	Claimed bool
	// Choose gives the caller's variants for external experiments.
	Choose map[string]string
}

// Unit returns the subject as a unit of one kind.
func (s *Subject) Unit(kind schemas.UnitKind) sticky.Unit {
	id := s.IDs[kind]
	return sticky.Unit{Kind: kind, ID: unsafe.Slice(unsafe.StringData(id), len(id))}
}

// Evaluation is one subject against one plan, at one time. It serves one
// goroutine, and may be reset for the next subject.
type Evaluation struct {
	Plan *Plan
	// Now is in microseconds since the epoch.
	Now int64
	// Held is what the subject's units hold, by kind. The caller fills it.
	Held [schemas.UnitKinds][]sticky.Arm
	// Full reports whether a capped experiment has all its units.
	Full func(*Experiment) bool
	// Profiles is nil if nothing is stored.
	Profiles Profiles

	subject    *Subject
	hashes     [schemas.UnitKinds]uint64
	attributes []attribute
	parsed     bool
	stored     stored
	// claims remembers, by experiment, whether it would enrol the subject.
	claims []claim
}

type attribute struct {
	name  string
	value value.Value
}

// Reset starts on a subject, whose memory must not change meanwhile.
func (ev *Evaluation) Reset(plan *Plan, s *Subject, now int64) {
	ev.Plan, ev.subject, ev.Now, ev.attributes, ev.parsed, ev.claims = plan, s, now, ev.attributes[:0], false, ev.claims[:0]
	if ev.stored.asked || len(ev.stored.facts) > 0 {
		clear(ev.stored.facts)
		ev.stored = stored{facts: ev.stored.facts}
	}
	for kind, id := range s.IDs {
		if ev.Held[kind] = ev.Held[kind][:0]; id != "" {
			ev.hashes[kind] = xxh3.HashString(id)
		}
	}
}

// Hash returns the hash of the subject's id of one kind.
func (ev *Evaluation) Hash(kind schemas.UnitKind) uint64 { return ev.hashes[kind] }

// given returns one of the call's attributes.
func (ev *Evaluation) given(field string) value.Value {
	if !ev.parsed && len(ev.subject.Attributes) > 0 {
		ev.parse("", ev.subject.Attributes)
		ev.parsed = true
	}
	field = strings.TrimPrefix(field, "properties.")
	for i := range ev.attributes {
		if ev.attributes[i].name == field {
			return ev.attributes[i].value
		}
	}
	return value.Value{}
}

func idValue(id string) value.Value {
	if id == "" {
		return value.Value{}
	}
	return value.OfString(id)
}

// parse lists attributes under the names that they get as an exposure's properties.
func (ev *Evaluation) parse(prefix string, object []byte) {
	for it := jsonscan.Open(object, 0); it.Next(); {
		name := prefix + value.FromJSON(it.Key).Text
		if it.Value[0] == '{' && len(name) <= schemas.MaxFlatName {
			if point, _ := geo.Parse(it.Value); point != 0 {
				ev.attributes = append(ev.attributes, attribute{name, point.Value()})
			}
			ev.parse(name+".", it.Value)
		} else if v := value.FromJSON(it.Value); v.Kind != value.Missing {
			ev.attributes = append(ev.attributes, attribute{name, v})
		}
	}
}

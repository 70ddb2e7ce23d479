package assign

import (
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/sticky"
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
	// recalled is by the plan's fieldIndex. resets tells which of it is this subject's.
	recalled []recalled
	resets   uint64
	// claims remembers, by experiment, whether it would enrol the subject.
	claims []claim
}

// Reset starts on a subject, whose memory must not change meanwhile.
func (ev *Evaluation) Reset(plan *Plan, s *Subject, now int64) {
	ev.Plan, ev.subject, ev.Now, ev.attributes, ev.parsed, ev.claims = plan, s, now, ev.attributes[:0], false, ev.claims[:0]
	if ev.resets++; len(ev.recalled) < len(plan.fields) {
		ev.recalled = make([]recalled, len(plan.fields))
	}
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

// Arm returns what the subject holds in an experiment, or nil.
func (ev *Evaluation) Arm(e *Experiment) *sticky.Arm { return sticky.ArmIn(ev.Held[e.Kind], e.Life.ID) }

// Hash returns the hash of the subject's id of one kind.
func (ev *Evaluation) Hash(kind schemas.UnitKind) uint64 { return ev.hashes[kind] }

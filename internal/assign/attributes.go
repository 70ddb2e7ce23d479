package assign

import (
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/internal/geo"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// own returns the fields that are not attributes.
func (ev *Evaluation) own(field string) (value.Value, bool) {
	switch {
	case field == "user_id":
		return idValue(ev.subject.IDs[schemas.UserUnit]), true
	case field == "anonymous_id":
		return idValue(ev.subject.IDs[schemas.AnonymousUnit]), true
	case strings.HasPrefix(field, filter.Reserved):
		return value.OfNumber(float64(ev.Now)), true
	}
	return value.Value{}, false
}

// Get implements filter.Row. The call's attributes override the stored ones, unless
// they are only Claimed.
func (ev *Evaluation) Get(field string) value.Value {
	v, ok := ev.own(field)
	if ok {
		return v
	}
	if v = ev.given(field); v.Kind != value.Missing && !ev.subject.Claimed {
		return v
	}
	if kept := ev.storedValue(field); kept.Kind != value.Missing {
		return kept
	}
	return v
}

// AppendDesign appends, as members of a JSON object, the experiment's strata and
// cluster that the store gave and the call did not. Its results need them.
func (ev *Evaluation) AppendDesign(object []byte, e *Experiment) []byte {
	for _, field := range append(slices.Clip(e.Strata), e.Cluster) {
		if _, isOwn := ev.own(field); field == "" || isOwn {
			continue
		}
		if v := ev.Get(field); v != ev.given(field) {
			object = v.AppendJSON(jsonscan.AppendName(object, strings.TrimPrefix(field, "properties.")))
		}
	}
	return object
}

// attribute is one that came with the call.
type attribute struct {
	name  string
	value value.Value
}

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
	it := jsonscan.Open(object, 0)
	for it.Next() {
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

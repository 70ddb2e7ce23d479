package tracking

import (
	"errors"
	"slices"

	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/schemas"
)

// label is the two ways in which Experiment Viewed can name something.
type label struct{ id, name []byte }

// pick returns the id, unless there is none or only the name is defined.
func (l label) pick(defined func(string) bool) []byte {
	if l.id == nil || (l.name != nil && !defined(string(text(l.id))) && defined(string(text(l.name)))) {
		return l.name
	}
	return l.id
}

func (t *translator) putExposure(m *message) error {
	experiment, variant := labels(m.properties)
	experimentName := experiment.pick(func(name string) bool { return t.Experiments[name] != nil })
	definition := t.Experiments[string(text(experimentName))]
	variantName := variant.pick(func(name string) bool {
		return definition != nil && slices.ContainsFunc(definition.Variants, func(v schemas.Variant) bool { return v.Name == name })
	})
	t.put(`"experiment":`, experimentName)
	t.put(`"variant":`, variantName)
	t.putProperties(m, m.properties)
	switch {
	case experimentName == nil:
		return errors.New("the event Experiment Viewed needs the property experiment_id or experiment_name")
	case variantName == nil:
		return errors.New("the event Experiment Viewed needs the property variation_id or variation_name")
	}
	return nil
}

// labels reads the properties as Segment's specification spells them, and in
// camel case.
func labels(properties []byte) (experiment, variant label) {
	if !isObject(properties) {
		return experiment, variant
	}
	for it := jsonscan.Open(properties, 0); it.Next(); {
		if it.Value[0] == 'n' || string(it.Value) == `""` {
			continue
		}
		switch string(it.Name()) {
		case "experiment_id", "experimentId":
			experiment.id = it.Value
		case "experiment_name", "experimentName":
			experiment.name = it.Value
		case "variation_id", "variationId":
			variant.id = it.Value
		case "variation_name", "variationName":
			variant.name = it.Value
		}
	}
	return experiment, variant
}

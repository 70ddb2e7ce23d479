package serving

import (
	"encoding/json"

	"github.com/splitfold/splitfold/internal/assign"
)

// Explanation says why a unit gets what it gets.
type Explanation struct {
	Experiments []ExperimentExplanation `json:"experiments"`
	Flags       []FlagExplanation       `json:"flags"`
}

// ExperimentExplanation is one experiment of an Explanation.
type ExperimentExplanation struct {
	Name string `json:"name"`
	// Variant is the one that is served.
	Variant string `json:"variant,omitempty"`
	// Stored is the variant that the unit holds, if that is not being served.
	Stored string `json:"stored,omitempty"`
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

// FlagExplanation is one flag of an Explanation.
type FlagExplanation struct {
	Name       string          `json:"name"`
	Value      json.RawMessage `json:"value"`
	Source     assign.Source   `json:"source"`
	Experiment string          `json:"experiment,omitempty"`
}

// Explain describes the outcomes of Consider.
func (c *Call) Explain() *Explanation {
	x := &Explanation{Experiments: []ExperimentExplanation{}, Flags: []FlagExplanation{}}
	for i := range c.Outcomes {
		o := &c.Outcomes[i]
		e := ExperimentExplanation{Name: o.Name, Reason: o.Reason.String(), Detail: o.Explain()}
		if o.Served() {
			e.Variant = o.VariantName()
		}
		if arm := c.Arm(o.Experiment); arm != nil && o.Reason != assign.Assigned && int(arm.Variant) < len(o.Life.Variants) {
			e.Stored = o.Life.Variants[arm.Variant]
		}
		x.Experiments = append(x.Experiments, e)
	}
	for _, f := range c.Plan.Flags {
		setting := c.Resolve(f)
		e := FlagExplanation{Name: f.Name, Value: setting.Value, Source: setting.Source}
		if setting.Experiment != nil {
			e.Experiment = setting.Experiment.Name
		}
		x.Flags = append(x.Flags, e)
	}
	return x
}

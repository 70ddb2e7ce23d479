package catalog

import (
	"slices"

	"github.com/splitfold/splitfold/internal/filter"
	"github.com/splitfold/splitfold/schemas"
)

// Use is a definition that depends on another.
type Use struct {
	Kind Kind
	Name string
}

// Uses returns who depends on each metric, audience or flag, by its name.
func (c *Catalog) Uses(kind Kind) map[string][]Use {
	uses := map[string][]Use{}
	add := func(of Kind, user Use, names ...string) {
		for _, name := range names {
			if of == kind && name != "" && !slices.Contains(uses[name], user) {
				uses[name] = append(uses[name], user)
			}
		}
	}
	cohort := func(user Use, text string) {
		if kind == Audience && text != "" {
			add(Audience, user, filter.Audiences(text)...)
		}
	}
	for _, e := range sorted(c.Experiments, "") {
		user := Use{Experiment, e.Name}
		add(Metric, user, e.Metrics.All()...)
		add(Flag, user, c.flagsSetBy(&e)...)
		cohort(user, e.Cohort)
	}
	for _, m := range sorted(c.Metrics, "") {
		add(Metric, Use{Metric, m.Name}, m.Numerator, m.Denominator)
	}
	for _, f := range sorted(c.Flags, "") {
		for _, rule := range f.Rules {
			cohort(Use{Flag, f.Name}, rule.Cohort)
		}
	}
	for _, a := range sorted(c.Audiences, "") {
		cohort(Use{Audience, a.Name}, a.Where)
	}
	return uses
}

func (c *Catalog) flagsSetBy(e *schemas.Experiment) (names []string) {
	for _, variant := range e.Variants {
		for name := range variant.Config {
			if c.Flags[name] != nil {
				names = append(names, name)
			}
		}
	}
	return names
}

package console

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/console/form"
	"github.com/splitfold/splitfold/internal/overview"
	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/schemas"
)

const (
	maxSuggestions = 50
	// aidTimeout bounds each figure beside a form. The form works without them.
	aidTimeout = 5 * time.Second
	// maxAided bounds the cohorts of a form that are counted, and the rules of each that get suggestions.
	maxAided = 12
)

// aids is what helps to fill a form in.
type aids struct {
	// Hasty leaves out all that takes a query. The script asks for that next.
	Hasty bool

	Metrics, Layers, Events, Properties []string
	// Suggestions holds what might go in an input, and Sizes each cohort's reach, by path.
	Suggestions map[string][]string
	Sizes       map[string]*size
	// Started counts the variants that units may hold. What would corrupt the experiment is then locked.
	Started   int
	Plan      *readout.Plan
	PlanFault string
}

type size struct {
	pipeline.Size
	Noun, Fault string
}

func (c *Console) aid(ctx context.Context, v *visit, e *editor) {
	e.Suggestions, e.Sizes = map[string][]string{}, map[string]*size{}
	if e.AsText {
		return
	}
	current := c.catalog()
	e.Metrics = slices.Sorted(maps.Keys(current.Metrics))
	switch e.Kind {
	case catalog.Metric:
		if !e.Hasty {
			e.Events, e.Properties = c.eventNames(ctx, v), c.properties(ctx, v, schemas.Event)
		}
		e.Metrics = slices.DeleteFunc(e.Metrics, func(name string) bool { return !current.Metrics[name].Divisible() })
	case catalog.Audience:
		c.aidCohort(ctx, v, e, "where")
	case catalog.Flag:
		for _, rule := range first(e.Values.Rows("rules"), maxAided) {
			c.aidCohort(ctx, v, e, rule+".cohort")
		}
	default:
		c.aidCohort(ctx, v, e, "cohort")
		e.aidExperiment(current)
	}
}

func first[T any](list []T, n int) []T { return list[:min(n, len(list))] }

func (e *editor) aidExperiment(current *catalog.Catalog) {
	layers := map[string]bool{}
	for _, other := range current.Experiments {
		layers[other.Layer] = true
	}
	delete(layers, "")
	e.Layers = slices.Sorted(maps.Keys(layers))
	if was := current.Experiments[e.Name]; was != nil && was.Started(time.Now().UnixMicro()) {
		e.Started = len(was.Variants)
	}
}

// plan works out the days needed. It is asked for apart from the other aids, since it may take long.
func (c *Console) plan(ctx context.Context, e *editor) {
	_, badCohort := e.Values.Cohort("cohort")
	lift, _ := strconv.ParseFloat(e.Values.Get("_lift"), 64) // Anything else is none.
	switch {
	case len(e.document.Experiments) == 0 || len(e.document.Experiments[0].Metrics.Primary) == 0:
		e.PlanFault = "Choose a primary metric to see how long it will take."
	case !(lift > 0):
		e.PlanFault = "Give the smallest lift that would matter, as a percentage."
	case badCohort != nil:
		e.PlanFault = "This needs a cohort that can be counted."
	default:
		draft := e.document.Experiments[0]
		draft.Name = cmp.Or(draft.Name, "unnamed")
		ctx, cancel := context.WithTimeout(ctx, aidTimeout)
		defer cancel()
		var err error
		if e.Plan, err = c.Pipeline.PlanDraft(ctx, &draft, lift/100); err != nil {
			e.PlanFault = sentence(err.Error())
		}
	}
}

func (c *Console) aidCohort(ctx context.Context, v *visit, e *editor, path string) {
	if e.Hasty {
		return
	}
	s, unit := &size{Noun: "users"}, schemas.UserUnit
	if e.Sizes[path] = s; e.Values.Get("unit") == "anonymous_id" {
		s.Noun, unit = "anonymous ids", schemas.AnonymousUnit
	}
	cohort, err := e.Values.Cohort(path)
	if err == nil {
		counting, cancel := context.WithTimeout(ctx, aidTimeout)
		s.Size, err = c.Pipeline.Size(counting, cohort, unit)
		cancel()
	}
	if err != nil {
		s.Fault = sentence(strings.TrimPrefix(strings.TrimPrefix(err.Error(), path+": "), "invalid query: where: "))
	}
	for _, row := range first(e.Values.Rows(path), maxAided) {
		switch rule := e.Values.Rule(row); rule.Subject {
		case form.Attribute:
			attributes := c.attributes(ctx, v)
			if e.Suggestions[row+".of"] = matching(attributes, rule.Of); slices.Contains(attributes, rule.Of) {
				e.Suggestions[row+".value"] = c.attributeValues(ctx, v, rule.Of)
			}
		case form.Audience:
			e.Suggestions[row+".of"] = matching(c.hint(ctx, v, "audiences", c.Pipeline.AudienceNames), rule.Of)
		case form.Event:
			e.Suggestions[row+".of"] = matching(c.eventNames(ctx, v), rule.Of)
		}
	}
}

func matching(names []string, typed string) (found []string) {
	for _, name := range names {
		if len(found) < maxSuggestions && overview.Matches(typed, name) {
			found = append(found, name)
		}
	}
	return found
}

// hintLife is how long suggestions are kept. They are asked for at every pause in typing.
const hintLife = 10 * time.Second

// hint returns suggestions that all visitors share, or none if they take long to find.
// The search then goes on, for the next call.
func (c *Console) hint(ctx context.Context, v *visit, name string, find func(context.Context) ([]string, error)) []string {
	if known, ok := c.hints.GetIfPresent(name); ok {
		return known
	}
	found := c.finding.DoChan(name, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pageTimeout)
		defer cancel()
		hints, err := find(ctx)
		if len(hints) > 0 {
			c.hints.Set(name, hints)
		}
		return hints, err
	})
	waiting, cancel := v.patience(ctx)
	defer cancel()
	select {
	case result := <-found:
		return result.Val.([]string)
	case <-waiting.Done():
		return nil
	}
}

func (c *Console) eventNames(ctx context.Context, v *visit) []string {
	ask := c.ask(v)
	return c.hint(ctx, v, "events", func(ctx context.Context) ([]string, error) { return ask.EventNames(ctx, 500) })
}

// properties lists those of events that are numbers, or those of exposures that make groups.
func (c *Console) properties(ctx context.Context, v *visit, kind schemas.Kind) []string {
	ask := c.ask(v)
	return c.hint(ctx, v, "properties of "+kind.String(), func(ctx context.Context) (names []string, _ error) {
		schema, err := ask.Describe(ctx, kind.String())
		for _, column := range schema.Columns {
			if (kind == schemas.Event && column.Numeric()) || (kind == schemas.Exposure && column.Groups()) {
				names = append(names, column.Name)
			}
		}
		return first(names, maxSuggestions), err
	})
}

func (c *Console) attributes(ctx context.Context, v *visit) []string {
	return c.hint(ctx, v, "attributes", func(ctx context.Context) ([]string, error) {
		result, err := c.Pipeline.Reach(ctx, reach.Query{Where: "false", Attributes: true})
		return cmp.Or(result, new(reach.Result)).Attributes, err
	})
}

func (c *Console) attributeValues(ctx context.Context, v *visit, attribute string) []string {
	return c.hint(ctx, v, "values of "+attribute, func(ctx context.Context) (values []string, _ error) {
		result, err := c.Pipeline.Reach(ctx, reach.Query{By: attribute})
		for _, group := range first(cmp.Or(result, new(reach.Result)).Groups, maxSuggestions) {
			var text string
			if json.Unmarshal(group.Value, &text) == nil && text != "" {
				values = append(values, form.Typed(text))
			}
		}
		return values, err
	})
}

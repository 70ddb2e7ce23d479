package console

import (
	"slices"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/console/form"
	"github.com/splitfold/splitfold/schemas"
)

// kind is a kind of definition that has a form.
type kind struct {
	catalog.Kind
	// Title names its section.
	Title string
	form  form.Object
	// blank is the JSON that a new one starts from.
	blank string
}

// Section is the kind's list in a document, and its part of the console.
func (k *kind) Section() string { return string(k.Kind) + "s" }

func field(name string, codec form.Codec) form.Field { return form.Field{Name: name, Codec: codec} }

// fieldFor is a field that applies only while an input has one of some values.
func fieldFor(name string, codec form.Codec, input string, values ...string) form.Field {
	return form.Field{Name: name, Codec: codec, When: func(v form.Values) bool { return slices.Contains(values, v.Get(input)) }}
}

var (
	named    = form.Object{field("name", form.Text), field("description", form.Text)}
	stepForm = form.Object{field("event", form.Text), field("where", form.Line)}
	names    = form.Each{Of: form.Text}

	experimentKind = &kind{
		Kind: catalog.Experiment, Title: "Experiments",
		blank: `{"status":"draft","variants":[{"name":"control"},{"name":"treatment"}],"metrics":{"primary":[""]}}`,
		form: slices.Concat(named, form.Object{
			field("variants", form.Each{Of: form.Object{field("name", form.Text), field("weight", form.Number), field("config", form.Config)}}),
			field("unit", form.Text), field("paths", form.Words), field("cohort", form.Cohort{}),
			field("method", form.Text), field("traffic", form.Number), field("max_units", form.Whole),
			fieldFor("bandit", form.Object{field("burn_in", form.Whole), field("floor", form.Number), field("every", form.Text)}, "method", schemas.Bandit),
			field("layer", form.Text), field("exclusive", form.Check),
			field("metrics", form.Object{field("primary", names), field("secondary", names), field("guardrail", names)}),
			{Name: "on_harm", Codec: form.Text, When: func(v form.Values) bool { return len(v.Rows("metrics.guardrail")) > 0 }},
			field("start", form.Instant), field("end", form.Instant),
			field("ramp", form.Each{Of: form.Object{field("at", form.Instant), field("traffic", form.Number)}}),
			field("strata", form.Words), field("cluster", form.Text), field("include", form.Words), field("exclude", form.Words),
		}),
	}
	metricKind = &kind{
		Kind: catalog.Metric, Title: "Metrics", blank: `{"kind":"conversion"}`,
		form: slices.Concat(named, form.Object{
			field("kind", form.Text), field("where", form.Line), field("direction", form.Text), field("delay", form.Text), field("window", form.Text),
			fieldFor("event", form.Text, "kind", schemas.Conversion, schemas.Count, schemas.Sum, schemas.Retention, schemas.Quantile),
			fieldFor("value", form.Text, "kind", schemas.Sum, schemas.Quantile), fieldFor("quantile", form.Number, "kind", schemas.Quantile),
			fieldFor("numerator", form.Text, "kind", schemas.Ratio), fieldFor("denominator", form.Text, "kind", schemas.Ratio),
			fieldFor("steps", form.Each{Of: stepForm}, "kind", schemas.Funnel),
			fieldFor("cap", form.Object{field("value", form.Number), field("percentile", form.Number)}, "kind", schemas.Count, schemas.Sum, schemas.Ratio),
			{Name: "cuped", Codec: form.Text, When: func(v form.Values) bool { return v.Get("kind") != schemas.Quantile }},
		}),
	}
	audienceKind = &kind{
		Kind: catalog.Audience, Title: "Audiences", blank: `{}`,
		form: slices.Concat(named, form.Object{
			field("where", form.Cohort{}), field("snapshot", form.Check), field("users", form.Words), field("expires", form.Instant),
		}),
	}
	flagKind = &kind{
		Kind: catalog.Flag, Title: "Remote config", blank: `{"type":"boolean","default":false}`,
		form: slices.Concat(named, form.Object{
			field("type", form.Text), field("default", form.Setting{Type: "type"}),
			field("rules", form.Each{Of: form.Object{field("cohort", form.Cohort{}), field("rollout", form.Number), field("value", form.Setting{Type: "type"})}}),
		}),
	}
)

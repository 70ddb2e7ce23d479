package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/overview"
	"github.com/splitfold/splitfold/schemas"
)

// search returns a page of the definitions that match a visit's search.
func search[T any](v *visit, all map[string]*T, description func(*T) string) map[string]any {
	var found []*T
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if overview.Matches(v.FormValue("q"), name, description(all[name])) {
			found = append(found, all[name])
		}
	}
	rows, paging := paginate(v, found)
	return map[string]any{"Rows": rows, "Paging": paging, "Any": len(all) > 0}
}

func (c *Console) listPage(k *kind, data map[string]any) *page {
	data["Uses"] = c.catalog().Uses(k.Kind)
	return &page{Template: k.Section(), Title: k.Title, Section: k.Section(), Data: data}
}

// definitionPage adds what the page of any definition has: its YAML, who uses it, and its history.
func (c *Console) definitionPage(v *visit, k *kind, current *catalog.Catalog, of any) (*page, error) {
	name := v.PathValue("name")
	data := map[string]any{"Kind": k, "Name": name, "Of": of, "Uses": current.Uses(k.Kind)[name], "History": c.changes(v, k.Kind, name)}
	document, err := current.Definitions(k.Kind, name)
	if err == nil {
		var text []byte
		text, err = document.YAML()
		data["YAML"] = string(text)
	} else if k == audienceKind { // A streamed one has no definition.
		err = nil
	}
	return &page{Template: string(k.Kind), Title: name, Section: k.Section(), Data: data}, err
}

func (c *Console) metrics(_ context.Context, v *visit) (any, error) {
	return c.listPage(metricKind, search(v, c.catalog().Metrics, func(m *schemas.Metric) string { return m.Description + " " + m.Event })), nil
}

func (c *Console) metric(_ context.Context, v *visit) (any, error) {
	current := c.catalog()
	return c.definitionPage(v, metricKind, current, current.Metrics[v.PathValue("name")])
}

func (c *Console) flags(_ context.Context, v *visit) (any, error) {
	return c.listPage(flagKind, search(v, c.catalog().Flags, func(f *schemas.Flag) string { return f.Description })), nil
}

func (c *Console) flag(_ context.Context, v *visit) (any, error) {
	current := c.catalog()
	return c.definitionPage(v, flagKind, current, current.Flags[v.PathValue("name")])
}

func (c *Console) kill(ctx context.Context, v *visit) (any, error) {
	_, _, err := c.Pipeline.Change(ctx, v.caller.Name, catalog.Kill(v.PathValue("name"), v.PostFormValue("killed") == "true", time.Now()))
	return done(pathOf("flags", v.PathValue("name")), "saved"), err
}

// measures says in words what a metric is.
func measures(m *schemas.Metric) string {
	var steps []string
	for _, step := range m.Steps {
		steps = append(steps, step.Event)
	}
	text := cmp.Or(map[string]string{
		schemas.Conversion: "Share of units with " + m.Event,
		schemas.Count:      "Number of " + m.Event + " events per unit",
		schemas.Sum:        fmt.Sprintf("Total %s of %s per unit", m.Value, m.Event),
		schemas.Ratio:      m.Numerator + " divided by " + m.Denominator,
		schemas.Retention:  fmt.Sprintf("Share of units with %s after %s", m.Event, m.Delay),
		schemas.Quantile:   fmt.Sprintf("Percentile %s of %s in %s", brief(100*m.Quantile), m.Value, m.Event),
		schemas.Funnel:     "Share of units with " + strings.Join(steps, ", then "),
	}[m.Kind], m.Kind)
	if m.Where != "" {
		text += ", where " + m.Where
	}
	if m.Window != "" {
		text += ", within " + string(m.Window)
	}
	return text
}

package importer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/importer/rows"
	"github.com/splitfold/splitfold/schemas"
)

var controlNames = []string{"control", "ctrl", "baseline", "a"}

func refused(err error, status int) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Status == status
}

// known is the server's definitions, as far as the key may read them.
type known struct {
	schemas.Definitions
	hidden bool
}

func lookUp(ctx context.Context, server *client.Client) (*known, error) {
	k := new(known)
	err := server.Do(ctx, http.MethodGet, "/v1/definitions", nil, &k.Definitions)
	if k.hidden = refused(err, http.StatusForbidden); k.hidden {
		err = nil
	}
	return k, err
}

func (k *known) experiment(name string) *schemas.Experiment {
	if at := slices.IndexFunc(k.Experiments, func(e schemas.Experiment) bool { return e.Name == name }); at >= 0 {
		return &k.Experiments[at]
	}
	return nil
}

// checkControl refuses a --control that the experiment, or else the file, contradicts.
func (k *known) checkControl(o *Options, seen tally) error {
	switch e := k.experiment(o.Experiment); {
	case o.Control == "":
	case e != nil && e.Variants[0].Name != o.Control:
		return fmt.Errorf("--control is %q, but the control of %q is %q, and an import never changes an experiment", o.Control, e.Name, e.Variants[0].Name)
	case e == nil && !k.hidden && seen[o.Control] == nil && len(seen) > 0 && len(seen) <= schemas.MaxVariants:
		return fmt.Errorf("--control: no row has the variant %q; the variants are %s", o.Control, list(seen.names()))
	}
	return nil
}

// misspelled returns a note for each sum that just misses one of the properties.
func (k *known) misspelled(properties []string) (notes []string) {
	for _, m := range k.Metrics {
		at := slices.IndexFunc(properties, func(name string) bool { return rows.Loose(name) == rows.Loose(m.Value) })
		if m.Value != "" && at >= 0 && !slices.Contains(properties, m.Value) {
			notes = append(notes, fmt.Sprintf("the metric %q adds up %q, but the column is spelled %q; a metric needs the exact name", m.Name, m.Value, properties[at]))
		}
	}
	return notes
}

// evidentControl returns the control if the variants' names leave no doubt.
func evidentControl(variants []string) string {
	if len(variants) > 1 {
		variants = slices.DeleteFunc(slices.Clone(variants), func(name string) bool { return !slices.Contains(controlNames, strings.ToLower(name)) })
	}
	if len(variants) != 1 {
		return ""
	}
	return variants[0]
}

// settleExperiment defines the experiment if there is none and it can, and
// otherwise notes what keeps the rows out of its results.
func (r *Report) settleExperiment(ctx context.Context, server *client.Client, p *plan, o *Options, seen tally) error {
	k, err := lookUp(ctx, server) // It may have been applied while the rows were sent.
	if err != nil {
		return err
	}
	variants, control := seen.names(), o.Control
	if control == "" {
		control = evidentControl(variants)
	}
	switch e := k.experiment(o.Experiment); {
	case k.hidden:
		r.notef("this key may not read definitions, so %q was neither checked nor defined; the rows count once an admin has applied it", o.Experiment)
		return nil
	case e != nil:
		r.HasResults = true
		r.compare(e, o, variants)
		return nil
	case len(variants) > schemas.MaxVariants:
		r.notef("%q was not defined: column %q has more than %d variants", o.Experiment, o.Variant, schemas.MaxVariants)
		return nil
	case control == "":
		r.notef("%q was not defined, because it is not evident which of %s is the control; run this again with --control VARIANT, which adds no row twice, or apply a definition",
			o.Experiment, list(variants))
		return nil
	}
	e := schemas.Experiment{Name: o.Experiment, Variants: []schemas.Variant{{Name: control}}}
	for _, name := range variants {
		if name != control {
			e.Variants = append(e.Variants, schemas.Variant{Name: name})
		}
	}
	definitions := schemas.Definitions{Experiments: []schemas.Experiment{e}}
	r.addMetrics(&definitions, p.metrics(o), k)
	document, _ := json.Marshal(definitions) // Strings cannot fail.
	if _, err := server.Apply(ctx, document, o.DryRun); err != nil {
		return fmt.Errorf("defining %q: %w", o.Experiment, err)
	}
	r.Defined, r.HasResults = e.VariantNames(), true
	return nil
}

func (r *Report) compare(e *schemas.Experiment, o *Options, variants []string) {
	defined := e.VariantNames()
	if unknown := slices.DeleteFunc(variants, func(name string) bool { return slices.Contains(defined, name) }); len(unknown) > 0 {
		r.notef("%q has the variants %s, so its results exclude the rows with %s", e.Name, list(defined), list(unknown))
	}
	if e.UnitKind() != schemas.UserUnit {
		r.notef("%q is on anonymous ids, so its results exclude these rows, which have user ids", e.Name)
	}
	if now := r.Import.Time.UnixMicro(); o.Time == "" && (now < e.Start.Micros(schemas.Earliest) || now >= e.End.Micros(schemas.Latest)) {
		r.notef("without --time the rows have the time of the import, which is outside the start and end of %q", e.Name)
	}
}

package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/splitfold/splitfold/internal/api"
	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/overview"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/schemas"
)

// states is the order of the list: what needs watching comes first.
var states = []string{schemas.Running, schemas.Paused, schemas.Scheduled, schemas.Draft, schemas.Shipped, schemas.Stopped}

func (c *Console) experiments(ctx context.Context, v *visit) (any, error) {
	list, state, counts := c.Overview.Experiments(v.FormValue("q")), v.FormValue("state"), map[string]int{}
	for _, e := range list {
		counts[""]++
		counts[e.State]++
	}
	list = slices.DeleteFunc(list, func(e overview.Experiment) bool { return state != "" && e.State != state })
	slices.SortStableFunc(list, func(a, b overview.Experiment) int {
		return slices.Index(states, a.State) - slices.Index(states, b.State)
	})
	list, paging := paginate(v, list)
	ctx, cancel := v.patience(ctx)
	defer cancel()
	c.Overview.Summarise(ctx, list)
	return &page{Template: "experiments", Title: "Experiments", Section: "experiments", Live: true, Data: map[string]any{
		"Rows": list, "Paging": paging, "States": states, "State": state, "Counts": counts, "Any": len(c.catalog().Experiments) > 0,
	}}, nil
}

func (c *Console) catalog() *catalog.Catalog { return c.Pipeline.Definitions.Current() }

// experimentView is what every tab of an experiment shows. Of is that tab's own data.
type experimentView struct {
	*schemas.Experiment
	Tab, State string
	TrafficNow float64
	Actions    []string
	Version    int64
	// Standing sums the results up against the experiment's own control, if they are known yet.
	Standing *readout.Summary
	Of       any

	life *catalog.Life
}

func (c *Console) openExperiment(ctx context.Context, v *visit, tab string) (*experimentView, error) {
	current, now := c.catalog(), time.Now().UnixMicro()
	e, _, err := current.Experiment(v.PathValue("name"))
	if err != nil {
		return nil, err
	}
	view := &experimentView{
		Experiment: e, Tab: tab, State: e.State(now), TrafficNow: e.TrafficAt(now),
		Version: current.Version(catalog.Experiment, e.Name), life: current.Life(e.Name),
	}
	if v.caller.May() {
		view.Actions = catalog.Actions(e, now)
	}
	// The results tab has a fresher summary, unless it compares against another variant.
	if slices.Contains(view.Actions, catalog.Ship) && (tab != "results" || v.FormValue("control") != "") {
		ctx, cancel := v.patience(ctx)
		defer cancel()
		line := []overview.Experiment{{Name: e.Name}}
		c.Overview.Summarise(ctx, line)
		view.Standing = line[0].Summary
	}
	return view, nil
}

// Leader returns the variant that beats the control, if any is known to.
func (e *experimentView) Leader() string {
	if e.Standing == nil || e.Standing.Verdict != readout.Better {
		return ""
	}
	return e.Standing.Variant
}

func (e *experimentView) page(of any) *page {
	e.Of = of
	return &page{Template: e.Tab, Title: e.Name, Section: "experiments", Live: true, Data: e}
}

func (c *Console) setup(ctx context.Context, v *visit) (any, error) {
	e, err := c.openExperiment(ctx, v, "setup")
	if err != nil {
		return nil, err
	}
	text, err := (&schemas.Definitions{Experiments: []schemas.Experiment{*e.Experiment}}).YAML()
	return e.page(map[string]any{"YAML": string(text), "Shares": e.life.Phases[len(e.life.Phases)-1].Shares, "Origin": origin(v)}), err
}

func (c *Console) history(ctx context.Context, v *visit) (any, error) {
	e, err := c.openExperiment(ctx, v, "history")
	if err != nil {
		return nil, err
	}
	return e.page(c.changes(v, catalog.Experiment, e.Name)), nil
}

func (c *Console) steer(ctx context.Context, v *visit) (any, error) {
	name, action := v.PathValue("name"), catalog.Action{Action: v.PostFormValue("action"), Variant: v.PostFormValue("variant")}
	if v.PostForm.Has("traffic") {
		traffic, err := strconv.ParseFloat(v.PostFormValue("traffic"), 64)
		if err != nil {
			return nil, refusal(http.StatusBadRequest, "the traffic must be a percentage from 0 to 100")
		}
		action.Traffic = &traffic
	}
	// The version is the one that the visitor saw. A bandit's new weights make no new one.
	seen, _ := strconv.ParseInt(v.PostFormValue("version"), 10, 64) // Anything else is stale.
	_, _, err := c.Pipeline.Change(ctx, v.caller.Name, catalog.IfVersion(catalog.Experiment, name, cmp.Or(seen, -1), catalog.Steer(name, action, time.Now())))
	if errors.Is(err, catalog.ErrStale) {
		err = refusal(http.StatusConflict, "nothing was done, since the experiment has changed in the meantime; go back to see how it stands now")
	}
	return done(pathOf("experiments", name), action.Action), err
}

// origin is the server's URL as the visitor reaches it, for the commands that pages show.
func origin(v *visit) string {
	if api.Encrypted(v.Request) {
		return "https://" + v.Host
	}
	return "http://" + v.Host
}

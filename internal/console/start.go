package console

import (
	"context"
	"fmt"

	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/schemas"
)

// home leads an installation without experiments to the first steps.
func (c *Console) home(context.Context, *visit) (any, error) {
	if len(c.catalog().Experiments) == 0 {
		return redirect(root + "/start"), nil
	}
	return redirect(root + "/experiments"), nil
}

func (c *Console) start(ctx context.Context, v *visit) (any, error) {
	return c.firstSteps(ctx, v, ""), nil
}

// startKey puts a new client key into the commands, under the first name that is free.
func (c *Console) startKey(ctx context.Context, v *visit) (any, error) {
	name := "app"
	for n := 2; c.catalog().Keys[name] != nil; n++ {
		name = fmt.Sprint("app-", n)
	}
	key, edit := keys.Issue(name, keys.Client, 0)
	if _, _, err := c.Pipeline.Change(ctx, v.caller.Name, edit); err != nil {
		return nil, err
	}
	return c.firstSteps(ctx, v, key), nil
}

func (c *Console) firstSteps(ctx context.Context, v *visit, key string) *page {
	current := c.catalog()
	data := map[string]any{"Origin": origin(v), "Key": key, "Metrics": len(current.Metrics), "Experiments": len(current.Experiments), "Topic": c.Pipeline.Cluster.Events}
	for _, kind := range []schemas.Kind{schemas.Event, schemas.Exposure} {
		latest, err := c.ask(v).Latest(ctx, kind, "", "", 1)
		if err != nil {
			data["Error"] = err.Error()
		}
		data[kind.String()] = latest
	}
	return &page{Template: "start", Title: "Get started", Section: "start", Live: true, Data: data}
}

func (c *Console) testEvent(ctx context.Context, _ *visit) (any, error) {
	_, err := c.Pipeline.Ingest(ctx, schemas.Event, []byte(`{"anonymous_id":"console","event":"test"}`), nil)
	return done(root+"/start", "sent"), err
}

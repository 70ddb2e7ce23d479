package catalog_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
)

func TestSteering(t *testing.T) {
	b := newBook(t)
	now := b.now.UnixMicro()
	past, future := b.now.Add(-time.Hour).Format(time.RFC3339), b.now.Add(time.Hour).Format(time.RFC3339)
	_, err := b.edit(b.apply(fmt.Sprintf(`experiments: [{name: e, status: draft, start: %q, variants: [{name: a}, {name: b}], ramp: [{at: %q, traffic: 5}, {at: %[1]q, traffic: 80}]}]`, future, past)))
	b.check(err)
	steer := func(a catalog.Action) catalog.Edit { return catalog.Steer("e", a, b.now) }
	b.refuse(steer(catalog.Action{Action: catalog.Ship, Variant: "b"}), catalog.ErrConflict, "draft")
	b.refuse(steer(catalog.Action{Action: catalog.Ramp}), catalog.ErrInvalid, "traffic")
	b.refuse(steer(catalog.Action{Action: "go"}), catalog.ErrInvalid, "action")
	for _, step := range []struct {
		action catalog.Action
		want   string
	}{
		{catalog.Action{Action: catalog.Start}, "scheduled 5 2"}, {catalog.Action{Action: catalog.Start}, "running 5 2"},
		{catalog.Action{Action: catalog.Ramp, Traffic: new(40.0)}, "running 40 1"}, {catalog.Action{Action: catalog.Pause}, "paused 40 1"},
		{catalog.Action{Action: catalog.Ship, Variant: "b"}, "shipped 40 1"}, {catalog.Action{Action: catalog.Stop}, "stopped 40 1"},
	} {
		_, err := b.edit(steer(step.action))
		e := b.Current().Experiments["e"]
		if got := fmt.Sprint(e.State(now), " ", e.TrafficAt(now), " ", len(e.Ramp)); err != nil || got != step.want {
			t.Fatalf("after %s: got %s, want %s (%v)", step.action.Action, got, step.want, err)
		}
	}
	b.refuse(steer(catalog.Action{Action: catalog.Start}), catalog.ErrConflict, "stopped")
	b.refuse(steer(catalog.Action{Action: catalog.Ship, Variant: "c"}), catalog.ErrInvalid, `"c"`)
	edit := b.apply(`experiments: [{name: e, variants: [{name: a}]}]`)
	b.refuse(catalog.IfVersion(catalog.Experiment, "e", 0, edit), catalog.ErrConflict, "another experiment")
	b.refuse(catalog.IfVersion(catalog.Experiment, "e", 1, edit), catalog.ErrStale)
}

package catalog_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/schemas"
)

func TestWhatReplacesAnAudiencesList(t *testing.T) {
	journal, now := catalog.NewJournal(), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	// resets makes an edit, and checks which lists it has shards replace.
	resets := func(edit catalog.Edit, want ...string) {
		t.Helper()
		changes, err := edit(journal.Current())
		r := &catalog.Revision{Format: catalog.RevisionFormat, Number: journal.Current().Revision + 1, Time: now, Changes: slices.DeleteFunc(changes, catalog.Change.IsNone)}
		if err = errors.Join(err, journal.Add(r)); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, reset := range journal.Current().AudiencePlan().Resets {
			if reset.Revision == r.Number {
				got = append(got, reset.Name+"="+reset.Upload+reset.Where)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	apply := func(audiences ...schemas.Audience) catalog.Edit {
		return catalog.Apply(schemas.Definitions{Audiences: audiences}, now)
	}

	resets(catalog.Upload("list", "2", "2026-03-02", now), "list=2")
	resets(catalog.Upload("list", "2", "", now))
	if _, err := catalog.Upload("list", "1", "", now)(journal.Current()); !errors.Is(err, catalog.ErrConflict) {
		t.Errorf("an older upload gave %v", err)
	}
	resets(apply(schemas.Audience{Name: "list", Description: "new", Expires: "2026-03-02"}))
	resets(catalog.Expire(now))
	now = now.AddDate(0, 0, 1)
	resets(catalog.Expire(now), "list=")
	resets(catalog.Expire(now))

	resets(apply(schemas.Audience{Name: "a", Where: `audience("b")`, Snapshot: true}, schemas.Audience{Name: "b", Where: "x", Snapshot: true}), "b=x", `a=audience("b")`)
	resets(apply(schemas.Audience{Name: "b", Where: "x", Snapshot: true, Description: "new"}))
	resets(apply(schemas.Audience{Name: "b", Where: "y", Snapshot: true}), "b=y")
	resets(apply(schemas.Audience{Name: "b", Where: "y"}), "b=")
	resets(catalog.DeleteAudience("streamed", true), "streamed=")
}

func TestAChangeToAnAudienceChecksTheCohortsThatStay(t *testing.T) {
	now, journal := time.Now(), catalog.NewJournal()
	e := schemas.Experiment{Name: "e", Variants: []schemas.Variant{{Name: "a"}}}
	e.Cohort = `audience("vip")`
	changes, err := catalog.Apply(schemas.Definitions{Audiences: []schemas.Audience{{Name: "vip"}}, Experiments: []schemas.Experiment{e}}, now)(journal.Current())
	if err != nil || journal.Add(&catalog.Revision{Format: catalog.RevisionFormat, Number: 1, Changes: changes}) != nil {
		t.Fatal("defining:", err)
	}
	if _, err := catalog.Delete(catalog.Audience, "vip")(journal.Current()); err == nil || err.Error() != `audience "vip" is used by experiment "e"` {
		t.Errorf("deleting it: %v", err)
	}
}

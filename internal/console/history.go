package console

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/render"
)

// maxChanges bounds the history of one definition. A bandit adds to it all day.
const maxChanges = 10_000

// change is an entry of the history, in words.
type change struct {
	Time        time.Time
	Actor, Verb string
	Version     int64
	Lines       []string
	Differences []render.Difference
}

var verbs = map[string]string{
	catalog.Created: "created it", catalog.Updated: "changed it", catalog.Deleted: "deleted it",
	catalog.Reweighted: "moved the weights", catalog.Harmed: "found harm", catalog.Notified: "called a webhook",
	catalog.Uploaded: "uploaded a list", catalog.Expired: "emptied it, as it had expired",
}

func describe(entry catalog.Entry) change {
	return change{
		Time: entry.Time, Actor: entry.Actor, Verb: cmp.Or(step(entry.Change), verbs[entry.Action], entry.Action), Version: entry.Version,
		Lines: render.Happened(entry.Change), Differences: render.Differences(entry.Before, entry.After),
	}
}

// step names a change of an experiment's status or winner.
func step(c catalog.Change) string {
	var before, after struct{ Status, Winner string }
	if json.Unmarshal(c.Before, &before) != nil || json.Unmarshal(c.After, &after) != nil || before == after {
		return ""
	} else if after.Winner != "" {
		return "shipped " + after.Winner
	}
	return map[string]string{"running": "started it", "paused": "paused it", "stopped": "stopped it"}[after.Status]
}

// changes returns a page of a definition's history, newest first.
func (c *Console) changes(v *visit, kind catalog.Kind, name string) map[string]any {
	entries, paging := paginate(v, c.Pipeline.Definitions.History(kind, name, maxChanges, false))
	changes := make([]change, len(entries))
	for i, entry := range entries {
		changes[i] = describe(entry)
	}
	return map[string]any{"Changes": changes, "Paging": paging}
}

package console

import (
	"context"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/topics"
)

// rateSamples is how many updates a rate is taken over. Groups commit in bursts.
const rateSamples = 6

// stage is a consumer group in the topology.
type stage struct {
	topics.Group
	Title, Does, Rate string
	Reads             []string
	Health            badge
}

// lane is some stages that records pass in turn. Those of one step run side by side.
type lane struct {
	Title string
	Steps [][]stage
}

func (c *Console) pipeline(ctx context.Context, v *visit) (any, error) {
	status, err := c.Pipeline.Status(ctx)
	if err != nil {
		return nil, err
	}
	var rates *pipeline.Rates
	if s := v.stream; s != nil {
		s.statuses = append(s.statuses[max(0, len(s.statuses)-rateSamples):], status)
		rates = status.Since(s.statuses[0])
	}
	return &page{Template: "pipeline", Title: "Pipeline", Section: "pipeline", Live: true, Data: map[string]any{
		"Status": status, "Rates": rates, "Lanes": c.topology(status, rates), "Shards": status.Group(c.Pipeline.Cluster.Fold).Partitions,
	}}, nil
}

func (c *Console) topology(status *pipeline.Status, rates *pipeline.Rates) []lane {
	names := c.Pipeline.Cluster.Names
	prefix := strings.TrimSuffix(names.Events, "events")
	type place struct {
		lane, step  int
		title, does string
	}
	places := map[string]place{
		names.Intake: {0, 0, "Intake", "Validates records, and batches them by shard"}, names.Fold: {0, 1, "Fold", "Keeps the shards that answer queries"},
		names.Gather: {0, 2, "Gather", "Merges the rollups of all shards"}, names.Parquet: {0, 2, "Parquet", "Writes the warehouse's files"},
		names.Postgres:    {0, 2, "PostgreSQL", "Writes the warehouse's tables"},
		names.Assignments: {1, 0, "Assignments", "Judges each new unit's variant"}, names.Definitions: {1, 0, "Definitions", "Puts changes in order"},
	}
	for _, source := range status.Sources {
		places[source.Group] = place{0, 0, source.Name, "Reads a topic of yours"}
	}
	lanes := []lane{{"From record to result", make([][]stage, 3)}, {"Serving", make([][]stage, 1)}}
	for _, g := range status.Groups {
		at, known := places[g.Name]
		if !known {
			at = place{lane: 1, title: g.Name}
		}
		s := stage{Group: g, Title: at.title, Does: at.does, Rate: dash, Health: healthOf(g)}
		if rates != nil {
			s.Rate = perSecond(rates.Groups[g.Name])
		}
		for _, partition := range g.Partitions {
			if topic := strings.TrimPrefix(partition.Topic, prefix); !slices.Contains(s.Reads, topic) {
				s.Reads = append(s.Reads, topic)
			}
		}
		lanes[at.lane].Steps[at.step] = append(lanes[at.lane].Steps[at.step], s)
	}
	return lanes
}

func healthOf(g topics.Group) badge {
	switch {
	case len(g.Members) == 0:
		return badge{"bad", "warning", "No process"}
	case g.State != "Stable":
		return badge{"warn", "clock", "Rebalancing"}
	}
	return badge{"good", "check", "Running"}
}

func perSecond(rate float64) string {
	if rate > 0 && rate < 9.95 {
		return brief(float64(int(10*rate+0.5))/10) + "/s"
	}
	return count(rate) + "/s"
}

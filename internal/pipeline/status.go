package pipeline

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/shards"
	"github.com/splitfold/splitfold/processors/sources"
	"github.com/splitfold/splitfold/topics"
)

// Status is the state of the whole installation.
type Status struct {
	// Time is when Kafka was asked. Two answers give rates.
	Time   time.Time `json:"time"`
	Shards int       `json:"shards"`
	// Owners names the process that holds each shard, or is empty for one that nobody holds.
	Owners []string `json:"owners"`
	// Revision is that of the definitions.
	Revision int64 `json:"revision"`
	// Stored is nil while a shard cannot be read, and StoredError says why.
	Stored      *shards.Stored `json:"stored"`
	StoredError string         `json:"stored_error,omitempty"`
	// DeadLetters counts the records ever written to that topic. A crash can
	// write a letter twice, under the same key.
	DeadLetters int64 `json:"dead_letters"`
	// Problems lists what needs an operator.
	Problems  []topics.Problem `json:"problems"`
	Processes []Process        `json:"processes"`
	Groups    []topics.Group   `json:"groups"`
	Sources   []sources.Status `json:"sources,omitempty"`
}

// Process is a running server. Every role is in some group, so all are listed.
type Process struct {
	// Name is its host's name, its port, and a hash that tells it from others there.
	Name    string   `json:"name"`
	Address string   `json:"address"`
	Groups  []string `json:"groups"`
	Shards  []int    `json:"shards"`
}

// Status asks Kafka and the shards.
func (p *Pipeline) Status(ctx context.Context) (*Status, error) {
	c := p.Cluster
	status := &Status{Shards: c.Shards, Revision: p.Definitions.Current().Revision, Sources: p.Sources.Status(ctx)}
	survey, err := c.Survey(ctx, sources.Readers(status.Sources)...)
	if err != nil {
		return nil, err
	}
	status.Time, status.Groups, status.DeadLetters = time.Now().UTC(), survey.Groups, survey.Ends.Sum(c.DeadLetters)
	status.Problems = append([]topics.Problem{}, survey.Problems...)
	for _, partition := range status.Group(c.Fold).Partitions {
		status.Owners = append(status.Owners, partition.Owner)
	}
	status.listProcesses()
	if status.Stored, err = p.stored(ctx); err != nil {
		status.StoredError = err.Error()
	}
	return status, nil
}

// Survey is the part of Status that Kafka alone gives.
func (p *Pipeline) Survey(ctx context.Context) (*topics.Survey, error) {
	return p.Cluster.Survey(ctx, sources.Readers(p.Sources.Status(ctx))...)
}

// Group returns the group of a name, which is empty if there is none.
func (s *Status) Group(name string) topics.Group {
	if i := slices.IndexFunc(s.Groups, func(g topics.Group) bool { return g.Name == name }); i >= 0 {
		return s.Groups[i]
	}
	return topics.Group{}
}

func (s *Status) listProcesses() {
	byName := map[string]*Process{}
	for _, g := range s.Groups {
		for _, m := range g.Members {
			if byName[m.Process] == nil {
				byName[m.Process] = &Process{Name: m.Process, Address: m.Address, Shards: []int{}}
			}
			byName[m.Process].Groups = append(byName[m.Process].Groups, g.Name)
		}
	}
	for shard, owner := range s.Owners {
		if process := byName[owner]; process != nil {
			process.Shards = append(process.Shards, shard)
		}
	}
	s.Processes = []Process{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		s.Processes = append(s.Processes, *byName[name])
	}
}

// storedWait is short, because status is asked for when shards are away, and
// what it has learnt of the groups grows stale meanwhile.
const storedWait = 500 * time.Millisecond

func (p *Pipeline) stored(ctx context.Context) (*shards.Stored, error) {
	ctx, cancel := context.WithTimeout(ctx, storedWait)
	defer cancel()
	return p.Shards.Stored(ctx)
}

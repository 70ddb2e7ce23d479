package backup

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sinks/segments"
	"github.com/splitfold/splitfold/topics"
)

// Site is where an installation is, or is to be.
type Site struct {
	Cluster *topics.Cluster
	Bucket  bucket.Bucket
	Log     *slog.Logger
}

// AwaitStopped fails unless all other processes are gone, or turn out to be
// within the time that Kafka takes to miss one that was killed.
func (s *Site) AwaitStopped(ctx context.Context, sessionTimeout time.Duration) error {
	for start, said := time.Now(), false; ; said = true {
		others, err := s.Cluster.Others(ctx)
		switch {
		case err != nil || len(others) == 0:
			return err
		case time.Since(start) > sessionTimeout+2*time.Second:
			return stillRunning(others)
		case !said:
			s.Log.Info("waiting to see whether these processes are alive", "processes", others)
		}
		if err := topics.Pause(ctx, 25*topics.PollInterval); err != nil {
			return err
		}
	}
}

func stillRunning(others []string) error {
	return fmt.Errorf("stop every process of the installation first; these are running: %s", strings.Join(others, ", "))
}

// ErrUndrained reports state that is between two processors, and so in no table and no manifest.
var ErrUndrained = errors.New("the pipeline is not drained")

// Inspect returns the state of an installation, or ErrUndrained. read says whether a
// source's group still has a reader, and so must have committed all that it has sent.
func (s *Site) Inspect(ctx context.Context, installation string, read func(group string) bool) (*Contents, error) {
	c := s.Cluster
	still := &Contents{ID: rand.Text(), Time: time.Now().UTC(), Installation: installation, Origin: c.Origin, Topics: map[string]string{}}
	for _, topic := range ownTopics(c) {
		still.Topics[topic] = c.Layouts[topic].ID
	}
	still.Rollups = c.Layouts[c.Rollups].Partitions
	var err error
	if still.Ends, err = c.Ends(ctx, ownTopics(c)...); err != nil {
		return nil, err
	}
	// A rollup's version is a sum of offsets in batches.
	still.Highest = c.Origin + still.Ends.Sum(c.Batches) + still.Ends.Sum(c.Proposals) + 1
	if gathered, _, err := c.Progress(ctx, c.Gather); err != nil {
		return nil, err
	} else if gathered.Behind(topics.Offsets{c.Partials: still.Ends[c.Partials]}) > 0 {
		return nil, fmt.Errorf("%w: gather has windows to save", ErrUndrained)
	}
	if err := s.inspectReadings(ctx, still); err != nil {
		return nil, err
	}
	for number := range c.Shards {
		chain, err := segments.Read(ctx, s.Bucket, number)
		if err != nil {
			return nil, err
		}
		state := chain.State
		if still.Shards = append(still.Shards, Shard{state.Progress, state.Files}); number == 0 {
			still.Plan = state.Rollups.Plan
		}
		switch {
		case state.Progress.Offset != still.Ends[c.Batches][int32(number)] || len(state.Rollups.Owed) > 0 || state.Rollups.Afresh:
			return nil, fmt.Errorf("%w: shard %d has work that it has not handed off", ErrUndrained, number)
		case state.Rollups.Plan.Revision != still.Plan.Revision || state.Progress.Audiences != still.Shards[0].Progress.Audiences:
			return nil, fmt.Errorf("%w: shard %d follows other definitions than shard 0", ErrUndrained, number)
		case !still.committed(&state.Progress, func(input int32) bool { return read(c.SourceGroup(input)) }):
			return nil, fmt.Errorf("%w: shard %d has rows that others may still lack", ErrUndrained, number)
		}
	}
	return still, nil
}

// ownTopics lists those that only Splitfold writes to.
func ownTopics(c *topics.Cluster) (names []string) {
	for _, t := range c.All() {
		if t.Access != topics.Writable {
			names = append(names, t.Name)
		}
	}
	return names
}

func (s *Site) inspectReadings(ctx context.Context, contents *Contents) error {
	c := s.Cluster
	committed, _, err := c.Progress(ctx, c.Intake)
	if err != nil {
		return err
	}
	for kind, topic := range c.Inputs() {
		contents.Inputs[kind] = Reading{Topic: topic, TopicID: c.Layouts[topic].ID, Offsets: committed[topic]}
	}
	groups, err := c.Groups(ctx)
	if err != nil {
		return err
	}
	for _, group := range slices.DeleteFunc(groups, func(group string) bool { return c.InputOf(group) == 0 }) {
		committed, _, err := c.Progress(ctx, group)
		if err != nil {
			return err
		}
		_, layouts, err := c.Describe(ctx, slices.Collect(maps.Keys(committed))...)
		if err != nil {
			return err
		}
		for topic, layout := range layouts {
			contents.Sources = append(contents.Sources, Reading{Input: c.InputOf(group), Topic: topic, TopicID: layout.ID, Offsets: committed[topic]})
		}
	}
	return nil
}

// committed reports whether all of a shard's rows are from before their groups' commits.
// Every other shard then has its part of the same messages.
func (c *Contents) committed(p *shard.Progress, read func(input int32) bool) bool {
	for kind, sources := range p.Sources {
		for partition, last := range sources {
			if last.Row > 0 && last.Offset >= c.Inputs[kind].Offsets[int32(partition)] {
				return false
			}
		}
	}
	for partition, last := range p.Inputs {
		input := partition / schemas.InputPartitions
		if read(input) && !slices.ContainsFunc(c.Sources, func(r Reading) bool {
			return r.Input == input && last.Offset < r.Offsets[partition%schemas.InputPartitions]
		}) {
			return false
		}
	}
	return true
}

// Unread reports whether the public topics hold records that the state lacks.
func (s *Site) Unread(ctx context.Context, still *Contents) (bool, error) {
	ends, err := s.Cluster.Ends(ctx, s.Cluster.Inputs()...)
	read := topics.Offsets{}
	for _, r := range still.Inputs {
		read[r.Topic] = r.Offsets
	}
	return read.Behind(ends) > 0, err
}

// CheckStill fails if a server has run since an inspection.
func (s *Site) CheckStill(ctx context.Context, still *Contents) error {
	if others, err := s.Cluster.Others(ctx); err != nil {
		return err
	} else if len(others) > 0 {
		return stillRunning(others)
	}
	changed, err := s.changed(ctx, still)
	if changed {
		return errors.New("a server has run meanwhile; stop it, and run this again")
	}
	return err
}

// changed reports whether the topics or the shards have gone on since an inspection.
func (s *Site) changed(ctx context.Context, still *Contents) (bool, error) {
	ends, err := s.Cluster.Ends(ctx, ownTopics(s.Cluster)...)
	if err != nil || still.Ends.Behind(ends) > 0 {
		return err == nil, err
	}
	for number, then := range still.Shards {
		chain, err := segments.Read(ctx, s.Bucket, number)
		if err != nil {
			return false, err
		}
		// They are compared as they are stored, which cannot fail.
		was, _ := json.Marshal(then)
		is, _ := json.Marshal(Shard{chain.State.Progress, chain.State.Files})
		if !bytes.Equal(was, is) {
			return true, nil
		}
	}
	return false, nil
}

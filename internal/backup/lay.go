package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sinks/segments"
)

// Lay puts an archive's state in place of whatever the site has, and gives the site a new
// Cluster. The caller closes both. It may be called again after any failure.
func (s *Site) Lay(ctx context.Context, m *Move, a *Archive, seed uint64) error {
	renewed := ownTopics(s.Cluster)
	if m.Reshard {
		renewed = shardedTopics(s.Cluster)
	} else if err := each(ctx, passingSecrets, func(ctx context.Context, _ int, key string) error { return s.Bucket.Delete(ctx, key) }); err != nil {
		return err
	}
	s.Log.Info("making the topics", "shards", m.Shards)
	c, err := s.Cluster.Renew(ctx, m.Shards, renewed)
	if err != nil {
		return err
	}
	s.Cluster = c
	for _, topic := range plainTopics(c) {
		if err := s.layTopic(ctx, a, topic, func(r *kgo.Record) (int32, error) { return c.PartitionOf(topic, r.Key), nil }); err != nil {
			return err
		}
	}
	if err := s.layTopic(ctx, a, c.GatherTable, func(r *kgo.Record) (int32, error) { return c.PartitionOf(c.Partials, []byte(windowOf(r.Key))), nil }); err != nil {
		return err
	}
	if err := s.layAssignments(ctx, a, m.Origin); err != nil {
		return err
	}
	if err := s.layReadings(ctx, a); err != nil {
		return err
	}
	if err := s.layObjects(ctx, a); err != nil {
		return err
	}
	s.Log.Info("writing the shards", "from", len(a.Shards), "to", m.Shards)
	return s.layShards(ctx, m, a, seed)
}

func (s *Site) layTopic(ctx context.Context, a *Archive, topic string, partitionOf func(*kgo.Record) (int32, error)) error {
	return a.records(ctx, topic, func(records []*kgo.Record) (err error) {
		for _, r := range records {
			if r.Partition, err = partitionOf(r); err != nil {
				return fmt.Errorf("a record of %s: %w", topic, err)
			}
		}
		if err := s.Cluster.SendOld(ctx, records); err != nil {
			return fmt.Errorf("writing to %s: %w", topic, err)
		}
		return nil
	})
}

func (s *Site) layAssignments(ctx context.Context, a *Archive, origin int64) error {
	topic, dealer := s.Cluster.AssignmentsTable, sticky.NewDealer(s.Cluster.Shards)
	if err := s.layTopic(ctx, a, topic, func(r *kgo.Record) (int32, error) {
		partition, err := dealer.Deal(sticky.Record{Key: r.Key, Value: r.Value})
		return int32(partition), err
	}); err != nil {
		return err
	}
	var records []*kgo.Record
	for partition, last := range dealer.Close(origin) {
		for _, r := range last {
			records = append(records, &kgo.Record{Topic: topic, Partition: int32(partition), Key: r.Key, Value: r.Value})
		}
	}
	return s.Cluster.Send(ctx, records...)
}

// layReadings has each topic that is still the same one read on from where it was.
func (s *Site) layReadings(ctx context.Context, a *Archive) error {
	c := s.Cluster
	for _, r := range slices.Concat(a.Inputs[:], a.Sources) {
		group := c.SourceGroup(r.Input)
		if r.Input == 0 {
			group = c.Intake
		}
		_, layouts, err := c.Describe(ctx, r.Topic)
		if err == nil && layouts[r.Topic].ID == r.TopicID && len(r.Offsets) > 0 && (r.Input != 0 || slices.Contains(c.Inputs(), r.Topic)) {
			err = c.Commit(ctx, group, r.Topic, r.Offsets)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Site) layObjects(ctx context.Context, a *Archive) error {
	keys := slices.DeleteFunc(a.under(bucketFolder), func(key string) bool { return strings.HasPrefix(key, bucketFolder+"shards/") })
	return each(ctx, keys, func(ctx context.Context, _ int, key string) error {
		return a.read(ctx, key, func(data []byte) error {
			key = strings.TrimPrefix(key, bucketFolder)
			if err := s.Bucket.Delete(ctx, key); err != nil {
				return err
			}
			return passing{s.Bucket}.Create(ctx, key, bucket.Bytes(data))
		})
	})
}

// archived is the files of one shard of an archive.
type archived struct {
	store  bucket.Bucket
	root   string
	number int
}

func (f archived) Open(ctx context.Context, name string) (*os.File, error) {
	return f.store.Open(ctx, f.root+segments.FileKey(f.number, name))
}

func (archived) Put(context.Context, string, func(io.Writer) error) (string, error) {
	return "", errors.ErrUnsupported
}

// layShards goes on with each shard's chain, so that any old owner stays fenced. The files of a
// reshard's old shards stay until new owners claim those, which is after the move.
func (s *Site) layShards(ctx context.Context, m *Move, a *Archive, seed uint64) error {
	var chains []*segments.Chain
	for number := range max(m.Shards, len(a.Shards)) {
		if number < m.Shards || m.Reshard {
			chain, err := segments.Fence(ctx, passing{s.Bucket}, number)
			if err != nil {
				return err
			}
			chains = append(chains, chain)
		}
	}
	shards, err := a.deal(ctx, chains[:m.Shards], seed)
	if err != nil {
		return err
	}
	// A window's version is a sum of its shards' offsets, and must grow with each that adds to it. So none is 0.
	if err := s.Cluster.Send(ctx, s.Cluster.Controls(s.Cluster.Batches, schemas.Control{})...); err != nil {
		return err
	}
	for number, stored := range shards {
		state := segments.State{Progress: stored.Progress, Files: stored.Files, Rollups: rollup.Checkpoint{Plan: a.Plan, Afresh: true}}
		state.Progress.Offset, state.Progress.Horizon = 1, a.Horizon()
		for kind, topic := range s.Cluster.Inputs() {
			if s.Cluster.Layouts[topic].ID != a.Inputs[kind].TopicID {
				state.Progress.Sources[kind] = nil
			}
		}
		if err := chains[number].Replace(ctx, state); err != nil {
			return err
		}
	}
	return nil
}

// deal stores the files of the new shards.
func (a *Archive) deal(ctx context.Context, chains []*segments.Chain, seed uint64) ([]shard.Stored, error) {
	shards, root := make([]shard.Stored, len(a.Shards)), bucketFolder
	if a.root == reshardFolder {
		root = ""
	}
	for number, old := range a.Shards {
		shards[number] = shard.Stored{Storage: archived{a.store, root, number}, Files: slices.Clone(old.Files), Progress: old.Progress}
	}
	if len(chains) != len(shards) || a.root == reshardFolder {
		to := make([]shard.Storage, len(chains))
		for number, chain := range chains {
			to[number] = chain
		}
		return shard.Reshard(ctx, shards, to, seed)
	}
	for number, stored := range shards {
		if err := each(ctx, stored.Files, func(ctx context.Context, i int, file shard.File) error {
			return a.read(ctx, root+segments.FileKey(number, file.Name), func(data []byte) (err error) {
				stored.Files[i].Name, err = chains[number].Put(ctx, file.Type, bucket.Bytes(data))
				return err
			})
		}); err != nil {
			return nil, err
		}
	}
	return shards, nil
}

// removeShardsFrom empties the shards that a reshard has done away with.
func (s *Site) removeShardsFrom(ctx context.Context, first int) error {
	for number := first; ; number++ {
		if existed, err := segments.Empty(ctx, s.Bucket, number); err != nil || !existed {
			return err
		}
	}
}

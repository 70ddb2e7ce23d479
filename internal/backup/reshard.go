package backup

import (
	"context"
	"slices"

	"github.com/splitfold/splitfold/topics"
)

// shardedTopics lists those that a reshard makes again.
func shardedTopics(c *topics.Cluster) []string {
	return slices.DeleteFunc(ownTopics(c), func(topic string) bool { return slices.Contains(plainTopics(c), topic) })
}

// TakeForReshard verifies the shards, and stores in the installation's own bucket what a reshard will replace.
func (s *Site) TakeForReshard(ctx context.Context, still *Contents) (*Archive, error) {
	s.Log.Info("verifying the shards")
	if err := each(ctx, still.shardKeys(), func(ctx context.Context, _ int, key string) error {
		return lend(ctx, passing{s.Bucket}, key, func(data []byte) error { return checkIntact(key, data) })
	}); err != nil {
		return nil, err
	}
	if err := removeAll(ctx, s.Bucket, reshardFolder); err != nil {
		return nil, err
	}
	if err := s.takeSharded(ctx, still, &Archive{Contents: new(*still), store: passing{s.Bucket}, root: reshardFolder}); err != nil {
		return nil, err
	}
	return s.OpenReshard(ctx)
}

// OpenReshard returns what TakeForReshard stored.
func (s *Site) OpenReshard(ctx context.Context) (*Archive, error) {
	return open(ctx, s.Bucket, reshardFolder)
}

// Untouched reports whether a reshard has yet to delete its first topic, and so has changed nothing.
func (s *Site) Untouched(ctx context.Context, a *Archive) (bool, error) {
	names := shardedTopics(s.Cluster)
	_, now, err := s.Cluster.Describe(ctx, names...)
	return err == nil && !slices.ContainsFunc(names, func(topic string) bool { return now[topic].ID != a.Topics[topic] }), err
}

// Stale reports whether a server has run since a reshard's archive was taken. If so, the reshard is Untouched.
func (s *Site) Stale(ctx context.Context, a *Archive) (bool, error) {
	if untouched, err := s.Untouched(ctx, a); !untouched {
		return false, err
	}
	return s.changed(ctx, a.Contents)
}

// Abandon gives up a reshard that is Untouched.
func (s *Site) Abandon(ctx context.Context) error {
	if err := s.Bucket.Delete(ctx, moveKey); err != nil {
		return err
	}
	return removeAll(ctx, s.Bucket, reshardFolder)
}

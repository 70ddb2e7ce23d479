package backup

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/sinks/segments"
	"github.com/splitfold/splitfold/topics"
)

// plainTopics lists those whose records are carried over as they are.
func plainTopics(c *topics.Cluster) []string {
	return []string{c.DefinitionsTable, c.Links, c.DeadLetters, c.Replays, c.Rollups}
}

// plainFolders lists the folders of the bucket that refer to no offset of ours and no shard.
var plainFolders = []string{"inputs", "imports", "datasources"}

// passingSecrets sign what must not outlive a restore. A token may name a revision and an experiment that the backup
// lacks, and whose numbers are given out again. A session may have been signed out. A gateway starts afresh at a new secret.
var passingSecrets = []string{"token.secret", "console.secret"}

// Take fills an archive with all of an installation.
func (s *Site) Take(ctx context.Context, still *Contents, a *Archive) error {
	a.Contents = new(*still)
	if err := s.takeObjects(ctx, a); err != nil {
		return err
	}
	for _, topic := range plainTopics(s.Cluster) {
		if err := s.takeTopic(ctx, a, topic, still.Ends, func(*kgo.Record) bool { return true }); err != nil {
			return err
		}
	}
	return s.takeSharded(ctx, still, a)
}

// takeSharded finishes an archive with the tables that depend on the number of shards.
func (s *Site) takeSharded(ctx context.Context, still *Contents, a *Archive) error {
	if err := s.takeAssignments(ctx, a, still.Ends); err != nil {
		return err
	}
	// The windows that are older than some of their rows cannot be folded again.
	if horizon := a.Horizon(); horizon != 0 {
		if err := s.takeTopic(ctx, a, s.Cluster.GatherTable, still.Ends, func(r *kgo.Record) bool {
			window := windowOf(r.Key)
			start, err := chrono.ParseTime(path.Base(window), time.UTC)
			return err != nil || chrono.Micros(start) < horizon
		}); err != nil {
			return err
		}
	}
	if err := s.CheckStill(ctx, still); err != nil {
		return err
	}
	return a.finish(ctx)
}

// windowOf returns the key of the window that an entry of gather's table belongs to.
func windowOf(entry []byte) string { return string(entry[:max(0, bytes.LastIndexByte(entry, '/'))]) }

func (s *Site) takeObjects(ctx context.Context, a *Archive) error {
	keys, err := s.Bucket.List(ctx, "")
	if err != nil {
		return err
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return path.Ext(key) != ".secret" || slices.Contains(passingSecrets, key) })
	for _, folder := range plainFolders {
		names, err := s.Bucket.Walk(ctx, folder)
		if err != nil {
			return err
		}
		for _, name := range names {
			keys = append(keys, path.Join(folder, name))
		}
	}
	keys = append(keys, a.shardKeys()...)
	s.Log.Info("copying the bucket", "objects", len(keys))
	a.Objects = make([]Object, len(keys))
	return each(ctx, keys, func(ctx context.Context, i int, key string) error {
		return lend(ctx, passing{s.Bucket}, key, func(data []byte) (err error) {
			// A new checksum must not vouch for old damage.
			if err = checkIntact(key, data); err == nil {
				a.Objects[i], err = a.put(ctx, bucketFolder+key, data)
			}
			return err
		})
	})
}

// shardKeys lists the shards' files in the installation's bucket.
func (c *Contents) shardKeys() (keys []string) {
	for number, shard := range c.Shards {
		for _, file := range shard.Files {
			keys = append(keys, segments.FileKey(number, file.Name))
		}
	}
	return keys
}

// checkIntact verifies an object of the bucket, if it is of a kind that has a checksum.
func checkIntact(key string, data []byte) error {
	if strings.Contains(key, "/files/") && !wire.Intact(data) {
		return fmt.Errorf("%s in the bucket: %w: the checksum does not match", key, wire.ErrCorrupt)
	}
	return nil
}

// scan calls use with the records of a topic that come before some ends.
func (s *Site) scan(ctx context.Context, topic string, ends map[int32]int64, use func(*kgo.Record) error) error {
	starts, err := s.Cluster.Starts(ctx, topic)
	if err != nil {
		return err
	}
	return s.Cluster.Scan(ctx, starts, topics.Offsets{topic: ends}, func(r *kgo.Record) (bool, error) { return true, use(r) })
}

func (s *Site) takeTopic(ctx context.Context, a *Archive, topic string, ends topics.Offsets, wanted func(*kgo.Record) bool) error {
	s.Log.Info("copying a topic", "topic", topic)
	w := &recorder{archive: a, topic: topic}
	if err := s.scan(ctx, topic, ends[topic], func(r *kgo.Record) error {
		if !wanted(r) {
			return nil
		}
		return w.add(ctx, r.Key, r.Value, r.Timestamp)
	}); err != nil {
		return err
	}
	return w.flush(ctx)
}

// takeAssignments holds one partition of the sticky table in memory at a time.
func (s *Site) takeAssignments(ctx context.Context, a *Archive, ends topics.Offsets) error {
	topic := s.Cluster.AssignmentsTable
	s.Log.Info("copying a topic", "topic", topic)
	w := &recorder{archive: a, topic: topic}
	for partition, end := range ends[topic] {
		// An entry is kept while its record is being read, and the warehouse takes its time from that.
		at := time.Now()
		next, err := sticky.Extract(func(use func(sticky.Record) error) error {
			return s.scan(ctx, topic, map[int32]int64{partition: end}, func(r *kgo.Record) error {
				at = r.Timestamp
				return use(sticky.Record{Key: r.Key, Value: r.Value})
			})
		}, func(r sticky.Record) error { return w.add(ctx, r.Key, r.Value, at) })
		if err != nil {
			return err
		}
		a.Highest = max(a.Highest, next+1)
	}
	return w.flush(ctx)
}

package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/topics"
)

const (
	moveKey = "move.json"
	// reshardFolder is the archive of a reshard. It lacks all that can stay where it is.
	reshardFolder = "reshard/"
)

// Move is the note in the bucket of a restore or a reshard that has begun. While it is there no server
// starts, and all that was laid down so far may be thrown away and laid down again.
type Move struct {
	// Backup is the id of what is laid down. Reshard says that it is the installation's own.
	Backup  string `json:"backup"`
	Reshard bool   `json:"reshard,omitempty"`
	// Shards is the number that was first asked for. A reshard may be finished with another.
	Shards int   `json:"shards"`
	Origin int64 `json:"origin"`
	// Kafka is the id of the cluster, and Batches the name of that topic.
	Kafka   string `json:"kafka"`
	Batches string `json:"batches"`
	// Warehouses has the flags that named one, which a later run must have too.
	Warehouses []string `json:"warehouses,omitempty"`
}

// Unfinished is why nothing else can be done.
func (m *Move) Unfinished() error {
	if m.Reshard {
		return fmt.Errorf("a reshard is under way, or was cut short; to finish it, run splitfold reshard %d again, or with another number", m.Shards)
	}
	return fmt.Errorf("a restore with %d shards is under way, or was cut short; to finish it, run the same splitfold restore again", m.Shards)
}

// Pending returns the move that has begun in a bucket, or nil.
func Pending(ctx context.Context, b bucket.Bucket) (*Move, error) {
	m := new(Move)
	data, err := bucket.ReadAll(ctx, b, moveKey)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // There is seldom one.
	} else if err == nil {
		err = wire.DecodeManifest(data, format, m)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s in the bucket: %w", moveKey, err)
	}
	return m, nil
}

// Begin notes a move. Its origin is the time in microseconds, which grows faster than any offset. So it
// is also above what the installation gave out after the backup, and what another restore of it did.
func (s *Site) Begin(ctx context.Context, a *Archive, shards int, warehouses []string) (*Move, error) {
	m := &Move{
		Backup: a.ID, Reshard: a.root == reshardFolder, Shards: shards, Origin: max(time.Now().UnixMicro(), a.Highest), Batches: s.Cluster.Batches,
		Warehouses: warehouses,
	}
	var err error
	if m.Kafka, _, err = s.Cluster.Describe(ctx); err != nil {
		return nil, err
	}
	data, err := wire.EncodeManifest(format, m)
	if err != nil {
		return nil, err
	}
	return m, s.Bucket.Create(ctx, moveKey, bucket.Bytes(data))
}

// CheckResume fails unless a move was begun with these topics, which it is about to delete.
func (s *Site) CheckResume(ctx context.Context, m *Move) error {
	kafka, _, err := s.Cluster.Describe(ctx)
	if err == nil && (kafka != m.Kafka || s.Cluster.Batches != m.Batches) {
		err = fmt.Errorf("%w, with the --brokers and --prefix that it had", m.Unfinished())
	}
	return err
}

// CheckVacant fails if a restore would destroy something here, or count something twice.
// rereadSources lets a source read a topic that is not the one which the backup knew.
func (s *Site) CheckVacant(ctx context.Context, a *Archive, rereadSources bool) error {
	for _, folder := range append([]string{"shards"}, plainFolders...) {
		if keys, err := s.Bucket.Walk(ctx, folder); err != nil {
			return err
		} else if len(keys) > 0 {
			return fmt.Errorf("the bucket is not empty: it holds %s/%s", folder, keys[0])
		}
	}
	c, names := s.Cluster, ownTopics(s.Cluster)
	for _, r := range a.Sources {
		names = append(names, r.Topic)
	}
	_, layouts, err := c.Describe(ctx, slices.Compact(slices.Sorted(slices.Values(append(names, c.Inputs()...))))...)
	if err != nil || len(layouts) == 0 {
		return err
	}
	starts, err := c.Starts(ctx, slices.Collect(maps.Keys(layouts))...)
	if err != nil {
		return err
	}
	ends, err := c.Ends(ctx, slices.Collect(maps.Keys(layouts))...)
	if err != nil {
		return err
	}
	if used := slices.DeleteFunc(ownTopics(c), func(topic string) bool { return ends.Sum(topic) == 0 }); len(used) > 0 {
		return fmt.Errorf("these topics are in use: %s; choose another --prefix or Kafka, or delete them if their installation is lost", strings.Join(used, ", "))
	}
	for kind, topic := range c.Inputs() {
		if r := a.Inputs[kind]; r.TopicID == layouts[topic].ID && (topics.Offsets{topic: r.Offsets}).Behind(topics.Offsets{topic: starts[topic]}) > 0 {
			return fmt.Errorf("%s has lost records that came after the backup; choose another --prefix, or delete the topic, to go on without any of them", topic)
		}
	}
	for _, r := range slices.Concat(a.Inputs[:], a.Sources) {
		if r.TopicID == layouts[r.Topic].ID && ends.Behind(topics.Offsets{r.Topic: r.Offsets}) > 0 {
			return fmt.Errorf("%s ends before where the backup had read it, so new records would be dropped as replays; "+
				"Kafka has lost writes: delete the topic and make it again", r.Topic)
		}
	}
	for _, r := range a.Sources {
		if !rereadSources && ends.Sum(r.Topic) > 0 && layouts[r.Topic].ID != r.TopicID {
			return fmt.Errorf("%s is not the topic of that name which a source had read, so it would be read from its start; "+
				"give --reread-sources if it repeats none of the old one's messages", r.Topic)
		}
	}
	return nil
}

// End removes what a move has left of the old shards, and then its note.
func (s *Site) End(ctx context.Context, m *Move) error {
	if err := s.removeShardsFrom(ctx, m.Shards); err != nil {
		return err
	}
	if err := removeAll(ctx, s.Bucket, reshardFolder); err != nil {
		return err
	}
	return s.Bucket.Delete(ctx, moveKey)
}

package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/topics"
)

const installationKey = "installation.json"

// installation ties a bucket to the topics whose offsets it holds. Against
// other topics, those offsets would have new records skipped as replays.
type installation struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	Shards int    `json:"shards"`
	// Topics holds Kafka's id of each topic, by name.
	Topics map[string]string `json:"topics"`
}

func (i *installation) seed() uint64 { return xxh3.HashString(i.ID) }

func readInstallation(ctx context.Context, b bucket.Bucket) (*installation, error) {
	data, err := bucket.ReadAll(ctx, b, installationKey)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil //nolint:nilnil // A new bucket has none.
	}
	i := new(installation)
	if err == nil {
		err = json.Unmarshal(data, i)
	}
	if err == nil && i.Format != 1 {
		err = fmt.Errorf("format %d is unknown to this release", i.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s in the bucket: %w", installationKey, err)
	}
	return i, nil
}

// install creates the topics and the bucket's record of them, or checks that
// the two belong together.
func install(ctx context.Context, cluster *topics.Cluster, b bucket.Bucket, shards int) (*installation, error) {
	i, err := readInstallation(ctx, b)
	if err != nil {
		return nil, err
	}
	initial := shards
	if i != nil {
		initial = i.Shards
	} else if shards == 0 {
		initial = DefaultShards
	}
	if err := cluster.CreateTopics(ctx, initial); err != nil {
		return nil, err
	}
	if i == nil {
		initial = cluster.Shards
	}
	if err := cluster.Confine(ctx, initial); err != nil {
		return nil, err
	}
	if shards != 0 && shards != cluster.Shards {
		return nil, fmt.Errorf("--shards is %d, but this installation was created with %d", shards, cluster.Shards)
	}
	if i == nil {
		if i, err = createInstallation(ctx, cluster, b); err != nil {
			return nil, err
		}
	}
	if i.Shards != cluster.Shards {
		return nil, fmt.Errorf("the bucket holds %d shards, but %s has %d partitions", i.Shards, cluster.Batches, cluster.Shards)
	}
	for name, id := range i.Topics {
		if cluster.Layouts[name].ID != id {
			return nil, fmt.Errorf("the bucket belongs to another topic %s: Kafka's data was replaced, or --brokers or --prefix changed; "+
				"restore the two together, or start with an empty bucket", name)
		}
	}
	return i, nil
}

func createInstallation(ctx context.Context, cluster *topics.Cluster, b bucket.Bucket) (*installation, error) {
	i := &installation{Format: 1, ID: rand.Text(), Shards: cluster.Shards, Topics: map[string]string{}}
	for _, name := range []string{cluster.Events, cluster.Exposures, cluster.Profiles, cluster.Batches, cluster.Facts, cluster.AssignmentsTable} {
		i.Topics[name] = cluster.Layouts[name].ID
	}
	if err := cluster.Anchor(ctx); err != nil {
		return nil, err
	}
	data, _ := json.Marshal(i) // It holds nothing that JSON cannot.
	if err := b.Create(ctx, installationKey, bucket.Bytes(data)); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("writing to the bucket: %w", err)
	}
	return readInstallation(ctx, b)
}

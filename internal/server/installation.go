package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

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
	// Origin is topics.Cluster's, and Backup the id of what was then laid down.
	Origin int64  `json:"origin,omitempty"`
	Backup string `json:"backup,omitempty"`
	// Rollups is the number of that topic's partitions, if a reshard has set it apart from Shards.
	Rollups int `json:"rollups,omitempty"`
}

// name marks what holds the installation's offsets, which a restore or a reshard makes void.
func (i *installation) name() string {
	if i.Origin == 0 {
		return i.ID
	}
	return fmt.Sprint(i.ID, "@", i.Origin)
}

// cache returns the local folder for such things, and removes any from before a reshard.
func (i *installation) cache(root string) string {
	own := filepath.Join(root, i.name())
	entries, _ := os.ReadDir(root) // What stays is only litter.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), i.ID) && entry.Name() != i.name() {
			_ = os.RemoveAll(filepath.Join(root, entry.Name()))
		}
	}
	return own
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
	if err := refuseMoving(ctx, b); err != nil {
		return nil, err
	}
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
	rollups := 0
	if i == nil {
		initial = cluster.Shards
	} else {
		rollups = i.Rollups
	}
	if err := cluster.Confine(ctx, initial, cmp.Or(rollups, initial)); err != nil {
		return nil, err
	}
	if shards != 0 && shards != cluster.Shards {
		return nil, fmt.Errorf("--shards is %d, but this installation was created with %d; splitfold reshard changes that", shards, cluster.Shards)
	}
	if i == nil {
		if i, err = createInstallation(ctx, cluster, b, &installation{ID: rand.Text()}); err != nil {
			return nil, err
		}
	}
	if i.Shards != cluster.Shards {
		return nil, fmt.Errorf("the bucket holds %d shards, but %s has %d partitions", i.Shards, cluster.Batches, cluster.Shards)
	}
	for name, id := range i.Topics {
		if cluster.Layouts[name].ID != id {
			return nil, fmt.Errorf("the bucket belongs to another topic %s: Kafka's data was replaced, or --brokers or --prefix changed; "+
				"restore the two together from a backup, or start with an empty bucket", name)
		}
	}
	cluster.Origin = i.Origin
	return i, nil
}

func createInstallation(ctx context.Context, cluster *topics.Cluster, b bucket.Bucket, i *installation) (*installation, error) {
	i.Format, i.Shards, i.Topics = 1, cluster.Shards, map[string]string{}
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

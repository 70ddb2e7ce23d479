// Package datasource keeps the imported datasources. They have no units, so they
// are in no shard. Each is some segments in the bucket and a chain of numbered
// manifests, of which the newest says what it is. Any process may publish the next
// one, with a create-if-absent write.
package datasource

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/wire"
)

const manifestFormat = 1

// manifest is one version of a datasource. With no segments, there is no datasource.
type manifest struct {
	Number   int64        `json:"number"`
	Schema   druid.Schema `json:"schema"`
	Segments []entry      `json:"segments"`
	Imports  []Import     `json:"imports"`
	// Horizon, unless it is 0, is the microsecond before which rows have been dropped.
	Horizon int64 `json:"horizon,omitempty"`
}

type entry struct {
	Name string `json:"name"`
	// Replaced is the time in which the segment's rows no longer count.
	Replaced []chrono.Interval `json:"replaced,omitempty"`
}

// Import is one whose rows have not all been replaced.
type Import struct {
	// Fingerprint stands for the file's bytes, and for how they were read.
	Fingerprint string    `json:"fingerprint"`
	File        string    `json:"file"`
	Time        time.Time `json:"time"`
	// Covers is the chunks of time in which it still has rows.
	Covers []chrono.Interval `json:"covers"`
}

// namesFolder has an empty object for each name that has been used.
const namesFolder = "datasources/names"

// folder is where a datasource's objects are. Its name is in hexadecimal, since
// file systems differ on letter case and on what a name may hold.
type folder string

func folderOf(name string) folder { return folder(hex.EncodeToString([]byte(name))) }

func (f folder) key(parts ...string) string {
	return path.Join(append([]string{"datasources", string(f)}, parts...)...)
}

func (f folder) manifestKey(number int64) string {
	return f.key("manifests", fmt.Sprintf("%010d.json", number))
}

// newest returns the last manifest, given one of the chain or an empty one.
func (f folder) newest(ctx context.Context, b bucket.Bucket, known *manifest) (*manifest, error) {
	next, err := b.Open(ctx, f.manifestKey(known.Number+1))
	if errors.Is(err, fs.ErrNotExist) {
		return known, nil
	} else if err != nil {
		return nil, err
	}
	_ = next.Close() // It was not written to.
	names, err := b.List(ctx, f.key("manifests"))
	if err != nil || len(names) == 0 {
		return nil, fmt.Errorf("listing manifests: %w", errors.Join(err, fs.ErrNotExist))
	}
	key, m := f.key("manifests", names[len(names)-1]), new(manifest)
	data, err := bucket.ReadAll(ctx, b, key)
	if err == nil {
		err = wire.DecodeManifest(data, manifestFormat, m)
	}
	if err != nil {
		b.Drop(key)
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return m, nil
}

// publish returns fs.ErrExist if another process has taken the number.
func (f folder) publish(ctx context.Context, b bucket.Bucket, m *manifest) error {
	data, err := wire.EncodeManifest(manifestFormat, m)
	if err != nil {
		return err
	}
	if m.Number == 1 {
		if err := b.Create(ctx, path.Join(namesFolder, string(f)), bucket.Bytes(nil)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return b.Create(ctx, f.manifestKey(m.Number), bucket.Bytes(data))
}

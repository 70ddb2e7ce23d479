package parquet

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

var (
	bookmarkName = regexp.MustCompile(`^[a-z]+-\d{4,}\.json$`)
	fileName     = regexp.MustCompile(`(^|/)(shard|part)-\d{4,}-\d{6,}\.parquet$`)
)

func (d *Destination) matching(ctx context.Context, folder string, name *regexp.Regexp) ([]string, error) {
	keys, err := d.Store.Walk(ctx, folder)
	keys = slices.DeleteFunc(keys, func(key string) bool { return !name.MatchString(key) })
	for i := range keys {
		keys[i] = path.Join(folder, keys[i])
	}
	return keys, err
}

// Owner implements warehouse.Resetter.
func (d *Destination) Owner(ctx context.Context) (string, error) {
	keys, err := d.matching(ctx, bucket.OwnFolder, bookmarkName)
	if err != nil || len(keys) == 0 {
		return "", err
	}
	file, _, err := d.Store.Get(ctx, keys[0])
	if err != nil {
		return "", err
	}
	defer file.Close()
	var b bookmark
	if err := json.NewDecoder(file).Decode(&b); err != nil {
		return "", fmt.Errorf("reading %s: %w", keys[0], err)
	}
	return b.Installation, nil
}

// Reset implements warehouse.Resetter. The positions go last, so that what is left keeps its owner.
func (d *Destination) Reset(ctx context.Context) error {
	remove := func(folder string, name *regexp.Regexp) error {
		keys, err := d.matching(ctx, folder, name)
		if err != nil {
			return err
		}
		return each(ctx, slices.Values(keys), d.Store.Delete)
	}
	for _, table := range warehouse.Tables() {
		if err := remove(table.Name, fileName); err != nil {
			return err
		}
	}
	return remove(bucket.OwnFolder, bookmarkName)
}

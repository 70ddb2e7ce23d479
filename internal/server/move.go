package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/backup"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// MoveOptions are those of a restore or a reshard.
type MoveOptions struct {
	// DryRun stops a restore after its checks.
	DryRun bool
	// RebuildWarehouse lets a move empty a warehouse that the installation wrote at another origin.
	RebuildWarehouse bool
	// RereadSources lets a source read, from its start, another topic of the name that it had read.
	RereadSources bool
	// NoWait leaves it to the servers to fold the rollups and fill the warehouse.
	NoWait bool
}

// Restore lays a backup down as a new installation, with config.Shards if that is set.
func Restore(ctx context.Context, config Config, log *slog.Logger, from string, options MoveOptions) (contents *backup.Contents, err error) {
	err = offline(ctx, config, log, func(ctx context.Context, s *server) error {
		var archive *backup.Archive
		place, err := s.openArchive(from)
		if err == nil {
			archive, err = backup.Open(ctx, place)
		}
		if err == nil {
			log.Info("verifying the backup", "objects", len(archive.Objects))
			err = archive.Verify(ctx)
		}
		if err != nil {
			return fmt.Errorf("the backup: %w", err)
		}
		contents = archive.Contents
		return s.restore(ctx, archive, cmp.Or(config.Shards, len(archive.Shards)), options)
	})
	return contents, err
}

func (s *server) restore(ctx context.Context, archive *backup.Archive, shards int, options MoveOptions) error {
	m, i, err := s.findMove(ctx)
	switch {
	case err != nil:
		return err
	case m != nil && (m.Backup != archive.ID || m.Shards != shards):
		return m.Unfinished()
	case m == nil && i != nil && (i.Backup != archive.ID || i.Shards != shards):
		return errors.New("the bucket holds an installation, and a restore overwrites none; choose another --bucket, or --data")
	case m == nil && i != nil:
		return errRestored
	case m == nil:
		err = s.site().CheckVacant(ctx, archive, options.RereadSources)
	}
	if err == nil && i == nil {
		s.installation = &installation{ID: archive.Installation}
		err = s.checkWarehouses(ctx, func(owner string) error { return mayRebuild(owner, archive.Contents, options) })
	}
	if err != nil || options.DryRun {
		return err
	}
	if m == nil {
		if m, err = s.site().Begin(ctx, archive, shards, s.config.warehouseFlags()); err != nil {
			return err
		}
	}
	return s.finishMove(ctx, m, i, archive, options)
}

var (
	errForeign  = errors.New("it was written by another installation; choose another")
	errOnlyCopy = errors.New("it has events that --drop-after has removed from the shards, so it cannot be filled anew; keep it as an archive, and choose another")
	errRestored = errors.New("this backup has been restored here already, and servers may have changed it since; " +
		"start one, or choose another --bucket or --data")
)

// findMove returns the move that was cut short and the installation, either of which may be nil.
func (s *server) findMove(ctx context.Context) (m *backup.Move, i *installation, err error) {
	if m, err = backup.Pending(ctx, s.bucket); m != nil {
		err = cmp.Or(s.site().CheckResume(ctx, m), s.checkWarehouseFlags(m))
	}
	if err == nil {
		i, err = readInstallation(ctx, s.bucket)
	}
	return m, i, err
}

// warehouseFlags lists those that were given.
func (c *Config) warehouseFlags() (flags []string) {
	if c.Warehouse != "" {
		flags = append(flags, "--warehouse")
	}
	if c.Postgres != "" {
		flags = append(flags, "--postgres")
	}
	return flags
}

// checkWarehouseFlags fails if a move would be finished without a warehouse that it began with.
func (s *server) checkWarehouseFlags(m *backup.Move) error {
	for _, flag := range m.Warehouses {
		if !slices.Contains(s.config.warehouseFlags(), flag) {
			return fmt.Errorf("%w, with the %s that it had", m.Unfinished(), flag)
		}
	}
	return nil
}

// mayRebuild says whether a warehouse may be emptied that the installation wrote at another origin, as may a copy of it that still runs.
func mayRebuild(owner string, contents *backup.Contents, options MoveOptions) error {
	if id, _, _ := strings.Cut(owner, "@"); id != contents.Installation {
		return errForeign
	} else if contents.Horizon() != 0 {
		return errOnlyCopy
	} else if !options.RebuildWarehouse {
		return errors.New("it holds rows of this installation, or of a copy; choose another, or give --rebuild-warehouse to have it emptied and filled anew")
	}
	return nil
}

// warehouses returns the destinations by their flags.
func (s *server) warehouses() map[string]warehouse.Resetter {
	all := map[string]warehouse.Resetter{"--warehouse": s.destinations.parquet}
	if s.destinations.postgres != nil {
		all["--postgres-schema"] = s.destinations.postgres
	}
	return all
}

// checkWarehouses fails unless each destination is new, or mayEmpty agrees.
func (s *server) checkWarehouses(ctx context.Context, mayEmpty func(owner string) error) error {
	if err := s.openDestinations(ctx); err != nil {
		return err
	}
	for flag, destination := range s.warehouses() {
		owner, err := destination.Owner(ctx)
		if err == nil && owner != "" {
			err = mayEmpty(owner)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
	}
	return nil
}

// finishMove takes a move to its end. The new installation.json is its commit point.
func (s *server) finishMove(ctx context.Context, m *backup.Move, i *installation, archive *backup.Archive, options MoveOptions) error {
	if i == nil || i.Origin != m.Origin {
		if err := s.lay(ctx, m, archive); err != nil {
			return fmt.Errorf("%w; nothing is lost: run the same command again", err)
		}
	}
	if err := s.site().End(ctx, m); err != nil {
		return err
	}
	return s.settle(ctx, options)
}

func (s *server) lay(ctx context.Context, m *backup.Move, archive *backup.Archive) error {
	site, next := s.site(), &installation{ID: archive.Installation, Origin: m.Origin, Backup: m.Backup}
	if m.Reshard {
		next.Rollups = archive.Rollups
	}
	if err := site.AwaitStopped(ctx, 0); err != nil {
		return err
	}
	err := site.Lay(ctx, m, archive, next.seed())
	if site.Cluster != s.cluster {
		s.detach()
		s.cluster = site.Cluster
	}
	if err != nil {
		return err
	}
	for flag, destination := range s.warehouses() {
		if err := destination.Reset(ctx); err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
	}
	if err := s.bucket.Delete(ctx, installationKey); err != nil {
		return err
	}
	_, err = createInstallation(ctx, s.cluster, s.bucket, next)
	return err
}

// settle folds the rollups and fills the warehouse of an installation that has moved.
func (s *server) settle(ctx context.Context, options MoveOptions) error {
	if options.NoWait {
		return nil
	}
	s.log.Info("the data is in place; folding the rollups and filling the warehouse, which servers finish if this is cut short")
	err := s.attachExisting(ctx)
	if err == nil {
		_, err = s.catchUp(ctx, true)
	}
	return err
}

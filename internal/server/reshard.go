package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/splitfold/splitfold/internal/backup"
)

// Reshard gives an installation whose servers are stopped another number of shards.
func Reshard(ctx context.Context, config Config, log *slog.Logger, shards int, options MoveOptions) error {
	if shards < 1 || shards > maxShards {
		return fmt.Errorf("the number of shards must be 1 to %d", maxShards)
	}
	return offline(ctx, config, log, func(ctx context.Context, s *server) error { return s.reshard(ctx, shards, options) })
}

func (s *server) reshard(ctx context.Context, shards int, options MoveOptions) error {
	m, i, err := s.findMove(ctx)
	var archive *backup.Archive
	switch {
	case err != nil:
	case m == nil && i != nil && i.Shards == shards && !options.RebuildWarehouse:
		return s.keepShards(ctx, i, options)
	case m == nil:
		m, archive, err = s.beginReshard(ctx, shards, options)
	case !m.Reshard:
		err = m.Unfinished()
	case i != nil && i.Origin == m.Origin: // It was cut short after its commit.
		m.Shards = i.Shards
		if err := s.site().End(ctx, m); err != nil {
			return err
		}
		return s.reshard(ctx, shards, options)
	default:
		m, archive, err = s.resumeReshard(ctx, m, shards, options)
	}
	if err != nil {
		return err
	}
	err = s.finishMove(ctx, m, i, archive, options)
	// After any other failure, a deletion may still be on its way.
	for _, refusal := range []error{kerr.TopicAuthorizationFailed, kerr.TopicDeletionDisabled} {
		if !errors.Is(err, refusal) {
			continue
		}
		if untouched, _ := s.site().Untouched(ctx, archive); untouched { // In doubt, the move stays.
			return errors.Join(fmt.Errorf("nothing was changed, and servers can start, since Kafka refuses to delete topics: %w", refusal), s.site().Abandon(ctx))
		}
	}
	return err
}

// keepShards does what is left of an earlier reshard to this number, if anything is.
func (s *server) keepShards(ctx context.Context, i *installation, options MoveOptions) error {
	s.installation = i
	if err := s.checkWarehouses(ctx, func(owner string) error {
		if owner == i.name() {
			return nil
		}
		return mayRebuild(owner, &backup.Contents{Installation: i.ID}, options)
	}); err != nil {
		return err
	}
	if err := s.checkNoneForgotten(ctx); err != nil {
		return err
	}
	return s.settle(ctx, options)
}

func (s *server) beginReshard(ctx context.Context, shards int, options MoveOptions) (*backup.Move, *backup.Archive, error) {
	if err := s.attachExisting(ctx); err != nil {
		return nil, nil, err
	}
	if err := s.checkNoneForgotten(ctx); err != nil {
		return nil, nil, err
	}
	still, err := s.drain(ctx)
	if err == nil {
		err = s.checkOwnWarehouses(ctx, still, options)
	}
	if err != nil {
		return nil, nil, err
	}
	site := s.site()
	archive, err := site.TakeForReshard(ctx, still)
	if err != nil {
		return nil, nil, err
	}
	m, err := site.Begin(ctx, archive, shards, s.config.warehouseFlags())
	if err != nil {
		return nil, nil, err
	}
	// Only now can no server start.
	if err := site.CheckStill(ctx, still); err != nil {
		return nil, nil, errors.Join(err, site.Abandon(ctx))
	}
	return m, archive, nil
}

// resumeReshard starts over if a server got in before the move's note did.
func (s *server) resumeReshard(ctx context.Context, m *backup.Move, shards int, options MoveOptions) (*backup.Move, *backup.Archive, error) {
	site := s.site()
	archive, err := site.OpenReshard(ctx)
	if err != nil {
		return nil, nil, err
	}
	if stale, err := site.Stale(ctx, archive); err != nil {
		return nil, nil, err
	} else if stale {
		s.log.Info("a server has run since this reshard began, so it starts over")
		if err := site.Abandon(ctx); err != nil {
			return nil, nil, err
		}
		return s.beginReshard(ctx, shards, options)
	}
	m.Shards, s.installation = shards, &installation{ID: archive.Installation, Origin: archive.Origin}
	return m, archive, s.checkOwnWarehouses(ctx, archive.Contents, options)
}

// checkNoneForgotten fails if the sinks have written to a warehouse that no flag names.
func (s *server) checkNoneForgotten(ctx context.Context) error {
	if sinks, err := s.cluster.Sinks(ctx); err != nil {
		return err
	} else if slices.Contains(sinks, s.cluster.Postgres) && !s.cluster.HasPostgres {
		return errors.New("the installation has a warehouse in PostgreSQL, which must be filled anew; give --postgres as for the server")
	}
	written, _, err := s.cluster.Progress(ctx, s.cluster.Parquet)
	if err != nil || s.config.Warehouse != "" || written.Sum(s.cluster.Facts) == 0 {
		return err
	}
	owner, err := s.destinations.parquet.Owner(ctx)
	if err == nil && owner == "" {
		err = fmt.Errorf("the installation has a warehouse, which must be filled anew, and %s is not it; give --warehouse as for the server", s.dir.Join("warehouse"))
	}
	return err
}

func (s *server) checkOwnWarehouses(ctx context.Context, contents *backup.Contents, options MoveOptions) error {
	return s.checkWarehouses(ctx, func(owner string) error {
		return mayRebuild(owner, contents, MoveOptions{RebuildWarehouse: options.RebuildWarehouse || owner == s.installation.name()})
	})
}

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/sinks/parquet"
	"github.com/splitfold/splitfold/sinks/postgres"
	"github.com/splitfold/splitfold/sinks/warehouse"
	"github.com/splitfold/splitfold/topics"
)

// destinations is where the sinks write. postgres may be nil.
type destinations struct {
	parquet  *parquet.Destination
	postgres *postgres.Settings
}

// openDestinations refuses settings that can never work. A destination that is
// only away does not keep the server from starting.
func (s *server) openDestinations(ctx context.Context) (err error) {
	if s.cluster.HasPostgres = s.config.Postgres != ""; s.cluster.HasPostgres {
		s.destinations.postgres, err = postgres.Parse(s.config.Postgres, s.config.PostgresSchema)
	}
	if err != nil || !s.config.has(RoleSinks) {
		return err
	}
	store, err := bucket.OpenStore(cmp.Or(s.config.Warehouse, s.dir.Join("warehouse")), s.dir.Join("cache", "warehouse"))
	if err != nil {
		return fmt.Errorf("--warehouse: %w", err)
	}
	s.destinations.parquet = &parquet.Destination{Store: store, Installation: s.installation.name()}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := s.destinations.parquet.Check(ctx); errors.Is(err, bucket.ErrUnconditional) {
		return fmt.Errorf("--warehouse: %w", err)
	}
	return nil // The sink checks again before it writes, and logs any other failure.
}

func (s *server) startSinks(ctx context.Context) {
	if !s.config.has(RoleSinks) {
		return
	}
	config := warehouse.Config{
		Cluster: s.cluster, Log: s.log, Journal: s.pipeline.Definitions.Journal, Bucket: s.bucket, Installation: s.installation.name(),
	}
	s.services.startAside(ctx, "parquet", func(ctx context.Context) error { return parquet.Run(ctx, config, s.destinations.parquet) })
	s.services.startAside(ctx, "postgres", func(ctx context.Context) error {
		if s.destinations.postgres != nil {
			return postgres.Run(ctx, config, s.destinations.postgres)
		}
		for {
			if gone, err := s.cluster.RetirePostgres(ctx); err != nil {
				return err
			} else if gone {
				<-ctx.Done()
			}
			if err := topics.Pause(ctx, time.Second); err != nil {
				return err
			}
		}
	})
}

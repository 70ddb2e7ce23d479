package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/splitfold/splitfold/systemtest/harness"
)

// inPostgres runs after inFolder, so that the Parquet sink beside it has nothing to do.
func (b *bench) inPostgres(ctx context.Context) (err error) {
	pg, err := harness.NewPostgres(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pg.Close()) }()
	if err := pg.Start(ctx); err != nil {
		return err
	}
	pool, err := pgxpool.New(ctx, pg.URL)
	if err != nil {
		return err
	}
	defer pool.Close()
	// Neither load is to pay for a checkpoint or a vacuum that the other has caused,
	// or to make the files of the log that the other then reuses.
	for _, statement := range []string{
		"ALTER SYSTEM SET max_wal_size = '16GB'", "ALTER SYSTEM SET autovacuum = off",
		"ALTER SYSTEM SET wal_init_zero = off", "ALTER SYSTEM SET wal_recycle = off", "SELECT pg_reload_conf()",
	} {
		if _, err := pool.Exec(ctx, statement); err != nil {
			return err
		}
	}
	if err := b.warmUp(ctx, "--postgres", pg.URL); err != nil {
		return err
	}
	if err := empty(ctx, pool, "DROP SCHEMA splitfold CASCADE"); err != nil {
		return err
	}
	took, err := b.drain(ctx, "postgresql", "--postgres", pg.URL)
	if err != nil {
		return err
	}
	own, err := b.bulkLoad(ctx, pool)
	if err == nil {
		b.print("  binary COPY from its own disk", own, "the sink has %.2f of this rate", own.Seconds()/took.Seconds())
	}
	return err
}

// empty removes the rows of the last load, and its log.
func empty(ctx context.Context, pool *pgxpool.Pool, statement string) error {
	_, err := pool.Exec(ctx, statement)
	if err == nil {
		_, err = pool.Exec(ctx, "CHECKPOINT")
	}
	return err
}

// bulkLoad times the server loading the same events and exposures into the same
// tables, from files in its own folder, with a connection for each core.
func (b *bench) bulkLoad(ctx context.Context, pool *pgxpool.Pool) (time.Duration, error) {
	var dir string
	if err := pool.QueryRow(ctx, "SHOW data_directory").Scan(&dir); err != nil {
		return 0, err
	}
	loads := make([]string, runtime.NumCPU())
	for _, table := range []string{"events", "exposures"} {
		var rows int64
		for i := range loads {
			file := fmt.Sprintf("'%s/../%s-%d' (FORMAT binary)", dir, table, i)
			done, err := pool.Exec(ctx, fmt.Sprintf("COPY (SELECT * FROM splitfold.%s WHERE shard %% %d = %d) TO %s", table, len(loads), i, file))
			if err != nil {
				return 0, err
			}
			rows, loads[i] = rows+done.RowsAffected(), loads[i]+fmt.Sprintf("COPY splitfold.%s FROM %s;", table, file)
		}
		if err := b.wantRows(table, rows); err != nil {
			return 0, err
		}
	}
	if err := empty(ctx, pool, "TRUNCATE splitfold.events, splitfold.exposures"); err != nil {
		return 0, err
	}
	start := time.Now()
	var loading errgroup.Group
	for _, load := range loads {
		loading.Go(func() error {
			_, err := pool.Exec(ctx, load)
			return err
		})
	}
	err := loading.Wait()
	return time.Since(start), err
}

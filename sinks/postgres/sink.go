// Package postgres is the sink that keeps the warehouse's tables in PostgreSQL.
// Rows go in by COPY, in the transaction that moves their feed's position.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/splitfold/splitfold/sinks/warehouse"
)

// commitDelay is the longest that a row waits to be sent.
const commitDelay = 2 * time.Second

// Settings say which tables to write.
type Settings struct {
	pool   *pgxpool.Config
	schema string
}

// Parse reads a connection URL, or libpq's keywords. It connects to nothing.
func Parse(location, schema string) (*Settings, error) {
	pool, err := pgxpool.ParseConfig(location)
	if err != nil {
		// The library's message can repeat a password that is badly escaped.
		return nil, errors.New("--postgres: it must be a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE, " +
			"with special characters escaped, known parameters, and certificates that can be read")
	}
	if schema == "" || len(schema) > 63 {
		return nil, errors.New("--postgres-schema: a name is 1 to 63 bytes")
	}
	conn := pool.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 10*time.Second)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "splitfold")
	conn.RuntimeParams["client_encoding"] = "UTF8"
	conn.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec // Nothing is prepared for longer than a transaction.
	return &Settings{pool: pool, schema: schema}, nil
}

// Run is a member of the sink's group until ctx ends or it fails.
func Run(ctx context.Context, config warehouse.Config, settings *Settings) error {
	pool, err := pgxpool.NewWithConfig(ctx, settings.pool.Copy())
	if err != nil {
		return err
	}
	defer pool.Close()
	d := &destination{pool: pool, schema: settings.schema, installation: config.Installation}
	return warehouse.Run(ctx, config, config.Cluster.Postgres, d, commitDelay)
}

type destination struct {
	pool                 *pgxpool.Pool
	schema, installation string
}

func (d *destination) name(table string) string { return pgx.Identifier{d.schema, table}.Sanitize() }

// begin starts a transaction that a paused process cannot hold open for long.
func (d *destination) begin(ctx context.Context) (pgx.Tx, error) {
	return d.pool.BeginTx(ctx, pgx.TxOptions{
		BeginQuery: "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '1min'",
	})
}

func (d *destination) Open(ctx context.Context, feed warehouse.Feed) (warehouse.Writer, warehouse.Position, error) {
	w := &writer{destination: d, feed: feed, unsent: map[*warehouse.Table][]*[]byte{}, limit: firstBytes}
	tx, err := d.begin(ctx)
	if err != nil {
		return nil, w.stored, err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // It does nothing after a commit.
	if err := d.createTables(ctx, tx, feed); err != nil {
		return nil, w.stored, fmt.Errorf("setting up the schema %s: %w", d.schema, err)
	}
	if _, err := tx.Exec(ctx, "INSERT INTO "+d.name(positions)+" VALUES ($1, $2, 0, 0, $3, $4) ON CONFLICT DO NOTHING",
		feed.Source(), feed.Partition, d.installation, format); err != nil {
		return nil, w.stored, err
	}
	var ours bool
	err = tx.QueryRow(ctx, "SELECT next_offset, next_batch, installation = $3 AND format = $4 FROM "+d.name(positions)+
		" WHERE source = $1 AND partition = $2", feed.Source(), feed.Partition, d.installation, format).Scan(&w.stored.Offset, &w.stored.Batches, &ours)
	if err == nil && !ours {
		err = fmt.Errorf("the schema %s was written by another installation or a later release; drop it, or choose another --postgres-schema", d.schema)
	}
	if err != nil {
		return nil, w.stored, err
	}
	return w, w.stored, tx.Commit(ctx)
}

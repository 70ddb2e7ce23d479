package postgres

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/splitfold/splitfold/sinks/warehouse"
)

// withTables calls use with the names of those of the sink's tables that exist, positions first,
// unless that one does not.
func (s *Settings) withTables(ctx context.Context, use func(conn *pgx.Conn, tables []string) error) error {
	conn, err := pgx.ConnectConfig(ctx, s.pool.ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	d := destination{schema: s.schema}
	names := []string{d.name(positions)}
	for _, table := range warehouse.Tables() {
		names = append(names, d.name(table.Name))
	}
	var existing []string
	err = conn.QueryRow(ctx, "SELECT ARRAY(SELECT name FROM unnest($1::text[]) WITH ORDINALITY t (name, n) WHERE to_regclass(name) IS NOT NULL ORDER BY n)",
		names).Scan(&existing)
	if err != nil || len(existing) == 0 || existing[0] != names[0] {
		return err
	}
	return use(conn, existing)
}

// Owner implements warehouse.Resetter.
func (s *Settings) Owner(ctx context.Context) (owner string, err error) {
	err = s.withTables(ctx, func(conn *pgx.Conn, tables []string) error {
		return conn.QueryRow(ctx, "SELECT installation FROM "+tables[0]+" LIMIT 1").Scan(&owner)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return owner, err
}

// Reset implements warehouse.Resetter. The tables stay, with their indexes and grants.
func (s *Settings) Reset(ctx context.Context) error {
	return s.withTables(ctx, func(conn *pgx.Conn, tables []string) error {
		_, err := conn.Exec(ctx, "TRUNCATE "+strings.Join(tables, ", "))
		return err
	})
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/dialect"
	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sinks/postgres"
)

func warehouseCommand() *cobra.Command {
	var name string
	var at dialect.Place
	sql := &cobra.Command{
		Use:   "sql [EXPERIMENT]",
		Short: "Print the SQL that defines the warehouse's tables, or that reproduces an experiment's counts and means",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			d, err := dialect.Named(name)
			if err != nil {
				return fmt.Errorf("--dialect: %w", err)
			}
			at.Warehouse = cmp.Or(at.Warehouse, os.Getenv("SPLITFOLD_WAREHOUSE"), filepath.Join(localData(), "warehouse"))
			at.Schema = cmp.Or(at.Schema, os.Getenv("SPLITFOLD_POSTGRES_SCHEMA"), postgres.DefaultSchema)
			var text string
			var notes []string
			if len(args) == 0 {
				text, err = d.Tables(at)
			} else if query, failed := queryOf(command.Context(), args[0]); failed != nil {
				err = failed
			} else {
				text, notes, err = d.Results(at, query)
			}
			for _, note := range notes {
				fmt.Fprintln(command.ErrOrStderr(), "splitfold:", note)
			}
			if err == nil {
				_, err = fmt.Fprint(command.OutOrStdout(), text)
			}
			return err
		},
	}
	sql.Flags().StringVar(&name, "dialect", "duckdb", "the `engine`: "+strings.Join(dialect.Names(), ", "))
	sql.Flags().StringVar(&at.Warehouse, "warehouse", "", "the folder or s3:// `URL` of the Parquet files (default DATA/warehouse)")
	sql.Flags().StringVar(&at.Schema, "schema", "", "the `name` of the schema in PostgreSQL, Trino or Redshift (default splitfold)")
	command := &cobra.Command{
		Use: "warehouse", Short: "Print SQL for the warehouse's tables", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() }, // Without it, cobra would take any word.
	}
	command.AddCommand(sql)
	return command
}

func queryOf(ctx context.Context, experiment string) (*readout.Query, error) {
	var all schemas.Definitions
	if err := connect().Do(ctx, http.MethodGet, definitionPath(nil), nil, &all); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all.Experiments, func(e schemas.Experiment) bool { return e.Name == experiment })
	if i < 0 {
		return nil, fmt.Errorf("no experiment is named %q", experiment)
	}
	q := &readout.Query{Experiment: &all.Experiments[i], Parts: map[string]*schemas.Metric{}}
	for _, m := range all.Metrics {
		q.Parts[m.Name] = &m
	}
	for _, name := range q.Experiment.Metrics.All() {
		q.Metrics = append(q.Metrics, q.Parts[name])
	}
	return q, nil
}

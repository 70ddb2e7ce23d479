package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/splitfold/splitfold/internal/backup"
	"github.com/splitfold/splitfold/internal/server"
)

const offlineHelp = "\n\nEvery server must be stopped. Give this command their flags, variables or --config file.\n" +
	"If it is cut short, run it again."

func backupCommand() *cobra.Command {
	return withServerFlags(&cobra.Command{
		Use:   "backup FOLDER|URL",
		Short: "Copy all of a stopped installation to an empty folder, or to S3",
		Long:  "Copy all of a stopped installation to an empty folder, or to an s3:// URL." + offlineHelp,
		Args:  cobra.ExactArgs(1),
	}, func(command *cobra.Command, args []string, config server.Config, log *slog.Logger) error {
		contents, err := server.Backup(command.Context(), config, log, args[0])
		if err == nil {
			fmt.Fprintln(command.OutOrStdout(), "Made", describeBackup(contents))
		}
		return err
	})
}

func describeBackup(c *backup.Contents) string {
	return fmt.Sprintf("the backup of %s: %d shards, in %d files of %.1f MiB",
		c.Time.Format(time.RFC3339), len(c.Shards), len(c.Objects), float64(c.Size())/(1<<20))
}

func restoreCommand() *cobra.Command {
	var options server.MoveOptions
	command := withServerFlags(&cobra.Command{
		Use:   "restore FOLDER|URL",
		Short: "Lay a backup down in an empty bucket, on any Kafka",
		Long: "Lay a backup down in an empty bucket, on the embedded broker or on --brokers. " +
			"With --shards it gets another number of shards." + offlineHelp,
		Args: cobra.ExactArgs(1),
	}, func(command *cobra.Command, args []string, config server.Config, log *slog.Logger) error {
		contents, err := server.Restore(command.Context(), config, log, args[0], options)
		if err != nil {
			return err
		}
		did := "Restored"
		if options.DryRun {
			did = "Would restore"
		}
		fmt.Fprintf(command.OutOrStdout(), "%s, as %d shards, %s\n", did, cmp.Or(config.Shards, len(contents.Shards)), describeBackup(contents))
		return nil
	})
	flags := command.Flags()
	flags.BoolVar(&options.DryRun, "dry-run", false, "verify the backup's checksums and the place for it, and stop")
	flags.BoolVar(&options.RebuildWarehouse, "rebuild-warehouse", false, "empty a warehouse that the backup's installation wrote, and fill it from the backup")
	flags.BoolVar(&options.RereadSources, "reread-sources", false, "let sources read from the start a topic that only has the name of the one they had read")
	return withNoWait(command, &options)
}

func reshardCommand() *cobra.Command {
	var options server.MoveOptions
	command := withServerFlags(&cobra.Command{
		Use:   "reshard NUMBER",
		Short: "Give a stopped installation more or fewer shards",
		Long:  "Give a stopped installation more or fewer shards. Its warehouse is emptied and filled anew." + offlineHelp,
		Args:  cobra.ExactArgs(1),
	}, func(command *cobra.Command, args []string, config server.Config, log *slog.Logger) error {
		shards, err := strconv.Atoi(args[0])
		if err != nil {
			return fmt.Errorf("%q is not a number of shards", args[0])
		}
		if err := server.Reshard(command.Context(), config, log, shards, options); err != nil {
			return err
		}
		fmt.Fprintf(command.OutOrStdout(), "The installation has %d shards. Start servers without --shards, or with that number.\n", shards)
		return nil
	})
	command.Flags().BoolVar(&options.RebuildWarehouse, "rebuild-warehouse", false,
		"also empty a warehouse that an earlier reshard left out, and reshard even to the same number")
	return withNoWait(command, &options)
}

func withNoWait(command *cobra.Command, options *server.MoveOptions) *cobra.Command {
	command.Flags().BoolVar(&options.NoWait, "no-wait", false, "leave it to the servers to fold the rollups and fill the warehouse")
	return command
}

package systemtest

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/splitfold/splitfold/schemas"
)

func TestStatusNamesOwnersAndCountsProgress(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start()
		s.awaitMembers(1)
		before := s.status()
		s.post(schemas.Event, oneEvent)
		s.sync()
		after := s.status()
		wantEqual(t, "processes", len(after.Processes), 1)
		name := after.Processes[0].Name
		host, _ := os.Hostname()
		wantText(t, name, host)
		wantEqual(t, "the shards' owners", fmt.Sprint(after.Owners), fmt.Sprint(slices.Repeat([]string{name}, shards)))
		intake := after.Group(s.Topics.Intake)
		wantEqual(t, "messages that intake passed", intake.Reached-before.Group(s.Topics.Intake).Reached, 1)
		wantEqual(t, "its partitions", len(intake.Partitions), 3*shards)
		wantText(t, s.run("status", "--partitions"), name, "0-2", s.Topics.Exposures)
	})
}

func TestStatusShowsTheLagOfAGroupWithoutMembers(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start("--roles", "api,fold")
		s.post(schemas.Event, oneEvent)
		s.post(schemas.Event, oneEvent)
		intake := s.group(s.Topics.Intake)
		wantEqual(t, "intake", fmt.Sprint(intake.State, len(intake.Members), intake.Lag), "Empty0 2")
		wantText(t, s.run("status"), "(nobody)")
	})
}

func TestStatusFollowsShardsToASecondProcess(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	first := newInstallation(t, apacheKafka)
	first.start()
	adopt(t, first.Peer(t.TempDir())).start("--roles", "fold")
	first.until(func() error {
		status, err := first.API.Status(first.ctx)
		if err != nil {
			return err
		}
		if p := status.Processes; len(p) != 2 || len(p[0].Shards)*len(p[1].Shards) != 2 {
			return fmt.Errorf("the processes are %+v, want two that have one shard and two", p)
		}
		return nil
	})
}

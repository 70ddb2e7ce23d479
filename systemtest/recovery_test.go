package systemtest

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/systemtest/oracle"
)

// endings are the two ways in which a process ends.
var endings = map[string]func(*installation){"SIGTERM": (*installation).stop, "SIGKILL": (*installation).kill}

// wipe deletes all that is local, but for the bucket and the embedded broker.
func (s *installation) wipe() {
	entries, err := os.ReadDir(s.Data)
	check(s.t, err)
	for _, entry := range entries {
		if entry.Name() != "bucket" && entry.Name() != "kafka" {
			check(s.t, os.RemoveAll(filepath.Join(s.Data, entry.Name())))
		}
	}
	check(s.t, os.RemoveAll(filepath.Join(s.Dir, "home")))
}

// expire does what retention does in the end: it deletes every record that its
// reader has committed.
func (s *installation) expire() {
	admin := kadm.NewClient(s.kafka())
	for _, group := range []string{s.Topics.Intake, s.Topics.Fold, s.Topics.Gather, s.Topics.Parquet, s.Topics.Definitions} {
		committed, err := admin.FetchOffsets(s.ctx, group)
		check(s.t, err)
		for _, t := range s.Topics.All() {
			if t.Compacted {
				delete(committed, t.Name)
			}
		}
		deleted, err := admin.DeleteRecords(s.ctx, committed.Offsets())
		check(s.t, err)
		check(s.t, deleted.Error())
	}
	starts, err := admin.ListStartOffsets(s.ctx, s.Topics.Facts, s.Topics.Batches)
	check(s.t, err)
	starts.Each(func(start kadm.ListedOffset) {
		if start.Offset <= 0 {
			s.t.Fatalf("nothing was deleted from %s/%d", start.Topic, start.Partition)
		}
	})
}

func TestOnlyTheBucketAndKafkaMatter(t *testing.T) {
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			onEachBroker(t, func(t *testing.T, s *installation) { loseLocalState(t, s, end) })
		})
		t.Run(name+"-and-retention", func(t *testing.T) {
			needFullSuite(t)
			t.Parallel()
			loseLocalState(t, newInstallation(t, apacheKafka), func(s *installation) {
				end(s)
				s.expire()
			})
		})
	}
}

func loseLocalState(t *testing.T, s *installation, end func(*installation)) {
	d := newDice(t, seeds(t, 1)[0], 0)
	records := d.shopRecords(300)
	s.start("--hand-off-bytes", "16384")
	s.apply(draftShop.Document())
	key := strings.TrimSpace(s.run("keys", "create", "analyst", "--role", "read"))
	s.send(d.messages(part(records, 0, 3)))
	s.apply(shop.Document())
	s.verify(shop, part(records, 0, 3))
	definitions, history := s.run("get"), s.run("history")
	wantText(t, history, "rollup sales updated (version 2)")

	// These are acknowledged, and still on their way.
	s.send(d.messages(part(records, 1, 3)))
	end(s)
	s.wipe()
	s.start()

	sent := records[:len(records)*2/3]
	s.verify(shop, sent)
	wantEqual(t, "definitions", s.run("get"), definitions)
	wantEqual(t, "history", s.run("history"), history)
	analyst := client.Client{URL: s.API.URL, Key: key}
	check(t, analyst.Do(s.ctx, http.MethodGet, "/v1/status", nil, nil))

	// The ids are remembered, and the rest revises windows from before the loss.
	again := slices.DeleteFunc(slices.Clone(sent), func(r oracle.Record) bool { return r.ID == "" })
	s.send(d.messages(shuffled(d, slices.Concat(again, part(records, 2, 3)))))
	s.verify(shop, records)
}

// It stops the broker that all tests share, so it does not run beside them.
func TestKafkaRestartsUnderARunningServer(t *testing.T) {
	needFullSuite(t)
	d, s := newDice(t, seeds(t, 1)[0], 0), newInstallation(t, apacheKafka)
	sent := d.withRepeats(d.shopRecords(300))
	repeatable, once := byRepeatable(d.messages(sent))
	s.start("--hand-off-bytes", "16384")
	s.apply(draftShop.Document())
	s.send(slices.Concat(part(repeatable, 0, 2), part(once, 0, 2)))

	check(t, apacheKafka.Stop(s.ctx))
	c, delivered := s.courier(), make(chan error)
	go func() {
		_, err := c.deliver(s.ctx, part(repeatable, 1, 2))
		delivered <- err
	}()
	check(t, apacheKafka.Start(s.ctx))
	check(t, <-delivered)

	s.send(part(once, 1, 2))
	s.apply(shop.Document())
	s.verify(shop, sent)
	s.stop()
}

func (s *installation) awaitMembers(n int) {
	s.t.Helper()
	s.until(func() error {
		status, err := s.API.Status(s.ctx)
		if err != nil {
			return err
		}
		for _, g := range status.Groups {
			if len(g.Members) != n || g.State != "Stable" {
				return fmt.Errorf("%s is %s with %d members, want %d", g.Name, g.State, len(g.Members), n)
			}
		}
		return nil
	})
}

func TestSecondProcessJoinsAndLeaves(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, first := newDice(t, seeds(t, 1)[0], 0), newInstallation(t, apacheKafka)
			sent := d.withRepeats(d.shopRecords(400))
			messages := d.messages(sent)
			first.start("--hand-off-bytes", "16384")
			first.apply(draftShop.Document())
			first.send(part(messages, 0, 5))

			second := adopt(t, first.Peer(t.TempDir()))
			second.start()
			first.send(part(messages, 1, 5))
			first.awaitMembers(2)
			second.send(part(messages, 2, 5))
			second.apply(shop.Document())
			second.sync()
			first.send(part(messages, 3, 5))

			end(second)
			if name == "SIGTERM" {
				// It has left by now, and not by a time-out.
				status, err := first.API.Status(first.ctx)
				check(t, err)
				for _, g := range status.Groups {
					wantEqual(t, "members of "+g.Name, len(g.Members), 1)
				}
			}
			first.send(part(messages, 4, 5))
			first.awaitMembers(1)
			first.verify(shop, sent)
			first.stop()
		})
	}
}

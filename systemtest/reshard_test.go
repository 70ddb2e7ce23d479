package systemtest

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/splitfold/splitfold/schemas"
)

func TestAReshardThatCannotBeginOrIsOvertakenLosesNothing(t *testing.T) {
	t.Parallel()
	s, broker := onFakeKafka(t)
	var refusal atomic.Pointer[kerr.Error]
	broker.ControlKey(int16(kmsg.DeleteTopics), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		answer, why := request.ResponseKind().(*kmsg.DeleteTopicsResponse), refusal.Load()
		if why != nil {
			answer.Topics = []kmsg.DeleteTopicsResponseTopic{{Topic: request.(*kmsg.DeleteTopicsRequest).Topics[0].Topic, ErrorCode: why.Code}}
		}
		return answer, nil, why != nil
	})
	bucket := s.Bucket
	s.Warehouse = t.TempDir()
	s.start("--shards", "1", "--warehouse", s.Warehouse)
	s.apply(`experiments: [{name: turns, method: round_robin, variants: [{name: a}, {name: b}, {name: c}]}]`)
	s.post(schemas.Event, oneEvent)
	s.run("sync", "--sinks")
	s.stop()
	args, note := s.offline("reshard", "2", "--no-wait"), filepath.Join(bucket, "move.json")
	at := slices.Index(args, "--warehouse")
	forgetful := slices.Delete(slices.Clone(args), at, at+2)
	s.wantRefused(forgetful, "give --warehouse")

	segments, err := filepath.Glob(filepath.Join(bucket, "shards", "*", "files", "*.segment"))
	check(t, err)
	sound, err := os.ReadFile(segments[0])
	check(t, err)
	check(t, os.WriteFile(segments[0], sound[1:], 0o600))
	s.wantRefused(args, filepath.Base(segments[0]), "checksum")
	check(t, os.WriteFile(segments[0], sound, 0o600))
	refusal.Store(kerr.TopicAuthorizationFailed)
	s.wantRefused(args, "nothing was changed")
	_, err = os.Stat(note)
	wantEqual(t, "the move is given up", os.IsNotExist(err), true)

	refusal.Store(kerr.UnknownServerError)
	s.wantRefused(args, "run the same command again")
	s.wantRefused(forgetful, "with the --warehouse that it had")
	// This server gets in just before the note.
	check(t, os.Rename(note, note+".late"))
	s.start()
	s.post(schemas.Event, oneEvent)
	told := s.ask(`{"user_id":"late","experiments":["turns"]}`).variant("turns")
	variants := s.preassign(20, callFor("turns"))
	s.wantEvents(2)
	s.stop()
	check(t, os.Rename(note+".late", note))
	refusal.Store(nil)
	// It also goes to the wrong warehouse, which the next one makes good.
	s.run(append(forgetful, "--warehouse", t.TempDir())...)
	s.wantRefused(args, "--rebuild-warehouse")
	s.run(append(args, "--rebuild-warehouse")...)
	s.start("--shards", "2")
	s.wantEvents(2)
	wantEqual(t, "assignments in the warehouse", len(parquetIn(s.Warehouse)(t, "assignments")), 21)
	wantEqual(t, "the same variants", slices.EqualFunc(s.preassign(20, callFor("turns")), variants, maps.Equal), true)
	wantEqual(t, "the first one's", s.ask(`{"user_id":"late","experiments":["turns"]}`).variant("turns"), told)
}

// Its records are far older than a producer's time-out.
func TestAnOldBackupIsRestored(t *testing.T) {
	t.Parallel()
	s, place := newInstallation(t, nil), t.TempDir()
	check(t, os.CopyFS(place, os.DirFS(filepath.Join(root, "internal/backup/testdata/backup-1"))))
	s.run(s.offline("restore", place)...)
	s.run(s.offline("reshard", "2")...)
	s.start("--shards", "2")
	s.wantEvents(1)
}

func TestNoServerStartsBesideAnOfflineCommand(t *testing.T) {
	t.Parallel()
	s, broker := onFakeKafka(t)
	s.start("--shards", "1")
	s.stop()
	broker.ControlKey(int16(kmsg.DescribeGroups), func(request kmsg.Request) (kmsg.Response, error, bool) {
		answer := request.ResponseKind().(*kmsg.DescribeGroupsResponse)
		answer.Groups = []kmsg.DescribeGroupsResponseGroup{{Group: s.Topics.Offline, Members: []kmsg.DescribeGroupsResponseGroupMember{{ClientID: "other"}}}}
		return answer, nil, slices.Contains(request.(*kmsg.DescribeGroupsRequest).Groups, s.Topics.Offline)
	})
	wantError(t, s.Start(s.ctx), "other is running a backup")
}

package embedded

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/splitfold/splitfold/topics"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

var quiet = slog.New(slog.DiscardHandler)

func start(t *testing.T, dir string) (*Broker, *topics.Cluster) {
	t.Helper()
	b, err := Start(t.Context(), dir, "127.0.0.1:0", "test", quiet)
	tt.Check(t, err)
	t.Cleanup(b.Close)
	return b, tt.ConnectWith(t, b.Settings(), 1)
}

// killed returns a copy of a running broker's folder, as a kill would leave it.
func killed(t *testing.T, dir string) string {
	copied := t.TempDir()
	tt.Check(t, os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func put(t *testing.T, c *topics.Cluster, topic string, keysAndValues ...string) {
	t.Helper()
	longAgo := time.Now().AddDate(-1, 0, 0)
	client, err := c.NewClient() // The cluster's own would time such old records out.
	tt.Check(t, err)
	defer client.Close()
	for _, pair := range keysAndValues {
		key, value, _ := strings.Cut(pair, "=")
		tt.Check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Timestamp: longAgo}).FirstErr())
	}
}

func contents(t *testing.T, c *topics.Cluster, topic string) string {
	var pairs []string
	for _, r := range tt.ReadAll(t, c, topic) {
		pairs = append(pairs, string(r.Key)+"="+string(r.Value))
	}
	return strings.Join(pairs, " ")
}

func commit(t *testing.T, c *topics.Cluster, group, topic string, offset int64) {
	t.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(topic, 0, offset, -1)
	tt.Check(t, c.Admin.CommitAllOffsets(t.Context(), group, offsets))
}

func TestAStartCompactsTablesAndAgesNothingOut(t *testing.T) {
	dir := t.TempDir()
	_, c := start(t, dir)
	put(t, c, c.GatherTable, "a=1", "b=1", "a=2", "c=1")
	put(t, c, c.Events, "a=1", "a=2", "a=3")
	_, c = start(t, killed(t, dir))
	if table, events := contents(t, c, c.GatherTable), contents(t, c, c.Events); table != "b=1 a=2 c=1" || events != "a=1 a=2 a=3" {
		t.Errorf("the table has %q and the events %q", table, events)
	}
}

func TestACrashDuringCompactionLosesNothing(t *testing.T) {
	dir := t.TempDir()
	_, c := start(t, dir)
	put(t, c, c.GatherTable, "a=1", "b=1")
	dir = killed(t, dir)
	crash := errors.New("killed with the old files deleted and the new ones unwritten")
	err := (&Broker{data: filepath.Join(dir, "data")}).tidy(func() (*kfake.Cluster, error) {
		files, _ := filepath.Glob(filepath.Join(dir, "data", "partitions", "*gather-table*", "*"))
		if len(files) == 0 {
			t.Fatal("the table has no files")
		}
		for _, file := range files {
			tt.Check(t, os.Remove(file))
		}
		return nil, crash
	})
	if !errors.Is(err, crash) {
		t.Fatal(err)
	}
	if _, c = start(t, dir); contents(t, c, c.GatherTable) != "a=1 b=1" {
		t.Errorf("the table has %q", contents(t, c, c.GatherTable))
	}
}

func TestCommitsAfterATornOneSurvive(t *testing.T) {
	dir := t.TempDir()
	_, c := start(t, dir)
	commit(t, c, "g", c.Events, 1)
	dir = killed(t, dir)
	path := filepath.Join(dir, "data", "groups.log")
	log, err := os.ReadFile(path)
	tt.Check(t, err)
	tt.Check(t, os.WriteFile(path, append(log, 200, 0, 0, 0, 1, 2, 3), 0o600))
	_, c = start(t, dir)
	commit(t, c, "g", c.Events, 2)
	if _, c = start(t, killed(t, dir)); tt.Committed(t, c, "g", c.Events, 0) != 2 {
		t.Error("the commit after the torn one is lost")
	}
}

func TestTrimmingKeepsWhatIsUnreadAndTheLastRecord(t *testing.T) {
	dir := t.TempDir()
	b, c := start(t, dir)
	put(t, c, c.Batches, "a=0", "a=1", "a=2")
	for offset, want := range []string{"a=0 a=1 a=2", "a=1 a=2", "a=2", "a=2"} {
		commit(t, c, c.Fold, c.Batches, int64(offset))
		if tt.Check(t, b.trim(t.Context(), c, 0)); contents(t, c, c.Batches) != want {
			t.Errorf("with offset %d committed the topic has %q", offset, contents(t, c, c.Batches))
		}
	}
	_, c = start(t, killed(t, dir))
	if ends, err := c.Ends(t.Context(), c.Batches); err != nil || ends[c.Batches][0] != 3 {
		t.Errorf("after a kill the partition ends at %v: %v", ends, err)
	}
}

func TestOnlyItsOwnLoginsWorkAndAClientOnlyOnPublicTopics(t *testing.T) {
	dir := t.TempDir()
	b, own := start(t, dir)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for name, options := range map[string][]kgo.Opt{
		"no login":            nil,
		"the library's login": {kgo.SASL(scram.Auth{User: "admin", Pass: "admin"}.AsSha256Mechanism())},
	} {
		client, err := kgo.NewClient(append(options, kgo.SeedBrokers(b.Address), kgo.RequestRetries(0))...)
		tt.Check(t, err)
		if _, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client); err == nil {
			t.Errorf("%s was let in", name)
		}
		client.Close()
	}

	tt.Check(t, b.WriteClientSettings(dir))
	text, err := os.ReadFile(filepath.Join(dir, ClientFile))
	tt.Check(t, err)
	if info, _ := os.Stat(filepath.Join(dir, ClientFile)); info.Mode().Perm() != 0o600 || bytes.Contains(text, []byte(b.logins.Server)) {
		t.Errorf("the client settings have mode %v, or the server's password", info.Mode())
	}
	settings := b.Settings()
	settings.Login.User, settings.Login.Password = clientUser, b.logins.Client
	client, err := topics.Connect(settings)
	tt.Check(t, err)
	defer client.Close()
	for _, topic := range own.All() {
		err := client.Send(ctx, &kgo.Record{Topic: topic.Name, Value: []byte("{}")})
		if writable := topic.Access == topics.Writable; (writable && err != nil) || (!writable && !errors.Is(err, kerr.TopicAuthorizationFailed)) {
			t.Errorf("writing to %s: %v", topic.Name, err)
		}
	}
	offsets := kadm.Offsets{}
	offsets.AddOffset(own.Events, 0, 1, -1)
	if err := client.Admin.CommitAllOffsets(ctx, own.Intake, offsets); err == nil || tt.Committed(t, own, own.Intake, own.Events, 0) != 0 {
		t.Errorf("a client moved intake's offset: %v", err)
	}
}

func TestItListensOnlyOnLoopback(t *testing.T) {
	if _, err := Start(t.Context(), t.TempDir(), ":0", "test", quiet); err == nil || !strings.Contains(err.Error(), "loopback") {
		t.Errorf("got %v", err)
	}
}

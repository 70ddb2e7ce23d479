package systemtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sdk"
	"github.com/splitfold/splitfold/systemtest/oracle"
)

// holding returns an error that names a file under a folder with one of some texts in it.
func holding(folder string, texts ...string) error {
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && !entry.IsDir() {
			content, err = os.ReadFile(path)
		}
		for _, text := range texts {
			if bytes.Contains(content, []byte(text)) {
				return fmt.Errorf("%s holds %q", path, text)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func TestErasure(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		d := newDice(t, seeds(t, 1)[0], 0)
		sent := d.shopRecords(200)
		// The victims have rows under anonymous ids too, which other shards hold.
		victims := map[string]string{}
		for i, r := range sent {
			if r.UserID != "" && r.AnonymousID != "" && len(victims) < 6 && victims[r.UserID] == "" {
				victims[r.UserID] = fmt.Sprint("victim/", i)
			}
		}
		for i, r := range sent {
			sent[i].UserID = cmp.Or(victims[r.UserID], r.UserID)
		}
		erased := slices.Sorted(maps.Values(victims))
		isErased := func(r oracle.Record) bool { return slices.Contains(erased, r.UserID) }
		kept, theirs := slices.DeleteFunc(slices.Clone(sent), isErased), slices.DeleteFunc(slices.Clone(sent), func(r oracle.Record) bool { return !isErased(r) })
		profile := fmt.Sprintf(`{"user_id":%q,"set":{"name":"victim's name"},"add":["vip"],"time":%q}`, erased[0], time.Now().Format(time.RFC3339))

		s.start()
		s.apply(shop.Document())
		s.apply(fmt.Sprintf(`audiences: [{name: staff, users: [%q]}]`, erased[1]))
		s.post(schemas.Profile, profile)
		s.call(http.MethodPost, "/v1/links", s.API.Key, fmt.Sprintf(`[{"user_id":%q,"email":"v@example.com"}]`, erased[0]))
		messages := d.messages(sent)
		s.send(part(messages, 0, 2))
		s.sync()
		s.stop() // Half is in segments, and half open.
		s.start()
		s.send(part(messages, 1, 2))
		s.verify(shop, sent)
		wantError(t, holding(s.Bucket, "victim"), "holds")

		s.run(append([]string{"erase"}, erased...)...)
		s.verify(shop, kept)
		s.kill()
		s.start("--hand-off-age", "200ms")
		s.send(d.messages(theirs))
		s.post(schemas.Profile, profile)
		upload := s.call(http.MethodPost, "/v1/audiences/again/upload", s.API.Key, fmt.Sprintf(`{"ids":[%q]}`, erased[0]))
		wantEqual(t, "an old list's users", upload.figures["audience/size"], any(0.0))
		s.verify(shop, kept)
		s.wantReach(`user_id startsWith "victim" or audience("vip") or staff`, 0)
		wantEqual(t, "the profile", s.call(http.MethodGet, "/v1/users/"+strings.ReplaceAll(erased[0], "/", "%2F"), s.API.Key, "").status, http.StatusNotFound)
		upload = s.call(http.MethodPost, "/v1/audiences/again/upload", s.API.Key, `{"id_type":"email","ids":["v@example.com"]}`)
		wantEqual(t, "the links", upload.figures["matched"], any(0.0))
		s.until(func() error { return holding(s.Bucket, "victim") })
		s.kill()
		s.start()
		s.verify(shop, kept)
	})
}

func TestAnErasureReachesAsFarAheadInEveryShard(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, nil)
	s.start()
	ahead := func(hours int64) int64 { return time.Now().Unix() + hours*3600 }
	s.post(schemas.Event, fmt.Sprintf(`{"user_id":"ada","event":"e","time":%d}`, ahead(2)))
	s.run("erase", "ada")
	for device := range 4 * shards {
		s.post(schemas.Event, fmt.Sprintf(`{"user_id":"ada","anonymous_id":"device-%d","event":"e","time":%d}`, device, ahead(1)))
	}
	s.post(schemas.Event, fmt.Sprintf(`{"user_id":"ada","anonymous_id":"later","event":"e","time":%d}`, ahead(3)))
	s.wantEvents(1)
	wantEqual(t, "anonymous ids", s.status().Stored.AnonymousIDs, 1)
}

func TestErasureEndsAssignmentsAndTokens(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start(slowKafka...)
		weights := func(a, b int) {
			s.apply(fmt.Sprintf(`experiments: [{name: e, max_units: 2, variants: [{name: a, weight: %d}, {name: b, weight: %d}]}]`, a, b))
		}
		client, board := sdkOf(s, "server")
		cookies := map[string]*http.Cookie{}
		visit := func(user, variants string, calls int32) {
			t.Helper()
			gateway, err := sdk.NewGateway(client, sdk.GatewayConfig{Identify: func(r *http.Request) sdk.Unit { return sdk.Unit{UserID: r.Header.Get("User")} }})
			check(t, err)
			ctx, stop := context.WithCancel(s.ctx)
			ended := make(chan error)
			go func() { ended <- gateway.Run(ctx) }()
			defer func() { stop(); check(t, <-ended) }()
			door := &frontDoor{s, gateway, board, cookies}
			door.define("metrics: [{name: m, kind: count, event: e}]")
			door.visit(user, "/", variants, calls)
		}
		weights(1, 0)
		visit("ada", "e:a", 1)
		visit("bob", "e:a", 1)
		weights(0, 1)
		s.run("erase", "ada")
		visit("bob", "e:a", 0)
		visit("ada", "e:b", 1)
		visit("ada", "e:b", 0)
		s.run("erase", "bob")
		s.kill()
		s.start()
		wantText(t, s.run("explain", "--user", "bob"), "would be enrolled")
		wantText(t, s.run("explain", "--user", "ada"), "keeps its variant")
	})
}

func TestOutsideIDsStayHashedAndWithTheirUsers(t *testing.T) {
	s := newInstallation(t, nil)
	s.start()
	app := s.segmentKey()
	linkedTo := func(idType, id string) string {
		s.call(http.MethodPost, "/v1/audiences/list/upload", s.API.Key, fmt.Sprintf(`{"id_type":%q,"ids":[%q]}`, idType, id))
		return s.run("audiences", "export", "list")
	}
	bad := s.call(http.MethodPost, "/v1/batch", app, `{"batch":[{"type":"alias","previousId":"outside-1"},
		{"type":"alias","userId":"u","previousId":"outside-2","timestamp":"soon"},{"type":"alias","n":NaN,"userId":"u","previousId":"outside-3"}]}`)
	wantEqual(t, "the last bad alias", bad.figures["rejected/2/index"], any(2.0))
	wantEqual(t, "their letters", len(s.letters("from=aliases").Letters), 3)

	for _, c := range []struct{ key, user, owner string }{{app, "ada", "ada"}, {app, "eve", "ada"}, {s.API.Key, "bob", "bob"}} {
		s.call(http.MethodPost, "/v1/alias", c.key, fmt.Sprintf(`{"userId":%q,"previousId":"outside-4"}`, c.user))
		wantText(t, linkedTo("alias", "outside-4"), c.owner)
	}
	s.sync()
	check(t, holding(s.Data, "outside-"))
	for _, r := range s.consume(s.Topics.DeadLetters) {
		if bytes.Contains(r.Value, []byte("outside-")) {
			t.Errorf("a dead letter holds an alias: %s", r.Value)
		}
	}

	s.run("erase", "bob")
	contacts := s.file("contacts.csv", "id,email\nada,ada@example.com\nbob,bob@example.com\n")
	wantText(t, s.run("import", contacts, "--user", "id", "--links"), "1 bad row")
	s.post(schemas.Event, `{"user_id":"bob","event":"signed up again"}`)
	wantEqual(t, "the user of an old link", linkedTo("email", "bob@example.com"), "")
	s.run("import", contacts, "--user", "id", "--links")
	wantText(t, linkedTo("email", "bob@example.com"), "bob")
}

func TestIdleProfilesExpire(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start("--profile-idle", "2s")
		s.post(schemas.Profile, `{"user_id":"idle","set":{"age":1}}`)
		s.post(schemas.Profile, `{"user_id":"busy","set":{"age":1}}`)
		s.post(schemas.Event, fmt.Sprintf(`{"user_id":"busy","event":"e","time":%d}`, time.Now().Unix()+3600))
		s.sync()
		s.until(func() error { return containing(s.run("reach", "age == 1"), "1\n") })
		wantText(t, s.run("user", "busy"), `"age": 1`)
	})
}

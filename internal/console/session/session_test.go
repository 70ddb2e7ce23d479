package session

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/keys"
)

const secret = "a secret that every server shares"

func server(b bucket.Bucket, adminKey string) *Keeper {
	return NewKeeper([]byte(secret), b, keys.NewRing(adminKey, catalog.NewJournal()))
}

func link(k *Keeper) string {
	path, _ := k.Link("key")
	return strings.TrimPrefix(path, LinkPath)
}

func signedIn(t *testing.T, k *Keeper, session string) bool {
	_, ok := k.Caller(t.Context(), session)
	return ok
}

func TestALinkOpensOnceAmongServers(t *testing.T) {
	b := bucket.Folder(t.TempDir())
	text := link(server(b, "key"))
	if signedIn(t, server(b, "key"), text) {
		t.Error("a link passes for a session")
	}
	var opened atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			k := server(b, "key")
			if session, err := k.Redeem(t.Context(), text); err == nil && signedIn(t, k, session) {
				opened.Add(1)
			} else if !errors.Is(err, ErrLink) {
				t.Error(err)
			}
		})
	}
	if all.Wait(); opened.Load() != 1 {
		t.Errorf("it opened %d times", opened.Load())
	}
}

func TestTicketsExpireAndTheirNotesGo(t *testing.T) {
	b := bucket.Folder(t.TempDir())
	k := server(b, "key")
	late := link(k)
	session, _ := k.Redeem(t.Context(), link(k))
	k.now = func() time.Time { return time.Now().Add(LinkLife) }
	if _, err := k.Redeem(t.Context(), late); !errors.Is(err, ErrLink) || !signedIn(t, k, session) {
		t.Errorf("after a link's life: %v", err)
	}
	if k.now = func() time.Time { return time.Now().Add(Life) }; signedIn(t, k, session) {
		t.Error("a session outlasts its life")
	}
	_, err := k.Redeem(t.Context(), link(k))
	if notes, _ := b.List(t.Context(), folder); err != nil || len(notes) != 1 {
		t.Errorf("the notes are %v (%v)", notes, err)
	}
}

func TestAGeneratedAdminKeyHoldsEverywhereUntilItIsReplaced(t *testing.T) {
	b := bucket.Folder(t.TempDir())
	session, _ := server(b, "old").SignIn("old")
	for _, step := range []struct {
		generated string
		holds     bool
	}{{"old", true}, {"old", true}, {"new", false}, {"old", true}, {"", false}} {
		if err := server(b, "any").Vouch(t.Context(), "first", step.generated); err != nil || signedIn(t, server(b, "other"), session) != step.holds {
			t.Errorf("%+v does not hold (%v)", step, err)
		}
	}
}

func TestGoldenTicket(t *testing.T) {
	const golden = "ATk-myvu1EfXp8XVPzFkn9ysB3-qv9qDdNms5yZWeXan6Z7JrnwZ9l_B5Fkzl_rrX_ZXAmZbFl9mSvSYCHA1XrEHetk"
	k := server(bucket.Folder(t.TempDir()), "key")
	k.now = func() time.Time { return time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC) }
	if fresh, _ := k.SignIn("key"); !signedIn(t, k, golden) {
		t.Errorf("it is refused; one made now is %s", fresh)
	}
	for i := range golden {
		if signedIn(t, k, golden[:i]) || (i < len(golden)-1 && golden[i] != 'A' && signedIn(t, k, golden[:i]+"A"+golden[i+1:])) {
			t.Errorf("it passes when it is cut or changed at %d", i)
		}
	}
}

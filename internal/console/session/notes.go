package session

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/keys"
)

const (
	folder = "console"
	// A list of the folder is believed for listLife, and a new one awaited for listTimeout.
	listLife, listTimeout = time.Second, 2 * time.Second
	// skew is how long a note outlasts its ticket, for servers whose clocks are behind.
	skew = time.Hour
)

// notes are empty objects in the bucket, whose names say it all.
type notes struct {
	bucket bucket.Bucket

	mu     sync.Mutex
	names  []string
	listed time.Time
}

func newNotes(b bucket.Bucket) *notes { return &notes{bucket: b} }

func spentName(expires time.Time, id string) string {
	return fmt.Sprintf("spent-%012d-%s", expires.Unix(), id)
}

// list goes on with the last list while the bucket is away, which is when the console is needed most.
func (n *notes) list(ctx context.Context) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.listed) >= listLife {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listTimeout)
		defer cancel()
		if names, err := n.bucket.List(ctx, folder); err == nil {
			n.names = names
		}
		n.listed = time.Now()
	}
	return n.names
}

func (n *notes) spent(ctx context.Context, t ticket) bool {
	_, found := slices.BinarySearch(n.list(ctx), spentName(t.expires, t.id))
	return found
}

// spend returns fs.ErrExist if the ticket was spent before.
func (n *notes) spend(ctx context.Context, t ticket, now time.Time) error {
	if err := n.create(ctx, spentName(t.expires, t.id)); err != nil {
		return err
	}
	for _, name := range n.list(ctx) {
		if strings.HasPrefix(name, "spent-") && name < spentName(now.Add(-skew), "") {
			_ = n.bucket.Delete(ctx, folder+"/"+name) // The next call tries again.
		}
	}
	return nil
}

func (n *notes) create(ctx context.Context, name string) error {
	err := n.bucket.Create(ctx, folder+"/"+name, bucket.Bytes(nil))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listed = time.Time{}
	return err
}

// fingerprint does not give away the hash, from which whoever has the secret could seal a ticket.
func fingerprint(keyHash string) string { return "-" + keys.Hash(keyHash) }

func (n *notes) vouched(ctx context.Context, keyHash []byte) bool {
	suffix := fingerprint(string(keyHash))
	return slices.ContainsFunc(n.list(ctx), func(name string) bool { return strings.HasPrefix(name, "admin-") && strings.HasSuffix(name, suffix) })
}

func (n *notes) vouch(ctx context.Context, server, key string) error {
	prefix := "admin-" + keys.Hash(server)[:16]
	own := prefix + fingerprint(keys.Hash(key))
	names, err := n.bucket.List(ctx, folder)
	for _, name := range names {
		if strings.HasPrefix(name, prefix) && name != own {
			err = errors.Join(err, n.bucket.Delete(ctx, folder+"/"+name))
		}
	}
	if err != nil || key == "" {
		return err
	}
	if err := n.create(ctx, own); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

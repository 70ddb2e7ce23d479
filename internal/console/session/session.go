// Package session signs people in to the console. A session and a one-time link are
// both tickets: a key's hash and an expiry, sealed with a secret that all servers
// share. A ticket is good only while its key is. The bucket notes those that are spent.
package session

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/keys"
)

// How long tickets last.
const (
	Life     = 12 * time.Hour
	LinkLife = 15 * time.Minute
)

// LinkPath is what a link's ticket follows.
const LinkPath = "/console/enter/"

// The refusals.
var (
	ErrUnknownKey = errors.New("this key is not known here")
	ErrRole       = errors.New("this key can only send data; use one with the role read or admin")
	ErrLink       = errors.New("this link has been used or has expired; sign in with a key, or get a new link with splitfold console")
)

// purpose is sealed in with a ticket, so that a link is no session. It ends in the format's version.
type purpose string

const forSession, forLink purpose = "session 1", "link 1"

const idBytes = 12 // The nonce, with which a sealed ticket starts.

type ticket struct {
	id      string
	expires time.Time
	keyHash []byte
}

// Keeper is safe for concurrent use.
type Keeper struct {
	// Cookie names the session's cookie. Browsers share cookies among the ports of a host,
	// so each installation has its own.
	Cookie string

	seal  cipher.AEAD
	ring  *keys.Ring
	notes *notes
	now   func() time.Time
}

// NewKeeper returns a keeper that honours the tickets of all others with the same secret and bucket.
func NewKeeper(secret []byte, b bucket.Bucket, ring *keys.Ring) *Keeper {
	key := sha256.Sum256(secret)
	block, _ := aes.NewCipher(key[:])              // The key has a valid size,
	seal, _ := cipher.NewGCMWithRandomNonce(block) // and the cipher is AES.
	name := sha256.Sum256(key[:])
	return &Keeper{Cookie: "splitfold-" + hex.EncodeToString(name[:4]), seal: seal, ring: ring, notes: newNotes(b), now: time.Now}
}

func (k *Keeper) issue(p purpose, keyHash []byte, life time.Duration) (text string, expires time.Time) {
	expires = k.now().Add(life).UTC().Truncate(time.Second)
	plain, _ := hex.AppendDecode(binary.BigEndian.AppendUint64(nil, uint64(expires.Unix())), keyHash) // A hash is hexadecimal.
	return base64.RawURLEncoding.EncodeToString(k.seal.Seal(nil, nil, plain, []byte(p))), expires
}

func (k *Keeper) read(p purpose, text string) (ticket, bool) {
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return ticket{}, false
	}
	plain, err := k.seal.Open(nil, nil, sealed, []byte(p))
	if err != nil {
		return ticket{}, false
	}
	t := ticket{hex.EncodeToString(sealed[:idBytes]), time.Unix(int64(binary.BigEndian.Uint64(plain)), 0), hex.AppendEncode(nil, plain[8:])}
	return t, k.now().Before(t.expires)
}

// SignIn returns a session for the holder of a key.
func (k *Keeper) SignIn(key string) (string, error) {
	if caller, known := k.ring.Identify(key); !known {
		return "", ErrUnknownKey
	} else if !caller.May(keys.Read) {
		return "", ErrRole
	}
	session, _ := k.issue(forSession, []byte(keys.Hash(key)), Life)
	return session, nil
}

// Link returns the path of a link that signs in once, with a key.
func (k *Keeper) Link(key string) (path string, expires time.Time) {
	text, expires := k.issue(forLink, []byte(keys.Hash(key)), LinkLife)
	return LinkPath + text, expires
}

// Redeem spends a link's ticket, and returns a session. Of any number of calls, on any servers, one succeeds.
func (k *Keeper) Redeem(ctx context.Context, text string) (string, error) {
	t, ok := k.read(forLink, text)
	if !ok {
		return "", ErrLink
	}
	if err := k.notes.spend(ctx, t, k.now()); errors.Is(err, fs.ErrExist) {
		return "", ErrLink
	} else if err != nil {
		return "", fmt.Errorf("noting that the link is used: %w", err)
	}
	if _, ok := k.holder(ctx, t); !ok {
		return "", ErrLink
	}
	session, _ := k.issue(forSession, t.keyHash, Life)
	return session, nil
}

// Caller returns who a session belongs to, unless it has ended.
func (k *Keeper) Caller(ctx context.Context, session string) (keys.Caller, bool) {
	t, ok := k.read(forSession, session)
	if !ok || k.notes.spent(ctx, t) {
		return keys.Caller{}, false
	}
	return k.holder(ctx, t)
}

func (k *Keeper) holder(ctx context.Context, t ticket) (keys.Caller, bool) {
	if caller, ok := k.ring.Holder(t.keyHash); ok {
		return caller, caller.May(keys.Read)
	}
	return keys.Caller{Name: keys.AdminName, Role: keys.Admin}, k.notes.vouched(ctx, t.keyHash)
}

// SignOut ends a session: here at once, and on other servers within a second.
func (k *Keeper) SignOut(ctx context.Context, session string) error {
	if t, ok := k.read(forSession, session); ok {
		if err := k.notes.spend(ctx, t, k.now()); !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// Vouch makes other servers honour the tickets of the admin key that a server generated for
// itself, and no longer those of the one that it had before. With no key it does only the latter.
func (k *Keeper) Vouch(ctx context.Context, server, generatedKey string) error {
	return k.notes.vouch(ctx, server, generatedKey)
}

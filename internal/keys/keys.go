// Package keys says who a key belongs to and what its role may do.
package keys

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/catalog"
)

// The roles.
const (
	Client = "client"
	Server = "server"
	Read   = "read"
	Admin  = "admin"
)

// Roles lists the roles.
func Roles() []string { return []string{Client, Server, Read, Admin} }

// AdminName is the name of the key that a process is configured with.
const AdminName = "admin"

// Generate returns a new secret, of 130 random bits, that shows its role.
func Generate(role string) string { return "sf_" + role + "_" + strings.ToLower(rand.Text()) }

// Hash returns the form in which a secret is stored and compared.
func Hash(secret string) string {
	hash := digest(secret)
	return string(hash[:])
}

// digest allocates nothing for a secret of the usual length.
func digest(secret string) (hash [2 * sha256.Size]byte) {
	sum := sha256.Sum256(append(make([]byte, 0, 64), secret...))
	hex.Encode(hash[:], sum[:])
	return hash
}

// Caller is the holder of a valid key.
type Caller struct {
	Name, Role string
	// Rate is the key's own limit, if it has one.
	Rate int
}

// May reports whether the caller has one of some roles. An admin has them all.
func (c Caller) May(roles ...string) bool { return c.Role == Admin || slices.Contains(roles, c.Role) }

// Ring knows the keys of one process.
type Ring struct {
	adminHash string
	journal   *catalog.Journal
}

// NewRing returns a ring of the stored keys and the process's own admin key.
// That one is not stored, so changing it retires the old one.
func NewRing(adminKey string, journal *catalog.Journal) *Ring {
	return &Ring{adminHash: Hash(adminKey), journal: journal}
}

// Identify returns the holder of a secret. Only hashes are compared, so timing
// tells nothing of a key.
func (r *Ring) Identify(secret string) (Caller, bool) {
	hash := digest(secret)
	return r.Holder(hash[:])
}

// Holder returns who has the key of a Hash.
func (r *Ring) Holder(hash []byte) (Caller, bool) {
	if string(hash) == r.adminHash {
		return Caller{Name: AdminName, Role: Admin}, true
	}
	if key := r.journal.Current().KeysByHash[string(hash)]; key != nil {
		return Caller{Name: key.Name, Role: key.Role, Rate: key.Rate}, true
	}
	return Caller{}, false
}

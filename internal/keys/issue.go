package keys

import (
	"fmt"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/catalog"
)

func refuse(format string, args ...any) catalog.Edit {
	return func(*catalog.Catalog) ([]catalog.Change, error) {
		return nil, fmt.Errorf("%w: %s", catalog.ErrInvalid, fmt.Sprintf(format, args...))
	}
}

// Issue returns a new secret, and the edit that makes it a key.
func Issue(name, role string, rate int) (string, catalog.Edit) {
	switch {
	case !slices.Contains(Roles(), role):
		return "", refuse("role: %q is not one of %s", role, strings.Join(Roles(), ", "))
	case name == AdminName:
		return "", refuse("name: %q is taken by the key that the server starts with", name)
	case rate < 0:
		return "", refuse("rate: must not be negative")
	}
	secret := Generate(role)
	return secret, catalog.AddKey(catalog.APIKey{Name: name, Role: role, Hash: Hash(secret), Rate: rate})
}

// Revoke returns the edit that makes a key void.
func Revoke(name string) catalog.Edit {
	if name == AdminName {
		return refuse("the key that the server starts with is not stored: change SPLITFOLD_ADMIN_KEY, or delete admin.key, and restart")
	}
	return catalog.Delete(catalog.Key, name)
}

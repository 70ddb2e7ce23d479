package api

import (
	"context"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/keys"
)

// NewKey asks for a key, and with Key set is the answer.
type NewKey struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// Rate is the most requests a second on each process. Zero leaves that to --key-rate.
	Rate int    `json:"rate,omitempty"`
	Key  string `json:"key,omitempty"`
}

// Keys is the answer of the route that lists them.
type Keys struct {
	Keys []catalog.ListedKey `json:"keys"`
}

func (a *API) createKey(ctx context.Context, r request) (any, error) {
	var key NewKey
	if err := r.decode(&key); err != nil {
		return nil, err
	}
	switch {
	case !slices.Contains(keys.Roles(), key.Role):
		return nil, badRequest("role: %q is not one of %s", key.Role, strings.Join(keys.Roles(), ", "))
	case key.Name == keys.AdminName:
		return nil, badRequest("name: %q is taken by the key that the server starts with", key.Name)
	case key.Rate < 0:
		return nil, badRequest("rate: must not be negative")
	case key.Key != "":
		return nil, badRequest("key: is chosen by the server")
	}
	key.Key = keys.Generate(key.Role)
	_, _, err := a.Pipeline.Change(ctx, r.caller.Name, catalog.AddKey(catalog.APIKey{Name: key.Name, Role: key.Role, Hash: keys.Hash(key.Key), Rate: key.Rate}))
	return key, err
}

func (a *API) listKeys(context.Context, request) (any, error) {
	return Keys{a.Pipeline.Definitions.Keys()}, nil
}

func (a *API) revokeKey(ctx context.Context, r request) (any, error) {
	name := r.PathValue("name")
	if name == keys.AdminName {
		return nil, badRequest("the key that the server starts with is not stored: change SPLITFOLD_ADMIN_KEY, or delete admin.key, and restart")
	}
	_, _, err := a.Pipeline.Change(ctx, r.caller.Name, catalog.Delete(catalog.Key, name))
	return Named{name}, err
}

package api

import (
	"context"
	"time"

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
	if key.Key != "" {
		return nil, badRequest("key: is chosen by the server")
	}
	var edit catalog.Edit
	key.Key, edit = keys.Issue(key.Name, key.Role, key.Rate)
	_, _, err := a.Pipeline.Change(ctx, r.caller.Name, edit)
	return key, err
}

func (a *API) listKeys(context.Context, request) (any, error) {
	return Keys{a.Pipeline.Definitions.Keys()}, nil
}

func (a *API) revokeKey(ctx context.Context, r request) (any, error) {
	name := r.PathValue("name")
	_, _, err := a.Pipeline.Change(ctx, r.caller.Name, keys.Revoke(name))
	return Named{name}, err
}

// SignInLink opens the console once, as the key that asked for it.
type SignInLink struct {
	// Path follows the server's URL.
	Path    string    `json:"path"`
	Expires time.Time `json:"expires"`
}

func (a *API) signInLink(_ context.Context, r request) (any, error) {
	path, expires := a.Sessions.Link(secretOf(r.Request))
	return SignInLink{path, expires}, nil
}

package console

import (
	"context"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/keys"
)

func (c *Console) keysPage(v *visit, data map[string]any) *page {
	listed := c.Pipeline.Definitions.Keys()
	slices.Reverse(listed)
	data["Rows"], data["Paging"] = paginate(v, listed)
	return &page{Template: "keys", Title: "Keys", Section: "keys", Data: data}
}

func (c *Console) keys(_ context.Context, v *visit) (any, error) {
	return c.keysPage(v, map[string]any{"Role": keys.Read}), nil
}

func (c *Console) createKey(ctx context.Context, v *visit) (any, error) {
	name, role := strings.TrimSpace(v.PostFormValue("name")), v.PostFormValue("role")
	secret, edit := keys.Issue(name, role, 0)
	if _, _, err := c.Pipeline.Change(ctx, v.caller.Name, edit); err != nil {
		p := c.keysPage(v, map[string]any{"Role": role, "Name": name, "Error": err.Error()})
		p.Status = statusOf(err)
		return p, nil
	}
	return c.keysPage(v, map[string]any{"Role": role, "Created": name, "Secret": secret}), nil
}

func (c *Console) revokeKey(ctx context.Context, v *visit) (any, error) {
	_, _, err := c.Pipeline.Change(ctx, v.caller.Name, keys.Revoke(v.PathValue("name")))
	return done(root+"/keys", "revoked"), err
}

package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/links"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/schemas"
)

// UserLinks gives a user's outside ids.
type UserLinks struct {
	UserID      ID `json:"user_id,omitempty"`
	Email       ID `json:"email,omitempty"`
	Phone       ID `json:"phone,omitempty"`
	Advertising ID `json:"advertising_id,omitempty"`
	Alias       ID `json:"alias,omitempty"`
	// Remove asks for the ids to be unlinked, whoever has them.
	Remove bool `json:"remove,omitempty"`
}

func (u *UserLinks) links(gone map[string]bool) (all []links.Link, _ error) {
	user := string(u.UserID)
	switch {
	case u.Remove:
		user = ""
	case user == "":
		return nil, errors.New("user_id is missing or empty")
	case gone[user]:
		return nil, errors.New("the user was erased, and has had no record since")
	}
	for i, id := range []ID{u.Email, u.Phone, u.Advertising, u.Alias} {
		if id == "" {
			continue
		}
		if _, err := links.Normalize(links.Kinds()[i], string(id)); err != nil {
			return nil, err
		}
		all = append(all, links.Link{Kind: links.Kinds()[i], ID: string(id), UserID: user})
	}
	if all == nil {
		return nil, fmt.Errorf("a record needs one of %v", links.Kinds())
	}
	return all, nil
}

// Link adds to the id conversion table. A bad record is only reported, since a dead
// letter would keep its ids in the clear.
func (p *Pipeline) Link(ctx context.Context, records []UserLinks) (*Receipt, error) {
	gone, err := p.gone(ctx, records)
	if err != nil {
		return nil, err
	}
	receipt := &Receipt{Rejected: []Rejected{}}
	var all []links.Link
	for i := range records {
		if own, err := records[i].links(gone); err == nil {
			all, receipt.Accepted = append(all, own...), receipt.Accepted+1
		} else if receipt.Rejected = append(receipt.Rejected, Rejected{Index: i, Reason: err.Error()}); len(receipt.Rejected) > schemas.MaxRejected {
			return nil, fmt.Errorf("%w: %w", ErrUnreadable, schemas.ErrTooManyRejected)
		}
	}
	return receipt, p.Links.Link(ctx, all...)
}

// gone says which users of some links were erased and have had no record since. A
// link has no time, so nothing else would tell an old file's from a new one.
func (p *Pipeline) gone(ctx context.Context, records []UserLinks) (map[string]bool, error) {
	users := make([]string, len(records))
	for i := range records {
		users[i] = string(records[i].UserID)
	}
	gone, err := p.Links.Erased(ctx, users)
	if err != nil || len(gone) == 0 {
		return nil, err
	}
	if err := p.settle(ctx); err != nil {
		return nil, err
	}
	for user := range gone {
		_, err := p.Profile(ctx, user)
		if gone[user] = errors.Is(err, catalog.ErrNotFound); err != nil && !gone[user] {
			return nil, err
		}
	}
	return gone, nil
}

// Profile returns what a user's shard holds of the user, beside rows.
func (p *Pipeline) Profile(ctx context.Context, user string) (*reach.Profile, error) {
	answer, err := p.Shards.Await(ctx, &reach.Question{Unit: schemas.UserUnit, ID: user, Everything: true})
	if err == nil && answer.Profile == nil {
		err = fmt.Errorf("the user is %w", catalog.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	return answer.Profile, nil
}

// Erase forgets a user. When it returns, no answer and no rollup counts the user,
// and files follow as docs/privacy.md says. After an error it must be called again.
func (p *Pipeline) Erase(ctx context.Context, actor, user string) error {
	if user == "" || len(user) > schemas.MaxTextBytes || !utf8.ValidString(user) {
		return fmt.Errorf("%w: a user_id is 1 to %d bytes of UTF-8", ErrInvalid, schemas.MaxTextBytes)
	}
	c, now := p.Cluster, time.Now().UnixMicro()
	if _, _, err := p.Change(ctx, actor, catalog.Unlist(user)); err != nil {
		return err
	}
	// A record that was acknowledged may be dated ahead, so it must be there to be found.
	// The shards of the user's anonymous ids do not hold it, and must refuse just as much.
	if err := p.settle(ctx); err != nil {
		return err
	}
	through, err := p.Shards.Latest(ctx, user, now)
	if err != nil {
		return err
	}
	if err := c.Send(ctx, c.Controls(c.Batches, schemas.Control{Erase: &schemas.Erasure{UserID: user, Through: through}})...); err != nil {
		return err
	}
	if err := errors.Join(p.Links.Erase(ctx, user, now), p.Unassign(ctx, user)); err != nil {
		return err
	}
	return p.Sync(ctx, false)
}

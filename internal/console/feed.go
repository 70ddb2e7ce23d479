package console

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/deadletters"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/schemas"
)

func (c *Console) feed(ctx context.Context, v *visit) (any, error) {
	kind := schemas.Event
	if v.FormValue("of") == schemas.Exposure.String() {
		kind = schemas.Exposure
	}
	name, unit := strings.TrimSpace(v.FormValue("name")), strings.TrimSpace(v.FormValue("unit"))
	records, err := c.ask(v).Latest(ctx, kind, name, unit, pageSize)
	return &page{Template: "feed", Title: "Live feed", Section: "feed", Live: true, Data: map[string]any{
		"Tab": kind.String(), "Records": records, "Name": name, "Unit": unit,
	}}, err
}

func (c *Console) deadLetters(ctx context.Context, v *visit) (any, error) {
	listing, err := c.DeadLetters.List(ctx, deadletters.Query{Filter: deadletters.Filter{From: v.FormValue("from"), Reason: v.FormValue("reason")}, Limit: pageSize})
	if err != nil {
		return nil, err
	}
	return &page{Template: "letters", Title: "Dead letters", Section: "feed", Live: true, Data: map[string]any{
		"Tab": "letters", "Reasons": first(listing.Reasons, pageSize), "Letters": listing.Letters, "Narrowed": v.FormValue("reason") != "",
	}}, nil
}

func (c *Console) deadLetter(ctx context.Context, v *visit) (any, error) {
	var id deadletters.ID
	if err := id.UnmarshalText([]byte(v.PathValue("letter"))); err != nil {
		return nil, err
	}
	letter, err := c.DeadLetters.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return &page{Template: "letter", Title: "Dead letter", Section: "feed", Data: map[string]any{
		"Letter": letter, "Text": strings.ToValidUTF8(string(letter.Letter.Bytes()), "\ufffd"),
	}}, nil
}

// userRecords is how many of a user's events, and exposures, are shown.
const userRecords = 20

func (c *Console) user(ctx context.Context, v *visit) (any, error) {
	id, anonymous := strings.TrimSpace(v.FormValue("id")), v.FormValue("kind") == "anonymous_id"
	data := map[string]any{"ID": id, "Anonymous": anonymous, "Attributes": v.FormValue("attributes")}
	p := &page{Template: "user", Title: "User look-up", Section: "users", Data: data}
	if id == "" {
		return p, nil
	}
	explanation, err := c.explain(id, anonymous, v.FormValue("attributes"))
	if err != nil {
		data["Error"], p.Status = sentence(err.Error()), statusOf(err)
		return p, nil
	}
	var in, out []serving.ExperimentExplanation
	for _, e := range explanation.Experiments {
		if e.Variant+e.Stored != "" {
			in = append(in, e)
		} else {
			out = append(out, e)
		}
	}
	data["Experiments"], data["Flags"] = append(in, out...), explanation.Flags
	for _, kind := range []schemas.Kind{schemas.Event, schemas.Exposure} {
		if data[kind.String()], err = c.ask(v).Latest(ctx, kind, "", id, userRecords); err != nil {
			return nil, err
		}
	}
	if v.caller.May() && !anonymous { // As in the API, only admins see a profile.
		if data["Profile"], err = c.Pipeline.Profile(ctx, id); errors.Is(err, catalog.ErrNotFound) {
			err = nil
		}
	}
	return p, err
}

func (c *Console) explain(id string, anonymous bool, attributes string) (*serving.Explanation, error) {
	request := map[string]any{"user_id": id}
	if anonymous {
		request = map[string]any{"anonymous_id": id}
	}
	if strings.TrimSpace(attributes) != "" {
		if request["attributes"] = members([]byte(attributes)); len(members([]byte(attributes))) == 0 {
			return nil, refusal(http.StatusBadRequest, `the attributes must be a JSON object, such as {"country": "JP"}`)
		}
	}
	call := c.Serving.NewCall()
	defer call.Release()
	if err := call.Parse(encode(request)); err != nil {
		return nil, err
	}
	if err := call.Consider(); err != nil {
		return nil, err
	}
	return call.Explain(), nil
}

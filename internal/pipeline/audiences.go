package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/schemas"
)

// Audience describes one audience as it stands.
type Audience struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Kind is list, expression or snapshot.
	Kind    string          `json:"kind"`
	Where   string          `json:"where,omitempty"`
	Size    int64           `json:"size"`
	Expires schemas.Instant `json:"expires,omitempty"`
	Expired bool            `json:"expired,omitempty"`
}

// acknowledgedAudiences returns the names of the lists that shards hold, once all that Kafka holds has been applied.
func (p *Pipeline) acknowledgedAudiences(ctx context.Context) (map[string]bool, error) {
	if err := p.settle(ctx); err != nil {
		return nil, err
	}
	return p.Shards.Audiences(ctx)
}

// AudienceNames lists the audiences in order, without counting any.
func (p *Pipeline) AudienceNames(ctx context.Context) ([]string, error) {
	names, err := p.Shards.Audiences(ctx)
	if err != nil {
		return nil, err
	}
	for name := range p.Definitions.Current().Audiences {
		names[name] = true
	}
	return slices.Sorted(maps.Keys(names)), nil
}

// Audiences lists the audiences, in order of name.
func (p *Pipeline) Audiences(ctx context.Context) ([]Audience, error) {
	names, err := p.AudienceNames(ctx)
	if err != nil {
		return nil, err
	}
	return p.DescribeAudiences(ctx, names)
}

// DescribeAudiences counts some audiences that exist.
func (p *Pipeline) DescribeAudiences(ctx context.Context, names []string) ([]Audience, error) {
	all := []Audience{}
	for _, name := range names {
		a, err := p.describe(ctx, name)
		if err != nil {
			return nil, err
		}
		all = append(all, *a)
	}
	return all, nil
}

// Audience describes one audience.
func (p *Pipeline) Audience(ctx context.Context, name string) (*Audience, error) {
	if err := p.findAudience(ctx, name); err != nil {
		return nil, err
	}
	return p.describe(ctx, name)
}

// Members returns the users of an audience, all as of one version of its list.
func (p *Pipeline) Members(ctx context.Context, name string) ([]reach.Members, error) {
	if err := p.findAudience(ctx, name); err != nil {
		return nil, err
	}
	result, err := p.Reach(ctx, reach.Query{Where: InAudience(name), Members: true})
	if err != nil {
		return nil, err
	}
	return result.Members, nil
}

// InAudience returns the cohort of an audience's users.
func InAudience(name string) string { return "audience(" + strconv.Quote(name) + ")" }

func (p *Pipeline) findAudience(ctx context.Context, name string) error {
	names, err := p.Shards.Audiences(ctx)
	if err == nil && !names[name] {
		_, err = p.Definitions.Current().Definitions(catalog.Audience, name)
	}
	return err
}

func (p *Pipeline) describe(ctx context.Context, name string) (*Audience, error) {
	result, err := p.Reach(ctx, reach.Query{Where: InAudience(name)})
	if err != nil {
		return nil, fmt.Errorf("audience %q: %w", name, err)
	}
	d := cmp.Or(p.Definitions.Current().Audiences[name], new(schemas.Audience))
	a := &Audience{
		Name: name, Description: d.Description, Kind: "list", Where: d.Where, Size: result.Count,
		Expires: d.Expires, Expired: d.Expires.Micros(schemas.Latest) <= time.Now().UnixMicro(),
	}
	if d.Snapshot {
		a.Kind = "snapshot"
	} else if d.Where != "" {
		a.Kind = "expression"
	}
	return a, nil
}

// Apply returns the edit that applies a document. An audience that the document
// names, and that exists only by its records, is given a definition with it.
func (p *Pipeline) Apply(ctx context.Context, document schemas.Definitions) (catalog.Edit, error) {
	if undefined := p.Definitions.Current().Undefined(&document); len(undefined) > 0 {
		stored, err := p.acknowledgedAudiences(ctx)
		if err != nil {
			return nil, fmt.Errorf("looking for audience %q: %w", undefined[0], err)
		}
		document.Audiences = slices.Clip(document.Audiences)
		for _, name := range undefined {
			if stored[name] {
				document.Audiences = append(document.Audiences, schemas.Audience{Name: name})
			}
		}
	}
	return catalog.Apply(document, time.Now()), nil
}

// Delete returns the edit that deletes a definition, or an audience that has none.
func (p *Pipeline) Delete(ctx context.Context, kind catalog.Kind, name string) (catalog.Edit, error) {
	if kind != catalog.Audience || p.Definitions.Current().Audiences[name] != nil {
		return catalog.Delete(kind, name), nil
	}
	stored, err := p.acknowledgedAudiences(ctx)
	return catalog.DeleteAudience(name, stored[name]), err
}

// announceAudiences sends every shard the plan of audiences, if this process has not
// sent it yet. The records that were acknowledged before it go first.
func (p *Pipeline) announceAudiences(ctx context.Context) error {
	current, c := p.Definitions.Current(), p.Cluster
	if current.AudienceRevision() <= p.audiencesAnnounced.Load() {
		return nil
	}
	if err := p.drain(ctx, c.Intake, c.Inputs()...); err != nil {
		return err
	}
	err := c.Send(ctx, c.Controls(c.Batches, schemas.Control{Audiences: current.AudiencePlan()})...)
	if err == nil {
		p.audiencesAnnounced.Store(current.AudienceRevision())
	}
	return err
}

// whole has an edit refuse a snapshot that would need events which were dropped. Shards
// take it only after it has been accepted, and could then but leave it empty.
func (p *Pipeline) whole(ctx context.Context, edit catalog.Edit) catalog.Edit {
	return func(base *catalog.Catalog) ([]catalog.Change, error) {
		changes, err := edit(base)
		for _, c := range changes {
			var a schemas.Audience
			if err != nil || c.Kind != catalog.Audience || c.IsNone() || json.Unmarshal(c.After, &a) != nil || !a.Snapshot {
				continue
			}
			if before := base.Audiences[a.Name]; before != nil && before.Snapshot && before.Where == a.Where {
				continue // It is not taken again.
			}
			if _, err := p.Reach(ctx, reach.Query{Where: a.Where}); errors.Is(err, segment.ErrDropped) {
				return nil, fmt.Errorf("audience %s: %w", a.Name, err)
			}
		}
		return changes, err
	}
}

package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/splitfold/splitfold/internal/links"
	"github.com/splitfold/splitfold/internal/tracking"
	"github.com/splitfold/splitfold/schemas"
)

// maxTrackedBytes bounds the records of one body, each of which repeats its context.
const maxTrackedBytes = 16 << 20

// ErrTooLarge reports a body that must be sent in parts.
var ErrTooLarge = errors.New("the body is too large")

var bodies = sync.Pool{New: func() any { return new(tracking.Body) }}

// Tracking is a call to one of Segment's routes.
type Tracking struct {
	// Type is the route's type of message.
	Type string
	Body []byte
	// FromApp says that the sender's clock may be wrong, and that its aliases are only claims.
	FromApp bool
	// Admit is as for Ingest.
	Admit func(*schemas.Record) error
}

// Track is Ingest for Segment's messages.
func (p *Pipeline) Track(ctx context.Context, call Tracking) (*Receipt, error) {
	d := p.newDelivery(call.Admit)
	aliases, err := p.translate(&d, &call)
	if err == nil && len(aliases) > 0 {
		err = p.Links.Link(ctx, aliases...) // These go first, being harmless to repeat.
	}
	if err != nil {
		return nil, err
	}
	return p.deliver(ctx, &d)
}

func (p *Pipeline) translate(d *delivery, call *Tracking) (aliases []links.Link, err error) {
	body := bodies.Get().(*tracking.Body)
	defer bodies.Put(body)
	if err := body.Parse(call.Type, call.Body); errors.Is(err, tracking.ErrTooMany) {
		return nil, fmt.Errorf("%w: %w", ErrTooLarge, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	clock, size := d.clock(), 0
	var reader schemas.Reader
	for index, r := range body.Records(tracking.Arrival{Time: clock.Now, FromApp: call.FromApp, Experiments: p.Definitions.Current().Experiments}) {
		if size += len(r.Text); size > maxTrackedBytes {
			return nil, fmt.Errorf("%w: with the batch's context in each, its messages take more than %d MiB", ErrTooLarge, maxTrackedBytes>>20)
		}
		reader.Reset(r.Kind, r.Text, clock)
		if reader.Next(); r.Err != nil {
			reader.Raw, reader.Err = r.Text, r.Err
		}
		reader.Index = index
		var linked bool
		if r.Alias {
			reader.Raw = nil // A dead letter must not keep an outside id in the clear.
			linked, err = d.judge(p.Cluster.Links, &reader)
		} else {
			err = d.take(r.Kind, &reader)
		}
		if err != nil {
			return nil, err
		}
		if record := &reader.Record; linked {
			aliases = append(aliases, links.Link{Kind: links.Alias, ID: string(record.AnonymousID), UserID: string(record.UserID), Time: record.Time, Claimed: call.FromApp})
		}
	}
	return aliases, nil
}

package demo

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/demo/shop"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

const (
	step = 200 * time.Millisecond
	// stepVisitors bounds a body when the machine has fallen behind.
	stepVisitors    = 2000
	mistakeInterval = 30 * time.Second
)

// stamped is a record that has happened, and is delivered when it is due.
type stamped struct {
	shop.Record
	Time time.Time `json:"time"`
	due  time.Time
}

// traffic sends the shop's records as its visitors arrive.
type traffic struct {
	server *client.Client
	seed   uint64
	// first is the number of this run's first visitor.
	first   int64
	opened  time.Time
	waiting []stamped
}

// prepare defines the shop. In a folder that was kept, it goes on from the
// visitors that are there.
func (t *traffic) prepare(ctx context.Context) error {
	if _, err := t.server.Apply(ctx, []byte(shop.Definitions), false); err != nil {
		return fmt.Errorf("defining the shop: %w", err)
	}
	if err := t.server.Sync(ctx, false); err != nil {
		return err
	}
	status, err := t.server.Status(ctx)
	if err == nil && status.Stored != nil {
		t.first = status.Stored.UserIDs
	}
	return err
}

func (t *traffic) run(ctx context.Context) error {
	t.opened = time.Now()
	for visitors, readers, erred := int64(0), int64(0), (time.Time{}); topics.Pause(ctx, step) == nil; {
		now := time.Now()
		moreVisitors := min(shop.Arrivals(now.Sub(t.opened)), visitors+stepVisitors)
		moreReaders := min(shop.Readers(now.Sub(t.opened)), readers+stepVisitors)
		err := errors.Join(t.visit(ctx, visitors, moreVisitors, now), t.read(ctx, readers, moreReaders), t.deliver(ctx, now))
		if err == nil && now.Sub(erred) > mistakeInterval {
			_, err = t.server.Send(ctx, schemas.Event, []byte(shop.Mistakes))
			erred = now
		}
		if visitors, readers = moreVisitors, moreReaders; err != nil {
			return fmt.Errorf("sending the shop's records: %w", err)
		}
	}
	return nil
}

// visit lets some visitors in. Those of the present ask the server for their variants.
func (t *traffic) visit(ctx context.Context, from, to int64, now time.Time) error {
	var profiles bytes.Buffer
	var present []string
	for n := from; n < to; n++ {
		if err := json.NewEncoder(&profiles).Encode(shop.ProfileOf(t.seed, t.first+n)); err != nil {
			return err
		}
		if ago := shop.Ago(n); ago > 0 {
			t.await(shop.Visit(t.seed, t.first+n, nil), t.opened.Add(-ago), now)
		} else {
			present = append(present, shop.Visitor(t.seed, t.first+n))
		}
	}
	assigned, err := t.assign(ctx, present, shop.Winner, shop.Dud, shop.Faulty)
	for i, variants := range assigned {
		t.await(shop.Visit(t.seed, t.first+to-int64(len(present)-i), variants), now, now)
	}
	return cmp.Or(err, t.send(ctx, schemas.Profile, profiles.Bytes()))
}

func (t *traffic) read(ctx context.Context, from, to int64) error {
	var readers []string
	for n := from; n < to; n++ {
		readers = append(readers, shop.Reader(t.seed, t.first+n))
	}
	now := time.Now() // An exposure's time says which weights it was drawn by.
	assigned, err := t.assign(ctx, readers, shop.Bandit)
	for i, variants := range assigned {
		if banner := variants[shop.Bandit]; banner != "" {
			t.await(shop.Read(readers[i], banner), now, now)
		}
	}
	return err
}

func (t *traffic) assign(ctx context.Context, users []string, experiments ...string) ([]map[string]string, error) {
	if len(users) == 0 {
		return nil, nil
	}
	calls := make([]map[string]any, len(users))
	for i, user := range users {
		calls[i] = map[string]any{"user_id": user, "experiments": experiments}
	}
	body, _ := json.Marshal(calls) // Strings cannot fail.
	var batch serving.Batch
	err := t.server.Do(ctx, http.MethodPost, "/v1/assign/batch", body, &batch)
	return batch.Assignments, err
}

// await queues the records of a visit that began at some time.
func (t *traffic) await(deliveries []shop.Delivery, began, now time.Time) {
	for _, d := range deliveries {
		t.waiting = append(t.waiting, stamped{d.Record, began.Add(d.After).UTC(), now.Add(max(d.After, d.Delay))})
	}
}

func (t *traffic) deliver(ctx context.Context, now time.Time) error {
	var bodies [schemas.Exposure + 1]bytes.Buffer
	later := t.waiting[:0]
	for _, record := range t.waiting {
		if record.due.After(now) {
			later = append(later, record)
		} else if err := json.NewEncoder(&bodies[record.Kind()]).Encode(record); err != nil {
			return err
		}
	}
	t.waiting = later
	return errors.Join(t.send(ctx, schemas.Exposure, bodies[schemas.Exposure].Bytes()), t.send(ctx, schemas.Event, bodies[schemas.Event].Bytes()))
}

func (t *traffic) send(ctx context.Context, kind schemas.Kind, body []byte) error {
	if len(body) == 0 {
		return nil
	}
	receipt, err := t.server.Send(ctx, kind, body)
	if err == nil && len(receipt.Rejected) > 0 {
		err = fmt.Errorf("one was rejected: %s", receipt.Rejected[0].Reason)
	}
	return err
}

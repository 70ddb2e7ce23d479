package main

import (
	"fmt"
	"math"
	"time"
	"unique"

	"github.com/goccy/go-json"
	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/schemas"
)

// sketchError is six standard errors of a HyperLogLog at precision 14.
const sketchError = 6 * 0.0081

type group struct {
	minute     int64
	Experiment string `json:"experiment"`
	Variant    string `json:"variant"`
	Event      string `json:"event"`
}

type values struct {
	Events  int64   `json:"events"`
	Revenue float64 `json:"revenue"`
	Users   float64 `json:"users"`
}

type rows map[group]values

// cover reports whether each group has reached its count.
func (r rows) cover(want rows) bool {
	for g, w := range want {
		if r[g].Events < w.Events {
			return false
		}
	}
	return true
}

// check names a group that differs, if any does. An empty row is as good as none.
func (r rows) check(want rows) error {
	for _, side := range []rows{want, r} {
		for g := range side {
			got, w := r[g], want[g]
			// A sketch of a few users may hold two in one register.
			if got.Events != w.Events || math.Abs(got.Revenue-w.Revenue) > 1e-9*w.Revenue || math.Abs(got.Users-w.Users) > 2+sketchError*w.Users {
				return fmt.Errorf("the row of %+v is %+v, not %+v", g, got, w)
			}
		}
	}
	return nil
}

// oracle keeps every record by its user, and works out the exact rows at the end.
type oracle map[string]*history

type history struct {
	exposures []exposure
	events    []event
}

type exposure struct {
	experiment, variant string
	millis              int64
}

type event struct {
	id      uint64
	name    unique.Handle[string]
	millis  int64
	revenue float64
}

func (o oracle) add(kind schemas.Kind, record []byte) error {
	var r struct {
		User       string    `json:"user_id"`
		Time       time.Time `json:"time"`
		ID         string    `json:"id"`
		Event      string    `json:"event"`
		Experiment string    `json:"experiment"`
		Variant    string    `json:"variant"`
		Properties struct {
			Revenue float64 `json:"revenue"`
		} `json:"properties"`
	}
	if err := json.Unmarshal(record, &r); err != nil {
		return err
	}
	h := o[r.User]
	if h == nil {
		h = &history{}
		o[r.User] = h
	}
	if kind == schemas.Exposure {
		h.exposures = append(h.exposures, exposure{r.Experiment, r.Variant, r.Time.UnixMilli()})
	} else {
		h.events = append(h.events, event{xxh3.HashString(r.ID), unique.Make(r.Event), r.Time.UnixMilli(), r.Properties.Revenue})
	}
	return nil
}

func (o oracle) rows() rows {
	all := rows{}
	for _, h := range o {
		earliest := map[string]exposure{}
		for _, x := range h.exposures {
			if first, ok := earliest[x.experiment]; !ok || x.millis < first.millis || x.millis == first.millis && x.variant < first.variant {
				earliest[x.experiment] = x
			}
		}
		for _, x := range earliest {
			all.credit(x, h.events)
		}
	}
	return all
}

// credit adds one user's events to the groups of an exposure.
func (r rows) credit(x exposure, events []event) {
	seen, counted := make(map[uint64]bool, len(events)), make(map[group]bool, len(events))
	for _, e := range events {
		repeated := seen[e.id]
		if seen[e.id] = true; repeated || e.millis < x.millis {
			continue
		}
		g := group{e.millis / 60_000, x.experiment, x.variant, e.name.Value()}
		v := r[g]
		v.Events++
		v.Revenue += e.revenue
		if !counted[g] {
			v.Users++
		}
		r[g], counted[g] = v, true
	}
}

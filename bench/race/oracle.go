package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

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

// oracle keeps every record, and works out the exact rows at the end.
type oracle struct {
	records []record
	// names holds each name of an event, experiment or variant once.
	names []string
}

// record has no pointers, so millions of them cost the collector nothing.
type record struct {
	user, id            uint64
	millis              int64
	revenue             float64
	order               int32
	kind                schemas.Kind
	event               uint8
	experiment, variant uint8
}

// add reads JSON as the generators write it, without spaces or escapes.
func (o *oracle) add(kind schemas.Kind, text []byte) (err error) {
	field := func(start, end string) []byte {
		_, rest, _ := bytes.Cut(text, []byte(start))
		value, _, _ := bytes.Cut(rest, []byte(end))
		return value
	}
	r := record{kind: kind, order: int32(len(o.records)), user: xxh3.Hash(field(`"user_id":"`, `"`))}
	if kind == schemas.Exposure {
		r.experiment, r.variant = o.number(field(`"experiment":"`, `"`)), o.number(field(`"variant":"`, `"`))
	} else {
		r.id, r.event = xxh3.Hash(field(`"id":"`, `"`)), o.number(field(`"event":"`, `"`))
	}
	if revenue := field(`revenue":`, "}"); len(revenue) > 0 {
		r.revenue, err = strconv.ParseFloat(string(revenue), 64)
	}
	var at time.Time
	err = errors.Join(err, at.UnmarshalText(field(`"time":"`, `"`)))
	r.millis = at.UnixMilli()
	o.records = append(o.records, r)
	return err
}

func (o *oracle) number(name []byte) uint8 {
	i := slices.Index(o.names, string(name))
	if i < 0 {
		i, o.names = len(o.names), append(o.names, string(name))
	}
	return uint8(i)
}

func (o *oracle) rows() rows {
	slices.SortFunc(o.records, func(a, b record) int {
		if a.user != b.user {
			return cmp.Compare(a.user, b.user)
		}
		return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.order, b.order))
	})
	rest := slices.CompactFunc(o.records, func(a, b record) bool { return a.kind == schemas.Event && a.user == b.user && a.id == b.id })
	type key struct {
		minute                     int64
		experiment, variant, event uint8
	}
	type tally struct {
		values
		lastUser uint64
	}
	tallies := map[key]*tally{}
	for len(rest) > 0 {
		n := 1
		for n < len(rest) && rest[n].user == rest[0].user {
			n++
		}
		for _, x := range o.earliest(rest[:n]) {
			for _, e := range rest[:n] {
				if e.kind != schemas.Event || e.millis < x.millis {
					continue
				}
				k := key{e.millis / 60_000, x.experiment, x.variant, e.event}
				t := tallies[k]
				if t == nil {
					t = &tally{}
					tallies[k] = t
				}
				if t.Events, t.Revenue = t.Events+1, t.Revenue+e.revenue; t.lastUser != e.user {
					t.Users, t.lastUser = t.Users+1, e.user
				}
			}
		}
		rest = rest[n:]
	}
	all := rows{}
	for k, t := range tallies {
		all[group{k.minute, o.names[k.experiment], o.names[k.variant], o.names[k.event]}] = t.values
	}
	return all
}

// earliest returns the first exposure to each experiment among one user's records.
func (o *oracle) earliest(records []record) (exposures []record) {
	for _, r := range records {
		if r.kind == schemas.Exposure {
			exposures = append(exposures, r)
		}
	}
	slices.SortFunc(exposures, func(a, b record) int {
		return cmp.Or(cmp.Compare(a.experiment, b.experiment), cmp.Compare(a.millis, b.millis), cmp.Compare(o.names[a.variant], o.names[b.variant]))
	})
	return slices.CompactFunc(exposures, func(a, b record) bool { return a.experiment == b.experiment })
}

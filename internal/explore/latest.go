package explore

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/schemas"
)

// Record is an event or an exposure.
type Record struct {
	Time time.Time
	// Name is the event, or the experiment.
	Name, Variant, UserID, AnonymousID string
	Properties                         []Property
}

// Property has its value as text.
type Property struct{ Name, Value string }

// ever is the times that a record can have.
var ever = [2]time.Time{time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}

func nameColumn(kind schemas.Kind) string {
	if kind == schemas.Exposure {
		return "experiment"
	}
	return "event"
}

// Latest returns the records with the latest times, newest first. A name, and either id of a unit, narrow them if set.
func (ask Ask) Latest(ctx context.Context, kind schemas.Kind, name, unit string, limit int) (records []Record, _ error) {
	is := func(column, value string) object { return Filter{column, "is", []*string{&value}}.druid() }
	var filters []object
	if name != "" {
		filters = append(filters, is(nameColumn(kind), name))
	}
	if unit != "" {
		filters = append(filters, junction("or", []object{is("user_id", unit), is("anonymous_id", unit)}))
	}
	var answer []struct{ Events []map[string]json.RawMessage }
	_, err := ask.into(ctx, object{
		"queryType": "scan", "dataSource": kind.String(), "intervals": interval(ever[0], ever[1]),
		"order": "descending", "limit": limit, "filter": junction("and", filters),
	}, &answer)
	for _, batch := range answer {
		for _, row := range batch.Events {
			records = append(records, recordOf(kind, row))
		}
	}
	return records, err
}

func recordOf(kind schemas.Kind, row map[string]json.RawMessage) (r Record) {
	var millis int64
	_ = json.Unmarshal(row[query.TimeField], &millis) // Every row has one.
	r.Time = time.UnixMilli(millis).UTC()
	own := map[string]*string{nameColumn(kind): &r.Name, "user_id": &r.UserID, "anonymous_id": &r.AnonymousID, query.TimeField: new("")}
	if kind == schemas.Exposure {
		own["variant"] = &r.Variant
	}
	for _, column := range slices.Sorted(maps.Keys(row)) {
		if text := textOf(row[column]); text != nil && own[column] != nil {
			*own[column] = *text
		} else if text != nil {
			r.Properties = append(r.Properties, Property{column, *text})
		}
	}
	return r
}

// EventNames returns the names of the most frequent events.
func (ask Ask) EventNames(ctx context.Context, limit int) (names []string, _ error) {
	all := Result{View: View{Source: schemas.Event.String(), Measures: []Measure{Count}}, Schema: new(Schema), Start: ever[0], End: ever[1]}
	rows, err := ask.Common(ctx, all, nameColumn(schemas.Event), limit)
	for _, row := range rows {
		if row.Values[0] != nil {
			names = append(names, *row.Values[0])
		}
	}
	return names, err
}

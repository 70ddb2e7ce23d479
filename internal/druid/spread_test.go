package druid_test

import (
	"context"

	"github.com/fxamacker/cbor/v2"

	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/query"
)

// copied returns what is left of a value on its way to another process.
func copied[T any](v *T) (*T, error) {
	data, err := cbor.Marshal(v)
	if err != nil {
		return nil, err
	}
	mode, err := cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		return nil, err
	}
	arrived := new(T)
	return arrived, mode.Unmarshal(data, arrived)
}

// spread returns a datasource for one query, of which only the last part is in the process that asks.
func spread(engine *query.Engine, schema druid.Schema, body []byte, parts ...query.Source) *druid.Datasource {
	assist := func(ctx context.Context, errand *query.Errand, part query.Source) (*query.Share, error) {
		request, err := druid.Parse(body)
		if err == nil {
			errand, err = copied(errand)
		}
		if err != nil {
			return nil, err
		}
		share, err := engine.Assist(request.Options, errand, func(run *query.Run) error {
			_, err := request.Answer(ctx, run, func(context.Context, string) (*druid.Datasource, error) {
				d := &druid.Datasource{Source: part, Schema: schema}
				part = query.Tables{}
				return d, nil
			})
			return err
		})
		if err != nil {
			return nil, err
		}
		return copied(share)
	}
	return &druid.Datasource{Schema: schema, Source: query.Spread(
		func(ctx context.Context, errand *query.Errand, here func(context.Context, query.Local) error, there func(*query.Share) error) error {
			for _, part := range parts[:len(parts)-1] {
				if share, err := assist(ctx, errand, part); err != nil {
					return err
				} else if err := there(share); err != nil {
					return err
				}
			}
			return parts[len(parts)-1].Scatter(ctx, errand, here, there)
		})}
}

package api

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/spec"
)

// Operations lists the probes and the routes, with their descriptions. It leaves
// out a route's twin that only adds a final slash.
func Operations() []spec.Operation {
	described := descriptions()
	all := []spec.Operation{{Method: "GET", Path: "/healthz"}, {Method: "GET", Path: "/readyz"}}
	for _, route := range new(API).Routes() {
		if !strings.HasSuffix(route.Path, "{$}") {
			roles := slices.Compact(append(slices.Clone(route.Roles), keys.Admin))
			all = append(all, spec.Operation{Method: route.Method, Path: route.Path, Roles: roles})
		}
	}
	for i := range all {
		all[i].Description = described[all[i].Method+" "+all[i].Path]
	}
	return all
}

// OpenAPI returns the document that describes the API.
func OpenAPI() (map[string]any, error) { return spec.OpenAPI(Operations(), Error{}) }

// openAPI makes the document when it is first asked for.
func openAPI() func(context.Context, request) (any, error) {
	document := sync.OnceValues(OpenAPI)
	return func(context.Context, request) (any, error) { return document() }
}

func jsonSchema(_ context.Context, r request) (any, error) {
	schema, err := spec.Document(r.PathValue("schema")).Schema()
	if err != nil {
		return nil, notFound(err.Error())
	}
	return schema, nil
}

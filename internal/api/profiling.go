package api

import (
	"context"
	"net/http"
	"net/http/pprof"
)

// profile serves one of Go's profiles, for go tool pprof.
func profile(_ context.Context, r request) (any, error) {
	switch name := r.PathValue("name"); name {
	case "cpu":
		return http.HandlerFunc(pprof.Profile), nil
	case "heap", "allocs", "goroutine":
		return pprof.Handler(name), nil
	default:
		return nil, notFound("the profiles are cpu, heap, allocs and goroutine")
	}
}

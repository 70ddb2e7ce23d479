package api

import (
	"testing"

	"github.com/splitfold/splitfold/internal/budget"
	"github.com/splitfold/splitfold/internal/keys"
	"github.com/splitfold/splitfold/internal/telemetry"
)

// BenchmarkExchange measures all that limits and metrics add to a request.
func BenchmarkExchange(b *testing.B) {
	a := &API{Metrics: telemetry.New("test", nil), Memory: new(budget.Budget)}
	meter := a.Metrics.Route("POST /v1/assign")
	for b.ReportAllocs(); b.Loop(); {
		x := a.newExchange(nil)
		a.Rates.Allow(keys.Caller{Name: "app"})
		a.end(x, meter)
	}
}

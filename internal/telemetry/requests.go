package telemetry

import (
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Route counts the requests of one route. Its series appear with its first
// request, after which a success costs no look-up.
type Route struct {
	metrics *Metrics
	name    string

	once      sync.Once
	succeeded prometheus.Counter
	took      prometheus.Observer
}

// Route returns the meter of a route, named by its pattern and never by a caller's path.
func (m *Metrics) Route(name string) *Route { return &Route{metrics: m, name: name} }

// Observe counts one request.
func (r *Route) Observe(status int, took time.Duration) {
	const ok = 200
	r.once.Do(func() {
		r.succeeded, r.took = r.metrics.requests.WithLabelValues(r.name, strconv.Itoa(ok)), r.metrics.latencies.WithLabelValues(r.name)
	})
	if r.took.Observe(took.Seconds()); status == ok {
		r.succeeded.Inc()
	} else {
		r.metrics.requests.WithLabelValues(r.name, strconv.Itoa(status)).Inc()
	}
}

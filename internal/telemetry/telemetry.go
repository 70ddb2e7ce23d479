// Package telemetry declares the metrics of one process, and serves them to Prometheus.
package telemetry

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/splitfold/splitfold/internal/release"
)

const prefix = "splitfold_"

// Metrics is safe for concurrent use.
type Metrics struct {
	// Accepted and Rejected count the records that routes took, and turned away.
	Accepted, Rejected prometheus.Counter
	// Incomplete counts the assignment calls for which Kafka or a shard did not answer in time.
	Incomplete prometheus.Counter
	// Failures counts by service, Skipped by topic, and Waits observes by group.
	Failures, Skipped *prometheus.CounterVec
	Waits             *prometheus.HistogramVec

	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	latencies *prometheus.HistogramVec
}

// New returns the metrics of a process with a name and some roles.
func New(process string, roles []string) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(m.registry).NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	histogram := func(name, help, label string) *prometheus.HistogramVec {
		seconds := []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60}
		return promauto.With(m.registry).NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: seconds}, []string{label})
	}
	m.requests = counter("http_requests_total", "Requests that were answered.", "route", "code")
	m.latencies = histogram("http_request_duration_seconds", "Time from a request's headers to the end of its answer.", "route")
	records := counter("http_records_total", "Records that came over HTTP.", "outcome")
	m.Accepted, m.Rejected = records.WithLabelValues("accepted"), records.WithLabelValues("rejected")
	m.Incomplete = counter("assignments_incomplete_total", "Assignment calls that were answered without Kafka or a shard.").WithLabelValues()
	m.Failures = counter("service_failures_total", "Times that a part of the process failed, and was started again.", "service")
	m.Skipped = counter("gaps_skipped_total", "Times that a group went on past messages that Kafka had deleted.", "topic")
	m.Waits = histogram("group_wait_seconds", "Time that the oldest message of a fetch spent in Kafka, between two processors.", "group")
	promauto.With(m.registry).NewGauge(prometheus.GaugeOpts{
		Name: prefix + "process_info", Help: "Always 1. The process has this name in status and in its log.",
		ConstLabels: prometheus.Labels{"process": process, "roles": strings.Join(roles, ","), "version": release.Version()},
	}).Set(1)
	return m
}

// Read adds a metric that is read at each scrape. One whose name ends in _total is a counter.
func (m *Metrics) Read(name, help string, read func() float64) {
	m.ReadAll(name, help, nil, func(add Add) { add(read()) })
}

// Add gives the value of one series.
type Add func(value float64, labels ...string)

// ReadAll is Read for a metric with any number of series.
func (m *Metrics) ReadAll(name, help string, labels []string, read func(Add)) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	m.registry.MustRegister(&reading{prometheus.NewDesc(prefix+name, help, labels, nil), kind, read})
}

type reading struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(Add)
}

func (r *reading) Describe(out chan<- *prometheus.Desc) { out <- r.desc }

func (r *reading) Collect(out chan<- prometheus.Metric) {
	r.read(func(value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(r.desc, r.kind, value, labels...)
	})
}

// Handler serves the metrics. A scrape waits for nothing outside the process.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Flag returns 1 for true.
func Flag(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

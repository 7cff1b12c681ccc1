// Package metrics serves what operators scrape and probe: /metrics, /healthz and /readyz.
// Every label comes from a fixed set or from the rule file, never from a client.
package metrics

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/resp/command"
)

// readyFor is how long one answer of the upstream serves every probe.
const readyFor = time.Second

// Metrics is an engine.Observer and an http.Handler. Its Command method is for command.Table.Observe.
type Metrics struct {
	http.Handler
	running                                      prometheus.Gauge
	jobs, keys, elements, waited, passed, served *prometheus.CounterVec
	success                                      *prometheus.GaugeVec
	took                                         *prometheus.HistogramVec

	up      *upstream.Upstream
	mu      sync.Mutex
	checked time.Time
	ready   bool
}

// New does not contact the upstream until /readyz is asked for.
func New(up *upstream.Upstream) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(prometheus.WrapRegistererWithPrefix("redsweep_", registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	mux := http.NewServeMux()
	m := &Metrics{
		Handler: mux, up: up,
		running:  add.NewGauge(prometheus.GaugeOpts{Name: "jobs_running", Help: "Jobs under way, paused ones included."}),
		jobs:     counter("jobs_total", "Jobs that have ended, by state.", "state"),
		keys:     counter("keys_total", "Keys counted by jobs that have ended. The rule is empty for one given in a command.", "rule", "dry", "result"),
		elements: counter("elements_removed_total", "Elements removed by jobs that have ended.", "rule", "dry"),
		waited:   counter("wait_seconds_total", "Time that sweeps have spent waiting.", "reason"),
		passed:   counter("schedule_passed_over_total", "Due times at which a rule did not run.", "rule", "reason"),
		served:   counter("commands_total", "Commands answered.", "command", "outcome"),
		success: add.NewGaugeVec(prometheus.GaugeOpts{
			Name: "rule_last_success_timestamp_seconds", Help: "When a job of the rule last ended done, partial or limited.",
		}, []string{"rule", "dry"}),
		took: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "command_duration_seconds", Help: "Time to answer a command.", Buckets: prometheus.ExponentialBuckets(1e-4, 4, 12),
		}, []string{"command"}),
	}
	// A series that appears with its first failure would hide that failure from increase().
	for _, state := range []engine.State{engine.Done, engine.Partial, engine.Limited, engine.Cancelled, engine.Failed} {
		m.jobs.WithLabelValues(string(state))
	}
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", m.readyz)
	return m
}

// readyz does not say what is wrong, because anyone may ask.
func (m *Metrics) readyz(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	if time.Since(m.checked) > readyFor {
		m.ready = m.up.Ping(context.WithoutCancel(r.Context())) == nil
		m.checked = time.Now()
	}
	ready := m.ready
	m.mu.Unlock()
	if !ready {
		http.Error(w, "the upstream does not answer", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

// Command counts an answered command.
func (m *Metrics) Command(name string, outcome command.Outcome, took time.Duration) {
	m.served.WithLabelValues(name, string(outcome)).Inc()
	m.took.WithLabelValues(name).Observe(took.Seconds())
}

// JobStarted counts a job as running.
func (m *Metrics) JobStarted() { m.running.Inc() }

// JobEnded adds a job's counts to those of its rules.
func (m *Metrics) JobEnded(s engine.Status) {
	m.running.Dec()
	m.jobs.WithLabelValues(string(s.State)).Inc()
	counts := s.Rules
	if !s.Named {
		counts = []sweep.RuleCounts{{Counts: s.Counts}}
	}
	for _, r := range counts {
		rule, dry := label(r.Name), "0"
		if s.Dry || r.Dry {
			dry = "1"
		}
		for _, count := range command.Counts(&r.Counts) {
			if count.Name == "elements" {
				m.elements.WithLabelValues(rule, dry).Add(float64(count.Value.Int))
			} else {
				m.keys.WithLabelValues(rule, dry, count.Name).Add(float64(count.Value.Int))
			}
		}
		if s.Named && s.State != engine.Failed && s.State != engine.Cancelled {
			m.success.WithLabelValues(rule, dry).SetToCurrentTime()
		}
	}
}

// Waited adds to the time spent waiting.
func (m *Metrics) Waited(reason string, d time.Duration) {
	m.waited.WithLabelValues(reason).Add(max(d, 0).Seconds())
}

// PassedOver counts a due time that was not used.
func (m *Metrics) PassedOver(rule, reason string) {
	m.passed.WithLabelValues(label(rule), reason).Inc()
}

// label keeps a rule's name from making the client library panic.
func label(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

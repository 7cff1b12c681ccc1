// Package metrics serves what operators scrape and probe: /metrics, /healthz and /readyz.
// Every label comes from a fixed set, the rule file or a scheduled report's groups, never from a client's command.
package metrics

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/rules"
)

// Metrics is an engine.Observer. Its Command method is for command.Table.Observe.
type Metrics struct {
	registry                                     *prometheus.Registry
	running                                      prometheus.Gauge
	jobs, keys, elements, waited, passed, served *prometheus.CounterVec
	success                                      *prometheus.GaugeVec
	took                                         *prometheus.HistogramVec
	reports                                      reports

	mu      sync.Mutex
	counted map[engine.Identity][]sweep.RuleCounts // what has been added for each job under way
	listed  []successLabels                        // of the rules, at the last scrape
}

// New starts every count at zero.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(prometheus.WrapRegistererWithPrefix("redsweep_", registry))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &Metrics{
		registry: registry, counted: map[engine.Identity][]sweep.RuleCounts{},
		running:  add.NewGauge(prometheus.GaugeOpts{Name: "jobs_running", Help: "Jobs under way, paused ones included."}),
		jobs:     counter("jobs_total", "Jobs that have ended, by state.", "state"),
		keys:     counter("keys_total", "Keys counted by jobs. The rule is empty for one given in a command.", "rule", "dry", "result"),
		elements: counter("elements_removed_total", "Elements removed by jobs.", "rule", "dry"),
		waited:   counter("wait_seconds_total", "Time that sweeps have spent waiting.", "reason"),
		passed:   counter("schedule_passed_over_total", "Due times at which a rule did not run.", "rule", "reason"),
		served:   counter("commands_total", "Commands answered.", "command", "outcome"),
		success: add.NewGaugeVec(prometheus.GaugeOpts{
			Name: "rule_last_success_timestamp_seconds", Help: "When a job of the rule last ended done, partial or limited, or 0 if none has in this process.",
		}, []string{"rule", "dry"}),
		took: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "command_duration_seconds", Help: "Time to answer a command.", Buckets: prometheus.ExponentialBuckets(1e-4, 4, 12),
		}, []string{"command"}),
	}
	m.reports.byRule = map[string]report{}
	// A series that appears with its first failure would hide that failure from increase().
	for _, state := range []engine.State{engine.Done, engine.Partial, engine.Limited, engine.Cancelled, engine.Failed} {
		m.jobs.WithLabelValues(string(state))
	}
	return m
}

// Command counts an answered command.
func (m *Metrics) Command(name string, outcome command.Outcome, took time.Duration) {
	m.served.WithLabelValues(name, string(outcome)).Inc()
	m.took.WithLabelValues(name).Observe(took.Seconds())
}

// JobStarted counts a job as running.
func (m *Metrics) JobStarted() { m.running.Inc() }

// JobEnded adds the rest of a job's counts, and notes its rules' success.
func (m *Metrics) JobEnded(s engine.Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.count(&s)
	m.reports.note(&s)
	delete(m.counted, s.Identity())
	m.running.Dec()
	m.jobs.WithLabelValues(string(s.State)).Inc()
	if s.Named && s.State != engine.Failed && s.State != engine.Cancelled {
		for _, r := range s.Rules {
			m.success.WithLabelValues(ruleLabels(&s, &r)).SetToCurrentTime()
		}
	}
}

// catchUp adds what the jobs under way have counted since the last scrape. It lists
// them under the lock, so that none is counted again after its JobEnded.
func (m *Metrics) catchUp(e *engine.Engine) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range e.Jobs() {
		if !s.State.Ended() {
			m.count(&s)
		}
	}
}

type successLabels struct{ rule, dry string }

// listRules gives each rule its last success before there is one, or an alert on its age
// would never see a rule that always fails. It drops that of a rule which a reload has removed.
func (m *Metrics) listRules(named []engine.RuleStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var now []successLabels
	for _, r := range named {
		labels := successLabels{label(r.Name), dryLabel(r.DryRun || r.Form == rules.Report)}
		m.success.WithLabelValues(labels.rule, labels.dry)
		now = append(now, labels)
	}
	for _, old := range m.listed {
		if !slices.Contains(now, old) {
			m.success.DeleteLabelValues(old.rule, old.dry)
		}
	}
	m.listed = now
}

// count adds what is new in a job's counts to those of its rules.
func (m *Metrics) count(s *engine.Status) {
	run, now := s.Identity(), s.Rules
	if !s.Named {
		now = []sweep.RuleCounts{{Counts: s.Counts}}
	}
	before := make([]sweep.RuleCounts, len(now))
	copy(before, m.counted[run])
	m.counted[run] = now
	for i, r := range now {
		rule, dry := ruleLabels(s, &r)
		added := command.Counts(&before[i].Counts)
		for at, count := range command.Counts(&r.Counts) {
			more := float64(max(0, count.Value.Int-added[at].Value.Int))
			if count.Name == "elements" {
				m.elements.WithLabelValues(rule, dry).Add(more)
			} else {
				m.keys.WithLabelValues(rule, dry, count.Name).Add(more)
			}
		}
	}
}

func ruleLabels(s *engine.Status, r *sweep.RuleCounts) (rule, dry string) {
	return label(r.Name), dryLabel(s.Dry || r.Dry)
}

func dryLabel(dry bool) string {
	if dry {
		return "1"
	}
	return "0"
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

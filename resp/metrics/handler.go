package metrics

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/upstream"
)

// readyFor is how long one answer of the upstream serves every probe.
const readyFor = time.Second

// Handler serves the pages for the engine that m observes. Only /readyz contacts the upstream.
func (m *Metrics) Handler(e *engine.Engine, up *upstream.Upstream) http.Handler {
	m.reports.engine = e
	m.registry.MustRegister(following{e}, &m.reports)
	page := promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		m.catchUp(e)
		m.listRules(e.Rules())
		page.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.Handle("GET /readyz", &readiness{up: up})
	return mux
}

type readiness struct {
	up      *upstream.Upstream
	mu      sync.Mutex
	checked time.Time
	ready   bool
}

// ServeHTTP does not say what is wrong, because anyone may ask.
func (p *readiness) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	if time.Since(p.checked) > readyFor {
		p.ready = p.up.Ping(context.WithoutCancel(r.Context())) == nil
		p.checked = time.Now()
	}
	ready := p.ready
	p.mu.Unlock()
	if !ready {
		http.Error(w, "the upstream does not answer", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

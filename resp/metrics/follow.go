package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/follow"
)

var (
	indexState  = describe("index_state", "1 for the state that the index is in, with the kind of reason why it is not ready.", "state", "reason")
	indexNames  = describe("index_names", "Names in the index.")
	indexBytes  = describe("index_bytes", "Memory that the index takes.")
	indexBuilds = describe("index_builds_total", "Scans of a primary that have filled the index.")
	liveState   = describe("live_state", "1 for the state that a live rule is in, and 0 for the others.", "rule", "state")
	liveLag     = describe("live_lag_seconds", "Age of the oldest write that a live rule may not have dealt with.", "rule")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("redsweep_"+name, help, labels, nil)
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// following reads the index and the live rules at each scrape, so that a reload leaves no series behind.
type following struct{ engine *engine.Engine }

func (following) Describe(chan<- *prometheus.Desc) {}

func (f following) Collect(to chan<- prometheus.Metric) {
	if index := f.engine.Index(); len(index.Prefixes) > 0 {
		to <- gauge(indexState, 1, string(index.State), string(follow.Kind(index.Why)))
		to <- gauge(indexNames, float64(index.Names))
		to <- gauge(indexBytes, float64(index.Bytes))
		to <- prometheus.MustNewConstMetric(indexBuilds, prometheus.CounterValue, float64(index.Builds))
	}
	for _, r := range f.engine.Rules() {
		if r.Live == 0 {
			continue
		}
		to <- gauge(liveLag, r.Following.Lag.Seconds(), label(r.Name))
		for _, state := range engine.LiveStates {
			value := 0.0
			if state == r.Following.State {
				value = 1
			}
			to <- gauge(liveState, value, label(r.Name), string(state))
		}
	}
}

package metrics

import (
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

const (
	// Of one rule, mostGroups have series of their own. The others count as the rest of their database.
	mostGroups     = 100
	longestPattern = 200
	// theRest is the pattern of no group.
	theRest = "*"
)

var (
	groupLabels = []string{"rule", "db", "pattern", "queue"}
	reportKeys  = describe("report_keys", "Keys in a group, at the rule's last scheduled report.", groupLabels...)
	reportBytes = describe("report_bytes", "Memory that they take, where the server tells.", groupLabels...)
	reportNoTTL = describe("report_keys_without_ttl", "Those of them that never expire.", groupLabels...)
	reportTime  = describe("report_timestamp_seconds", "When that report ended.", "rule")
)

// reports keeps each rule's last scheduled report. What a client runs is left out, because it may add words of its own.
type reports struct {
	engine *engine.Engine

	mu     sync.Mutex
	byRule map[string]report
}

type report struct {
	ended  time.Time
	groups map[groupID]groupSums
}

type groupID struct{ db, pattern, queue string }

type groupSums struct{ keys, bytes, noTTL int64 }

// note keeps a job's groups if it is a scheduled report. Patterns that are cut to the same label are added up.
func (r *reports) note(s *engine.Status) {
	if s.Form != rules.Report || s.User != engine.Scheduler || s.State == engine.Failed || s.State == engine.Cancelled {
		return
	}
	groups := map[groupID]groupSums{}
	for i, g := range s.Groups {
		id := groupID{db: strconv.Itoa(g.DB), pattern: theRest}
		if !g.Rest && i < mostGroups {
			id.pattern, id.queue = patternLabel(g.Pattern), g.Queue
		}
		sums := groups[id]
		groups[id] = groupSums{sums.keys + g.Keys, sums.bytes + g.Bytes, sums.noTTL + g.NoTTL}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byRule[s.Rules[0].Name] = report{time.Now(), groups}
}

func patternLabel(pattern string) string {
	return text.Clip(text.Escape(pattern), longestPattern)
}

func (*reports) Describe(chan<- *prometheus.Desc) {}

// Collect drops the reports of rules that a reload has taken away.
func (r *reports) Collect(to chan<- prometheus.Metric) {
	scheduled := map[string]bool{}
	for _, rule := range r.engine.Rules() {
		scheduled[rule.Name] = rule.Form == rules.Report && rule.Schedule != ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.byRule, func(name string, _ report) bool { return !scheduled[name] })
	for name, last := range r.byRule {
		to <- gauge(reportTime, float64(last.ended.UnixMilli())/1000, label(name))
		for id, sums := range last.groups {
			labels := []string{label(name), id.db, id.pattern, id.queue}
			to <- gauge(reportKeys, float64(sums.keys), labels...)
			to <- gauge(reportNoTTL, float64(sums.noTTL), labels...)
			if sums.bytes >= 0 {
				to <- gauge(reportBytes, float64(sums.bytes), labels...)
			}
		}
	}
}

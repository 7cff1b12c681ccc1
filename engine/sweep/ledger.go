package sweep

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redsweep/redsweep/engine/source"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

const (
	maxRemarks     = 50
	namesInWarning = 5
	// Whoever must check keys by hand needs more of their names.
	namesInDoubt   = 200
	maxSampleBytes = 8 << 20
)

// ledger adds up the workers' tallies, once a step.
type ledger struct {
	plan      *rules.Plan
	onChange  func(name string)
	wantNames atomic.Bool
	reporter  *reporter
	weighs    atomic.Bool // until a server refuses it

	mu          sync.Mutex
	source      string
	total       Counts
	bytes       int64
	byDB        map[int][]Counts // by rule
	sample      []string
	sampleBytes int
	sentences   []string
	remarks     []*remark
	concluded   bool
	firstError  error
}

// remark is a warning about keys that share a fate.
type remark struct {
	verb, why string
	keys      int64
	names     []string
}

func newLedger(plan *rules.Plan, config Config) *ledger {
	l := &ledger{plan: plan, onChange: config.Changed, byDB: map[int][]Counts{}}
	l.wantNames.Store(plan.Sample > 0 || l.onChange != nil)
	switch {
	case config.Written != nil:
		l.source = "live"
	case plan.Form == rules.Undo:
		l.source = "backup"
	case plan.KnowsNames():
		l.source = "keys"
	default:
		l.source = "scan"
	}
	l.reporter = newReporter(plan, config)
	return l
}

func (l *ledger) counts(db int) []Counts {
	if l.byDB[db] == nil {
		l.byDB[db] = make([]Counts, len(l.plan.Rules))
	}
	return l.byDB[db]
}

// found counts a source's work, for the job and for each of a pass's rules.
func (l *ledger) found(db int, indexes []int, work source.Work) {
	page := Counts{Scanned: int64(work.Found), Absent: int64(work.Absent), Scans: int64(work.Scans)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total.Add(&page)
	if l.total.Scans > 0 {
		l.source = "scan"
	} else if work.Indexed {
		l.source = "index"
	}
	counts := l.counts(db)
	for _, index := range indexes {
		counts[index].Add(&page)
	}
}

// take adds a worker's tally.
func (l *ledger) take(t *tally) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total.Add(&t.total)
	l.bytes += t.bytes
	counts := l.counts(t.db)
	for position, index := range t.indexes {
		counts[index].Add(&t.byRule[position])
	}
	for _, name := range t.changed {
		if l.wantsSample() {
			l.sample = append(l.sample, strings.Clone(name))
			l.sampleBytes += len(name)
		}
		if l.onChange != nil {
			l.onChange(name)
		}
	}
	l.wantNames.Store(l.wantsSample() || l.onChange != nil)
	l.reporter.add(t.shapes, t.sample)
}

func (l *ledger) wantsSample() bool {
	return len(l.sample) < l.plan.Sample && l.sampleBytes < maxSampleBytes
}

// explain adds a warning, once.
func (l *ledger) explain(sentence string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.sentences, sentence) && len(l.sentences) < maxRemarks {
		l.sentences = append(l.sentences, sentence)
	}
}

// remark counts a key under the warning "verb N keys (names): why", and keeps up to most names.
func (l *ledger) remark(verb, why, name string, most int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.IndexFunc(l.remarks, func(r *remark) bool { return r.verb == verb && r.why == why })
	if at < 0 {
		at = len(l.remarks)
		if at >= maxRemarks && most != namesInDoubt {
			return
		}
		l.remarks = append(l.remarks, &remark{verb: verb, why: why})
	}
	r := l.remarks[at]
	r.keys++
	if len(r.names) < most {
		r.names = append(r.names, strings.Clone(text.Brief(name)))
	}
}

func (r *remark) String() string {
	names := strings.Join(r.names, " ")
	if r.keys > int64(len(r.names)) {
		names += " ..."
	}
	return fmt.Sprintf("%s %s (%s): %s", r.verb, countOfKeys(r.keys), names, r.why)
}

func countOfKeys(n int64) string {
	if n == 1 {
		return "1 key"
	}
	return fmt.Sprint(n, " keys")
}

// lose makes the sweep fail when it ends, and counts keys that no worker has counted as errors.
func (l *ledger) lose(keys int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total.Errors += keys
	if l.firstError == nil {
		l.firstError = err
	}
}

// conclude is called when every shard is finished.
func (l *ledger) conclude(limited bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.concluded = true
	estimated := l.reporter.conclude()
	if estimated != "" {
		l.source, l.sentences = "sample", append(l.sentences, estimated)
	}
	if c := l.total; c.Matched+c.Protected == 0 && l.firstError == nil && len(l.sentences) == 0 && !limited {
		why := "nothing matched"
		if c.Scanned == 0 && c.Absent > 0 {
			why += "; check the database; a name without a wildcard must be the whole name, and KEY takes no wildcards"
		} else if c.Scanned == 0 {
			why += "; check the database, and that the pattern covers the whole name, as in *cache:*"
		}
		l.sentences = append(l.sentences, why)
	}
	return l.firstError
}

func (l *ledger) status() Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := Status{Counts: l.total, Source: l.source, Sample: slices.Clip(l.sample), Warnings: slices.Clone(l.sentences)}
	s.Bytes, s.Weighed = l.bytes, l.weighs.Load()
	s.Unproven = l.plan.Strict && l.total.Unknown > 0
	if l.concluded {
		s.Progress = 100
	}
	for _, r := range l.remarks {
		s.Warnings = append(s.Warnings, r.String())
	}
	for i, r := range l.plan.Rules {
		own := RuleCounts{Name: r.Name, Dry: l.plan.Dry || r.DryRun, ByDB: map[int]Counts{}}
		for db, counts := range l.byDB {
			if r.DBs.Has(db) {
				own.Add(&counts[i])
				own.ByDB[db] = counts[i]
			}
		}
		s.Rules = append(s.Rules, own)
		s.Unproven = s.Unproven || r.Strict && own.Unknown > 0
	}
	if s.Unproven {
		s.Warnings = append(s.Warnings, "some keys could not be judged, and STRICT does not accept that")
	}
	return s
}

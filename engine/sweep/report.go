package sweep

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/shape"
)

// Report is what CLEAN.REPORT has found.
type Report struct {
	// Estimate means that ESTIMATE was asked for. The margins say whether a sample was needed.
	Estimate bool
	// Memory is the sum over the primaries. It is zero if one of them does not tell.
	Memory  upstream.Memory
	Groups  []Group
	Total   shape.Group
	Biggest []shape.Key
	// Leak is the group that clearly grows for want of a TTL, if one does, and Advice a dry run that gives it one.
	Leak   *Group
	Advice []string
}

// Group is a row of a report.
type Group struct {
	shape.Group
	// Select are words that select exactly its keys. It is nil for the rest, and while any key has not been looked at or sampled.
	Select []string
}

// reporter gathers a report's keys. It is nil in other sweeps.
type reporter struct {
	rule     *rules.Rule
	protects func(name string) bool

	mu      sync.Mutex
	shapes  *shape.Tally
	servers map[*upstream.Node]*reported
}

// reported is what a report has of one primary.
type reported struct {
	memory  upstream.Memory
	samples []*sample
}

func newReporter(plan *rules.Plan, config Config) *reporter {
	if plan.Form != rules.Report {
		return nil
	}
	return &reporter{rule: plan.Rules[0], protects: config.Protects, shapes: shape.New(), servers: map[*upstream.Node]*reported{}}
}

// examineForReport starts a primary's part of a report, or starts it again.
func (sh *shard) examineForReport(ctx context.Context, s *server) error {
	ledger := sh.job.ledger
	r := ledger.reporter
	if r == nil {
		return nil
	}
	if !s.can.Memory {
		ledger.explain("sizes are unknown, because the server lacks MEMORY USAGE or denies it to our user")
	}
	if r.rule.Estimate && s.info.Keyspace == nil {
		ledger.explain("ESTIMATE needs INFO's count of keys, which the server does not give, so every key was read")
	}
	r.mu.Lock()
	r.servers[s.node] = &reported{memory: s.info.Memory}
	r.mu.Unlock()

	others := s.info.Keyspace == nil
	for db := range s.info.Keyspace {
		others = others || db > 0
	}
	if !r.rule.DBs.Implied || !others {
		return nil
	}
	conn, err := s.node.Lease(ctx, 1)
	switch {
	case err == nil:
		conn.Release()
		return nil
	case upstream.Passing(err):
		return err
	case upstream.Code(err) == "NOPERM":
		ledger.explain("only database 0 was looked at, because SELECT is denied to our user")
	}
	s.oneDatabase = true
	return nil
}

// forget leaves out a node that is no longer a primary, since another has its keys.
func (r *reporter) forget(node *upstream.Node) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.servers, node)
	}
}

func reportedKey(it *item) shape.Key {
	key := shape.Key{Name: it.Name, DB: it.DB, Type: it.Type, Bytes: -1, NoTTL: it.Lifetime == fact.NoTTL, TTL: it.Lifetime, Queue: it.Queue}
	if it.Has(fact.Size) {
		key.Bytes = it.Size
	}
	return key
}

// add counts keys. Those of a sample are kept, because what each stands for is known only when it has ended.
func (r *reporter) add(keys []shape.Key, from *sample) {
	if len(keys) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range keys {
		if from == nil {
			r.shapes.Add(key)
			continue
		}
		key.Name = strings.Clone(key.Name)
		from.keys = append(from.keys, key)
	}
}

// conclude is called when every shard is finished. It returns a warning, or "".
func (r *reporter) conclude() string {
	if r == nil {
		return ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var samples []*sample
	for _, s := range r.servers {
		samples, s.samples = append(samples, s.samples...), nil
	}
	drawn, of := addSamples(r.shapes, samples)
	if drawn == of {
		return ""
	}
	return fmt.Sprintf("estimated from a sample of %d in %d keys; it may miss a few huge keys, and small families", drawn, of)
}

// report is what has been found so far. Before it is complete, a pattern may match keys that its group lacks.
func (r *reporter) report(complete bool) Report {
	if r == nil {
		return Report{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	report := Report{Estimate: r.rule.Estimate, Memory: r.memory(), Total: r.shapes.Total(), Biggest: r.shapes.Biggest()}
	var mayLeak []shape.Group
	for _, g := range r.shapes.Top(r.rule.Top) {
		group := Group{Group: g}
		if complete {
			group.Select = r.rule.Narrow(g.Pattern, g.Except, g.DB)
		}
		if group.Select != nil && !r.protects(g.Pattern) {
			mayLeak = append(mayLeak, g)
		}
		report.Groups = append(report.Groups, group)
	}
	leak, found := shape.Leak(mayLeak, report.Total)
	if found {
		report.Leak = &Group{leak, r.rule.Narrow(leak.Pattern, leak.Except, leak.DB)}
		report.Advice = advice(report.Leak)
	}
	return report
}

func advice(leak *Group) []string {
	words := slices.Concat([]string{"ENFORCE.TTL"}, leak.Select, []string{"DEFAULT", "30d", "JITTER", "1d"})
	if leak.KeysMargin() > 0 {
		words = append(words, "SPARE", "QUEUES") // which a sample would miss
	}
	return append(words, "BACKUP", "DRY")
}

// memory has no limit if some primary has none.
func (r *reporter) memory() (sum upstream.Memory) {
	var policies []string
	limited := true
	for _, s := range r.servers {
		if s.memory.Used == 0 {
			return upstream.Memory{}
		}
		sum.Used += s.memory.Used
		sum.Limit += s.memory.Limit
		limited = limited && s.memory.Limit > 0
		policies = append(policies, s.memory.Policy)
	}
	if !limited {
		sum.Limit = 0
	}
	slices.Sort(policies)
	sum.Policy = strings.Join(slices.Compact(policies), ",")
	return sum
}

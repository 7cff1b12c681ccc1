package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

// rig is the servers that every case runs on.
type rig struct {
	settings
	t       redistest.T
	nodes   []*redistest.Server
	client  redis.UniversalClient // for filling and checking
	addrs   []string              // where contenders reach the nodes
	loaded  string                // the dataset's name
	changes int                   // the servers' count of writes when it was whole
}

func newRig(t redistest.T, s settings) *rig {
	r := &rig{settings: s, t: t}
	if s.cluster {
		// Filling and flushing hold a node for seconds, which must not look like a failure.
		c := redistest.StartCluster(t, s.primaries, 0, "--cluster-node-timeout", "120000")
		r.nodes, r.client = c.Primaries, c.Client
	} else {
		server := redistest.Start(t)
		r.nodes, r.client = []*redistest.Server{server}, server.Client
	}
	for _, node := range r.nodes {
		r.addrs = append(r.addrs, node.Addr)
	}
	if s.rtt > 0 {
		proxy := redistest.NewProxy(t, r.addrs[0])
		proxy.SetDelay(s.rtt)
		r.addrs[0] = proxy.Addr
	}
	return r
}

func (r *rig) sum(count func(*redistest.Server) int) (total int) {
	for _, node := range r.nodes {
		total += count(node)
	}
	return total
}

func (r *rig) writes() int {
	return r.sum(func(s *redistest.Server) int { return got(strconv.Atoi(s.Info("rdb_changes_since_last_save"))) })
}

func (r *rig) everywhere(args ...any) {
	for _, node := range r.nodes {
		must(node.Client.Do(ctx, args...).Err())
	}
}

// load gives the servers a dataset, with as little work as it can.
func (r *rig) load(d dataset) {
	switch {
	case r.loaded == d.name && r.changes == r.writes():
	case r.loaded == d.name && d.mend != nil:
		d.mend(r)
	default:
		// SYNC, so that no background freeing disturbs the next timing.
		r.everywhere("FLUSHALL", "SYNC")
		redistest.FillTTL(r.t, r.client, controlPrefix, controls, compliantTTL)
		d.fill(r)
	}
	r.loaded, r.changes = d.name, r.writes()
	// Checks count commands from here, and the filling must not look like an application's load.
	r.everywhere("CONFIG", "RESETSTAT")
}

// sample is what one run of one contender measured.
type sample struct {
	seconds    float64
	p99        float64 // of the laps, in seconds
	kept, slow float64 // the bystander's share of its throughput, and of its time in long waits
	rssMB      float64
	scans      float64 // SCAN calls that the servers counted
	misjudged  float64 // how far an estimate was off, in its case's own measure
}

// trial is one run of one contender.
type trial struct {
	*rig
	scope    *scope
	program  string        // in place of the rig's sidecar
	longWait time.Duration // if not 0, a bystander runs, and counts waits above this
	laps     []float64
	log      sidecarLog
	// mostLogLines, if not 0, is what the sidecar may write.
	mostLogLines int
	sample
}

func (r *rig) scanCalls() float64 {
	return float64(r.sum(func(s *redistest.Server) int { return s.Calls("scan") }))
}

// ignoreScans leaves those so far out of the count.
func (t *trial) ignoreScans() { t.scans = -t.scanCalls() }

// timed runs the part of a trial that counts. The median is taken if there are several.
func (t *trial) timed(work func()) {
	if t.longWait > 0 {
		stop := startBystander(t.nodes[0].Addr, t.longWait)
		defer func() { t.kept, t.slow = stop() }()
	}
	start := time.Now()
	work()
	t.laps = append(t.laps, time.Since(start).Seconds())
}

// try runs a contender once on fresh data, and checks what it did.
func (r *rig) try(c benchCase, who contender) sample {
	t := &trial{rig: r}
	check := c.check
	if who.check != nil {
		check = who.check
	}
	if who.name != floorName {
		t.longWait = c.longWait
	}
	err := within(func(sc *scope) {
		t.scope = sc
		r.load(c.data)
		who.run(t)
		t.scans += r.scanCalls()
		if check != nil {
			check(r)
		}
		if t.mostLogLines > 0 {
			expect("the log is flooded", t.log.lines.Load() > int64(t.mostLogLines), false)
		}
		for i := range controls {
			expect("keys outside the pattern that remain", got(r.client.Exists(ctx, controlPrefix+strconv.Itoa(i)).Result()), 1)
		}
	})
	if err != nil {
		r.loaded = ""
		must(fmt.Errorf("%s: %w", who.name, err))
	}
	slices.Sort(t.laps)
	t.seconds, t.p99 = median(t.laps), t.laps[len(t.laps)*99/100]
	return t.sample
}

// results holds each contender's medians, and its highest memory use and count of SCANs.
type results map[string]sample

// measure has the contenders take turns, so that a noisy spell hits them all.
func (r *rig) measure(c benchCase) results {
	runs := map[string][]sample{}
	for range r.runs {
		for _, who := range c.contenders {
			if who.run != nil {
				runs[who.name] = append(runs[who.name], r.try(c, who))
			}
		}
	}
	res := results{}
	for name, samples := range runs {
		var seconds, p99, kept, slow []float64
		var rssMB, scans, misjudged float64
		for _, s := range samples {
			seconds, kept, slow = append(seconds, s.seconds), append(kept, s.kept), append(slow, s.slow)
			p99 = append(p99, s.p99)
			rssMB, scans = max(rssMB, s.rssMB), max(scans, s.scans)
			misjudged = max(misjudged, s.misjudged)
		}
		res[name] = sample{median(seconds), median(p99), median(kept), median(slow), rssMB, scans, misjudged}
	}
	return res
}

func median(values []float64) float64 {
	v := slices.Sorted(slices.Values(values))
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

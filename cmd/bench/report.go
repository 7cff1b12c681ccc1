package main

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// target is a figure worked out from a case's results, and the bound that it should keep.
type target struct {
	what    string
	atLeast bool
	bound   float64
	figure  func(results) float64
}

var (
	keepsThroughput = target{"% of the bystander's throughput kept", true, 70, func(r results) float64 { return 100 * r[ours].kept }}
	fewLongWaits    = target{"% of the bystander's time in long waits", false, 1, func(r results) float64 { return 100 * r[ours].slow }}
	noScan          = target{"SCAN calls", false, 0, func(r results) float64 { return r[ours].scans }}
	littleMemory    = target{"MB peak RSS", false, 64, func(r results) float64 { return r[ours].rssMB }}
)

func overFloor(bound float64) target { return overOther(floorName, bound) }

func overOther(other string, bound float64) target {
	return target{"times the time of " + other, false, bound, func(r results) float64 { return r[ours].seconds / r[other].seconds }}
}

func p99WithinMillis(bound float64) target {
	return target{"ms at p99", false, bound, func(r results) float64 { return 1000 * r[ours].p99 }}
}

func speedOver(other string, bound float64) target {
	return target{"times the speed of " + other, true, bound, func(r results) float64 { return r[other].seconds / r[ours].seconds }}
}

func withinMillis(bound float64) target {
	return target{"ms", false, bound, func(r results) float64 { return 1000 * r[ours].seconds }}
}

func perSecond(operations int, bound float64) target {
	return target{"a second", true, bound, func(r results) float64 { return float64(operations) / r[ours].seconds }}
}

func (t target) String() string {
	if t.atLeast {
		return fmt.Sprint("at least ", t.bound)
	}
	return fmt.Sprint("at most ", t.bound)
}

func (t target) verdict(figure float64) string {
	word := "MISSED"
	if t.atLeast && figure >= t.bound || !t.atLeast && figure <= t.bound {
		word = "met"
	}
	return fmt.Sprintf("%-6s %s %s (%s)", word, humanize.FtoaWithDigits(math.Round(figure*1000)/1000, 3), t.what, t)
}

func printCases(cases []benchCase) {
	for _, c := range cases {
		fmt.Printf("%-18s %s\n", c.name, c.about)
		for _, t := range c.targets {
			fmt.Printf("%20s %s %s\n", "", t, t.what)
		}
	}
}

func printHeader(r *rig) {
	node := r.nodes[0]
	fmt.Printf("%d x %s %s, %d cores, added round trip %v; %s keys with names of %d bytes; medians of %d; redis-cli flags %v\n\n",
		len(r.nodes), cmp.Or(node.Info("server_name"), "redis"), cmp.Or(node.Info("valkey_version"), node.Info("redis_version")),
		runtime.NumCPU(), r.rtt, humanize.Comma(int64(r.keys)), len(r.name(0)), r.runs, r.countFlags())
}

// printRow shows each contender, with its time as a multiple of redsweep's, and then the targets.
func printRow(c benchCase, res results) {
	fmt.Printf("%-18s %s\n", c.name, c.about)
	for _, who := range c.contenders {
		s, ran := res[who.name]
		if !ran {
			continue
		}
		figure := time.Duration(s.seconds * float64(time.Second)).Round(10 * time.Microsecond).String()
		if c.operations > 0 {
			figure = humanize.Comma(int64(float64(c.operations)/s.seconds)) + "/s"
		}
		fmt.Printf("  %-22s %12s %7.2fx", who.name, figure, s.seconds/res[ours].seconds)
		if s.kept > 0 {
			fmt.Printf("   bystander: %.0f%% kept, %.2f%% in waits over %v", 100*s.kept, 100*s.slow, c.longWait)
		}
		fmt.Println()
	}
	if !c.holdsIndex {
		c.targets = append(c.targets, littleMemory)
	}
	for _, t := range c.targets {
		fmt.Println(" ", t.verdict(t.figure(res)))
	}
}

// geomean is how many times faster than the peer redsweep is over the headline cases, if all have both.
func geomean(all map[string]results) (mean float64, ok bool) {
	product := 1.0
	for _, name := range headline {
		res := all[name]
		peer := cmp.Or(res[peerName].seconds, res[xargsName].seconds) // each case has one of them
		if peer == 0 {
			return 0, false
		}
		product *= peer / res[ours].seconds
	}
	return math.Pow(product, 1/float64(len(headline))), true
}

func printGeomean(all map[string]results) {
	fmt.Printf("%-18s the geometric mean of %s\n", "geomean", strings.Join(headline, ", "))
	if mean, ok := geomean(all); ok {
		fmt.Println(" ", target{what: "times the speed of the fastest peer", atLeast: true, bound: 2}.verdict(mean))
	} else {
		fmt.Println("  not measured: it needs those cases, -peer and a single server")
	}
}

// Bench times a real redsweep process against a floor and against other tools,
// on servers that it starts itself, and checks every result on the server.
//
//	go run ./cmd/bench [-only regexp] [-keys n] [-runs n] [-peer path]
//
// It exits with 1 if a result is wrong. A missed target is only printed.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"
)

var ctx = context.Background()

type settings struct {
	primaries                     int
	keys, runs, nameBytes         int
	cluster, programs             bool
	rtt                           time.Duration
	redsweep, baseline, peer, cli string
}

func main() {
	var s settings
	flag.IntVar(&s.keys, "keys", 1_000_000, "how many keys; the other sizes scale with it")
	flag.IntVar(&s.runs, "runs", 3, "how often each contender runs")
	flag.IntVar(&s.nameBytes, "name-bytes", 0, "pad key names to this length")
	flag.BoolVar(&s.cluster, "cluster", false, "use a cluster")
	flag.IntVar(&s.primaries, "primaries", 3, "how many primaries the cluster has")
	flag.BoolVar(&s.programs, "programs", false, "also send each single sweep through exec, run and apply")
	flag.DurationVar(&s.rtt, "rtt", 0, "add this round trip between the contenders and the server")
	flag.StringVar(&s.redsweep, "redsweep", "", "a redsweep binary (default: build ./cmd/redsweep)")
	flag.StringVar(&s.baseline, "baseline", "", "another redsweep binary, to run in turn with the first")
	flag.StringVar(&s.peer, "peer", "", "a redis-enforce-expire binary")
	flag.StringVar(&s.cli, "redis-cli", "redis-cli", "the redis-cli to compare with")
	list := flag.Bool("list", false, "list the cases and their targets")
	only := regexp.MustCompile("")
	flag.TextVar(only, "only", only, "run the cases whose names match this `regexp`")
	flag.Parse()

	cases := slices.DeleteFunc(table(s), func(c benchCase) bool { return !only.MatchString(c.name) })
	switch {
	case flag.NArg() > 0:
		usage("unexpected argument; name cases with -only")
	case s.keys < 1000 || s.runs < 1 || s.primaries < 1:
		usage("-keys must be at least 1000, and -runs and -primaries at least 1")
	case s.cluster && s.rtt > 0:
		usage("-rtt delays one server, so it cannot go with -cluster")
	case len(cases) == 0:
		usage("no case matches -only; -list shows their names")
	case *list:
		printCases(cases)
	default:
		if err := within(func(sc *scope) { runCases(sc, s, cases) }); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
			os.Exit(1)
		}
	}
}

func usage(problem string) {
	fmt.Fprintln(os.Stderr, "bench:", problem)
	os.Exit(2)
}

func runCases(sc *scope, s settings, cases []benchCase) {
	if s.redsweep == "" {
		s.redsweep = buildSidecar(sc)
	}
	r := newRig(sc, s)
	printHeader(r)
	all := map[string]results{}
	var failed []string
	for _, c := range cases {
		if o := c.contenders[0].order; s.programs && o != nil {
			c.contenders = append(c.contenders, throughPrograms(o)...)
		}
		if s.baseline != "" {
			c.contenders = append(c.contenders, asBaseline(c.contenders[0]))
		}
		if c.standalone && s.cluster {
			fmt.Printf("%-18s not run on a cluster\n", c.name)
		} else if err := within(func(*scope) { all[c.name] = r.measure(c) }); err != nil {
			fmt.Printf("%-18s FAILED: %v\n", c.name, err)
			failed = append(failed, c.name)
		} else {
			printRow(c, all[c.name])
		}
	}
	printGeomean(all)
	if failed != nil {
		sc.Fatalf("these cases failed: %v", failed)
	}
}

package main

import (
	"bytes"
	"fmt"
	"net"
	"os/exec"
	"strconv"
)

const (
	peerName    = "redis-enforce-expire"
	xargsName   = "scan|xargs"
	memkeysName = "memkeys"
	directName  = "direct"
	clients     = 50
)

// execute runs a program to its end, and shows its output only if it fails.
func execute(cmd *exec.Cmd) {
	if out, err := cmd.CombinedOutput(); err != nil {
		must(fmt.Errorf("%s: %w\n%s", cmd.Path, err, out[max(0, len(out)-2000):]))
	}
}

func hostFlags(addr string) []string {
	host, port, err := net.SplitHostPort(addr)
	must(err)
	return []string{"-h", host, "-p", port}
}

// countFlags tunes redis-cli's SCAN, in the versions that allow it.
func (s settings) countFlags() []string {
	if help, _ := exec.Command(s.cli, "--help").CombinedOutput(); bytes.Contains(help, []byte("--count")) {
		return []string{"--count", "1000"}
	}
	return nil
}

// enforceExpire is redis-enforce-expire, tuned as its README has it, with one
// concurrent rule for each prefix and node.
func (s settings) enforceExpire(prefixes ...string) contender {
	if s.peer == "" {
		return contender{}
	}
	return contender{name: peerName, run: func(t *trial) {
		var text string
		for _, addr := range t.addrs {
			for _, prefix := range prefixes {
				text += fmt.Sprintf(`- {redis_addr: %q, redis_db: "0", scan_match: %q, default_ttl: %s, max_ttl: %s, add_random_ttl: %s,
   scan_count: 10000, pipeline_batch_size: 10000, multiple_goroutines: true, crash_on_scan_error: true}
`, addr, prefix+"*", defaultTTL, maxTTL, jitter)
			}
		}
		cmd := exec.Command(s.peer)
		// It links the AWS SDK, which must not go looking for credentials.
		cmd.Env = []string{"RULES=" + t.rulesFile(text), "AWS_EC2_METADATA_DISABLED=true"}
		t.timed(func() { execute(cmd) })
	}}
}

// scanXargs is the usual shell pipeline. A cluster refuses its UNLINK of many slots.
func (s settings) scanXargs(match string) contender {
	if s.cluster {
		return contender{}
	}
	return contender{name: xargsName, run: func(t *trial) {
		const script = `"$0" "${@:2}" --scan --pattern "$1" | xargs "$0" "${@:2:4}" unlink`
		args := append([]string{"-o", "pipefail", "-c", script, s.cli, match}, hostFlags(t.addrs[0])...)
		cmd := exec.Command("bash", append(args, s.countFlags()...)...)
		t.timed(func() { execute(cmd) })
	}}
}

func memkeys(name string, flags ...string) contender {
	return contender{name: name, run: func(t *trial) {
		t.timed(func() {
			t.onEachNode(func(addr string) {
				execute(exec.Command(t.cli, append(append(hostFlags(addr), "--memkeys"), flags...)...))
			})
		})
	}}
}

// tunedMemkeys takes part where redis-cli has a page size to tune.
func (s settings) tunedMemkeys() contender {
	if flags := s.countFlags(); flags != nil {
		return memkeys("memkeys, tuned", flags...)
	}
	return contender{}
}

// load is a run of redis-benchmark, which puts a number below spread in place of __rand_int__.
type load struct{ requests, pipeline, spread int }

func (l load) send(t *trial, addr string, command []string) {
	args := append(hostFlags(addr), "-q", "-c", strconv.Itoa(clients),
		"-n", strconv.Itoa(l.requests), "-P", strconv.Itoa(l.pipeline), "-r", strconv.Itoa(l.spread))
	t.timed(func() { execute(exec.Command("redis-benchmark", append(args, command...)...)) })
}

func (l load) throughSidecar(command ...string) contender {
	return contender{name: ours, run: func(t *trial) { l.send(t, t.serve().Options().Addr, command) }}
}

func (l load) direct(command ...string) contender {
	return contender{name: directName, run: func(t *trial) { l.send(t, t.addrs[0], command) }}
}

// script is the usual counter: INCR, and EXPIRE on the first hit.
func (l load) script(key, seconds string) contender {
	const text = `local n = redis.call('INCR', KEYS[1]) if n == 1 then redis.call('EXPIRE', KEYS[1], ARGV[1]) end return n`
	return contender{name: directName, run: func(t *trial) {
		l.send(t, t.addrs[0], []string{"EVALSHA", got(t.client.ScriptLoad(ctx, text).Result()), "1", key, seconds})
	}}
}

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/redsweep/redsweep/engine/redistest"
)

const ours = "redsweep"

func buildSidecar(sc *scope) string {
	path := filepath.Join(sc.TempDir(), "redsweep")
	execute(exec.Command("go", "build", "-o", path, "github.com/redsweep/redsweep/cmd/redsweep"))
	return path
}

// asBaseline has another build do a contender's work.
func asBaseline(c contender) contender {
	return contender{name: "baseline", check: c.check, run: func(t *trial) {
		t.program = t.baseline
		c.run(t)
	}}
}

// sidecarLog's lines may be read while the process runs.
type sidecarLog struct {
	text  bytes.Buffer
	lines atomic.Int64
}

func (l *sidecarLog) Write(p []byte) (int, error) {
	l.lines.Add(int64(bytes.Count(p, []byte("\n"))))
	return l.text.Write(p)
}

// command runs a subcommand of redsweep on the trial's servers.
func (t *trial) command(name string, args ...string) *exec.Cmd {
	line := []string{name, "--upstream", "redis://" + t.addrs[0], "--state-dir", t.scope.TempDir()}
	cmd := exec.Command(cmp.Or(t.program, t.redsweep), append(line, args...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "REDSWEEP_") })
	return cmd
}

// serve starts a sidecar for this trial alone, so that its peak memory is this trial's.
func (t *trial) serve(extraArgs ...string) *redis.Client {
	l := got(net.Listen("tcp", "127.0.0.1:0"))
	addr := l.Addr().String()
	must(l.Close())

	cmd := t.command("serve", append([]string{"--listen", addr}, extraArgs...)...)
	cmd.Stdout, cmd.Stderr = &t.log, &t.log
	exited, stop, err := redistest.Spawn(cmd)
	must(err)
	t.scope.Cleanup(func() { t.rssMB = stopAndWeigh(cmd, stop) / 1e6 })

	redistest.Eventually(t.scope, "the sidecar listens", func() bool {
		select {
		case <-exited:
			t.scope.Fatalf("the sidecar exited: %s", &t.log.text)
		default:
		}
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	c := redis.NewClient(&redis.Options{Addr: addr, Protocol: 2, MaxRetries: -1, ReadTimeout: -1, PoolSize: 2 * clients, DisableIdentity: true})
	t.scope.Cleanup(func() { _ = c.Close() })
	must(c.Ping(ctx).Err())
	return c
}

// stopAndWeigh ends a process and returns its peak resident bytes.
func stopAndWeigh(cmd *exec.Cmd, stop func()) float64 {
	// On Linux, a child's rusage includes what its parent held at the fork.
	peak, err := peakBytes(cmd)
	stop()
	if err != nil {
		return float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	return peak
}

// peakBytes is the most that a living process has had resident, on Linux.
func peakBytes(cmd *exec.Cmd) (peak float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &peak)
	return peak * 1024, err
}

// job times one sweep, which must end as done with the given count in one field of its status.
func (t *trial) job(c *redis.Client, field string, want int, command ...any) (status map[string]string) {
	var reply []any
	t.timed(func() { reply = got(c.Do(ctx, command...).Slice()) })
	status = map[string]string{}
	for pair := range slices.Chunk(reply, 2) {
		status[fmt.Sprint(pair[0])] = fmt.Sprint(pair[len(pair)-1])
	}
	expect("state (warnings "+status["warnings"]+")", status["state"], "done")
	expect(field, status[field], fmt.Sprint(want))
	return status
}

func sweep(field string, want int, command ...any) contender {
	o := &order{field: field, want: want}
	for _, word := range command {
		o.words = append(o.words, fmt.Sprint(word))
	}
	return contender{name: ours, order: o, run: func(t *trial) { t.job(t.serve(), field, want, command...) }}
}

// namedRules enforces TTLs with one rule for each prefix, on keys that comply.
func namedRules(prefixes []string) contender {
	return contender{name: ours, run: func(t *trial) {
		text := "rules:\n"
		for i, prefix := range prefixes {
			text += fmt.Sprintf("  - {name: r%d, prefix: %q, action: ENFORCE.TTL DEFAULT %s MAX %s JITTER %s}\n", i, prefix, defaultTTL, maxTTL, jitter)
		}
		t.job(t.serve("--rules", t.rulesFile(text)), "matched", t.keys, "CLEAN.RUN", "RULE", "r*")
	}}
}

func (t *trial) rulesFile(text string) string {
	path := filepath.Join(t.scope.TempDir(), "rules.yaml")
	must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// smallSweeps deletes 100 keys, many times over.
var smallSweeps = contender{name: ours, run: func(t *trial) {
	c := t.serve()
	for range 200 {
		redistest.Fill(t.scope, t.client, "app:", 100)
		t.job(c, "changed", 100, "CLEAN.RUN", "MATCH", pattern, "DEL")
	}
}}

// popAll fills a sharded set, and times consumers that empty it.
func popAll(members int) contender {
	return contender{name: ours, run: func(t *trial) {
		c := t.serve()
		inBatches(c, members, func(i int) []any { return []any{i, i} }, "ASET.ADD", "queue")
		expect("members added", t.members(), members)
		var popped atomic.Int64
		t.timed(func() {
			var g errgroup.Group
			for range clients {
				g.Go(func() error {
					for {
						reply, err := c.Do(ctx, "ASET.POP", "queue", 100).Slice()
						if err != nil || len(reply) == 0 {
							return err
						}
						popped.Add(int64(len(reply) / 2))
					}
				})
			}
			must(g.Wait())
		})
		expect("members popped", int(popped.Load()), members)
	}}
}

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

func (c client) await(line, text string) {
	redistest.Eventually(c.T, line+" says "+text, func() bool { return strings.Contains(c.send(line), text) })
}

func TestAFrozenSidecarIsDroppedAndCatchesUp(t *testing.T) {
	sh, server := setUp(t)
	equal(t, "the error", server.Client.ConfigSet(bg, "client-output-buffer-limit", "pubsub 1mb 0 0").Err(), nil)
	sh.write("r.yaml", "rules: [{name: tmp, prefix: 'tmp:', action: DEL, live: true}]")
	p, addr := sh.serve("--rules r.yaml --index 'tmp:*' --index 'u:*' --metrics 127.0.0.1:0")
	c := connect(t, redis.Options{Addr: addr})
	c.await("CLEAN.RULES", "state:following")
	c.await("CLEAN.INDEX", "state:ready")

	p.signal(syscall.SIGSTOP)
	written := 0
	redistest.Eventually(t, "the server drops both connections", func() bool {
		written++
		set(t, server.Client, fmt.Sprint("tmp:", written, strings.Repeat("x", 100<<10)))
		return server.Info("tracking_clients") == "0"
	})
	set(t, server.Client, "u:1", "tmp:last")
	p.signal(syscall.SIGCONT)
	c.expect("CLEAN.RUN PREFIX u: DEL", "changed:1 ")
	c.await("CLEAN.RULES", fmt.Sprintf("changed:%d ", written+1))
	c.await("CLEAN.RULES", "state:following")
	c.await("CLEAN.INDEX", "names:0 ")
	c.await("CLEAN.INDEX", "state:ready")
	c.expect("CLEAN.RUN PREFIX u: DEL", "source:index")
	_, page := get(t, "http://"+p.logs(`serving metrics" address=(\S+)`)+"/metrics")
	contains(t, page, `index_state{reason="",state="ready"} 1`, `live_state{rule="tmp",state="following"} 1`, `live_lag_seconds{rule="tmp"}`, "index_builds_total 2")
}

func TestIndexAndLiveSettings(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	const rule = "\nrules: [{name: r, prefix: a, action: %s, live: %s}]"
	sh.write("c.yaml", "index: ['b:*', 'a:*', 'a:1*']\nindex_memory: 2 GiB"+rule, "DEL", "10s")
	sh.run("check c.yaml", exitDone, "# index 'a:*' 'b:*'", "live 10s")
	sh.with("REDSWEEP_INDEX=x:*, y:*").run("check c.yaml", exitDone, "# index 'x:*' 'y:*'")
	for file, naming := range map[string]string{
		"index: ['a:*:b']":                          "is not a prefix",
		"index_memory: 5":                           "such as 512MB",
		fmt.Sprintf(rule, "DEL", "5ms"):             "from 1s to 1h",
		fmt.Sprintf(rule, "DEL", "soon"):            "neither true nor false",
		fmt.Sprintf(rule, "LTRIM 1 -1", "true"):     "safe to repeat",
		fmt.Sprintf(rule, "DEL, limit: 10", "true"): "LIMIT",
	} {
		sh.write("c.yaml", "%s", file)
		sh.run("check c.yaml", exitUsage, "c.yaml", naming)
	}
	sh.run("serve --index user", exitUsage, "--index", "is not a prefix")
}

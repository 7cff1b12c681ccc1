package main

import (
	"fmt"
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

func TestServeStartsWhileTheUpstreamIsDown(t *testing.T) {
	sh, server := setUp(t)
	server.Kill()
	p, addr := sh.serve("--metrics 127.0.0.1:0")
	web := "http://" + p.logs(`serving metrics" address=(\S+)`)
	p.logs("the upstream does not answer")
	c := connect(t, redis.Options{Addr: addr})
	c.expect("PING", "PONG")
	alive, _ := get(t, web+"/healthz")
	ready, _ := get(t, web+"/readyz")
	equal(t, "alive and ready", [2]int{alive, ready}, [2]int{http.StatusOK, http.StatusServiceUnavailable})

	server.Restart()
	set(t, server.Client, "k")
	c.expect("CLEAN.RUN MATCH k DEL", "changed:1")
	redistest.Eventually(t, "it is ready", func() bool { ready, _ := get(t, web+"/readyz"); return ready == http.StatusOK })
	_, page := get(t, web+"/metrics")
	contains(t, page, `{state="done"} 1`, `command="CLEAN.RUN"`)
}

func TestSignalsStopJobsAndAnswerTheirClients(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.Client, "k:", 5000)
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
		before := server.Client.DBSize(bg).Val()
		p, addr := sh.serve("")
		connect(t, redis.Options{Addr: addr}).expect("PING", "PONG") // stays connected, and idle
		c, answer := connect(t, redis.Options{Addr: addr}), make(chan string, 1)
		go func() { answer <- c.send("CLEAN.RUN PREFIX k: DEL RATE 50") }()
		redistest.Eventually(t, "a key goes", func() bool { return server.Client.DBSize(bg).Val() < before })
		p.signal(signal).ends(exitDone, "state=cancelled")
		contains(t, <-answer, "state:cancelled", fmt.Sprintf("changed:%d ", before-server.Client.DBSize(bg).Val()))
	}
}

func TestSIGHUPReloads(t *testing.T) {
	t.Parallel()
	sh, server := newShell(t), redistest.Start(t)
	const file = "upstream: %s\n%s\nrules: [{name: %s, prefix: k, action: DEL}]"
	sh.write("c.yaml", file, server.URL(), "", "old")
	p, addr := sh.serve("--config c.yaml")
	c := connect(t, redis.Options{Addr: addr})

	sh.write("c.yaml", file, server.URL(), "protcet: [k]", "new")
	p.signal(syscall.SIGHUP).logs("not reloaded.*did you mean protect")
	sh.write("c.yaml", file, server.URL()+"/1", "", "new")
	c.expect("CLEAN.RELOAD", "another upstream")
	c.expect("CLEAN.RULES", "name:old")

	sh.write("c.yaml", file, server.URL(), "protect: [k]\nmax_clients: 5", "new")
	p.signal(syscall.SIGHUP).logs(`(?s)take a restart.*msg="rules reloaded`)
	c.expect("RATE.INCR k 1m", "error: ", "protect")
	set(t, server.Client, "k")
	c.expect("CLEAN.RUN RULE new", "protected:1")
}

func TestSchedulesRun(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "k")
	sh.write("r.yaml", "rules: [{name: often, prefix: k, action: DEL, schedule: '@every 1s'}]")
	p, _ := sh.serve("--rules r.yaml")
	p.logs("job ended.*often.* changed=1 ")
}

func TestClientsGiveTheUpstreamsPassword(t *testing.T) {
	t.Parallel()
	server := redistest.StartWith(t, redistest.Options{Password: "pw"})
	_, addr := newShell(t).serve("--upstream " + server.URL())
	connect(t, redis.Options{Addr: addr}).expect("CLEAN.JOBS", "NOAUTH")
	connect(t, redis.Options{Addr: addr, Password: "other"}).expect("CLEAN.JOBS", "WRONGPASS")
	connect(t, redis.Options{Addr: addr, Password: "pw"}).expect("CLEAN.DRY MATCH k DEL", "state:done")
}

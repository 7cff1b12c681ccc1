package main

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

const deniedCommand = "-NOPERM this user has no permissions to run the '%s' command\r\n"

func bulkReply(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

func timeReply(now time.Time) redistest.Verdict {
	return redistest.Reply("*2\r\n" + bulkReply(strconv.FormatInt(now.Unix(), 10)) + bulkReply("0"))
}

// slowClock puts the upstream's clock two minutes behind ours, and stops it. The stream s has an old entry and a new one.
func slowClock(t *testing.T) (sh shell, server *redistest.Server, proxy *redistest.Proxy, now time.Time) {
	sh, server = setUp(t)
	now = time.Now().Add(-2 * time.Minute).Truncate(time.Second)
	for _, at := range []time.Time{now.Add(-time.Hour), now} {
		server.Client.XAdd(bg, &redis.XAddArgs{Stream: "s", ID: fmt.Sprint(at.UnixMilli()), Values: []string{"f", "v"}})
	}
	proxy = redistest.NewProxy(t, server.Addr)
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "TIME" {
			return timeReply(now)
		}
		return redistest.Pass
	})
	return sh.with("REDSWEEP_UPSTREAM=" + proxy.URL()), server, proxy, now
}

func TestNowIsTheServersTime(t *testing.T) {
	sh, server, _, now := slowClock(t)
	p, addr := sh.serve("")
	c := connect(t, redis.Options{Addr: addr})
	cutOff := fmt.Sprint(now.Add(-time.Minute).UnixMilli())
	c.expect("CLEAN.RUN MATCH s XTRIM OLDER 1m", "elements:1", cutOff, "warnings:[]")
	equal(t, "entries left", server.Client.XLen(bg, "s").Val(), 1)
	p.logs(`job started.*` + cutOff)

	server.Client.HSet(bg, "h:old", "at", now.Unix()-3600)
	server.Client.HSet(bg, "h:new", "at", now.Unix())
	cutOff = fmt.Sprint(now.Unix() - 60)
	c.expect(`CLEAN.RUN PREFIX h: WHERE 'int(hget("at")) < now - 60' DEL BACKUP`, "sample:[h:old]", cutOff)
	sh.run("exec CLEAN.JOBS", exitDone, cutOff) // from the backup's header
}

func TestScheduledJobsUseTheServersTime(t *testing.T) {
	sh, server, _, _ := slowClock(t)
	sh.write("r.yaml", "rules: [{name: r, match: s, action: XTRIM OLDER 1m, schedule: '@every 1s'}]")
	p, _ := sh.serve("--rules r.yaml")
	p.logs("job ended.*state=done")
	equal(t, "entries left", server.Client.XLen(bg, "s").Val(), 1)
}

func TestDeniedTimeFallsBackToInfo(t *testing.T) {
	sh, server, proxy, now := slowClock(t)
	runID := server.Info("run_id")
	proxy.Intercept(func(args []string) redistest.Verdict {
		switch strings.Join(args, " ") {
		case "TIME":
			return redistest.Reply(fmt.Sprintf(deniedCommand, "time"))
		case "INFO server":
			return redistest.Reply(bulkReply(fmt.Sprintf("# Server\r\nrun_id:%s\r\nserver_time_usec:%d\r\n", runID, now.UnixMicro())))
		}
		return redistest.Pass
	})
	sh.run("exec CLEAN.RUN MATCH s XTRIM OLDER 1m", exitDone, "elements 1 ")
}

func TestOwnClockIsTheLastResort(t *testing.T) {
	sh, server := setUp(t)
	server.Client.XAdd(bg, &redis.XAddArgs{Stream: "s", Values: []string{"f", "v"}})
	const line = "exec --json CLEAN.RUN MATCH s XTRIM OLDER 1m"
	sh.run("exec CLEAN.RUN MATCH s XTRIM MAXLEN 1", exitDone)
	equal(t, "TIME calls of a job with no now", server.Calls("time"), 0)
	server.Client.Do(bg, "acl", "setuser", "default", "-time")
	sh.run(line, exitDone, `"warnings":[]`)
	server.Client.Do(bg, "acl", "setuser", "default", "-info")
	sh.run(line, exitDone, "grant +time")
}

func TestNowOnAClusterIsTheEarliestClock(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	now := time.Now().Add(-time.Hour).Truncate(time.Second)
	clocks := []redistest.Verdict{timeReply(now.Add(time.Minute)), redistest.HangUp, timeReply(now), redistest.Pass}
	slots := fmt.Sprintf("*%d\r\n", len(clocks))
	var proxies []*redistest.Proxy
	for i := range clocks {
		proxy := redistest.NewProxy(t, server.Addr)
		host, port, _ := strings.Cut(proxy.Addr, ":")
		slots += fmt.Sprintf("*3\r\n:%d\r\n:%d\r\n*2\r\n%s:%s\r\n", i*4096, i*4096+4095, bulkReply(host), port)
		proxies = append(proxies, proxy)
	}
	for i, proxy := range proxies {
		proxy.Intercept(func(args []string) redistest.Verdict {
			switch strings.ToUpper(strings.Join(args, " ")) {
			case "TIME":
				return clocks[i]
			case "HELLO 2":
				return redistest.Reply("*2\r\n" + bulkReply("mode") + bulkReply("cluster"))
			case "CLUSTER SLOTS":
				return redistest.Reply(slots)
			case "CLUSTER NODES":
				return redistest.Reply(bulkReply(fmt.Sprintf("n%d %s myself,master - 0 0 1 connected %d-%d\n", i, proxy.Addr, i*4096, i*4096+4095)))
			}
			return redistest.Pass
		})
	}
	cutOff := fmt.Sprint(now.Add(-time.Minute).UnixMilli())
	newShell(t).run("exec --upstream "+proxies[0].URL()+" CLEAN.DRY MATCH s XTRIM OLDER 1m", exitDone, cutOff)
}

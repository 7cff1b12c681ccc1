package main

import (
	"fmt"
	"io"
	"net"
	"regexp"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redsweep/redsweep/engine/redistest"
)

// interruptible sends a command that nobody reads. Closing the connection is Ctrl-C.
func interruptible(t *testing.T, addr, line string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	fmt.Fprint(conn, line+"\r\n")
	return conn
}

func (c client) until(line, pattern string) {
	c.Helper()
	wanted := regexp.MustCompile(pattern)
	redistest.Eventually(c.T, line+" has "+pattern, func() bool { return wanted.MatchString(c.send(line)) })
}

func TestDelSentAgainLaterIsAFullPass(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.Client, "k:", 10000)
	_, addr := sh.serve("")
	c := connect(t, redis.Options{Addr: addr})
	const line = "CLEAN.RUN PREFIX k: DEL RATE 5000"
	first := interruptible(t, addr, line)
	c.until("CLEAN.JOBS", `changed:\d{4}`)
	_ = first.Close()
	time.Sleep(5 * time.Second)
	redistest.Fill(t, server.Client, "k:", 10000)
	c.expect(line, "state:done", "changed:10000", "resumed:0", "replayed:0")
	equal(t, "keys left", server.Client.DBSize(bg).Val(), 0)
	c.expect("CLEAN.JOBS", "state:cancelled")
}

// resettingProxy closes its connection to addr with RST when its own client goes.
func resettingProxy(t *testing.T, addr string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(front net.Conn) {
		defer front.Close()
		back, err := net.Dial("tcp", addr)
		if err != nil {
			return
		}
		defer back.Close()
		_ = back.(*net.TCPConn).SetLinger(0)
		go func() { _, _ = io.Copy(front, back) }()
		_, _ = io.Copy(back, front)
	}
	go func() {
		for {
			front, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(front)
		}
	}()
	return listener.Addr().String()
}

func TestEachLimitThroughAResettingProxyIsAPass(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.Client, "k:", 10000)
	_, addr := sh.serve("")
	proxy := resettingProxy(t, addr)
	for range 8 {
		c := connect(t, redis.Options{Addr: proxy})
		c.expect("CLEAN.RUN PREFIX k: DEL LIMIT 1000", "changed:1000")
		_ = c.Close()
	}
	equal(t, "keys left", server.Client.DBSize(bg).Val(), 2000)
}

func TestUndoFreesAnID(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "k")
	_, addr := sh.serve("")
	c := connect(t, redis.Options{Addr: addr})
	const line = "CLEAN.RUN MATCH k DEL BACKUP ID tidy"
	c.expect(line, "changed:1", "replayed:0")
	for _, undo := range []func(){
		func() { c.expect("CLEAN.UNDO tidy", "changed:1") },
		func() { sh.run("exec CLEAN.UNDO tidy", exitDone, "changed 1") },
	} {
		c.expect("CLEAN.UNDO tidy DRY", "changed:1")
		c.expect(line, "changed:1", "replayed:1")
		undo()
		holds(t, server.Client, "k")
		c.expect(line, "changed:1", "replayed:0")
		holds(t, server.Client)
	}
}

func TestUndoOfPartOfAJobKeepsItsID(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "k")
	server.Client.RPush(bg, "l", "a", "b", "c")
	sh.write("r.yaml", "rules: [{name: a, match: k, action: DEL, backup: true}, {name: b, match: l, action: LTRIM 1 -1}]")
	_, addr := sh.serve("--rules r.yaml")
	c := connect(t, redis.Options{Addr: addr})
	c.expect("CLEAN.RUN RULE * ID both", "changed:2")
	c.expect("CLEAN.UNDO both", "changed:1")
	c.expect("CLEAN.RUN RULE * ID both", "replayed:1")
	equal(t, "items left", server.Client.LLen(bg, "l").Val(), 2)
}

func TestNarrowedRuleRunsAfterCtrlC(t *testing.T) {
	for _, line := range []string{"CLEAN.RUN RULE r", "CLEAN.RUN RULE r ID x"} {
		t.Run(line, func(t *testing.T) {
			sh, server := setUp(t)
			redistest.Fill(t, server.Client, "k:other:", 500)
			sh.write("c.yaml", "rules: [{name: r, prefix: 'k:', action: DEL, rate: 50}]")
			_, addr := sh.serve("--config c.yaml")
			c := connect(t, redis.Options{Addr: addr})
			first := interruptible(t, addr, line)
			c.until("CLEAN.JOBS", `elapsed_ms:\d{4}`) // long enough to pass for a time-out
			_ = first.Close()
			c.until("CLEAN.JOBS", "state:(paused|cancelled)")
			sh.write("c.yaml", "protect: ['k:tmp:keep']\nrules: [{name: r, prefix: 'k:tmp:', action: DEL}]")
			c.expect("CLEAN.RELOAD", "OK")
			others := server.Client.DBSize(bg).Val()
			set(t, server.Client, "k:tmp:1", "k:tmp:keep")
			c.expect(line, "state:done", "sample:[k:tmp:1]", "protected:1", "resumed:0")
			equal(t, "keys left", server.Client.DBSize(bg).Val(), others+1)
		})
	}
}

func TestCancelledPairOfRulesIsNotRestarted(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.Client, "k:", 200)
	sh.write("r.yaml", `rules:
  - {name: short, prefix: "k:", where: "ttl < hour", action: DEL}
  - {name: default, prefix: "k:", action: ENFORCE.TTL DEFAULT 30m}`)
	_, addr := sh.serve("--rules r.yaml")
	c := connect(t, redis.Options{Addr: addr})
	const line = "CLEAN.RUN RULE * RATE 20 ID pair"
	c.expect(line+" ASYNC", "state:running")
	c.until("CLEAN.STATUS pair", "changed:[1-9]")
	c.expect("CLEAN.CANCEL pair", "state:cancelled")
	c.expect(line, "state:cancelled", "replayed:1", "not started again")
	equal(t, "keys left", server.Client.DBSize(bg).Val(), 200)
}

func TestReloadedProtectHoldsForARunningJob(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.Client, "k:", 20) // one page, so all but the first wait under RATE
	sh.write("c.yaml", "protect: [other]")
	_, addr := sh.serve("--config c.yaml")
	c := connect(t, redis.Options{Addr: addr})
	c.expect("CLEAN.RUN PREFIX k: DEL RATE 1 ASYNC ID slow", "state:running")
	c.until("CLEAN.STATUS slow", "changed:[1-9]")
	sh.write("c.yaml", "protect: ['k:*']")
	c.expect("CLEAN.RELOAD", "OK")
	left := server.Client.DBSize(bg).Val()
	c.expect("CLEAN.RESUME slow RATE 1000")
	c.expect("CLEAN.WAIT slow", "state:done", fmt.Sprintf("protected:%d ", left))
	equal(t, "keys left", server.Client.DBSize(bg).Val(), left)
}

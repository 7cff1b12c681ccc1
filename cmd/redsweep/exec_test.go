package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/redsweep/redsweep/engine/redistest"
)

func TestUsage(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "a")
	sh.run("--version", exitDone, "1.2.3")
	for _, name := range []string{"", "serve", "exec", "run", "check", "scan-expire"} {
		sh.run(name+" --help", exitDone, "Examples:")
	}
	for line, want := range map[string]string{
		"":                                       "Usage:",
		"sevre":                                  "did you mean serve?",
		"CLEAN.JOBS":                             "after redsweep exec",
		"exec":                                   "needs a command",
		"exec --jsno PING":                       "did you mean --json?",
		"exec --upstream":                        "needs an argument",
		"exec --upstream '' PING":                "--upstream is empty",
		"exec GET a":                             "not a proxy",
		"exec CLEAN.RUN MACH a DEL":              "did you mean MATCH?",
		"exec CLEAN.RUN MATCH * DEL":             "FORCE ALL",
		"exec CLEAN.RUN MATCH a DEL async":       "ASYNC needs redsweep serve",
		"exec CLEAN.UNDO j1 ASYNC":               "ASYNC needs redsweep serve",
		"exec ASET.REM s m --upstream=other":     "put --upstream before the command",
		`check "a\x1b[2J"`:                       `a\x1b[2J: no such file`,
		"run one two":                            "too many arguments",
		"run ''":                                 "name is empty",
		"run":                                    "rules.yaml",
		"run --force everything":                 "--force",
		"serve --listen 0.0.0.0:0":               "without a password",
		"serve --listen 127.0.0.1:0 --metrics x": "metrics:",
	} {
		sh.run(line, exitUsage, want)
	}
	sh.run("exec CLEAN.DRY MATCH async DEL", exitDone, "nothing matched")
	holds(t, server.Client, "a")
}

func TestExecSummary(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "t:\x1b[2J", "t:\xff", "t:x\ny", "other")
	server.Client.RPush(bg, "list", 1, 2, 3)

	p := sh.run("exec CLEAN.DRY MATCH t:* DEL", exitDone, "done: dry run", "would change 3", `"t:\x1b[2J"`, `"t:\xff"`, `"t:x\ny"`, "write CLEAN.RUN")
	if strings.ContainsAny(p.all(), "\x1b\ufffd") || strings.Contains(p.all(), "errors") {
		t.Errorf("raw bytes or a count of zero in %q", p.all())
	}
	sh.run("exec ENFORCE.TTL MATCH t:* DEFAULT 1h DRY", exitDone, "missing_ttl 3", "leave out DRY")
	sh.run("exec CLEAN.RUN MATCH list LTRIM 1 -1", exitDone, "elements 1")
	sh.run("exec CLEAN.RUN MATCH t:* DEL", exitDone, "done: job", "changed 3")
	holds(t, server.Client, "list", "other")
	if _, err := os.Stat(filepath.Join(sh.dir, ".local")); err == nil {
		t.Error("the state folder was made with no backup")
	}
}

func TestExecJSONAndExitStatus(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "t:\xff", "a:1", "a:2")
	server.Client.RPush(bg, "queue:default", "job")
	field := func(line string, status exitStatus, path string) string {
		t.Helper()
		out := sh.run("exec --json "+line, status).stdout.String()
		equal(t, "one object", gjson.Valid(out) && gjson.Parse(out).IsObject(), true)
		return gjson.Get(out, path).String()
	}
	equal(t, "sample", field("CLEAN.RUN MATCH t:* DEL", exitDone, "sample.0.base64"), "dDr/")
	equal(t, "state", field("CLEAN.RUN MATCH a:* DEL LIMIT 1", exitDone, "state"), "limited")
	equal(t, "state", field("ENFORCE.TTL MATCH * DEFAULT 1h", exitPartial, "state"), "partial")
	contains(t, field("CLEAN.RUN MATCH a:*", exitUsage, "error"), "say what to do")

	server.Client.Do(bg, "acl", "setuser", "default", "-unlink")
	equal(t, "state", field("CLEAN.RUN MATCH a:* DEL", exitFailed, "state"), "failed")
	sh.run("exec CLEAN.RUN MATCH a:* DEL", exitFailed, "failed: job", "errors 1", "NOPERM", "acl.md")
}

func TestExecPrintsOtherReplies(t *testing.T) {
	sh, _ := setUp(t)
	sh.write("r.yaml", "protect: ['config:*']\nrules: [{name: tmp, match: 'tmp:*', action: DEL, dry_run: true}]")
	sh.run("exec CLEAN.HELP", exitDone, "CLEAN.UNDO")
	sh.run("exec --rules r.yaml CLEAN.RULES", exitDone, "name tmp", "CLEAN.DRY MATCH 'tmp:*' DEL")
	sh.run("exec CLEAN.JOBS", exitDone, "(none)")
	sh.run("exec RATE.LIMIT k 5 1m", exitDone, "allowed 1 remaining 4")
	equal(t, "count", sh.run("exec RATE.INCR hits 1m", exitDone).all(), "1\n")
	sh.run(`exec ASET.ADD s 1.5 "a\x07"`, exitDone)
	sh.run("exec ASET.POP s", exitDone, `"a\x07" 1.5`)
	contains(t, sh.run("exec --json --rules r.yaml RATE.INCR config:x 1m", exitFailed).all(), "protect")
}

func TestInterruptPrintsTheCountsSoFar(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.Client, "k:", 5000)
	p := sh.start("exec --json CLEAN.RUN MATCH k:* DEL RATE 50")
	redistest.Eventually(t, "a key goes", func() bool { return server.Client.DBSize(bg).Val() < 5000 })
	out := p.signal(os.Interrupt).ends(exitFailed, `"state":"cancelled"`).stdout.String()
	equal(t, "changed", gjson.Get(out, "changed").Int(), 5000-server.Client.DBSize(bg).Val())
}

// stuckExec is an exec whose write has no answer until release is called.
func stuckExec(t *testing.T) (p *process, release func()) {
	sh, server := setUp(t)
	held, release := context.WithCancel(t.Context())
	set(t, server.Client, "k")
	proxy := redistest.NewProxy(t, server.Addr)
	var stuck atomic.Bool
	proxy.Intercept(func(args []string) redistest.Verdict {
		if args[0] == "UNLINK" {
			stuck.Store(true)
			<-held.Done()
		}
		return redistest.Pass
	})
	p = sh.start("exec --upstream " + proxy.URL() + " CLEAN.RUN MATCH k* DEL")
	redistest.Eventually(t, "the write is under way", stuck.Load)
	return p, release
}

func TestSecondInterruptQuitsAtOnce(t *testing.T) {
	p, _ := stuckExec(t)
	p.signal(os.Interrupt)
	time.Sleep(time.Second) // well past the time in which two signals count as one
	equal(t, "output", p.signal(os.Interrupt).ends(exitFailed).stdout.String(), "")
}

// timeout(1) signals the process and then its group.
func TestTwoSignalsAtOnceStillPrintTheStatus(t *testing.T) {
	p, release := stuckExec(t)
	p.signal(syscall.SIGTERM)
	time.Sleep(5 * time.Millisecond) // or the kernel merges the two
	p.signal(syscall.SIGTERM)
	time.Sleep(200 * time.Millisecond)
	release()
	p.ends(exitFailed, "cancelled: job", "changed 1")
}

func TestTheUndoLineWorks(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.DB(2), "a", "b")
	for _, flags := range []string{"", `--state-dir "it's here"`} {
		p := sh.run("exec --upstream "+server.URL()+"/2 "+flags+" CLEAN.RUN MATCH [ab] DEL BACKUP", exitDone, "To take it back")
		holds(t, server.DB(2))
		sh.paste(p).ends(exitDone, "changed 2")
		holds(t, server.DB(2), "a", "b")
	}
	for _, dir := range []string{".local/state/redsweep", "it's here"} {
		if files, _ := os.ReadDir(filepath.Join(sh.dir, dir)); len(files) == 0 {
			t.Errorf("no backup in %s", dir)
		}
	}
}

func TestUndoAfterSIGKILL(t *testing.T) {
	sh, server := setUp(t)
	const keys = 600
	redistest.FillWith(t, server.Client, keys, func(p redis.Pipeliner, i int) { p.Set(bg, fmt.Sprint("k:", i), i, 0) })
	proxy := redistest.NewProxy(t, server.Addr)
	sh = sh.with("REDSWEEP_UPSTREAM=" + proxy.URL())
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 6 {
		// The kill comes just before or just after the server runs a command, a random way past the first UNLINK.
		skip := random.Int64N([]int64{2, 2, 4, 4, keys, keys}[round])
		victim := make(chan *process, 1)
		var seen atomic.Int64
		proxy.Intercept(func(args []string) redistest.Verdict {
			if args[0] != "UNLINK" && seen.Load() == 0 || seen.Add(1) != skip+1 {
				return redistest.Pass
			}
			p := <-victim
			_ = p.cmd.Process.Kill()
			<-p.exited
			return []redistest.Verdict{redistest.LoseReply, redistest.HangUp}[round%2]
		})
		p := sh.start(fmt.Sprintf("exec CLEAN.RUN MATCH k:* DEL BACKUP RATE 1000 ID round%d", round))
		victim <- p
		p.ends(-1)
		proxy.SetTarget(server.Addr)
		proxy.Intercept(nil)
		redistest.Eventually(t, "the server has dropped its connections", func() bool {
			return !strings.Contains(server.Client.ClientList(bg).Val(), "name=redsweep")
		})

		undo := sh.start(fmt.Sprintf("exec CLEAN.UNDO round%d", round))
		<-undo.exited // partial, if the record was ahead of the deletion
		var names []string
		for i := range keys {
			names = append(names, fmt.Sprint("k:", i))
		}
		for i, value := range server.Client.MGet(bg, names...).Val() {
			if value != fmt.Sprint(i) {
				t.Fatalf("round %d: %s is %v after\n%s", round, names[i], value, undo.all())
			}
		}
		equal(t, "keys", server.Client.DBSize(bg).Val(), keys)
	}
}

func TestShellLine(t *testing.T) {
	words := []string{"", "a b", "it's", "$x`y`", "*", "~", "=ls", `back\`, "!1", "\x01" + "7\n'\\", "\xff缓"}
	p := newShell(t).spawn("bash", "-c", `printf '<%s>' `+shellLine(words...)).ends(exitDone)
	equal(t, "words", p.all(), "<"+strings.Join(words, "><")+">")
}

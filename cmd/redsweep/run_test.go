package main

import (
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/redsweep/redsweep/engine/redistest"
)

const ownRules = `
rules:
  - {name: keep, match: "tmp:keep", action: PERSIST}
  - {name: tmp, match: "tmp:*", where: "!persistent", action: DEL, backup: true, schedule: "0 3 * * *"}
  - {name: erase, args: [id], prefix: "user:<id>:", action: DEL}
  - {name: trial, match: "user:*", action: DEL, dry_run: true}
`

func TestRun(t *testing.T) {
	sh, server := setUp(t)
	sh.write("own.yaml", ownRules)
	set(t, server.Client, "user:1:a")
	server.Client.Set(bg, "tmp:keep", "v", time.Hour)
	server.Client.Set(bg, "tmp:old", "v", time.Hour)

	out := sh.run("run own.yaml --dry --json", exitDone).stdout.String()
	equal(t, "result", gjson.Get(out, "[state,jobs.#,jobs.0.dry,jobs.0.rules.#.changed,passed_over]").Raw, `["done",1,1,[1,1,1],["erase"]]`)
	holds(t, server.Client, "tmp:keep", "tmp:old", "user:1:a")

	p := sh.run("run own.yaml", exitDone, "passed over the rule erase", "rule keep", "would change 1")
	holds(t, server.Client, "tmp:keep", "user:1:a")
	sh.paste(p).ends(exitDone)
	holds(t, server.Client, "tmp:keep", "tmp:old", "user:1:a")
}

func TestCheck(t *testing.T) {
	sh, server := setUp(t)
	sh.write("own.yaml", ownRules)
	before := server.Info("total_connections_received")
	sh.run("check own.yaml", exitDone, "# tmp, schedule '0 3 * * *' CLEAN.RUN MATCH 'tmp:*' WHERE '!persistent' BACKUP DEL",
		"# erase, args id", "CLEAN.DRY MATCH 'user:*' DEL")
	equal(t, "connections", server.Info("total_connections_received"), before)
}

func TestWhichFileRuns(t *testing.T) {
	sh, _ := setUp(t)
	for _, name := range []string{"rules", "variable", "config", "argument"} {
		sh.write(name+".yaml", "rules: [{name: from-%s, prefix: x, action: DEL}]", name)
	}
	sh.run("run", exitDone, "rule from-rules")
	sh = sh.with("RULES=variable.yaml")
	sh.run("run", exitDone, "rule from-variable")
	sh.run("run --config config.yaml", exitDone, "rule from-config")
	if p := sh.run("run --config config.yaml argument.yaml", exitDone, "rule from-argument"); strings.Contains(p.all(), "from-config") {
		t.Errorf("the settings file's rules ran too:\n%s", p.all())
	}
}

func TestAnErrorInTheFileComesBeforeAnyWrite(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "a", "b")
	for bad, want := range map[string]string{
		"{name: b, prefix: b, action: DEL, dryrun: true}":                                   "did you mean dry_run?",
		"{name: b, prefix: b, action: DEL, schedule: daily}":                                "schedule",
		"{name: b, prefix: b, action: DEL}\nupstream_tls: {ca: absent.pem}":                 "absent.pem",
		"{name: b, prefix: b, action: DEL}\nusers: [{name: u, password: p, allow: [swep]}]": "did you mean sweep?",
		"{name: b, match: '*', action: DEL}":                                                "--force ALL",
	} {
		sh.write("bad.yaml", "rules:\n  - {name: a, prefix: a, action: DEL}\n  - %s\n", bad)
		sh.run("check bad.yaml", exitUsage, want)
		sh.run("run bad.yaml", exitUsage, want)
	}
	sh.write("none.yaml", "rules: []")
	sh.run("run none.yaml", exitUsage, "no rule to run")
	holds(t, server.Client, "a", "b")

	sh.write("all.yaml", "rules: [{name: b, match: '*', action: DEL}]")
	sh.run("check all.yaml --force all", exitDone, "FORCE ALL")
	sh.run("run all.yaml --force all", exitDone)
	holds(t, server.Client)
}

func TestRedisEnforceExpire(t *testing.T) {
	sh, bystander := setUp(t)
	one, two := redistest.Start(t), redistest.StartWith(t, redistest.Options{Password: "0123"})
	for _, c := range []*redis.Client{bystander.Client, one.DB(1), two.Client} {
		set(t, c, "bare")
		c.Set(bg, "long", "v", 100*time.Hour)
	}
	const rule = "- {rule_name: %s, redis_addr: %q, redis_db: 0-1, default_ttl: 1h, max_ttl: 2h, scan_count: 500, %s}\n"
	sh.write("rules.yaml", rule+rule+rule, "first", one.Addr, "pipeline_batch_size: 100", "second", two.Addr, "redis_password: 0123",
		"third", one.Addr, "dry_run: true, scan_match: 'l*'")

	sh.run("run --upstream "+bystander.URL(), exitUsage, "several servers")
	sh.run("serve --listen 127.0.0.1:0 --rules rules.yaml", exitUsage, "is for the server "+one.Addr)
	p := sh.with("REDSWEEP_UPSTREAM_PASSWORD=for-the-bystander").run("run --json", exitDone,
		"INFO setExpire: first[1/3]db:1 dry=false concurrent=false pipeline_batch=100 scan_match=* scan_count=500 scans=1 total_keys=2 "+
			"ttl_errors=0 missing_ttl=1(1h0m0s) clamped_ttl=1(2h0m0s) expire_errors=0 exec_errors=0 elapsed=",
		"first[1/3]db:0", "second[2/3]db:0", "second[2/3]db:1", "third[3/3]db:1 dry=true")
	equal(t, "rules by job", gjson.Get(p.stdout.String(), "jobs.#.rules.#.name").Raw, `[["first","third"],["second"]]`)
	for _, c := range []*redis.Client{one.DB(1), two.Client} {
		expiresIn(t, c, "bare", time.Hour)
		expiresIn(t, c, "long", 2*time.Hour)
	}
	expiresIn(t, bystander.Client, "long", 100*time.Hour)

	sh.write("rules.yaml", rule, "only", one.Addr, "dry_run: false")
	sh.run("run --upstream "+bystander.URL(), exitDone)
	expiresIn(t, bystander.Client, "long", 2*time.Hour)

	// A pattern in a file may spell a keyword.
	sh.write("rules.yaml", rule, "only", one.Addr, "scan_match: dry")
	sh.run("run", exitDone, "only[1/1]db:1 dry=false")
}

func TestTheWorstStatusWins(t *testing.T) {
	sh, queued := setUp(t)
	broken, last := redistest.Start(t), redistest.Start(t)
	queued.Client.RPush(bg, "queue:default", "job")
	set(t, broken.Client, "k")
	set(t, last.Client, "k")
	broken.Client.Do(bg, "acl", "setuser", "default", "-scan")
	write := func(crash bool, servers ...*redistest.Server) {
		text := ""
		for _, s := range servers {
			text += fmt.Sprintf("- {redis_addr: %q, default_ttl: 1h, crash_on_scan_error: %t}\n", s.Addr, crash)
		}
		sh.write("rules.yaml", "%s", text)
	}
	write(true, queued, broken, last)
	sh.run("run --json", exitFailed, `{"state":"failed"`, "servers not swept: 1", "exec_errors=0", "exec_errors=1")
	equal(t, "TTL", last.Client.TTL(bg, "k").Val(), -1)
	write(false, broken, queued, last)
	sh.run("run --json", exitFailed, `{"state":"failed"`)
	expiresIn(t, last.Client, "k", time.Hour)
	write(true, queued, last)
	sh.run("run", exitPartial, "Sidekiq")
	sh.run("run --force queues", exitDone)
	expiresIn(t, queued.Client, "queue:default", time.Hour)
}

func TestCrashOnScanErrorDoesNotWaitOutAFault(t *testing.T) {
	for crash, want := range map[bool]exitStatus{true: exitFailed, false: exitDone} {
		t.Run(fmt.Sprint(crash), func(t *testing.T) {
			sh, server := setUp(t)
			set(t, server.Client, "k")
			proxy := redistest.NewProxy(t, server.Addr)
			var back atomic.Int64 // from the first SCAN, the server is away until then
			proxy.Intercept(func(args []string) redistest.Verdict {
				if args[0] == "SCAN" {
					back.CompareAndSwap(0, time.Now().Add(4*time.Second).UnixNano())
				}
				if time.Now().UnixNano() < back.Load() {
					return redistest.HangUp
				}
				return redistest.Pass
			})
			sh.write("rules.yaml", "- {redis_addr: %q, default_ttl: 1h, crash_on_scan_error: %t}", proxy.Addr, crash)
			sh.run("run", want, fmt.Sprintf("exec_errors=%d", want))
		})
	}
}

func TestTheUndoLineOfAForcedRunWorks(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "a")
	sh.write("all.yaml", "rules: [{name: all, match: '*', action: DEL, backup: true}]")
	p := sh.run("run all.yaml --force all", exitDone)
	holds(t, server.Client)
	sh.paste(p).ends(exitDone)
	sh.run("exec --force all CLEAN.RUN MATCH * DEL", exitUsage, "FORCE ALL")
	holds(t, server.Client, "a")
}

func TestCleanRedis(t *testing.T) {
	t.Parallel()
	sh, server := newShell(t), redistest.Start(t)
	c := server.Client
	c.ZAdd(bg, "a:his", redis.Z{Score: float64(time.Now().Unix()), Member: "new"}, redis.Z{Score: float64(time.Now().Unix() - 40*86400), Member: "old"})
	c.RPush(bg, "feed", 1, 2, 3)
	set(t, c, "day:5", "day:50")
	host, port, _ := net.SplitHostPort(server.Addr)
	sh.write("clean.json", `{"redis": {"host": %q, "port": %s}, "keys": [
  {"name": "历史", "type": "zset", "match": "*:his", "action": {"style": "score", "min": "'-inf'", "max": "parseInt(Date.now()/1000) - 86400*30"}},
  {"name": "feed", "type": "list", "match": "feed", "action": {"style": "trim", "min": "0", "max": "1"}},
  {"name": "days", "type": "key", "match": "day:*", "action": {"regex": "day:([0-9]+)", "attr": [{"matchType": "int", "min": "1", "max": "9"}]}}
]};`, host, port)
	sh.write("settings.yaml", "timezone: Asia/Tokyo")
	sh.run("run clean.json --config settings.yaml", exitDone, "rule 历史")
	equal(t, "left", fmt.Sprint(c.ZRange(bg, "a:his", 0, -1).Val(), c.LRange(bg, "feed", 0, -1).Val()), "[new] [1 2]")
	expiresIn(t, c, "day:5", 900*time.Second)
	equal(t, "TTL", c.TTL(bg, "day:50").Val(), -1)

	_, addr := sh.serve("--rules clean.json")
	connect(t, redis.Options{Addr: addr}).expect("CLEAN.DRY RULE days", "matched:1")
}

func TestScanExpire(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	host, port, _ := net.SplitHostPort(server.Addr)
	sh := newShell(t).with("host="+host, "port="+port, "ttl=600")
	set(t, server.Client, "odd:\n")
	redistest.FillTTL(t, server.Client, "user:", 25, 2*time.Minute)

	sh.run("scan-expire", exitUsage, "pattern")
	p := sh.with("pattern=odd:*").run("scan-expire", exitDone)
	equal(t, "names", p.stderr.String(), `1 "odd:\n"`+"\n")
	equal(t, "count", p.stdout.String(), `{"1":1}`+"\n")
	sh.with("pattern=user:*").run("scan-expire", exitDone, `{"1":10}`)
	p = sh.with("pattern=*", "limit=0", "REDSWEEP_PROTECT=user:1").run("scan-expire", exitDone, `{"1":25}`)
	equal(t, "names", strings.Count(p.stderr.String(), "1 user:"), 24)
	expiresIn(t, server.Client, "user:24", 10*time.Minute)
}

func TestASignalStopsARun(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.Client, "k:", 5000)
	sh.write("rules.yaml", "rules: [{name: slow, prefix: 'k:', action: DEL, rate: 50}]")
	p := sh.start("run")
	redistest.Eventually(t, "a key goes", func() bool { return server.Client.DBSize(bg).Val() < 5000 })
	p.signal(os.Interrupt).ends(exitFailed, "cancelled: job")
}

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redsweep/redsweep/engine/redistest"
)

func (sh shell) read(name string) string {
	sh.Helper()
	content, err := os.ReadFile(filepath.Join(sh.dir, name))
	if err != nil {
		sh.Fatal(err)
	}
	return string(content)
}

// strike deletes a key's line, and saves the plan as Notepad would.
func (sh shell) strike(plan, key string) {
	rest := regexp.MustCompile("(?m)^"+key+" .*\n").ReplaceAllString(sh.read(plan), "")
	sh.write(plan, "\ufeff%s", strings.ReplaceAll(rest, "\n", "\r\n"))
}

func TestListedNamesAloneAreChanged(t *testing.T) {
	sh, server := setUp(t)
	c := server.Client
	set(t, c, "a*", "a1", "b", "c\n", "kept", "redsweep:own")
	c.RPush(bg, "queue:default", "job")
	sh.write("list", "\ufeffa*\r\n\r\nb\n1) \"c\\n\"\nkept\nredsweep:own\nmissing\nqueue:default\nb\n")
	sh = sh.with("REDSWEEP_PROTECT=kept")
	sh.run("exec --keys list CLEAN.DRY DEL", exitDone, "on "+server.Addr+", database 0", "listed 7", "would change 4", "protected 2", "absent 1")
	sh.run("exec --keys list CLEAN.DRY DEL SPARE QUEUES", exitDone, "would change 3", "protected 3")
	sh.run("exec --keys list CLEAN.DRY MATCH '*:*' DEL", exitDone, "would change 1")
	sh.run("exec --keys list CLEAN.DRY KEY a1 KEY b DEL", exitDone, "would change 1")
	sh.run("exec --json --keys list CLEAN.REPORT TYPE list", exitDone, `"matched":1,`, `"source":"keys"`)
	sh.write("rules.yaml", "rules: [{name: a, prefix: a, action: DEL}]")
	sh.run("exec --rules rules.yaml --keys list CLEAN.DRY RULE a", exitDone, "would change 1")
	sh.run("exec --keys list ENFORCE.TTL EXCEPT b DEFAULT 1h", exitDone, "changed 3")
	deletion := sh.spawn("bash", "-c", "redsweep exec --keys - CLEAN.RUN DEL BACKUP < list").ends(exitDone, "changed 4")
	holds(t, c, "a1", "kept", "redsweep:own")
	sh.paste(deletion).ends(exitDone, "changed 4")
	equal(t, "SCAN commands", server.Calls("scan"), 0)
}

func TestAListThatIsEmptyBadOrIgnoredChangesNothing(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "a")
	sh.write("empty", "")
	sh.write("bad", "a\n%s\"b\n", strings.Repeat("other\n", 5000))
	sh.run("exec --keys empty CLEAN.RUN MATCH * DEL", exitDone, "no key is listed")
	sh.run("exec --keys bad CLEAN.RUN DEL", exitUsage, "bad: line 5002: a quote is never closed")
	sh.spawn("bash", "-c", "redsweep exec --keys - CLEAN.RUN DEL < bad").ends(exitUsage, "standard input: line 5002")
	sh.run("exec --keys '' CLEAN.RUN PREFIX a DEL", exitUsage, "--keys is empty")
	sh.run("exec --keys none CLEAN.RUN PREFIX a DEL", exitUsage, "no such file")
	sh.run("exec --keys empty CLEAN.UNDO x", exitUsage, "must be followed by one of")
	sh.run("exec CLEAN.RUN PREFIX a DEL --keys empty", exitUsage, "before the command")
	holds(t, server.Client, "a")
}

func TestAnInterruptedListIsNotUsed(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "a")
	// The write ends only when redsweep is reading, since it is more than a pipe holds.
	const script = `exec redsweep exec --keys - CLEAN.RUN DEL < <(printf 'a\n%200000s\n'; kill -INT $$; while kill -0 $$; do :; done 2>&-)`
	sh.spawn("bash", "-c", script).ends(exitFailed, "nothing was changed")
	holds(t, server.Client, "a")
}

func TestAPlanChangesOnlyWhatIsListedAndStillSelected(t *testing.T) {
	sh, server := setUp(t)
	c := server.DB(2)
	set(t, c, "s:gone", "s:goes", "s:struck", "s:rewritten", "s:protected")
	made := sh.run(`exec --plan p CLEAN.DRY PREFIX s: WHERE 'value == "v"' DB 2 DEL`, exitDone, "Keys in the plan: 5", "redsweep apply p")
	contains(t, sh.read("p"), `command CLEAN.RUN PREFIX s: WHERE 'value == "v"' DB 2 DEL`, "upstream "+server.Addr, "database 2", "s:goes # delete")
	sh.strike("p", "s:struck")
	set(t, c, "s:new")
	c.Del(bg, "s:gone")
	c.Set(bg, "s:rewritten", "w", 0)
	sh = sh.with("REDSWEEP_PROTECT=s:protected")
	sh.run("apply p --dry", exitDone, "would change 1", "leave out --dry")
	applied := sh.run("apply p --backup", exitDone, "database 2", "listed 4", "changed 1", "protected 1", "absent 1")
	holds(t, c, "s:new", "s:protected", "s:rewritten", "s:struck")
	sh.paste(applied).ends(exitDone, "changed 1")
	sh.paste(made).ends(exitDone, "changed 1")
}

func TestAPlanKeepsItsRulesTimeZoneAndDatabase(t *testing.T) {
	sh, server := setUp(t)
	c := server.DB(1)
	const noonUTC = 1_600_084_800 // on 2020-09-14
	c.ZAdd(bg, "z:7", redis.Z{Score: noonUTC - 10*3600, Member: "old"}, redis.Z{Score: noonUTC - 3600, Member: "new in Tokyo"})
	past := c.Time(bg).Val().Unix() - 100
	c.MSet(bg, "t:old", past, "t:edge", past, "other", "v")
	sh.write("rules.yaml", `timezone: Asia/Tokyo
rules:
  - {name: trim, prefix: "z:<id>", args: [id], action: "ZREMRANGEBYSCORE -inf 'date(\"2020-09-14 12:00:00\")'"}
  - {name: ttl, prefix: "z:", action: ENFORCE.TTL DEFAULT 1h, backup: true}
  - {name: past, prefix: "t:", where: "int(value) < now", action: DEL}
  - {name: trial, prefix: "other", action: DEL, dry_run: true}
`)
	sh.run("exec --upstream "+server.URL()+"/1 --rules rules.yaml --plan p CLEAN.RUN RULE * DRY ARG id 7", exitDone, "Keys in the plan: 3")
	contains(t, sh.read("p"), "z:7 # trim: remove 1 element", "; ttl: expire in 1h ", "t:old # past: delete")
	edge := c.Time(bg).Val().Unix()
	c.Set(bg, "t:edge", edge, 0)
	redistest.Eventually(t, "that time has passed", func() bool { return c.Time(bg).Val().Unix() > edge })
	sh.write("rules.yaml", "rules: [{name: trim, prefix: z, action: DEL}]")
	sh.run("apply --rules rules.yaml p", exitDone, "changed 2")
	holds(t, c, "other", "t:edge", "z:7")
	equal(t, "members", fmt.Sprint(c.ZRange(bg, "z:7", 0, -1).Val()), "[new in Tokyo]")
	expiresIn(t, c, "z:7", time.Hour)
}

func TestAPlanIsRefusedOnAnotherUpstream(t *testing.T) {
	sh, server := setUp(t)
	other, proxy := redistest.Start(t), redistest.NewProxy(t, server.Addr)
	set(t, server.Client, "k")
	set(t, other.Client, "k")
	sh.run("exec --upstream "+proxy.URL()+" --plan p CLEAN.DRY KEY k DEL", exitDone)
	sh.run("apply p --trust-address --upstream "+other.URL(), exitFailed, "made on another upstream, "+proxy.Addr)
	proxy.SetTarget(other.Addr)
	sh.run("apply p --backup --upstream "+proxy.URL(), exitFailed, "does not show its id")
	holds(t, other.Client, "k")
	sh.run("apply p --trust-address --upstream "+proxy.URL(), exitDone, "changed 1")
	sh.run("apply p", exitDone, "changed 1") // its own server, by another address
}

func TestAPlanThatIsNotRepeatableIsAppliedOnce(t *testing.T) {
	sh, server := setUp(t)
	c := server.Client
	c.RPush(bg, "l:1", 1, 2, 3, 4, 5, 6)
	c.RPush(bg, "l:2", 1, 2, 3, 4, 5, 6)
	const refused = "has been applied before"
	sh.write("list", "l:1\nl:2\nl:1\n")
	sh.run("exec --keys list --plan p CLEAN.DRY LTRIM 1 -1", exitDone, "elements 2")
	sh.run("apply p --dry", exitDone)
	sh.run("apply p", exitDone, "elements 2")
	sh.strike("p", "l:2")
	sh.run("apply p --state-dir another-machine", exitFailed, refused)
	c.Do(bg, "ACL", "SETUSER", "noget", "on", ">secret", "~*", "+@all", "-get")
	sh.run("apply p --state-dir another-machine --upstream redis://noget:secret@"+server.Addr, exitFailed, "could not be marked")
	c.Del(bg, c.Keys(bg, "redsweep:*").Val()...)
	sh.run("apply p", exitFailed, refused)

	c.Do(bg, "ACL", "SETUSER", "noset", "on", ">secret", "~*", "+@all", "-set")
	sh = sh.with("REDSWEEP_UPSTREAM=redis://noset:secret@" + server.Addr)
	sh.run("exec --plan p CLEAN.DRY KEY l:1 LTRIM 1 -1", exitDone)
	sh.run("apply p --state-dir list", exitFailed, "neither upstream")
	sh.run("apply p", exitDone, "only this state folder knows")
	sh.run("apply p", exitFailed, refused)
	equal(t, "items", c.LLen(bg, "l:1").Val(), 4)
}

func TestAPlanSparesQueuesAsItsDryRunDid(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "queue:mail")
	sh.run("exec --plan p CLEAN.DRY MATCH *:mail DEL", exitDone, "Keys in the plan: 1")
	server.Client.Del(bg, "queue:mail")
	server.Client.RPush(bg, "queue:mail", "job")
	sh.run("apply p", exitPartial, "Sidekiq")
	holds(t, server.Client, "queue:mail")
}

func TestOnlyAWholeDryRunOfOneDatabaseMakesAPlan(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.Client, "k", 1000)
	sh.write("rules.yaml", "rules: [{name: a, prefix: k, action: DEL, dry_run: true}]")
	sh.run("exec --plan p CLEAN.RUN PREFIX k DEL", exitUsage, "needs a dry run")
	sh.run("exec --plan p CLEAN.DRY PREFIX k DEL DB 0,1", exitUsage, "one database")
	sh.run("exec --plan p --rules rules.yaml CLEAN.DRY RULE a", exitUsage, "every rule has dry_run")
	sh.run("exec --plan p CLEAN.REPORT", exitUsage, "must be followed by one of")
	sh.run("exec --plan rules.yaml CLEAN.DRY PREFIX k DEL", exitUsage, "is not a plan")
	sh.run("exec --plan p CLEAN.DRY PREFIX k DEL DB 99", exitFailed, "no plan was written")
	scans := server.Calls("scan")
	slow := sh.start("exec --plan p CLEAN.DRY PREFIX k DEL RATE 10")
	redistest.Eventually(t, "the scan has begun", func() bool { return server.Calls("scan") > scans })
	slow.signal(os.Interrupt).ends(exitFailed, "no plan was written")
	files, _ := os.ReadDir(sh.dir)
	equal(t, "files", fmt.Sprint(files), "[- rules.yaml]")
	equal(t, "keys", server.Client.DBSize(bg).Val(), 1000)
}

func TestListsAndPlansOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	c := cluster.Client
	redistest.Fill(t, c, "k", 1500)
	sh := newShell(t).with("REDSWEEP_UPSTREAM=" + cluster.URL())
	var list strings.Builder
	for i := range 1200 {
		fmt.Fprint(&list, "k", 500+i, "\n")
	}
	sh.write("list", "%s", &list)
	sh.run("exec --keys list --plan p CLEAN.DRY EXPIRE 1h EXACT BACKUP", exitDone, "would change 1,000", "absent 200")
	sh.run("apply p --backup --upstream "+cluster.Primaries[1].URL(), exitDone, "changed 1,000")
	sh.run("apply p --state-dir another-machine", exitFailed, "has been applied before")
	sh.run("exec --keys list CLEAN.RUN WHERE 'ttl > 60' DEL", exitDone, "changed 1,000")
	equal(t, "keys, with the plan's mark", c.DBSize(bg).Val(), 501)
}

package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/redsweep/redsweep/engine/redistest"
)

func TestReport(t *testing.T) {
	sh, server := setUp(t)
	db := server.DB(3)
	worst := "it's $HOME\u202e\x00" + strings.Repeat("缓存", 30) + ":"
	redistest.Fill(t, db, worst, 60)
	redistest.FillTTL(t, db, "cache:", 200, 14*24*time.Hour)
	redistest.Fill(t, db, "\x1b[31m:", 5)
	db.RPush(bg, "queue:default", strings.Repeat("job", 100_000))
	server.Client.ConfigSet(bg, "maxmemory", "1gb")

	p := sh.run("exec CLEAN.REPORT EXCEPT *:7", exitDone, "used of 1.0 GiB (<1%), policy noeviction; these keys explain",
		"MATCH 'cache:*' EXCEPT '*:7' DB 3 199", "string ≤31d 100%", "list [Sidekiq] none 100%", "total 264", "3 list none queue:default")
	if strings.ContainsAny(p.all(), "\x1b\u202e\x00") {
		t.Errorf("raw text in %q", p.all())
	}
	sh.paste(p).ends(exitDone, "dry run", "would change 59", "DB 3", "BACKUP")
	equal(t, "TTL", db.TTL(bg, worst+"1").Val(), -1)
	_, row, _ := strings.Cut(p.all(), "\nMATCH $'it")
	row, _, _ = strings.Cut(row, "\n")
	sh.spawn("bash", "-c", "redsweep exec CLEAN.DRY MATCH $'it"+row+" DEL").ends(exitDone, "would change 59")

	sh.run("exec CLEAN.REPORT TOP 1", exitDone, "queue:default", "(the rest of database 3)", "no advice")
	sh.run("exec CLEAN.REPORT PREFIX cache:", exitDone, "no advice")
	sh.run("exec CLEAN.REPORT ESTIMATE LIMIT 5", exitUsage, "LIMIT cannot go with ESTIMATE")
	sh.run("exec CLEAN.REPORT ID estimate", exitDone, "job estimate")
	server.Client.Do(bg, "acl", "setuser", "default", "-memory")
	sh.run("exec CLEAN.REPORT DB 3", exitDone, "DB 3 200 unknown")
}

func TestAReportCoversEveryDatabaseUnlessOneIsChosen(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "settings")
	redistest.Fill(t, server.DB(2), "cart:", 500)
	reply := sh.run("exec --json CLEAN.REPORT", exitDone).all()
	equal(t, "groups", gjson.Get(reply, "groups.#.[db,keys,select]").Raw,
		`[[2,500,["MATCH","cart:*","DB","2"]],[0,1,["MATCH","settings","DB","0"]]]`)
	equal(t, "the rest of the reply", gjson.Get(reply, "[biggest.#,memory.limit,memory.policy,advice.2]").Raw, `[10,0,"noeviction","cart:*"]`)
	sh.run("exec --json CLEAN.REPORT DB 0", exitDone, `"matched":1,`)
	sh.run("exec --json --upstream "+server.URL()+"/0 CLEAN.REPORT", exitDone, `"matched":1,`)

	_, addr := sh.serve("")
	c := connect(t, redis.Options{Addr: addr, PoolSize: 1})
	c.expect("CLEAN.REPORT", "matched:501 ")
	c.expect("CLEAN.DRY PREFIX cart: DEL", "matched:0 ")
	c.expect("SELECT 0", "OK")
	c.expect("CLEAN.REPORT", "matched:1 ")
}

func TestALongReportOffersEstimate(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.Client, "k:", 20_000)
	p := sh.start("exec CLEAN.REPORT RATE 10")
	p.logs("CLEAN.REPORT ESTIMATE answers at once")
	p.signal(os.Interrupt).ends(exitFailed, "cancelled")
}

func TestReportRules(t *testing.T) {
	sh, server := setUp(t)
	redistest.Fill(t, server.DB(1), "tmp:", 60)
	redistest.Fill(t, server.Client, "old:", 5)
	sh.write("r.yaml", `rules: [{name: old, prefix: "old:", action: DEL}, {name: sizes, action: REPORT ESTIMATE, top: 5}]`)
	sh.run("check r.yaml", exitDone, "CLEAN.REPORT TOP 5 ESTIMATE")
	sh.run("exec --rules r.yaml CLEAN.RUN RULE sizes", exitDone, "MATCH 'tmp:*' DB 1 60", "MATCH 'old:*' DB 0 5")
	sh.run("exec --rules r.yaml CLEAN.RUN RULE sizes RULE old", exitUsage, "cannot run together")
	sh.run("run r.yaml", exitDone, "passed over the rule sizes", "changed 5")
	for rule, naming := range map[string]string{
		"action: REPORT, live: true":             "a report cannot be live",
		"action: REPORT, backup: true":           "BACKUP does not belong here",
		"action: DEL, prefix: a, estimate: true": "ESTIMATE does not belong here",
	} {
		sh.write("r.yaml", "rules: [{name: r, %s}]", rule)
		sh.run("check r.yaml", exitUsage, naming)
	}
}

func TestAScheduledReportFeedsGauges(t *testing.T) {
	sh, server := setUp(t)
	long := strings.Repeat("缓", 70)
	for _, prefix := range []string{"\xac\xed\x00\x05t\x00\x09a\"\nb:", long + ":x:", long + ":y:", "old:"} {
		redistest.Fill(t, server.Client, prefix, 30)
	}
	redistest.FillWith(t, server.DB(2), 150*10, func(p redis.Pipeliner, i int) {
		p.Set(bg, fmt.Sprintf("%c%c:%d", 'g'+i/10%20, 'g'+i/200, i), 1, time.Hour)
	})
	sh.write("r.yaml", `rules:
  - {name: sizes, action: REPORT, top: 1000, except: "old:*", schedule: "@every 1s"}
  - {name: old, prefix: "old:", action: DEL, schedule: "@every 1s"}`)
	p, _ := sh.serve("--rules r.yaml --metrics 127.0.0.1:0")
	url, page := "http://"+p.logs(`serving metrics" address=(\S+)`)+"/metrics", ""
	redistest.Eventually(t, "both rules have run", func() bool {
		_, page = get(t, url)
		return strings.Contains(page, `report_timestamp_seconds{rule="sizes"}`) && server.Client.Exists(bg, "old:1").Val() == 0
	})
	contains(t, page,
		`report_keys_without_ttl{db="0",pattern="`+long[:198]+`...",queue="",rule="sizes"} 60`,
		`report_bytes{db="2",pattern="*",queue="",rule="sizes"}`,
		`report_keys_without_ttl{db="2",pattern="*",queue="",rule="sizes"} 0`,
		`report_keys{db="0",pattern="\\xac\\xed\\x00\\x05t\\x00?a\"\\nb:*",queue="",rule="sizes"} 30`,
	)
	series := strings.Count(page, "\nredsweep_report_keys{")
	equal(t, fmt.Sprint(series, " series are within the bound"), series > 90 && series <= 102, true)

	sh.write("r.yaml", "rules: []")
	p.signal(syscall.SIGHUP)
	redistest.Eventually(t, "the gauges go with their rule", func() bool {
		_, page = get(t, url)
		return !strings.Contains(page, "redsweep_report_")
	})
}

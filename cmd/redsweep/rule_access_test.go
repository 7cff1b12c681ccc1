package main

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestAllowMayNameRules(t *testing.T) {
	sh, server := setUp(t)
	sh.write("c.yaml", `
users:
  - {name: app, password: p, allow: ["Rules:Erase-*", "rules:tmp"]}
  - {name: reader, password: p, allow: [read, "rules:tmp"]}
  - {name: wide, password: p, allow: ["rules:tmp", rules]}
rules:
  - {name: Erase-user, args: [id], prefix: "user:<id>:", action: DEL}
  - {name: tmp, prefix: "tmp:", action: DEL}
  - {name: erase-all, prefix: "user:", action: DEL}
`)
	set(t, server.Client, "tmp:1", "user:1:a", "user:2:a")
	_, addr := sh.serve("--config c.yaml")
	login := func(name string) client { return connect(t, redis.Options{Addr: addr, Username: name, Password: "p"}) }
	app, reader := login("app"), login("reader")
	for _, line := range []string{"CLEAN.RUN RULE erase-all", "CLEAN.DRY RULE erase-all", "CLEAN.RUN RULE *", "CLEAN.RUN RULE tmp RULE erase-all ASYNC"} {
		app.expect(line, "NOPERM user app may not run the rule erase-all")
	}
	app.expect("CLEAN.RUN PREFIX tmp: DEL", "NOPERM")
	app.expect("CLEAN.RUN RULE tmp LOAD 100", "NOPERM")
	reader.expect("CLEAN.RUN RULE erase-all", "NOPERM")
	reader.expect("CLEAN.DRY RULE erase-all", "changed:2 ")
	holds(t, server.Client, "tmp:1", "user:1:a", "user:2:a")

	app.expect("CLEAN.RUN RULE Erase-user RULE tmp ARG id 1 ID mine", "changed:2 ")
	app.expect("CLEAN.STATUS mine", "state:done")
	holds(t, server.Client, "user:2:a")
	equal(t, "rules listed for app", strings.Count(app.send("CLEAN.RULES"), "name:"), 2)
	equal(t, "rules listed for reader", strings.Count(reader.send("CLEAN.RULES"), "name:"), 3)
	login("wide").expect("CLEAN.RUN RULE erase-all", "changed:1 ")

	for word, want := range map[string]string{"rules:": "as in rules:erase-*", "rules: tmp": "with no space", "sweep:tmp": "unknown allow word"} {
		sh.write("bad.yaml", "users: [{name: u, password: p, allow: [%q]}]", word)
		sh.run("check bad.yaml", exitUsage, "bad.yaml", want)
	}
}

func TestARulesLastSuccessExistsFromTheStart(t *testing.T) {
	sh, _ := setUp(t)
	sh.write("r.yaml", "rules: [{name: a, prefix: a, action: DEL}, {name: b, prefix: b, action: DEL, dry_run: true}]")
	p, addr := sh.serve("--rules r.yaml --metrics 127.0.0.1:0")
	scrape := func() string {
		_, page := get(t, "http://"+p.logs(`serving metrics" address=(\S+)`)+"/metrics")
		return page
	}
	const series = "redsweep_rule_last_success_timestamp_seconds"
	contains(t, scrape(), series+`{dry="0",rule="a"} 0 `, series+`{dry="1",rule="b"} 0 `)

	c := connect(t, redis.Options{Addr: addr})
	c.expect("CLEAN.RUN RULE a", "state:done")
	sh.write("r.yaml", "rules: [{name: a, prefix: a, action: DEL}, {name: c, prefix: c, action: DEL}]")
	c.expect("CLEAN.RELOAD", "OK")
	page := scrape()
	contains(t, page, series+`{dry="0",rule="a"} 1.`, series+`{dry="0",rule="c"} 0 `)
	equal(t, "series", strings.Count(page, series+"{"), 2)
}

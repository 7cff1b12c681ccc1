package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/redsweep/redsweep/engine/redistest"
)

const fleetRules = "\nrules: [{name: tmp, prefix: 'tmp:', action: DEL, backup: true}]"

func TestRunGoesThroughAFleet(t *testing.T) {
	t.Parallel()
	shared := redistest.StartWith(t, redistest.Options{Password: "shared-secret"})
	own := redistest.StartWith(t, redistest.Options{Password: "own-secret"})
	down := redistest.Start(t)
	down.Kill()
	set(t, shared.Client, "tmp:1", "kept")
	set(t, own.DB(2), "tmp:2", "tmp:3")
	sh := newShell(t).with("OWN=" + own.URL() + "/2")
	sh.write("fleet.yaml", "upstream_password: shared-secret\nupstreams: ['%s', '%s', '${OWN}']"+fleetRules, shared.Addr, down.URL())

	checked := sh.run("check fleet.yaml", exitDone, "# upstream redis://"+own.Addr+"/2")
	sh.run("run fleet.yaml --dry", exitFailed, "matched would change skipped")
	out := sh.run("run fleet.yaml --dry --json", exitFailed).stdout.String()
	equal(t, "result", gjson.Get(out, "[state,jobs.#.state,jobs.#.changed,jobs.2.upstream]").Raw, `["failed",["done","failed","done"],[1,0,2],"`+own.Addr+`"]`)

	p := sh.run("run fleet.yaml", exitFailed, "connection refused")
	holds(t, shared.Client, "kept")
	holds(t, own.DB(2))
	printed := p.stdout.String()
	table := printed[strings.LastIndex(printed, "\n\n"):]
	contains(t, table, "upstream state scanned matched changed", shared.Addr+" done 1 1 1 0 0", down.Addr+" failed 0", own.Addr+" done 2 2 2 0 0")
	if strings.Contains(p.all()+checked.all(), "secret") {
		t.Errorf("a password is shown:\n%s%s", p.all(), checked.all())
	}

	hints := regexp.MustCompile(`redsweep exec .*`).FindAllString(printed, -1)
	if len(hints) != 2 {
		t.Fatal(printed)
	}
	sh.spawn("bash", "-c", strings.Replace(hints[0], shared.Addr, own.Addr, 1)).ends(exitFailed, "made on another upstream")
	sh.spawn("bash", "-c", hints[1]).ends(exitDone)
	holds(t, shared.Client, "kept")
	holds(t, own.DB(2), "tmp:2", "tmp:3")
	sh.spawn("bash", "-c", hints[0]).ends(exitDone)
	holds(t, shared.Client, "kept", "tmp:1")

	sh.run("run fleet.yaml --upstream "+own.Addr, exitDone)
	holds(t, shared.Client, "kept", "tmp:1")
	holds(t, own.DB(2))
}

func TestTwoWaysToOneServerApplyTheRulesOnce(t *testing.T) {
	t.Parallel()
	sh, server := newShell(t), redistest.Start(t)
	server.Client.RPush(bg, "list", 1, 2, 3)
	alias := redistest.NewProxy(t, server.Addr)
	sh.write("fleet.yaml", "upstreams: ['%s', '%s']\nrules: [{name: pop, key: list, action: LTRIM 1 -1}]", server.URL(), alias.URL())
	sh.run("run fleet.yaml", exitUsage, alias.Addr+" leads to the same server as "+server.Addr, alias.Addr+" failed")
	equal(t, "length", server.Client.LLen(bg, "list").Val(), 2)
}

func TestAnInterruptedFleetNamesTheServersThatAreLeft(t *testing.T) {
	t.Parallel()
	sh, first, second := newShell(t), redistest.Start(t), redistest.Start(t)
	redistest.Fill(t, first.Client, "tmp:", 1000)
	set(t, second.Client, "tmp:1")
	sh.write("fleet.yaml", "upstreams: ['%s', '%s']\nrules: [{name: tmp, prefix: 'tmp:', action: DEL, rate: 10}]", first.URL(), second.URL())
	p := sh.start("run fleet.yaml")
	redistest.Eventually(t, "it has begun", func() bool { return first.Client.DBSize(bg).Val() < 1000 })
	p.signal(os.Interrupt).ends(exitFailed, first.Addr+" cancelled", second.Addr+" not run")
	holds(t, second.Client, "tmp:1")
}

func TestWhatAFleetRefuses(t *testing.T) {
	t.Parallel()
	sh, server, bystander := newShell(t), redistest.Start(t), redistest.Start(t)
	set(t, server.Client, "tmp:1")
	set(t, bystander.Client, "tmp:1")
	listed := "upstreams: ['" + server.URL() + "']"
	for settings, want := range map[string]string{
		"upstreams: []":              "is empty",
		"upstreams: " + server.URL(): "takes a list",
		"upstreams: ['" + server.URL() + "', 'redis://:secret@[']":      "upstreams, item 2",
		"upstreams: ['" + server.URL() + "', '" + server.URL() + "/1']": "twice",
		listed + "\nupstream: " + bystander.URL():                       "keep one of them",
	} {
		sh.write("bad.yaml", "%s"+fleetRules, settings)
		sh.run("check bad.yaml", exitUsage, want)
	}
	sh.write("fleet.yaml", "%s"+fleetRules, listed)
	sh.write("old.yaml", "- {rule_name: old, redis_addr: %q, default_ttl: 1h}", bystander.Addr)
	sh.with("REDSWEEP_UPSTREAM="+bystander.URL()).run("run fleet.yaml", exitUsage, "keep one of them")
	sh.with("REDSWEEP_UPSTREAMS="+bystander.URL()).run("run fleet.yaml", exitUsage, "listed in the file")
	sh.run("run fleet.yaml --upstream "+bystander.URL(), exitUsage, "must be one of the file's upstreams: "+server.Addr)
	sh.run("run fleet.yaml --upstream "+server.URL()+"/3", exitUsage, "another database")
	sh.run("run fleet.yaml --upstream "+server.URL()+" --upstream "+bystander.URL(), exitUsage, "list several under upstreams")
	sh.run("run old.yaml --config fleet.yaml", exitUsage, "names its own server")
	host, port, _ := strings.Cut(bystander.Addr, ":")
	sh = sh.with("REDSWEEP_CONFIG=fleet.yaml", "REDSWEEP_LISTEN=127.0.0.1:0", "pattern=tmp:*", "ttl=1", "host="+host, "port="+port)
	for _, line := range []string{"serve", "exec CLEAN.HELP", "apply some.plan", "scan-expire"} {
		sh.run(line, exitUsage, "only run and check take")
	}
	holds(t, server.Client, "tmp:1")
	holds(t, bystander.Client, "tmp:1")
}

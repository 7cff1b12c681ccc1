package main

import (
	"strings"
	"testing"
	"time"
)

func TestOnlyASlipGetsAHint(t *testing.T) {
	sh, _ := setUp(t)
	noHint := func(line, choice string) {
		t.Helper()
		if out := sh.run(line, exitUsage, choice).all(); strings.Contains(out, "did you mean") {
			t.Errorf("%s: %s", line, out)
		}
	}
	for words, choice := range map[string]string{
		"ZDEL x": "LTRIM", "SDEL x": "LTRIM", "DEL EXPECT 100": "LIMIT", "DEL BATCH 100": "LIMIT", "PEXPIRE 5000": "PERSIST",
		"EXPIREAT 5000": "PERSIST", "DEL FORCE NULL": "QUEUES", "XTRIM NEWER 1d": "MAXLEN",
	} {
		noHint("exec CLEAN.RUN PREFIX k "+words, choice)
		sh.write("r.yaml", "rules: [{name: r, prefix: k, action: %s}]", words)
		noHint("check r.yaml", choice)
	}
	noHint("exec CLEAN.RUN PREFIX k DEY", "DRY")
	noHint("exec ENFORCE.TTL PREFIX k MIN 1h", "DEFAULT")
	for _, fields := range []string{"action: DEL, expect: 100", "action: DEL, batch: 100", "action: DEL, min: 1h", "action: REMOVE.TTL"} {
		sh.write("r.yaml", "rules: [{name: r, prefix: k, %s}]", fields)
		noHint("check r.yaml", "unknown")
	}
	for slip, meant := range map[string]string{"EXCPET": "EXCEPT", "excep": "EXCEPT", "DELL": "DEL", "LIMOT": "LIMIT"} {
		sh.run("exec CLEAN.RUN PREFIX k "+slip, exitUsage, "did you mean "+meant+"?")
	}
}

func TestAYearHas365Days(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "k")
	sh.run("exec CLEAN.RUN MATCH k EXPIRE 5y", exitDone, "changed 1")
	expiresIn(t, server.Client, "k", 5*365*24*time.Hour)
	sh.run("exec CLEAN.RUN MATCH k EXPIRE 101y", exitUsage, "100 years")
}

func TestTypeTakesAnyModulesName(t *testing.T) {
	sh, server := setUp(t)
	set(t, server.Client, "k")
	for _, name := range []string{"bloomfltr", "graphdata", "exhash---", "ft_index0"} {
		sh.write("r.yaml", "rules: [{name: r, prefix: k, type: %s, action: DEL}]", name)
		sh.run("check r.yaml", exitDone, "TYPE "+name)
		status := exitDone
		if server.Client.ScanType(bg, 0, "*", 1, name).Err() != nil {
			status = exitFailed // Valkey refuses the type of a module that it has not loaded
		}
		sh.run("exec CLEAN.RUN PREFIX k TYPE "+name+" DEL", status, "changed 0")
	}
	for slip, advice := range map[string]string{
		"sortedset": "mean zset?", "HashTable": "mean hash?", "vectorste": "mean vectorset?", "graph.dat": "nine characters", "graphdatum": "nine characters",
	} {
		sh.run("exec CLEAN.RUN PREFIX k TYPE "+slip+" DEL", exitUsage, advice)
	}
	sh.run(`exec CLEAN.RUN PREFIX k WHERE 'type != "graphdata"' DEL`, exitUsage, "unknown type")
	sh.run(`exec CLEAN.RUN PREFIX k WHERE 'type == "bloomfltr"' DEL`, exitDone, "changed 0")
	holds(t, server.Client, "k")
}

package main

import (
	"strings"
	"testing"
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
		"XDEL 1-0": "LTRIM", "LDEL x": "LTRIM", "DEL EXPECT 100": "LIMIT", "DEL BATCH 100": "LIMIT", "PEXPIRE 5000": "PERSIST",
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

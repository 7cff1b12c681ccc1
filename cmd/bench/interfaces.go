package main

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/redsweep/redsweep/rules/text"
)

// order is one sweep, and the count that a field of its status must have.
type order struct {
	field string
	want  int
	words []string
}

// throughPrograms has contenders that give an order to exec, run and apply. Each is timed from its start to its exit.
func throughPrograms(o *order) []contender {
	all := []contender{{name: "through exec", run: o.exec}, {name: "through run", run: o.run}}
	if o.words[0] != "CLEAN.REPORT" {
		all = append(all, contender{name: "through apply", run: o.apply})
	}
	return all
}

func (o *order) exec(t *trial) {
	o.timed(t, "@this", "exec", append([]string{"--json"}, o.words...)...)
}

func (o *order) run(t *trial) {
	action, flags := o.words[1:], []string{"--json"}
	switch o.words[0] {
	case "ENFORCE.TTL":
		action = o.words
	case "CLEAN.REPORT":
		action = append([]string{"REPORT"}, action...)
	case "CLEAN.DRY":
		flags = append(flags, "--dry")
	}
	file := t.rulesFile(fmt.Sprintf("rules:\n  - {name: only, action: %q}\n", text.Join(action)))
	o.timed(t, "jobs.0", "run", append(flags, file)...)
}

// apply does not time the making of its plan. That holds only the keys that change.
func (o *order) apply(t *trial) {
	plan := filepath.Join(t.scope.TempDir(), "plan")
	dry, flags := append(slices.Clone(o.words), "DRY"), []string{"--json"}
	if o.words[0] == "CLEAN.DRY" {
		dry, flags = o.words, append(flags, "--dry")
	}
	t.runToExit(t.command("exec", append([]string{"--plan", plan}, dry...)...))
	o.timed(t, "@this", "apply", append(flags, plan)...)
}

// timed runs a subcommand, in whose JSON the job's status is at a path.
func (o *order) timed(t *trial, path, subcommand string, args ...string) {
	var output []byte
	cmd := t.command(subcommand, args...)
	t.timed(func() { output = t.runToExit(cmd) })
	status := gjson.GetBytes(output, path)
	expect("state", status.Get("state").String(), "done")
	expect(o.field, int(status.Get(o.field).Int()), o.want)
}

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/redsweep/redsweep/engine/redistest"
)

const listXargsName = "xargs unlink"

func listCases(s settings) []benchCase {
	list := contender{name: ours, run: func(t *trial) {
		t.timedToExit(t.command("exec", "--keys", t.listFile(), "CLEAN.RUN", "DEL"))
	}}
	plan := contender{name: ours, run: func(t *trial) {
		path := filepath.Join(t.scope.TempDir(), "plan")
		t.runToExit(t.command("exec", "--plan", path, "CLEAN.DRY", "MATCH", pattern, "DEL"))
		t.timedToExit(t.command("apply", path))
	}}
	xargs := contender{name: listXargsName, run: func(t *trial) {
		file := got(os.Open(t.listFile()))
		defer file.Close()
		cmd := exec.Command("xargs", append(append([]string{s.cli}, hostFlags(t.addrs[0])...), "unlink")...)
		cmd.Stdin = file
		t.timed(func() { execute(cmd) })
	}}
	targets := []target{speedOver(listXargsName, 1)}
	if s.cluster { // which refuses an UNLINK of many slots
		xargs, targets = contender{}, nil
	}
	return []benchCase{
		{name: "list-del", about: "DEL of the names in a file", data: persistent, check: allGone,
			contenders: []contender{list, xargs}, targets: targets},
		{name: "plan-del", about: "applying a plan to DEL them; the memory is also that of making it", data: persistent, check: allGone,
			contenders: []contender{plan, xargs}, targets: targets},
	}
}

// listFile has the dataset's names in the server's own order, as a real list would.
func (t *trial) listFile() string {
	file := got(os.Create(filepath.Join(t.scope.TempDir(), "list")))
	defer file.Close()
	out := bufio.NewWriter(file)
	for _, node := range t.nodes {
		for _, name := range got(node.Client.Keys(ctx, pattern).Result()) {
			fmt.Fprintln(out, name)
		}
	}
	must(out.Flush())
	return file.Name()
}

func (t *trial) timedToExit(cmd *exec.Cmd) { t.timed(func() { t.runToExit(cmd) }) }

// runToExit notes a process's peak memory while it lives, since that cannot be had afterwards.
func (t *trial) runToExit(cmd *exec.Cmd) (output []byte) {
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	exited, stop, err := redistest.Spawn(cmd)
	must(err)
	defer stop()
	for {
		select {
		case <-exited:
			expect("exit status, after "+log.String(), cmd.ProcessState.ExitCode(), 0)
			return log.Bytes()
		case <-time.After(10 * time.Millisecond):
			peak, _ := peakBytes(cmd)
			t.rssMB = max(t.rssMB, peak/1e6)
		}
	}
}

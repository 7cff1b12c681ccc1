package metrics_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/engine/redistest"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/resp/command"
	"github.com/redsweep/redsweep/resp/metrics"
	"github.com/redsweep/redsweep/rules"
)

// rig is an observed engine with one named rule.
type rig struct {
	http.Handler
	*metrics.Metrics
	server *redistest.Server
	do     func(line string) command.Reply
}

func start(t *testing.T) rig {
	t.Parallel()
	server, m := redistest.Start(t), metrics.New()
	up, err := upstream.Open(upstream.Config{URL: server.URL()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(up.Close)
	e, err := engine.New(engine.Config{Upstream: up, Observer: m, Log: slog.New(slog.DiscardHandler), Rules: engine.Ruleset{Named: []rules.Named{
		{Name: "ttl\"\xff", Form: rules.Enforce, Words: strings.Fields("PREFIX private: DEFAULT 1h RATE 50")},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close(context.Background()) })
	table, err := command.NewTable(nil, command.CleanRows(e))
	if err != nil {
		t.Fatal(err)
	}
	table.Observe = m.Command
	return rig{m.Handler(e, up), m, server, func(line string) command.Reply {
		return table.Do(t.Context(), command.LocalSession(0), strings.Fields(line)...)
	}}
}

func get(h http.Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return w
}

func TestMetrics(t *testing.T) {
	m := start(t)
	redistest.Fill(t, m.server.Client, "private:", 30)
	for _, line := range []string{"CLEAN.RUN RULE *", "CLEAN.DRY PREFIX private: DEL", "CLEAN.RUN PREFIX private: DEL LIMIT 4 ID private", "CLEAN.RUN private", "private"} {
		m.do(line)
	}
	m.PassedOver("nightly", "running")

	page := get(m, "/metrics").Body.String()
	for _, series := range []string{
		"jobs_running 0\n", `jobs_total{state="done"} 2`, `jobs_total{state="limited"} 1`, `jobs_total{state="failed"} 0`,
		`keys_total{dry="0",result="missing_ttl",rule="ttl\"�"} 30`, `keys_total{dry="0",result="scanned",rule="ttl\"�"} 30`,
		`keys_total{dry="1",result="changed",rule=""} 30`, `keys_total{dry="0",result="changed",rule=""} 4`,
		`rule_last_success_timestamp_seconds{dry="0",rule="ttl\"�"} 1.`, `wait_seconds_total{reason="rate"} `,
		`schedule_passed_over_total{reason="running",rule="nightly"} 1`,
		`commands_total{command="CLEAN.RUN",outcome="usage"} 1`, `command_duration_seconds_count{command="CLEAN.RUN"} 3`,
	} {
		if !strings.Contains(page, "\nredsweep_"+series) {
			t.Errorf("no %s", series)
		}
	}
	if strings.Contains(page, "private") {
		t.Error("a client's text became a label")
	}
}

func TestKeysAreCountedAsAJobGoesAndOnlyOnce(t *testing.T) {
	m := start(t)
	const keys = 5000
	redistest.Fill(t, m.server.Client, "k:", keys)
	changed := func() int {
		_, rest, _ := strings.Cut(get(m, "/metrics").Body.String(), `keys_total{dry="0",result="changed",rule=""} `)
		line, _, _ := strings.Cut(rest, "\n")
		n, _ := strconv.Atoi(line)
		return n
	}
	m.do("CLEAN.RUN PREFIX k: DEL RATE 50 ASYNC ID slow")
	redistest.Eventually(t, "the count moves", func() bool { return changed() > 0 })
	first := changed()
	redistest.Eventually(t, "it moves again", func() bool { return changed() > first })
	reply, _ := m.do("CLEAN.RESUME slow RATE 1000000").MarshalJSON()
	if state := gjson.GetBytes(reply, "state").Str; state != "running" {
		t.Fatalf("the job is %s", state)
	}
	m.do("CLEAN.WAIT slow")
	if n := changed(); n != keys {
		t.Errorf("%d changes are counted, of %d", n, keys)
	}
}

func TestProbes(t *testing.T) {
	m := start(t)
	server := m.server
	const probes = 50
	before := server.Calls("ping")
	for range probes {
		if code := get(m, "/readyz").Code; code != http.StatusOK {
			t.Fatalf("got %d", code)
		}
	}
	if pings := server.Calls("ping") - before; pings == 0 || pings >= probes {
		t.Errorf("%d probes made %d pings", probes, pings)
	}
	server.Kill()
	redistest.Eventually(t, "not ready", func() bool { return get(m, "/readyz").Code == http.StatusServiceUnavailable })
	if code := get(m, "/healthz").Code; code != http.StatusOK {
		t.Errorf("/healthz gave %d with the upstream down", code)
	}
	server.Restart()
	redistest.Eventually(t, "ready again", func() bool { return get(m, "/readyz").Code == http.StatusOK })
}

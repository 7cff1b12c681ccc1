package command

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func standInTable(t *testing.T, users ...User) *Table {
	t.Helper()
	ok := func(*Call) Reply { return OK() }
	rows := []Row{{
		Name: "CLEAN.RUN", Summary: "Sweep.", Help: "First * paragraph.\n\nSecond `*`.", Arity: -2, Handler: ok,
		Access:   []Access{AccessRules, AccessRead},
		Keywords: []Keyword{{"DEL|UNLINK", "Removes the key."}}, Examples: []string{"CLEAN.RUN MATCH a DEL"},
		Args: []Arg{
			Option("MATCH", "glob").Multiple(), OneOf(Token("DEL"), Option("EXPIRE", "duration")),
			Block(Value("score"), Value("member")).Optional().Multiple(), OneOf(Token("A"), Token("B")).Optional(),
		},
	},
		{Name: "ASET.ADD", Arity: 2, Access: []Access{AccessASet}, Handler: ok},
		{Name: "T.PANIC", Handler: func(*Call) Reply { panic("boom") }},
		{Name: "T.LATER", Handler: func(*Call) Reply { return Pending(func() Reply { return Failf("late") }) }},
	}
	table, err := NewTable(users, rows)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

// converse sends each even line as a command, and wants the JSON of its reply to contain the next.
func converse(t *testing.T, table *Table, s *Session, lines ...string) {
	t.Helper()
	for pair := range slices.Chunk(lines, 2) {
		got, err := json.Marshal(table.Do(t.Context(), s, strings.Fields(pair[0])...))
		if err != nil || !strings.Contains(string(got), pair[1]) || strings.Contains(string(got), "hunter2") {
			t.Errorf("%s: got %s (%v), want %s and no password", pair[0], got, err, pair[1])
		}
	}
}

func TestConnectionCommands(t *testing.T) {
	table := standInTable(t)
	s := table.NewSession("here")
	converse(t, table, s,
		"ping", `"PONG"`, "PiNg x", `"x"`, "PING x y", "wrong number", "ECHO x", `"x"`, "ECHO", "ECHO message", "", "no command",
		"INFO", `loading:0\r\n`, "INFO Replication", `"# Replication\r\nrole:master\r\n"`, "INFO nothing", `""`,
		"CLIENT ID", "1", "CLIENT GETNAME", "null", "CLIENT SETNAME app", "OK", "CLIENT SETNAME \x1b", "printable",
		"CLIENT GETNAME", `"app"`, "CLIENT SETINFO lib-name x", "OK", "CLIENT KILL hunter2", "unknown subcommand",
		"HELLO", `"proto":2,"id":1`, "HELLO 4", "NOPROTO", "HELLO 3 SETNAME web", `"proto":3`, "CLIENT GETNAME", `"web"`,
		"SELECT -1", "whole number", "SELECT 65536", "whole number", "AUTH anything", "OK",
	)
	if s.Selected {
		t.Error("a refused SELECT counted")
	}
	for _, db := range []int{0, 3} {
		if converse(t, table, s, fmt.Sprint("SELECT ", db), "OK"); !s.Selected || s.DB != db {
			t.Errorf("after SELECT %d: %+v", db, s)
		}
	}
}

func TestLogin(t *testing.T) {
	table := standInTable(t, UpstreamUsers("sweeper", "hunter2")...)
	s := table.NewSession("here")
	converse(t, table, s,
		"AUTH hunter22", "WRONGPASS", "AUTH nobody hunter2", "WRONGPASS", "AUTH hunter2 x y", "wrong number", "hunter2", "NOAUTH",
		"HELLO 3", "NOAUTH", "HELLO hunter2", "NOPROTO", "HELLO 3 AUTH hunter2", "wrong number",
		"HELLO 3 SETNAME x AUTH default no", "WRONGPASS", "HELLO 3 AUTH default hunter2 hunter2", "wrong number",
	)
	for _, row := range table.Rows() {
		if !slices.Contains([]string{"AUTH", "HELLO", "QUIT"}, row.Name) {
			converse(t, table, s, row.Name+" x", "NOAUTH")
		}
	}
	if s.User != nil || s.Protocol != 2 || s.ClientName != "" {
		t.Errorf("failed logins changed the session: %+v", s)
	}
	for login, name := range map[string]string{
		"AUTH hunter2": "default", "AUTH sweeper hunter2": "sweeper", "hello 3 auth default hunter2": "default",
	} {
		s := table.NewSession("here")
		converse(t, table, s, login, "", "AUTH no", "WRONGPASS", "ASET.ADD x", "OK", "hunter2", "unknown command")
		if s.User.Name != name || s.User.Password != "" {
			t.Errorf("%s: %+v", login, s.User)
		}
	}
}

func TestAccessWords(t *testing.T) {
	implies := map[Access][]Access{AccessAll: accessWords, AccessSweep: {AccessRead, AccessRules}}
	for _, has := range accessWords {
		user := User{Name: "u", Password: "hunter2", Allow: []Access{has}}
		for _, word := range accessWords {
			if want := word == has || slices.Contains(implies[has], word); user.Can(word) != want {
				t.Errorf("%s allows %s: %v", has, word, !want)
			}
		}
		want := "NOPERM user u may not run CLEAN.RUN, which needs rules or read"
		if slices.Contains([]Access{AccessAll, AccessSweep, AccessRules, AccessRead}, has) {
			want = "OK"
		}
		table := standInTable(t, user)
		converse(t, table, table.NewSession("here"), "AUTH hunter2", "WRONGPASS", "AUTH u hunter2", "OK", "PING", "PONG", "CLEAN.RUN x", want)
	}
}

func TestBadUsersAndRowsAreRefused(t *testing.T) {
	all := []Access{AccessAll}
	for want, users := range map[string][]User{
		"did you mean sweep?": {{Name: "u", Allow: []Access{"swep"}}},
		"allow is empty":      {{Name: "u"}},
		"no name":             {{Allow: all}},
		"listed twice":        {{Name: "u", Allow: all}, {Name: "u", Allow: all}},
	} {
		if _, err := NewTable(users); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := NewTable(nil, []Row{{Name: "PING"}}); err == nil {
		t.Error("a second PING was accepted")
	}
}

func TestUnknownCommandsPointTheWay(t *testing.T) {
	converse(t, standInTable(t), LocalSession(0),
		"GET k", "unknown command; redsweep is not a proxy", "WAIT 1 0", "unknown command; redsweep is not a proxy",
		"TS.ADD k", "upstream server", "clean.rnu", "did you mean CLEAN.RUN?", "CLEAN RUN", "one word, such as CLEAN.RUN",
	)
}

func TestOneRowFeedsHelpDocsAndReference(t *testing.T) {
	table := standInTable(t)
	const line = "CLEAN.RUN MATCH glob [MATCH glob ...] <DEL | EXPIRE duration> [score member ...] [A | B]"
	converse(t, table, LocalSession(0),
		"CLEAN.HELP", `"CLEAN.RUN     Sweep."`, "CLEAN.HELP clean.rn", "did you mean", "CLEAN.HELP a b", "wrong number",
		"CLEAN.HELP run", `"Access: rules or read.","","DEL|UNLINK","    Removes the key.","","Examples:","    CLEAN.RUN MATCH a DEL"]`,
		"COMMAND COUNT", fmt.Sprint(len(table.Rows())), "COMMAND", `[["clean.run",-2,`, "COMMAND LIST", "unknown subcommand",
		"COMMAND INFO get aset.add", `[null,["aset.add",2,[],0,0,0,[],[],[],[]]]`, "COMMAND DOCS get", "{}",
		"COMMAND DOCS"+strings.Repeat(" clean.run", 100), "too many",
		"COMMAND DOCS", `{"name":"glob","type":"string","token":"MATCH","flags":["multiple","multiple_token"]},`+
			`{"name":"choice","type":"oneof","arguments":[{"name":"del","type":"pure-token","token":"DEL"}`,
	)
	docs := table.Do(t.Context(), LocalSession(0), "COMMAND", "DOCS").Get("clean.run")
	if flag := docs.Get("arguments").Item(0).Get("flags").Item(0); flag.Kind != KindSimple {
		t.Error("redis-cli aborts on a flag that is not a simple string")
	}
	for _, want := range []string{
		"| [CLEAN.RUN](#cleanrun) | Sweep. |\n", "## CLEAN.RUN\n\n```\n" + line + "\n```\n",
		"\nFirst \\* paragraph.\n\nSecond `*`.\n", "| `DEL\\|UNLINK` | Removes the key. |\n", "```\nCLEAN.RUN MATCH a DEL\n```\n",
	} {
		if !strings.Contains(referencePage(table), want) {
			t.Errorf("the reference lacks %q", want)
		}
	}
}

func TestObserverAndPanicLog(t *testing.T) {
	table := standInTable(t, UpstreamUsers("", "hunter2")...)
	var log bytes.Buffer
	var seen []string
	table.Log = slog.New(slog.NewTextHandler(&log, nil))
	table.Observe = func(name string, outcome Outcome, _ time.Duration) { seen = append(seen, name+" "+string(outcome)) }
	converse(t, table, table.NewSession("here"),
		"ping", "NOAUTH", "auth hunter2", "OK", "nonsense", "unknown", "ECHO", "wrong", "T.LATER", "ERR late", "T.PANIC hunter2", "ERR internal")
	if want := []string{"PING denied", "AUTH ok", "unknown usage", "ECHO usage", "T.LATER error", "T.PANIC error"}; !slices.Equal(seen, want) {
		t.Errorf("observed %q, want %q", seen, want)
	}
	if text := log.String(); !strings.Contains(text, "panic=boom") || strings.Contains(text, "hunter2") {
		t.Errorf("logged %s", text)
	}
}

func TestErrorsAreOnePrintableLineUnderOurCode(t *testing.T) {
	for message, want := range map[string]string{
		"LOADING the dataset":           "ERR upstream: LOADING the dataset",
		"ERR max number of clients":     "ERR upstream: ERR max number of clients",
		"LIMIT needs a number":          "ERR LIMIT needs a number",
		"a\r\n+OK\x1b[2J\xff\u202e é\"": `ERR a\r\n+OK\x1b[2J\xff\u202e é"`,
		strings.Repeat("x", 1<<20):      "ERR " + strings.Repeat("x", maxErrorBytes-4) + "...",
	} {
		if got := Fail(errors.New(message)); got.Text != want || got.Usage {
			t.Errorf("got %.100q, want %.100q", got.Text, want)
		}
	}
}

func TestReplyAsJSON(t *testing.T) {
	tree := Map(
		Field{"z", Array(Int(math.MaxInt64), Bool(true), Null(), Array(), Map())},
		Field{"a", Strings([]string{"t:\xff", "x\ny"})},
		Field{"m", ArrayOf([]float64{0.5, math.Inf(1)}, Double)},
	)
	const want = `[{"error":"ERR failed"},{"z":[9223372036854775807,1,null,[],{}],"a":[{"base64":"dDr/"},"x\ny"],"m":[0.5,"inf"]}]`
	if got, err := json.Marshal(Array(Failf("failed"), tree)); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

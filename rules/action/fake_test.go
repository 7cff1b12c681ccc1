package action_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
	"github.com/redsweep/redsweep/rules/text"
)

// server is what a key's server would answer. Each fact goes by its name, and any other read by
// its whole command. A fact that is missing is not there, and a neighbour that is missing is no key.
type server map[string]any

type list = []any

func reply(value any) (r fact.Reply) {
	switch v := value.(type) {
	case nil:
		r.Null = true
	case int:
		r.Int = int64(v)
	case string:
		r.Text = v
	case list:
		for _, item := range v {
			r.Items = append(r.Items, reply(item))
		}
	}
	return r
}

const clock = 1_800_000_000_000

func (s server) fetch(t *testing.T, k *rules.Key) {
	get := func(which fact.Set, name string, number *int64, chars *string) {
		if k.Want&which == 0 {
			return
		}
		r := reply(s[name])
		k.Got(which, !r.Null)
		if number != nil {
			*number = r.Int
		} else {
			*chars = r.Text
		}
	}
	var shared int64
	get(fact.Type, "type", nil, &k.Type)
	get(fact.TTL, "ttl", &k.TTL, nil)
	get(fact.Idle, "idle", &k.Idle, nil)
	get(fact.Shared, "shared", &shared, nil)
	get(fact.Deadline, "deadline", &k.Deadline, nil)
	get(fact.Size, "size", &k.Size, nil)
	get(fact.Length, "length", &k.Length, nil)
	get(fact.Value, "value", nil, &k.Value)
	get(fact.Dump, "dump", nil, &k.Dump)
	k.Shared, k.Gone, k.Clock = k.Shared || shared == 1, s["gone"] != nil, clock
	for i := range k.Lookups {
		if l := &k.Lookups[i]; l.Waits() {
			l.Stage, l.Found = fact.Answered, s["exists "+l.Key] != nil
		}
	}
	for i := range k.Reads {
		command := strings.Join(k.Reads[i].Args, " ")
		answer, ok := s[command]
		if !ok && !k.Reads[i].Elsewhere {
			t.Fatalf("it asked for %q", command)
		}
		k.Reads[i].Done, k.Reads[i].Reply = true, reply(answer)
	}
}

// row is a rule, a key, and the steps that must come of them.
type row struct {
	rule string
	on   server
	want string
}

// setting is what the rows of one table share.
type setting struct {
	judge rules.Judge
	form  rules.Form // Clean unless set
	match string     // k unless set
	name  string     // k unless set
	saved *action.Saved
	// longestRest, if set, brings a key back before its action asks.
	longestRest time.Duration
}

var modern = fact.Abilities{Conditions: true, Memory: true, Restore: true}

func (s setting) parse(t *testing.T, line string) *rules.Rule {
	t.Helper()
	if s.form != rules.Undo {
		line += " MATCH " + cmp.Or(s.match, "k")
	}
	env := rules.Env{Now: time.UnixMilli(clock)}
	words, _ := text.Split(line)
	request, err := rules.Parse(cmp.Or(s.form, rules.Clean), words, env)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := request.Plan(rules.Site{}, env)
	if err != nil {
		t.Fatal(err)
	}
	return plan.Rules[0]
}

// run takes each row's key to its end, and returns the last one. The server's answers
// stay the same, but each step is rehearsed, so lengths go down as they would.
func (s setting) run(t *testing.T, rows ...row) (k *rules.Key) {
	t.Helper()
	for _, row := range rows {
		t.Run(row.rule, func(t *testing.T) {
			judge, rule := s.judge, s.parse(t, row.rule)
			k = &rules.Key{Name: cmp.Or(s.name, "k"), Saved: s.saved}
			var steps []string
			var now time.Duration
			judge.Clock = func() time.Duration { return now }
			for range 100 {
				verdict := judge.Decide(rule, k)
				if verdict == rules.Waiting {
					row.on.fetch(t, k)
					continue
				}
				steps = append(steps, describe(verdict, k, judge.Can))
				if !k.More {
					break
				}
				now += min(max(0, k.Then.Wait), cmp.Or(s.longestRest, time.Hour))
				k.Rehearse(false)
				k.Advance()
				k.Forget(true)
			}
			if got := strings.Join(steps, "; "); got != row.want {
				t.Errorf("on %.80v\n got %s\nwant %s", row.on, got, row.want)
			}
		})
	}
	return k
}

func describe(verdict rules.Verdict, k *rules.Key, can fact.Abilities) string {
	if verdict != rules.Selected {
		return map[rules.Verdict]string{rules.Rejected: "rejected", rules.Undecided: "unknown"}[verdict]
	}
	var words []string
	say := func(when bool, word string) {
		if when {
			words = append(words, word)
		}
	}
	e := k.Edit
	say(e.Op == action.OpUnlink, "unlink")
	say(e.Op == action.OpPersist, "persist")
	say(e.Op == action.OpRestore, "restore")
	say(e.Op == action.OpExpire, fmt.Sprint("expire ", e.Millis, []string{"", " nx", " lt", " xx lt"}[e.When]))
	say(e.Op == action.OpExpireAt, fmt.Sprint("expireat now+", e.Millis-clock))
	for _, command := range e.Ahead {
		say(true, strings.Join(command, " ")+",")
	}
	say(e.Op == action.OpTrim, fmt.Sprintf("%s (%d)", strings.Join(e.Args, " "), e.Elements))
	say(e.Empties, "empties")
	say(e.Blind, "blind")
	say(e.Op != action.OpNone && e.NeedsGuard(can), "guarded")
	say(e.Op != action.OpNone && k.Has(fact.Dump), "dumped")
	guards := map[safeguard.Set]string{safeguard.Big: " big", safeguard.Units: " units", safeguard.Groups: " groups", safeguard.Queues: " queues", safeguard.Gone: " gone", safeguard.Orphans: " orphans"}
	say(k.Skip.Why != "", "skip"+guards[k.Skip.Guard])
	say(k.Then.Wait > 0, fmt.Sprint("wait ", k.Then.Wait))
	say(k.Spared, "spared")
	say(k.Unjudged, "unjudged")
	say(k.Note.Why != "", "noted")
	say(k.Lifetime == fact.NoTTL, "persistent")
	say(k.Queue != "", k.Queue)
	return cmp.Or(strings.Join(words, " "), "nothing")
}

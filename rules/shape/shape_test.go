package shape

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/redsweep/redsweep/rules"
)

func TestNamesAreMaskedByTheirSpelling(t *testing.T) {
	for name, want := range map[string]string{
		"user:42:cart":  "user:*:cart",
		"user12345":     "user*",
		"feed12345":     "feed*",
		"{order|7}#a b": "{order|*}#a b",
		"job-550E8400-E29B-41D4-A716-446655440000-log":   "job-*-log",
		"etag/d41d8cd98f00b204e9800998ecf8427e.gz":       "etag/*.gz",
		"hits_2027-01-02_eu":                             "hits_*_eu",
		"at:2027-01-02T03:04:05.678+01:00:sum":           "at:*:sum",
		"at:2027-01-02 03:04:05":                         "at:*",
		"rl:10.0.0.1:login":                              "rl:*:login",
		"rl:2001:db8::ff00:42:login":                     "rl:*:login",
		"nic:aa:1b:cc:dd:ee:ff:seen":                     "nic:*:seen",
		"reset:ann.lee+x@mail.my-shop.example:code":      "reset:*:code",
		"reset_ann@example.com_code":                     "reset_*_code",
		"sess:V1StGXR8_Z5jdHi6B-myT":                     "sess:*",
		"celery\x06\x163":                                "celery*",
		"id:(a\xff:\x00":                                 "id:*",
		`a*b?[c]\:1`:                                     `a\*b\?\[c\]\\:*`,
		"api:v2:s3:oauth2:sha256:i18n:k8s":               "",
		"ActiveRecord::SchemaMigration/getUserByIdCache": "",
		"кэш:設定":                                         "",
	} {
		if want == "" {
			want = name
		}
		if got := glob(mask(nil, name)); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func tallyOf(names []string) *Tally {
	t := New()
	for _, name := range names {
		t.Add(Key{Name: name, Type: "string", Bytes: 1})
	}
	return t
}

func (s source) names(n int, templates ...string) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = s.fill(templates[s.IntN(len(templates))])
	}
	return names
}

// Each row is a template, and the patterns that an operator expects for it.
var keyspaces = map[string][][2]string{
	"Rails and Sidekiq": {
		{"cache:views/products/show:<md5>/products/<n>-<n>", "cache:views/products/show:*/products/*"},
		{"cache:rack::attack:<n>:req/ip:<ip>", "cache:rack::attack:*:req/ip:*"},
		{"cache:rack::attack:<n>:logins:<mail>", "cache:rack::attack:*:logins:*"},
		{"stat:<processed,failed>:<date>", "stat:processed:* stat:failed:*"},
		{"queue:<default,low>", "queue:default queue:low"},
	},
	"Django and Celery": {
		{":1:django.contrib.sessions.cache<base36>", ":*:django.contrib.sessions.*"},
		{":1:throttle_user_<login>", ":*:throttle_user_*"},
		{"celery-task-meta-<uuid>", "celery-task-meta-*"},
	},
	"Laravel and BullMQ": {
		{"laravel_database_cache_:<token>", "laravel_database_cache_:*"},
		{"laravel_database_cache_:<md5>:timer", "laravel_database_cache_:*:timer"},
		{"bull:mail:<n>", "bull:mail:*"},
		{"bull:mail:<wait,stalled-check>", "bull:mail:wait bull:mail:stalled-check"},
	},
	"tokens": {
		{"sess:<nanoid>", "sess:*"}, {"short:<code>", "short:*"}, {"order:<ulid>:lines", "order:*:lines"},
		{"h:<hex8>", "h:*"}, {"at:<time>:count", "at:*:count"}, {"bin:<binary>", "bin:*"},
		{"rl:{<ip6>}:<1m,1h>", "rl:{*}:1m rl:{*}:1h"}, {"user<n>:cart", "user*:cart"},
		{"api:<v1,v2>:<n>", "api:v1:* api:v2:*"},
	},
	"people and pages": {
		{"user:<login>:<profile,cart>", "user:*:profile user:*:cart"},
		{"user_<name>_<profile,cart_items>", "user_*_profile user_*_cart_items"},
		{"follow:<name>:<name>", "follow:*:*"},
		{"tag:<word>-<word>-<word>", "tag:*"},
		{"page:https://example.com/blog/<slug>?page=<n>", `page:https://example.com/blog/*\?page=*`},
		{"page:https://example.com/about", "page:https://example.com/about"},
	},
}

func TestRealisticKeyspaces(t *testing.T) {
	for title, rows := range keyspaces {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			var templates, want []string
			for _, row := range rows {
				templates, want = append(templates, row[0]), append(want, strings.Fields(row[1])...)
			}
			for _, n := range []int{5000, 30_000} {
				var got []string
				for _, g := range tallyOf(newSource(1).names(n, templates...)).Top(len(want)) {
					if !g.Rest {
						got = append(got, g.Pattern)
					} else if g.Keys > int64(n/200) {
						t.Errorf("%d of %d keys are in stray groups", g.Keys, n)
					}
				}
				if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
					t.Errorf("%d keys: got %q, want %q", n, got, want)
				}
			}
		})
	}
}

func wantGroups(t *testing.T, tally *Tally, want map[string]int64) {
	t.Helper()
	got := map[string]int64{}
	for _, g := range tally.Top(200) {
		got[g.Pattern] = g.Keys
	}
	for pattern, keys := range want {
		if got[pattern] != keys {
			t.Errorf("%q has %d keys, want %d; all groups: %v", pattern, got[pattern], keys, got)
		}
	}
}

func TestAnySeparator(t *testing.T) {
	t.Parallel()
	statuses := strings.Fields("new paid packed sent late lost held void done open stuck draft")
	for _, sep := range strings.Split(":/._-|# ", "") {
		s, want := newSource(2), map[string]int64{}
		var names []string
		for i := range 1200 {
			status := statuses[i%len(statuses)]
			names = append(names, "user"+sep+s.name()+sep+status, "order"+sep+status+sep+s.name())
			want["user"+sep+"*"+sep+status]++
			want["order"+sep+status+sep+"*"]++
		}
		wantGroups(t, tallyOf(names), want)
	}
}

func TestRareAndLateFamiliesSurviveAFlood(t *testing.T) {
	for _, flood := range []string{"<name>", "<name>:data", "<name>:<name>", "<code>", "<nanoid>", "<binary>"} {
		t.Run(flood, func(t *testing.T) {
			t.Parallel()
			s := newSource(3)
			late := s.names(maxEntries, flood)
			for i := range 1000 {
				late[i*16] = s.fill("late:<name>:inbox")
			}
			names := slices.Concat([]string{"lock:job:7"}, s.names(maxEntries+99, flood), []string{"flag:dark:on", "cfg:1", "cfg:2"}, late)
			wantGroups(t, tallyOf(names), map[string]int64{"lock:job:*": 1, "flag:dark:on": 1, "cfg:*": 2, "late:*:inbox": 1000, "*": 0, "*:*": 0})
		})
	}
}

func TestAFewNewValuesJoinAnEarlierCrowd(t *testing.T) {
	tally := tallyOf(newSource(4).names(500, "user:<name>:cart"))
	tally.compact()
	tally.Add(Key{Name: "user:ann:cart"})
	tally.Add(Key{Name: "user:count"})
	wantGroups(t, tally, map[string]int64{"user:*:cart": 501, "user:count": 1})
}

func TestTopSumsAndOrders(t *testing.T) {
	tally := New()
	if got := tally.Top(5); len(got) != 0 {
		t.Fatalf("got %+v from no keys", got)
	}
	for _, k := range []Key{
		{"a:1", "hash", 10, true, ""}, {"a:2", "string", 30, false, ""}, {"a:3", "string", -1, true, ""},
		{"queue:low", "list", 500, true, "Sidekiq"},
		{"few:1", "set", -1, false, ""}, {"more:1", "set", -1, false, ""}, {"more:2", "set", -1, false, ""},
		{"12345", "string", 9000, false, ""},
	} {
		tally.Add(k)
	}
	want := []Group{
		{"queue:low", false, 1, 500, 1, []TypeCount{{"list", 1}}, "queue:low", 500, "Sidekiq", false, nil},
		{"a:*", false, 3, 40, 2, []TypeCount{{"string", 2}, {"hash", 1}}, "a:2", 30, "", true, nil},
		{"more:*", false, 2, -1, 0, []TypeCount{{"set", 2}}, "", -1, "", true, nil},
		{"", true, 2, 9000, 0, []TypeCount{{"set", 1}, {"string", 1}}, "12345", 9000, "", false, nil},
	}
	if got := tally.Top(3); !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func matches(pattern, name string) bool {
	g, err := rules.ParseGlob(pattern)
	return err == nil && (g.Match(name) || pattern == "" && name == "")
}

// verify checks the totals, and that each key's group matches it. To learn a
// key's group it gives the key a type of its own.
func verify(t interface{ Fatalf(string, ...any) }, names []string, traceEvery, compactEvery int) {
	read, unread := New(), New()
	var bytes, noTTL int64
	for i, name := range names {
		k := Key{Name: name, Type: "string", Bytes: int64(i % 1000), NoTTL: i%3 == 0}
		if i%traceEvery == 0 {
			k.Type = "=" + name
		}
		if bytes += k.Bytes; k.NoTTL {
			noTTL++
		}
		for _, tally := range []*Tally{read, unread} {
			if tally.Add(k); i%compactEvery == compactEvery-1 {
				tally.compact()
			}
		}
		if i == len(names)/2 {
			read.Top(3)
		}
	}
	all := read.Top(len(names))
	if !reflect.DeepEqual(all, unread.Top(len(names))) {
		t.Fatalf("an early Top changed the result")
	}
	verifyExact(t, all)
	for _, groups := range [][]Group{all, read.Top(2)} {
		var sum Group
		var typed int64
		for i, g := range groups {
			sum.Keys, sum.Bytes, sum.NoTTL = sum.Keys+g.Keys, sum.Bytes+g.Bytes, sum.NoTTL+g.NoTTL
			if g.Rest != (g.Pattern == "") || g.Rest && i != len(groups)-1 || !g.Rest && i > 0 && g.Bytes > groups[i-1].Bytes {
				t.Fatalf("group %d is out of place: %+v", i, g)
			}
			for _, tc := range g.Types {
				typed += tc.Keys
				if name, traced := strings.CutPrefix(tc.Type, "="); traced && !g.Rest && !matches(g.Pattern, name) {
					t.Fatalf("%q is counted in %q", name, g.Pattern)
				}
			}
		}
		if sum.Keys != int64(len(names)) || typed != sum.Keys || sum.Bytes != bytes || sum.NoTTL != noTTL {
			t.Fatalf("totals %+v and %d typed, want %d keys, %d bytes, %d with no TTL", sum, typed, len(names), bytes, noTTL)
		}
	}
}

// verifyExact checks that no exact group selects a traced key of another, and that it leaves out none of its own.
func verifyExact(t interface{ Fatalf(string, ...any) }, groups []Group) {
	for _, g := range groups {
		if !g.Exact {
			continue
		}
		for _, home := range groups {
			for _, tc := range home.Types {
				name, traced := strings.CutPrefix(tc.Type, "=")
				if !traced || slices.Contains(g.Except, rules.EscapeGlob(name)) { // a repeated name may be in two groups
					continue
				}
				excepted := slices.ContainsFunc(g.Except, func(pattern string) bool { return matches(pattern, name) })
				if selected := matches(g.Pattern, name) && !excepted; selected != (home.Pattern == g.Pattern) {
					t.Fatalf("%q less %q: %q of the group %q is selected: %t", g.Pattern, g.Except, name, home.Pattern, selected)
				}
			}
		}
	}
}

func TestPatternsMatchTheirKeysInAnyOrder(t *testing.T) {
	t.Parallel()
	part := rapid.SampledFrom(append(strings.Split(`:::/._-|# {}*?[]\@=é`+"\x00\x01\xff", ""), strings.Fields(
		"user v2 <n> <name> <name> <login> <slug> <uuid> <time> <ip> <ip6> <mail> <code> <nanoid> <base64> <binary> <a,b,c>")...))
	template := rapid.Map(rapid.SliceOfN(part, 0, 8), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		names := newSource(rapid.Uint64().Draw(t, "seed")).names(300, rapid.SliceOfN(template, 1, 4).Draw(t, "templates")...)
		if rapid.Bool().Draw(t, "sorted") {
			slices.Sort(names)
		}
		verify(t, names, 4, rapid.IntRange(50, 400).Draw(t, "compact every"))
	})
}

func TestNamesThatOverflowTheTable(t *testing.T) {
	for title, name := range map[string]func(source) string{
		"deep":        func(s source) string { return "t:" + strings.Join(strings.Split(s.text("xyz", 14), ""), ":") },
		"long":        func(s source) string { return strings.Repeat(s.name()+"/", 160) },
		"punctuation": func(s source) string { return s.text(`xy:/.-_{}*\`, 20) },
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			s, names := newSource(5), make([]string, maxEntries+2000)
			if title == "long" {
				names = names[:maxText/MaxName+500]
			}
			for i := range names {
				names[i] = name(s)
			}
			verify(t, names, 200, len(names)+1)
		})
	}
}

func FuzzMask(f *testing.F) {
	for _, name := range newSource(6).names(30, "a:<time>", "<ip6>:b", "x_<mail>", "<base64>", "<uuid>*", "k:<binary>") {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if pattern := glob(mask(nil, name)); !matches(pattern, name) {
			t.Fatalf("%q does not match %q", pattern, name)
		}
	})
}

func BenchmarkAdd(b *testing.B) {
	for i, templates := range [][]string{
		{"user:<n>:cart", "session:<md5>", "order:<uuid>", "rl:<ip>:<n>"},
		{"user:<name>:cart"},
	} {
		b.Run([]string{"ids", "user-names"}[i], func(b *testing.B) {
			names := newSource(7).names(1<<16, templates...)
			tally := tallyOf(names)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				tally.Add(Key{Name: names[i%len(names)], Type: "string", Bytes: 64})
			}
		})
	}
}

package shape_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/shape"
	"github.com/redsweep/redsweep/rules/text"
)

// rows returns the words of each group, with its queue mark, in alphabetical order.
func rows(groups []shape.Group) (lines []string) {
	for _, g := range groups {
		line := text.Join(wordsOf(g))
		if g.Rest {
			line = "the rest"
		}
		lines = append(lines, strings.TrimSpace(line+" "+g.Queue))
	}
	return slices.Sorted(slices.Values(lines))
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\ngot  %+v\nwant %+v", what, got, want)
	}
}

func TestTheWordsOfEachRow(t *testing.T) {
	const java = `MATCH "\xac\xed\x00\x05t\x00?`
	for title, want := range map[string][]string{
		"ids with no separator": {"MATCH 'cart*' DB 0", "MATCH 'session*' DB 0", "MATCH 'token*' DB 0"},
		"Java serialization":    {java + `login:*" DB 0`, java + `order:*" DB 0`, java + `user:*" DB 0`},
		"40 tenants":            {"MATCH 'tenant:*:cart:*' DB 0", "MATCH 'tenant:*:session:*' DB 0"},
		"400 tenants first":     {"MATCH '*:cart:*' DB 0", "MATCH '*:session:*' DB 0"},
		"express-session":       {"MATCH 'sess:*' DB 0"},
		"PHP sessions":          {"MATCH 'PHPREDIS_SESSION:*' DB 0"},
		"JWTs":                  {"MATCH 'revoked:*' DB 0"},
		"pages":                 {"MATCH 'page:*' DB 0"},
		"Symfony tags":          {`MATCH "ns:\x01tags\x01*" DB 0`, `MATCH 'ns:*' EXCEPT "ns:\x01tags\x01*" DB 0`},
		"bare numbers":          {"MATCH '[0-9]*' DB 0", "MATCH settings DB 0"},
		"bare UUIDs":            {"MATCH '????????-????-????-????-????????????' DB 0", "MATCH leaderboard DB 0"},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			keys, _ := tuned[title].keys(newSource(2), 6000)
			equal(t, "rows", rows(tallyOf(keys).Top(20)), want)
		})
	}
}

func TestQueueKeysHaveRowsOfTheirOwn(t *testing.T) {
	t.Parallel()
	flood, _ := population{"<name>"}.keys(newSource(3), 37_000)
	var queues []shape.Key
	var want []string
	for _, name := range []string{"dead", "queue:default", "queue:low", "retry", "schedule"} {
		queues = append(queues, shape.Key{Name: name, Type: "string", Queue: "Sidekiq"})
		want = append(want, "MATCH "+name+" DB 0 Sidekiq")
	}
	for _, keys := range [][]shape.Key{slices.Concat(queues, flood), slices.Concat(flood, queues)} {
		tally := tallyOf(keys)
		equal(t, "rows", rows(tally.Top(20)), append(want, "the rest"))
		equal(t, "rows with no room for the queues", rows(tally.Top(0)), []string{"the rest"})
	}
}

func TestALateFamilyIsNotLostInAnEarlierRow(t *testing.T) {
	t.Parallel()
	early, _ := population{"user:<md5>", "<code>"}.keys(newSource(4), 40_000)
	late, _ := population{"user:<md5>:cart", "job:<n>"}.keys(newSource(4), 500)
	want := []string{"MATCH 'job:*' DB 0", "MATCH 'user:*' EXCEPT 'user:*:cart' DB 0", "MATCH 'user:*:cart' DB 0", "the rest"}
	equal(t, "late", rows(tallyOf(slices.Concat(early, late)).Top(20)), want)
	equal(t, "early", rows(tallyOf(slices.Concat(late, early)).Top(20)), want)
}

func TestSums(t *testing.T) {
	const hour = 3_600_000
	equal(t, "groups of no keys", shape.New().Top(5), nil)
	tally := tallyOf([]shape.Key{
		{Name: "a:1", Type: "hash", Bytes: 10, NoTTL: true},
		{Name: "a:2", Type: "string", Bytes: 30, TTL: hour},
		{Name: "a:3", Type: "string", Bytes: -1, TTL: hour + 1},
		{Name: "a:1", Type: "set", Bytes: -1, TTL: 1000 * hour, DB: 2},
		{Name: "a:2", Type: "set", Bytes: -1, TTL: 14 * 24 * hour, DB: 2},
		{Name: "b:1", Type: "set", Bytes: -1, TTL: 48 * hour, DB: 2},
		{Name: "", Type: "list", Bytes: 90, NoTTL: true},
	})
	equal(t, "groups", tally.Top(2), []shape.Group{
		{
			Pattern: "a:*", Keys: 3, Bytes: 40, NoTTL: 1, NoTTLBytes: 10,
			TTLs: [5]int64{1, 1}, Types: []shape.TypeCount{{"string", 2}, {"hash", 1}}, Biggest: "a:2", BiggestBytes: 30,
		},
		{
			Pattern: "a:*", DB: 2, Keys: 2, Bytes: -1,
			TTLs: [5]int64{3: 1, 4: 1}, Types: []shape.TypeCount{{"set", 2}}, BiggestBytes: -1,
		},
		{Rest: true, Keys: 1, Bytes: 90, NoTTL: 1, NoTTLBytes: 90, Types: []shape.TypeCount{{"list", 1}}, BiggestBytes: 90},
		{Rest: true, DB: 2, Keys: 1, Bytes: -1, TTLs: [5]int64{2: 1}, Types: []shape.TypeCount{{"set", 1}}, BiggestBytes: -1},
	})
	total := tally.Total()
	equal(t, "total", []int64{total.Keys, total.Bytes, total.NoTTL}, []int64{7, 130, 2})
	equal(t, "keys of known size", len(tally.Biggest()), 3)
}

func TestTheTenBiggestKeys(t *testing.T) {
	tally := shape.New()
	var want []shape.Key
	for _, i := range newSource(5).Perm(100) {
		tally.Add(shape.Key{Name: fmt.Sprint("k", i), Type: "set", DB: i % 3, Bytes: int64(i)})
	}
	for i := 99; i >= 90; i-- {
		want = append(want, shape.Key{Name: fmt.Sprint("k", i), Type: "set", DB: i % 3, Bytes: int64(i)})
	}
	equal(t, "biggest", tally.Biggest(), want)
}

// checkExact adds the keys, and checks that the groups' words divide them just as the groups' sums do.
func checkExact(t *testing.T, tally *shape.Tally, keys []shape.Key, top int) {
	t.Helper()
	for i, k := range keys {
		tally.Add(k)
		if i == len(keys)/2 {
			tally.Top(3)
		}
	}
	var counted int64
	taken := map[shape.Key]bool{}
	for _, g := range tally.Top(top) {
		counted += g.Keys
		if g.Rest {
			continue
		}
		glob, err := rules.ParseGlob(g.Pattern)
		if err != nil {
			t.Fatal(err)
		}
		var n, bytes int64
		for _, k := range selected(t, g, keys) {
			if taken[k] || !glob.Match(k.Name) || g.Queue != "" && k.Queue != g.Queue {
				t.Fatalf("%q selects %+v", wordsOf(g), k)
			}
			taken[k] = true
			n++
			bytes += k.Bytes
		}
		if n != g.Keys || bytes != g.Bytes {
			t.Fatalf("%q selects %d keys of %d bytes, and the group has %d of %d", wordsOf(g), n, bytes, g.Keys, g.Bytes)
		}
	}
	equal(t, "keys in all groups", counted, int64(len(keys)))
}

// distinct gives each name one key. Their sizes are random, so that equal sums mean the same keys.
func (s source) distinct(names []string) (keys []shape.Key) {
	seen := map[string]bool{}
	for _, name := range names {
		if seen[name] {
			continue
		}
		seen[name] = true
		k := shape.Key{Name: name, Type: s.value("string,string,hash"), DB: s.IntN(5) / 4, Bytes: s.Int64N(1 << 40)}
		if s.IntN(50) == 0 {
			k.Queue = "Sidekiq"
		}
		keys = append(keys, k)
	}
	return keys
}

func TestWordsSelectExactlyTheirGroup(t *testing.T) {
	parts := append(strings.Split(`:::::/._-|# {}*?[]\@=é`+"\x00\x01\xff", ""), "java ", "user", "user", "cart", "DRY", "v2")
	parts = append(parts, strings.Fields("<n> <n> <name> <login> <slug> <uuid> <md5> <time> <ip6> <mail> <code> <url> <binary> <a,b,c>")...)
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s := newSource(seed)
			var names []string
			template := ""
			for range 2 + s.IntN(8) {
				if s.IntN(2) == 0 {
					template = ""
				}
				for range s.IntN(4) {
					template += parts[s.IntN(len(parts))]
				}
				for range 1 + s.IntN(100) {
					names = append(names, s.fill(template))
				}
			}
			if seed%2 == 0 {
				s.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			}
			checkExact(t, shape.NewHolding(4+s.IntN(200)), s.distinct(names), 1000)
		})
	}
}

func TestNamesWithNoShapeStayInBounds(t *testing.T) {
	for title, test := range map[string]struct {
		keys int
		name func(source) string
	}{
		"binary":      {5000, func(s source) string { return s.value("binary") }},
		"deep":        {20_000, func(s source) string { return strings.Join(strings.Split(s.text("xyz", 14), ""), ":") }},
		"punctuation": {5000, func(s source) string { return s.text(`xy:/.-_{}*\`, 20) }},
		"1 MB":        {20, func(s source) string { return s.name() + strings.Repeat("x", 1<<20) }},
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			s, names := newSource(6), make([]string, test.keys)
			for i := range names {
				names[i] = test.name(s)
			}
			tally := shape.NewHolding(300)
			checkExact(t, tally, s.distinct(names), 5)
			if excess := tally.Excess(); excess != "" {
				t.Error(excess)
			}
		})
	}
}

func FuzzNames(f *testing.F) {
	f.Add("DRY\nbackup\n\n*\na:1\na:1:b\n\xac\xed\x00\x05t\x00")
	for _, title := range slices.Sorted(maps.Keys(tuned))[:5] {
		f.Add(newSource(7).fill(strings.Repeat(strings.Join(tuned[title], "\n")+"\n", 10)))
	}
	f.Fuzz(func(t *testing.T, lines string) {
		checkExact(t, shape.NewHolding(16), newSource(7).distinct(strings.Split(lines, "\n")), 1000)
	})
}

var benchmarks = map[string]population{
	"ids":        {"user:<n>:cart", "session:<md5>", "order:<uuid>", "rl:<ip>:<n>"},
	"user-names": {"user:<name>:cart"},
	"no-shape":   {"<binary>"},
}

func BenchmarkAdd(b *testing.B) {
	for title, p := range benchmarks {
		b.Run(title, func(b *testing.B) {
			keys, _ := p.keys(newSource(8), 1<<16)
			tally := shape.New()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				tally.Add(keys[i%len(keys)])
			}
		})
	}
}

func BenchmarkSample(b *testing.B) {
	for title, p := range benchmarks {
		b.Run(title, func(b *testing.B) {
			keys, _ := p.keys(newSource(8), 20_000)
			b.ReportAllocs()
			for b.Loop() {
				tallyOf(keys).Top(20)
			}
		})
	}
}

func TestMarginsHoldTheTruth(t *testing.T) {
	const keys, oneIn, trials = 20_000, 10, 50
	s, misses := newSource(9), 0
	for range trials {
		tally, truth := shape.New(), map[string]shape.Group{}
		for i := range keys {
			family := []string{"common:", "rare:"}[i%50/49]
			bytes := 50 + s.Int64N(500)
			truth[family+"*"] = shape.Group{Keys: truth[family+"*"].Keys + 1, Bytes: truth[family+"*"].Bytes + bytes}
			if s.IntN(oneIn) == 0 {
				tally.Add(shape.Key{Name: fmt.Sprint(family, i), Bytes: bytes, Unseen: oneIn - 1})
			}
		}
		tally.Add(shape.Key{Name: "settings", Unseen: oneIn - 1})
		groups := tally.Top(5)
		equal(t, "rows", rows(groups), []string{"MATCH 'common:*' DB 0", "MATCH 'rare:*' DB 0", "the rest"})
		equal(t, "the margin of 2000 drawn is under a tenth", groups[0].KeysMargin() < keys/10, true)
		for _, g := range groups[:2] {
			want := truth[g.Pattern]
			if max(g.Keys-want.Keys, want.Keys-g.Keys) > g.KeysMargin() || max(g.Bytes-want.Bytes, want.Bytes-g.Bytes) > g.BytesMargin() {
				misses++
			}
		}
	}
	if misses > 2 {
		t.Errorf("%d of %d groups are outside their margins", misses, 2*trials)
	}
}

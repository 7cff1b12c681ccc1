package action_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
)

var plain = setting{judge: rules.Judge{Can: modern}}

func TestDeleteIsGuardedByWhatItsFilterRead(t *testing.T) {
	word := server{"type": "string", "ttl": -1, "idle": 99, "size": 9, "length": 1, "value": "a"}
	plain.run(t,
		row{"DEL", nil, "unlink"},
		row{"DEL TYPE string", word, "unlink"},
		row{"DEL TYPE set", word, "rejected"},
		row{`DEL WHERE 'key == "k" && type == "string"'`, word, "unlink"},
		row{`DEL WHERE 'db == 0 || size > 1'`, word, "unlink"},
		row{"DEL WHERE persistent", word, "unlink guarded"},
		row{"DEL WHERE size>1", word, "unlink guarded"},
		row{"DEL WHERE length>0", word, "unlink guarded"},
		row{"DEL WHERE idle>1", word, "unlink guarded"},
		row{"DEL WHERE idle>1", server{"idle": 99, "shared": 1}, "unknown"},
		row{`DEL WHERE 'value == "a"'`, word, "unlink guarded"},
		row{`DEL WHERE 'value != "a"'`, server{"value": strings.Repeat("b", 2<<20)}, "skip big"},
		row{`DEL WHERE 'value != "a"' FORCE BIG`, server{"value": strings.Repeat("b", 2<<20)}, "unlink guarded"},
		row{`DEL WHERE 'hget("f") == "a"'`, server{"hget k f": "a"}, "unlink guarded"},
		row{`DEL WHERE 'hget("f") != "a"'`, server{"hget k f": nil}, "unknown"},
	)
}

func TestExpireAndPersist(t *testing.T) {
	plain.run(t,
		row{"EXPIRE 1s", server{"ttl": -1}, "expire 1000 lt"},
		row{"EXPIRE 1s", server{"ttl": 1001}, "expire 1000 lt"},
		row{"EXPIRE 1s", server{"ttl": 1000}, "nothing"},
		row{"EXPIRE 1s EXACT", nil, "expire 1000"},
		row{"EXPIRE 1s WHERE ttl>1", server{"ttl": 5000}, "expire 1000 lt guarded"},
		row{"PERSIST", server{"ttl": 5}, "persist"},
		row{"PERSIST", server{"ttl": -1}, "nothing"},
	)
	setting{judge: rules.Judge{Can: modern, WriteFirst: true}}.run(t,
		row{"EXPIRE 1s", nil, "expire 1000 lt blind"},
		row{"PERSIST", nil, "persist blind"},
		row{"EXPIRE 1s WHERE size>1", server{"size": 2, "ttl": 5}, "nothing"},
	)
	withoutConditions := setting{judge: rules.Judge{WriteFirst: true}}
	withoutConditions.run(t, row{"EXPIRE 1s", server{"ttl": -1}, "expire 1000 lt guarded"})
}

func TestEnforce(t *testing.T) {
	s := setting{judge: rules.Judge{Can: modern}, form: rules.Enforce}
	s.run(t,
		row{"DEFAULT 1s MAX 5s", server{"ttl": -1}, "expire 1000 nx"},
		row{"DEFAULT 1s MAX 5s", server{"ttl": 5000}, "nothing"},
		row{"DEFAULT 1s MAX 5s", server{"ttl": 5001}, "expire 5000 xx lt"},
		row{"DEFAULT 1s", server{"ttl": 5001}, "nothing"},
		row{"MAX 5s", server{"ttl": -1}, "noted"},
	)
	s.judge.WriteFirst = true
	s.run(t, row{"DEFAULT 1s", nil, "expire 1000 nx blind"}, row{"MAX 5s", server{"ttl": 9}, "nothing"})
}

func TestJitterStaysUnderMax(t *testing.T) {
	rule := setting{form: rules.Enforce}.parse(t, "DEFAULT 5s MAX 5s JITTER 2s")
	seen := map[int64]bool{}
	for i := range 100 {
		k := &rules.Key{Name: fmt.Sprint(i)}
		k.TTL = []int64{fact.NoTTL, 9000}[i%2]
		k.Got(fact.Type|fact.TTL, true)
		new(rules.Judge).Decide(rule, k)
		if k.Edit.Millis < 3000 || k.Edit.Millis > 5000 {
			t.Errorf("%s gets %d", k.Name, k.Edit.Millis)
		}
		seen[k.Edit.Millis] = true
	}
	if len(seen) < 50 {
		t.Errorf("only %d different TTLs", len(seen))
	}
}

func TestAHashLivesAsLongAsItsFields(t *testing.T) {
	hash := func(ttls ...any) server {
		return server{"type": "hash", "ttl": -1, "hrandfield k 8": list{"a", "b"}, "hpttl k fields 2 a b": ttls}
	}
	many := server{"type": "hash", "ttl": -1}
	for _, n := range []int{8, 1000} {
		many[fmt.Sprint("hrandfield k ", n)] = slices.Repeat(list{"f"}, n)
		many[fmt.Sprint("hpttl k fields ", n, strings.Repeat(" f", n))] = slices.Repeat(list{5}, n)
	}
	s := setting{judge: rules.Judge{Can: fact.Abilities{Conditions: true, FieldTTLs: true}, WriteFirst: true}, form: rules.Enforce}
	s.run(t,
		row{"DEFAULT 1s", hash(5, -1), "expire 1000 nx"},
		row{"DEFAULT 1s", hash(5, 9000), "nothing"},
		row{"MAX 5s", hash(5, 9000), "expire 5000 nx"},
		row{"DEFAULT 1s", many, "unknown"},
		row{"DEFAULT 1s", server{"type": "set", "ttl": -1}, "expire 1000 nx"},
	)
	s.form = rules.Clean
	s.run(t, row{"DEL WHERE ttl==9", hash(5, 9000), "unlink guarded"}, row{"DEL WHERE !persistent", many, "unknown"})
}

func TestRankTrims(t *testing.T) {
	of := func(kind string, n int) server { return server{"type": kind, "length": n, "ttl": -1} }
	plain.run(t,
		row{"LTRIM 0 9", of("list", 10), "nothing"},
		row{"LTRIM 0 9", of("zset", 99), "rejected"},
		row{"LTRIM 0 9", of("list", 15), "ltrim k 0 9 (5)"},
		row{"LTRIM 1 0", of("list", 15), "ltrim k 1 0 (15) empties"},
		row{"LTRIM 0 9", of("list", 2500), "ltrim k 0 1499 (1000); ltrim k 0 499 (1000); ltrim k 0 9 (490)"},
		row{"LTRIM -10 -1", of("list", 1500), "ltrim k -500 -1 (1000); ltrim k -10 -1 (490)"},
		row{"LTRIM 1200 -1", of("list", 1500), "ltrim k 1000 -1 (1000); ltrim k 200 -1 (200)"},
		row{"LTRIM 0 -1201", of("list", 1500), "ltrim k 0 -1001 (1000); ltrim k 0 -201 (200)"},
		row{"LTRIM -5 1499", of("list", 1500), "skip big"},
		row{"LTRIM -5 1499 FORCE BIG", of("list", 1500), "ltrim k -5 1499 (1495)"},
		row{"LTRIM 0 floor(length/10)", of("list", 1500), "ltrim k 0 499 (1000) guarded; ltrim k 0 150 (349)"},
		row{"LTRIM 0 9 WHERE length>1400", of("list", 1500), "ltrim k 0 499 (1000) guarded; ltrim k 0 9 (490)"},
		row{"LTRIM 0 9 WHERE persistent", of("list", 1500), "ltrim k 0 499 (1000) guarded; ltrim k 0 9 (490) guarded"},
		row{"LTRIM 0 int(ttl)", of("list", 15), "unknown"},
		row{"ZREMRANGEBYRANK 0 -11", of("zset", 1500), "zremrangebyrank k 0 -501 (1000); zremrangebyrank k 0 -11 (490)"},
		row{"ZREMRANGEBYRANK 0 1199", of("zset", 1500), "zremrangebyrank k 0 999 (1000); zremrangebyrank k 0 199 (200)"},
		row{"ZREMRANGEBYRANK -1200 -1", of("zset", 1500), "zremrangebyrank k -1000 -1 (1000); zremrangebyrank k -200 -1 (200)"},
	)
}

func TestListRemove(t *testing.T) {
	of := func(n, count, found int) server {
		return server{"type": "list", "length": n, fmt.Sprint("lpos k x count ", count): make(list, found)}
	}
	plain.run(t,
		row{"LREM 0 x", of(9, 0, 0), "nothing"},
		row{"LREM 0 x", of(9, 0, 9), "lrem k 0 x (9) empties"},
		row{"LREM -5 x", of(9, 5, 2), "lrem k -2 x (2)"},
		row{"LREM length-4 x", of(9, 5, 5), "lrem k 5 x (5) guarded"},
		row{"LREM 0 x", of(5000, 0, 1200), "lrem k 1000 x (1000); lrem k 0 x (200)"},
		row{"LREM 1100 x", of(5000, 1100, 1100), "lrem k 1000 x (1000); lrem k 100 x (100)"},
		row{"LREM 0 x", of(20_001, 0, 1), "skip big"},
		row{"LREM 0 x FORCE BIG", of(20_001, 0, 1), "lrem k 0 x (1)"},
	)
}

func with(s, more server) server {
	s = maps.Clone(s)
	maps.Copy(s, more)
	return s
}

func TestScoreTrim(t *testing.T) {
	zset := server{"type": "zset", "length": 9000}
	big := with(zset, server{"zcount k 0 9": 5000, "zrangebyscore k 0 9 withscores limit 999 1": list{"m", "4"}, "zcount k (4 9": 7})
	ties := with(big, server{"zcount k 0 4": 4000, "zcount k 0 (4": 0})
	plain.run(t,
		row{"ZREMRANGEBYSCORE 0 9", with(zset, server{"zcount k 0 9": 0}), "nothing"},
		row{"ZREMRANGEBYSCORE (0 inf", with(zset, server{"zcount k (0 +inf": 5}), "zremrangebyscore k (0 +inf (5)"},
		row{"ZREMRANGEBYSCORE 0 length", with(zset, server{"zcount k 0 9000": 5}), "zremrangebyscore k 0 9000 (5) guarded"},
		row{"ZREMRANGEBYSCORE 0 9", with(big, server{"zcount k 0 4": 1002}), "zremrangebyscore k 0 4 (1002); zremrangebyscore k (4 9 (7)"},
		row{"ZREMRANGEBYSCORE 0 9", with(ties, server{"zcount k 0 (4": 30, "zcount k 4 9": 0}), "zremrangebyscore k 0 (4 (30); nothing"},
		row{"ZREMRANGEBYSCORE 0 9", ties, "skip big; zremrangebyscore k (4 9 (7) skip big"},
		row{"ZREMRANGEBYSCORE 0 9 FORCE BIG", ties, "zremrangebyscore k 0 4 (4000); zremrangebyscore k (4 9 (7)"},
	)

	const top, count, odd = "zrange k -1 -1 withscores", "zcount k 0 1800000000", "zrangebyscore k 10000000 90000000 withscores limit 0 1"
	timed := with(zset, server{top: list{"m", "1790000000"}, count: 5, odd: list{}})
	plain.run(t,
		row{"ZREMRANGEBYSCORE 0 now", timed, "zremrangebyscore k 0 1800000000 (5)"},
		row{"ZREMRANGEBYSCORE 0 now", with(timed, server{top: list{"marker", "9e15"}}), "zremrangebyscore k 0 1800000000 (5)"},
		row{"ZREMRANGEBYSCORE 0 now", with(timed, server{top: list{"m", "1790000000000"}, count: 0}), "skip units"},
		row{"ZREMRANGEBYSCORE 0 now", with(timed, server{top: list{"m", "20270102"}}), "skip units"},
		row{"ZREMRANGEBYSCORE 0 now", with(timed, server{odd: list{"m", "20270102"}}), "skip units"},
		row{"ZREMRANGEBYSCORE 0 now FORCE UNITS", with(zset, server{count: 5}), "zremrangebyscore k 0 1800000000 (5)"},
	)
	setting{judge: rules.Judge{Trial: true}}.run(t,
		row{"ZREMRANGEBYSCORE 0 now", timed, "nothing"},
		row{"ZREMRANGEBYSCORE 0 now*1000", timed, "skip units"},
	)
}

func TestStreamTrim(t *testing.T) {
	entries := func(ids ...string) (page list) {
		for _, id := range ids {
			page = append(page, list{id})
		}
		return page
	}
	const all = "xrange k - 18446744073709551615-18446744073709551615 count 3"
	stream := server{"type": "stream", "length": 4, "xinfo groups k": list{}}
	grouped := with(stream, server{
		"xinfo groups k":     list{list{"name", "g", "last-delivered-id", "3-0", "pending", 1}},
		"xpending k g - + 1": entries("2-0"), all: entries("1-0", "2-0", "3-0"), "xlen k": 4,
	})
	long := with(stream, server{
		"length": 11, "xrange k - 99-0 count 10": entries(strings.Fields("1 2 3 4 5 6 7 8 9 10")...), "xrange k 10-1 99-0 count 1": entries("11-0"),
	})
	old := with(stream, server{"xrange k - 1799999999000-0 count 4": entries("1790000000-0")})
	plain.run(t,
		row{"XTRIM MAXLEN 4", stream, "nothing"},
		row{"XTRIM MAXLEN 0", stream, "xtrim k maxlen 0 (4)"},
		row{"XTRIM MAXLEN 1", with(stream, server{"length": 1500}), "xtrim k maxlen 500 (1000); xtrim k maxlen 1 (499)"},
		row{"XTRIM MAXLEN 1", grouped, "xtrim k minid 1-1 (1) skip groups"},
		row{"XTRIM MAXLEN 1 SPARE GROUPS", grouped, "xtrim k minid 1-1 (1) spared"},
		row{"XTRIM MAXLEN 1 IGNOREGROUP g", grouped, "xtrim k maxlen 1 (3)"},
		row{"XTRIM MAXLEN 1 FORCE GROUPS", grouped, "xtrim k maxlen 1 (3)"},
		row{"XTRIM MAXLEN 1", with(grouped, server{"xlen k": 1}), "nothing"},
		row{"XTRIM MINID 99", long, "xtrim k minid 10-1 (10); xtrim k minid 11-1 (1)"},
		row{"XTRIM OLDER 1s", old, "skip units"},
		row{"XTRIM OLDER 1s FORCE UNITS", old, "xtrim k minid 1790000000-1 (1)"},
	)
}

func TestElementTrims(t *testing.T) {
	hash := server{
		"type": "hash", "length": 3, "hget k a": "1",
		"hscan k 0 count 10": list{"7", list{"a", "1", "b", "x"}}, "hscan k 7 count 80": list{"0", list{"c", "3"}},
	}
	set := server{"type": "set", "length": 2, "sscan k 0 count 10": list{"0", list{"a", "b"}}}
	zset := server{"type": "zset", "length": 2, "zscan k 0 count 10": list{"0", list{"a", "1", "b", "1790000000000"}}}
	stuck := with(hash, server{"hscan k 7 count 80": list{"7", list{}}})
	plain.run(t,
		row{`HDEL 'field != "b"'`, hash, "hdel k a (1); hdel k c (1)"},
		row{`HDEL 'value == "x"'`, hash, "hdel k b (1) guarded; nothing"},
		row{"HDEL int(value)>2", hash, "unjudged; hdel k c (1) guarded unjudged"},
		row{`HDEL 'hget("a") == "1"'`, hash, "hdel k b (1) guarded; hdel k c a (2) empties guarded"},
		row{"HDEL false", stuck, "nothing; skip"},
		row{`SREM 'member < "z"'`, set, "srem k a b (2) empties"},
		row{`SREM 'member == "a" && length > 1'`, set, "srem k a (1) guarded"},
		row{`ZREM 'member == "a"'`, zset, "zrem k a (1)"},
		row{"ZREM score<2", zset, "zrem k a (1) guarded"},
		row{"ZREM score<now", zset, "skip units"},
	)
}

func TestReport(t *testing.T) {
	setting{form: rules.Report}.run(t, row{"", server{"type": "set", "ttl": -1}, "persistent"})
	setting{form: rules.Report, name: "queue:a"}.run(t, row{"", server{"type": "list", "ttl": 5}, "Sidekiq"})
}

func TestCommonDecisionsAllocateNothing(t *testing.T) {
	judge := rules.Judge{Can: modern}
	for _, rule := range []*rules.Rule{plain.parse(t, "DEL"), setting{form: rules.Enforce, match: "*"}.parse(t, "DEFAULT 1h MAX 1d JITTER 1m")} {
		k := &rules.Key{Name: "k", Facts: fact.Facts{Type: "string", TTL: fact.NoTTL}}
		k.Got(fact.Type|fact.TTL, true)
		allocations := testing.AllocsPerRun(10, func() { judge.Decide(rule, k) })
		if allocations != 0 || k.Edit.Op == action.OpNone {
			t.Errorf("%s: %v allocations for %+v", rule.Words(), allocations, k.Edit)
		}
	}
}

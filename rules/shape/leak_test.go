package shape_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/redsweep/redsweep/rules/shape"
	"github.com/redsweep/redsweep/rules/text"
)

func TestOnlyAClearLeakDeservesAdvice(t *testing.T) {
	some := func(n int, format string, like shape.Key) (keys []shape.Key) {
		for i := range n {
			like.Name = fmt.Sprintf(format, i)
			keys = append(keys, like)
		}
		return keys
	}
	forever := shape.Key{Bytes: 100, NoTTL: true}
	fortnight := shape.Key{Bytes: 100, TTL: 14 * 24 * 3_600_000}
	settings := []shape.Key{{Name: "settings", Type: "hash", Bytes: 1 << 30, NoTTL: true}}
	sessions := some(2000, "session:%d", fortnight)
	for title, test := range map[string]struct {
		keys [][]shape.Key
		want string
	}{
		"no keys":                {nil, ""},
		"all have TTLs":          {[][]shape.Key{sessions}, ""},
		"a lone key":             {[][]shape.Key{sessions, settings}, ""},
		"a few keys":             {[][]shape.Key{some(20, "flag:%d", forever)}, ""},
		"a small share":          {[][]shape.Key{sessions, some(100, "cart:%d", forever)}, ""},
		"a few that lack a TTL":  {[][]shape.Key{sessions, some(100, "session:9999%d", forever)}, ""},
		"a queue":                {[][]shape.Key{some(500, "bull:mail:%d", shape.Key{Bytes: 100, NoTTL: true, Queue: "BullMQ"})}, ""},
		"a queue key among them": {[][]shape.Key{some(500, "job:%d", forever), some(1, "job:999%d", shape.Key{Queue: "RQ"})}, ""},
		"the rest":               {[][]shape.Key{some(500, "%d:0", forever)}, ""},
		"much memory":            {[][]shape.Key{sessions, some(60, "pdf:%d", shape.Key{Bytes: 1 << 20, NoTTL: true})}, "MATCH 'pdf:*' DB 0"},
		"sizes unknown":          {[][]shape.Key{some(500, "cart:%d", shape.Key{Bytes: -1, NoTTL: true})}, "MATCH 'cart:*' DB 0"},
		"the worse of two":       {[][]shape.Key{some(500, "a:%d", forever), some(600, "b:%d", forever), sessions}, "MATCH 'b:*' DB 0"},
		"bare ids and settings":  {[][]shape.Key{some(6000, "%d", forever), settings}, "MATCH '[0-9]*' DB 0"},
		"one key of a sample":    {[][]shape.Key{some(500, "s:%d", shape.Key{Bytes: 9, Unseen: 99}), some(1, "s:999%d", shape.Key{Bytes: 1 << 20, NoTTL: true, Unseen: 99})}, ""},
		"another database":       {[][]shape.Key{settings, some(5000, "cart:%d", shape.Key{DB: 2, Bytes: 100, NoTTL: true})}, "MATCH 'cart:*' DB 2"},
	} {
		tally := tallyOf(slices.Concat(test.keys...))
		leak, found := shape.Leak(tally.Top(20), tally.Total())
		equal(t, title, text.Join(wordsOf(leak)), test.want)
		equal(t, title+" is a leak", found, test.want != "")
	}
}

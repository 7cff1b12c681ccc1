package action_test

import (
	"strings"
	"testing"

	"github.com/redsweep/redsweep/rules"
)

func TestAPreviewReadsOnlyAFewElements(t *testing.T) {
	three, scored := list{"a", "b c", strings.Repeat("x", 41)}, list{"a", "1", "b", "2", "c", "3"}
	items, members := server{"type": "list", "length": 900}, server{"type": "zset", "length": 900}
	shown := "a|'b c'|" + strings.Repeat("x", 40) + "..."
	for want, rows := range map[string][]row{
		shown: {
			{"LTRIM 0 9", with(items, server{"lrange k 10 12": three}), "ltrim k 0 9 (890)"},
			{"LTRIM -10 -1", with(items, server{"lrange k 0 2": three}), "ltrim k -10 -1 (890)"},
		},
		"a|b|c": {
			{"ZREMRANGEBYRANK -9 -1", with(members, server{"zrange k 891 893": list{"a", "b", "c"}}), "zremrangebyrank k -9 -1 (9)"},
			{"ZREMRANGEBYSCORE 0 9", with(members, server{"zcount k 0 9": 9, "zrangebyscore k 0 9 withscores limit 0 3": scored}), "zremrangebyscore k 0 9 (9)"},
			{"ZREM true", with(members, server{"zscan k 0 count 10": list{"0", append(scored, "d", "4")}}), "zrem k a b c d (4)"},
		},
		`"\x1b"|"\x1b"`: {{`LREM 0 "\x1b"`, with(items, server{"lpos k \x1b count 0": list{1, 2}}), "lrem k 0 \x1b (2)"}},
		"1-0": {{
			"XTRIM MINID 2", server{"type": "stream", "length": 1, "xinfo groups k": list{}, "xrange k - 2-0 count 1": list{list{"1-0"}}}, "xtrim k minid 1-1 (1)",
		}},
	} {
		for _, one := range rows {
			k := setting{judge: rules.Judge{Dry: true, Preview: true}}.run(t, one)
			if got := strings.Join(k.Removed, "|"); got != want {
				t.Errorf("%s shows %s, want %s", one.rule, got, want)
			}
		}
	}
}

package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	scriptName  = "pipelined script"
	smallTagLen = 10
)

// orphanCases prune sets of which every other member names a key that is gone.
func orphanCases(s settings) []benchCase {
	members := 2 * s.keys
	prune := func(name, about string, perSet int) benchCase {
		return benchCase{
			name: name, about: about, data: tags(members, perSet), standalone: true,
			check: func(r *rig) { expect("members left", r.tagMembers(), members/2) },
			contenders: []contender{
				sweep("elements", members/2, "CLEAN.RUN", "PREFIX", "tag:", "SREM", `!exists("item:" + member)`),
				{name: scriptName, run: func(t *trial) { t.timed(func() { pruneByScript(t) }) }},
			},
			targets: []target{overScript},
		}
	}
	cases := []benchCase{
		prune("orphans-big", fmt.Sprintf("SREM of the dead half of %d members of one set", members), members),
		prune("orphans-small", fmt.Sprintf("the same in sets of %d", smallTagLen), smallTagLen),
	}
	for _, c := range cases {
		c.name, c.about = c.name+"-busy", "the same beside a busy client"
		c.contenders, c.longWait, c.targets = c.contenders[:1], 3*time.Millisecond, []target{fewLongWaits}
		cases = append(cases, c)
	}
	return cases
}

var overScript = target{"times the time of the script and one second", false, 1, func(r results) float64 {
	return r[ours].seconds / (r[scriptName].seconds + 1)
}}

func tags(members, perSet int) dataset {
	addMembers := func(r *rig) {
		pipe := r.client.Pipeline()
		for from := 0; from < members; from += min(perSet, 500) {
			args := []any{"SADD", fmt.Sprint("tag:", from/perSet)}
			for id := from; id < min(members, from+min(perSet, 500)); id++ {
				args = append(args, fmt.Sprint("m", id))
			}
			pipe.Do(ctx, args...)
			if pipe.Len() == 200 {
				got(pipe.Exec(ctx))
			}
		}
		got(pipe.Exec(ctx))
	}
	return dataset{name: fmt.Sprint("tags", perSet), mend: addMembers, fill: func(r *rig) {
		addMembers(r)
		inBatches(r.client, members/2, func(i int) []any { return []any{"item:m" + strconv.Itoa(2*i), value} }, "MSET")
	}}
}

func (r *rig) tagMembers() (n int) {
	pipe := r.client.Pipeline()
	for _, name := range got(r.client.Keys(ctx, "tag:*").Result()) {
		pipe.SCard(ctx, name)
	}
	for _, reply := range got(pipe.Exec(ctx)) {
		n += int(reply.(*redis.IntCmd).Val())
	}
	return n
}

// pruneByScript is the one-off that people write, at its best: every command is in a pipeline, over all the sets of a page.
func pruneByScript(t *trial) {
	c := redis.NewClient(&redis.Options{Addr: t.addrs[0]})
	defer c.Close()
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		sets, next, err := c.Scan(ctx, cursor, "tag:*", 1000).Result()
		must(err)
		cursors := map[string]uint64{}
		for _, set := range sets {
			cursors[set] = 0
		}
		for len(cursors) > 0 {
			prunePages(c, cursors)
		}
		cursor = next
	}
}

// prunePages moves each set's cursor on, and deletes those that have ended.
func prunePages(c *redis.Client, cursors map[string]uint64) {
	pipe, pages := c.Pipeline(), map[string]*redis.ScanCmd{}
	for set, cursor := range cursors {
		pages[set] = pipe.SScan(ctx, set, cursor, "", 1000)
	}
	got(pipe.Exec(ctx))
	looks := map[string][]*redis.IntCmd{}
	for set, page := range pages {
		members, _ := page.Val()
		for _, member := range members {
			looks[set] = append(looks[set], pipe.Exists(ctx, "item:"+member))
		}
	}
	got(pipe.Exec(ctx))
	for set, page := range pages {
		members, next := page.Val()
		var dead []any
		for i, look := range looks[set] {
			if look.Val() == 0 {
				dead = append(dead, members[i])
			}
		}
		if dead != nil {
			pipe.SRem(ctx, set, dead...)
		}
		cursors[set] = next
		if next == 0 {
			delete(cursors, set)
		}
	}
	got(pipe.Exec(ctx))
}

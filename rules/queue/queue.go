// Package queue knows the keys in which job frameworks keep pending work.
package queue

import (
	"slices"
	"strings"

	"github.com/redsweep/redsweep/rules/fact"
)

// namePart is a part of a name by which a job framework's key is known, whatever prefix stands before it.
type namePart struct {
	text      string
	ends      bool     // nothing follows it
	types     []string // nil is any
	framework string
}

var (
	aList       = []string{"list"}
	aSet        = []string{"set"}
	aZset       = []string{"zset"}
	aHash       = []string{"hash"}
	collections = []string{"list", "set", "zset", "hash"}
)

// The first part that fits names the framework.
var nameParts = []namePart{
	{"rq:", false, collections, "RQ"},
	{"arq:queue", false, aZset, "arq"},
	{"arq:job:", false, nil, "arq"},
	{"asynq:{", false, nil, "asynq"},
	{"dramatiq:", false, collections, "Dramatiq"},
	{"huey.redis.", false, nil, "Huey"},
	{"huey.schedule.", false, nil, "Huey"},
	{"{hangfire}:", false, nil, "Hangfire"},
	{"redisson_delay_queue", false, nil, "Redisson"},
	{"resque:", false, collections, "Resque"},
	{"horizon:", false, nil, "Horizon"},
	{"queues:", false, []string{"list", "zset"}, "Laravel"},
	{kombuBinding, false, aSet, "Celery"},
	{"redbeat:", false, collections, "Celery"},
	{"celery", true, aList, "Celery"},
	{"unacked", true, aHash, "Celery"},
	{"unacked_index", true, aZset, "Celery"},
	{"queue:", false, aList, "Sidekiq"},
	{"queues", true, aSet, "Sidekiq"},
	{"processes", true, aSet, "Sidekiq"},
	{"schedule", true, aZset, "Sidekiq"},
	{"retry", true, aZset, "Sidekiq"},
	{"dead", true, aZset, "Sidekiq"},
	{"failed", true, aList, "Resque"},
}

const (
	// prefixEnds are the characters that a user's prefix ends in.
	prefixEnds    = ":_-.}"
	kombuBinding  = "_kombu.binding."
	kombuPriority = "\x06\x16"
	// mostCuts bounds the neighbours that one name makes us ask about.
	mostCuts = 4
)

// partsByInitial keeps the search through a name to one table look-up at each word.
var partsByInitial = func() (table [256][]*namePart) {
	for i := range nameParts {
		initial := nameParts[i].text[0]
		table[initial] = append(table[initial], &nameParts[i])
	}
	return table
}()

// byName names the job framework that a key of this name and type belongs to, or is "".
func byName(name, kind string) string {
	switch {
	case strings.HasPrefix(name, "bull:"):
		return "BullMQ"
	case kind == "list" && strings.Contains(name, kombuPriority), kind == "set" && strings.Contains(name, kombuBinding):
		return "Celery"
	case kind == "hash" && strings.HasSuffix(name, ".msgs"):
		return "Dramatiq"
	}
	for at := range len(name) {
		parts := partsByInitial[name[at]]
		if parts == nil || at > 0 && strings.IndexByte(prefixEnds, name[at-1]) < 0 {
			continue
		}
		for _, part := range parts {
			rest, found := strings.CutPrefix(name[at:], part.text)
			if found && (!part.ends || rest == "") && (part.types == nil || slices.Contains(part.types, kind)) {
				return part.framework
			}
		}
	}
	return ""
}

// Finder looks at keys and their neighbours. Each goroutine needs its own.
type Finder struct {
	bullQueues map[string]bool // by <prefix>:<queue>
}

// Forget has it look again at what it has learnt of other keys.
func (f *Finder) Forget() { clear(f.bullQueues) }

// Framework names the framework whose work the key holds, or is "". It is not certain while facts
// are awaited. With mayTouch it may read the key, though that resets its idle time.
func (f *Finder) Framework(k fact.Reader, mayTouch bool) (framework string, certain bool) {
	kind, ok := k.Type()
	if !ok {
		return "", false
	}
	framework = byName(k.Name(), kind)
	if framework == "" && f.inBullQueue(k, kind) {
		framework = "BullMQ"
	}
	if framework == "" && kind == "list" {
		framework = bareQueue(k, mayTouch)
	}
	return framework, framework != "" || !k.Waiting()
}

// hasType asks about another key. It is false while the answer is awaited, and if our user may not ask.
func hasType(k fact.Reader, name, kind string) (has, answered bool) {
	reply, ok := k.Ask(fact.Read{Args: []string{"type", name}, Weight: 1, Optional: true, Elsewhere: true})
	return reply.Text == kind, ok
}

// bareQueue knows a list that has its queue's bare name by the key beside it, or by its first message.
func bareQueue(k fact.Reader, mayTouch bool) string {
	name := k.Name()
	if has, _ := hasType(k, name+".msgs", "hash"); has {
		return "Dramatiq"
	}
	for at, cuts := 0, 0; cuts <= mostCuts; cuts++ {
		if has, _ := hasType(k, name[:at]+kombuBinding+name[at:], "set"); has {
			return "Celery"
		}
		next := strings.IndexAny(name[at:], prefixEnds)
		if next < 0 {
			break
		}
		at += next + 1
	}
	// A queue that is bound to an exchange of another name has no neighbour that we could name.
	if mayTouch || k.Can().NoTouch {
		first, _ := k.Ask(fact.Read{Args: []string{"lindex", name, "0"}, Weight: 1, Optional: true})
		if strings.Contains(first.Text, `"delivery_tag"`) {
			return "Celery"
		}
	}
	return ""
}

// bullKey is a key that Bull, BullMQ or Bee-Queue keeps under <prefix>:<queue>.
type bullKey struct{ suffix, kind string }

var (
	// Every such queue has one of bullMarks. Applications use those names too, so it takes a second key to be sure.
	bullMarks = []bullKey{{":meta", "hash"}, {":id", "string"}}
	bullState = []bullKey{
		{":wait", "list"}, {":waiting", "list"}, {":paused", "list"}, {":active", "list"}, {":delayed", "zset"},
		{":prioritized", "zset"}, {":waiting-children", "zset"}, {":completed", "zset"}, {":failed", "zset"}, {":events", "stream"},
	}
)

// isBullString reports whether a queue keeps a string under such a name: a counter, a lock or a job's deduplication id.
func isBullString(name string) bool {
	switch name[strings.LastIndexByte(name, ':')+1:] {
	case "id", "pc", "lock":
		return true
	}
	return strings.Contains(name, ":de:")
}

// inBullQueue reports whether the key lies under a queue's <prefix>:<queue>. A job's id may itself have colons.
func (f *Finder) inBullQueue(k fact.Reader, kind string) bool {
	parent := k.Name()
	if kind == "string" && !isBullString(parent) {
		return false
	}
	first := strings.IndexByte(parent, ':')
	for range mostCuts {
		last := strings.LastIndexByte(parent, ':')
		if last <= first {
			break
		}
		parent = parent[:last]
		if f.isBullQueue(k, parent) {
			return true
		}
	}
	return false
}

func (f *Finder) isBullQueue(k fact.Reader, parent string) bool {
	const mostRemembered, longestRemembered = 4096, 256
	if is, known := f.bullQueues[parent]; known {
		return is
	}
	found, awaited := countBullKeys(k, parent, bullMarks)
	if found == 1 && !awaited {
		var more int
		more, awaited = countBullKeys(k, parent, bullState)
		found += more
	}
	if awaited {
		return false
	}
	if f.bullQueues == nil || len(f.bullQueues) == mostRemembered {
		f.bullQueues = map[string]bool{}
	}
	if len(parent) <= longestRemembered {
		f.bullQueues[strings.Clone(parent)] = found > 1
	}
	return found > 1
}

func countBullKeys(k fact.Reader, parent string, keys []bullKey) (found int, awaited bool) {
	for _, key := range keys {
		has, answered := hasType(k, parent+key.suffix, key.kind)
		awaited = awaited || !answered
		if has {
			found++
		}
	}
	return found, awaited
}

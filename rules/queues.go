package rules

import (
	"slices"
	"strings"
)

// queuePart is a part of a name by which a job framework's key is known, whatever prefix stands before it.
type queuePart struct {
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
var queueParts = []queuePart{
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
var partsByInitial = func() (table [256][]*queuePart) {
	for i := range queueParts {
		initial := queueParts[i].text[0]
		table[initial] = append(table[initial], &queueParts[i])
	}
	return table
}()

// queueByName names the job framework that a key of this name and type belongs to, or is "".
func queueByName(name, kind string) string {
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

// sparesQueues reports whether the rule would meet a queue by accident: only through patterns that start with a wildcard.
func (r *Rule) sparesQueues(name string) bool {
	if r.Force&ForceQueues != 0 {
		return false
	}
	meant := func(g *Glob) bool { return g.prefix != "" && (len(r.match) == 1 || g.Match(name)) }
	return r.Spare&ForceQueues != 0 || !slices.ContainsFunc(r.match, meant)
}

// queue names the framework whose work the key holds, or is "". It is not certain while facts are awaited.
func (j *Judge) queue() (framework string, certain bool) {
	k := j.key
	if k.noQueue {
		return "", true
	}
	if !j.need(FactType) {
		return "", false
	}
	framework = queueByName(k.Name, k.Type)
	if framework == "" && j.inBullQueue() {
		framework = "BullMQ"
	}
	if framework == "" && k.Type == "list" {
		framework = j.bareQueue()
	}
	if framework != "" {
		k.Want = 0 // no other answer matters
	}
	k.noQueue = framework == "" && k.Want == 0
	return framework, k.Want == 0
}

// typeOf is the type of another key, or "" while it is awaited or if our user may not ask.
func (j *Judge) typeOf(name string) string {
	reply, _ := j.ask(Read{Args: []string{"type", name}, Weight: 1, Optional: true, Elsewhere: true})
	return reply.Text
}

// bareQueue knows a list that has its queue's bare name by the key beside it, or by its first message.
func (j *Judge) bareQueue() string {
	name := j.key.Name
	if j.typeOf(name+".msgs") == "hash" {
		return "Dramatiq"
	}
	for at, cuts := 0, 0; cuts <= mostCuts; cuts++ {
		if j.typeOf(name[:at]+kombuBinding+name[at:]) == "set" {
			return "Celery"
		}
		next := strings.IndexAny(name[at:], prefixEnds)
		if next < 0 {
			break
		}
		at += next + 1
	}
	// A queue that is bound to an exchange of another name has no neighbour that we could name.
	if j.Can.NoTouch || j.MayTouch && !j.rule.DryRun {
		first, _ := j.ask(Read{Args: []string{"lindex", name, "0"}, Weight: 1, Optional: true})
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
func (j *Judge) inBullQueue() bool {
	parent := j.key.Name
	if j.key.Type == "string" && !isBullString(parent) {
		return false
	}
	first := strings.IndexByte(parent, ':')
	for range mostCuts {
		last := strings.LastIndexByte(parent, ':')
		if last <= first {
			break
		}
		parent = parent[:last]
		if j.isBullQueue(parent) {
			return true
		}
	}
	return false
}

func (j *Judge) isBullQueue(parent string) bool {
	const mostRemembered, longestRemembered = 4096, 256
	if is, known := j.bullQueues[parent]; known {
		return is
	}
	found, awaited := j.countBullKeys(parent, bullMarks)
	if found == 1 && !awaited {
		var more int
		more, awaited = j.countBullKeys(parent, bullState)
		found += more
	}
	if awaited {
		return false
	}
	if j.bullQueues == nil || len(j.bullQueues) == mostRemembered {
		j.bullQueues = map[string]bool{}
	}
	if len(parent) <= longestRemembered {
		j.bullQueues[strings.Clone(parent)] = found > 1
	}
	return found > 1
}

func (j *Judge) countBullKeys(parent string, keys []bullKey) (found int, awaited bool) {
	for _, key := range keys {
		reply, ok := j.ask(Read{Args: []string{"type", parent + key.suffix}, Weight: 1, Optional: true, Elsewhere: true})
		awaited = awaited || !ok
		if reply.Text == key.kind {
			found++
		}
	}
	return found, awaited
}

// ForgetNeighbours has the judge look again at what it has learnt of other keys.
func (j *Judge) ForgetNeighbours() { clear(j.bullQueues) }

func queueSkip(framework string) Skip {
	return Skip{ForceQueues, "a wildcard met the queue keys of " + framework + "; SPARE QUEUES says that you expect them, and FORCE QUEUES includes them"}
}

package shape

import (
	"cmp"
	"slices"
	"time"
)

// Group is the keys of one family in one database.
type Group struct {
	Pattern string   // a Redis glob that matches all of them, and perhaps others; empty for Rest
	Except  []string // of the keys counted, Pattern less these matches the group's and no others
	Select  []string // the same as a command's words: MATCH, EXCEPT and DB; nil for Rest
	Rest    bool
	DB      int
	// Exact means that Pattern has a word in it and reaches no queue key, so that it is fit for advice.
	Exact bool

	Keys         int64
	Bytes        int64 // of those whose size is known; -1 if none's is
	NoTTL        int64
	NoTTLBytes   int64
	TTLs         [len(TTLBuckets)]int64 // the keys that have a TTL, by TTLBuckets
	Types        []TypeCount            // commonest first
	Biggest      string                 // empty if no size is known
	BiggestBytes int64
	QueueKeys    int64
	Queue        string // set only if all of them are this framework's
}

var noKeys = Group{Bytes: -1, BiggestBytes: -1}

// TypeCount is how many keys of a group have one type.
type TypeCount struct {
	Type string
	Keys int64
}

// TTLBucket takes the TTLs up to Most that no earlier one takes. The last has no bound.
type TTLBucket struct {
	Name string
	Most time.Duration
}

const day = 24 * time.Hour

// TTLBuckets are the buckets of Group.TTLs.
var TTLBuckets = [...]TTLBucket{{"hour", time.Hour}, {"day", day}, {"week", 7 * day}, {"month", 31 * day}, {Name: "longer"}}

func (g *Group) count(k *Key) {
	g.addKeys(1, k.Bytes, k.Queue)
	g.addType(k.Type, 1)
	if k.Bytes > g.BiggestBytes {
		g.Biggest, g.BiggestBytes = cut(k.Name), k.Bytes
	}
	if k.Queue != "" {
		g.QueueKeys++
	}
	if k.NoTTL {
		g.NoTTL++
		g.NoTTLBytes += max(k.Bytes, 0)
		return
	}
	bucket := 0
	for bucket < len(TTLBuckets)-1 && k.TTL > TTLBuckets[bucket].Most.Milliseconds() {
		bucket++
	}
	g.TTLs[bucket]++
}

func (g *Group) add(o *Group) {
	g.addKeys(o.Keys, o.Bytes, o.Queue)
	for _, t := range o.Types {
		g.addType(t.Type, t.Keys)
	}
	if o.BiggestBytes > g.BiggestBytes {
		g.Biggest, g.BiggestBytes = o.Biggest, o.BiggestBytes
	}
	g.QueueKeys += o.QueueKeys
	g.NoTTL += o.NoTTL
	g.NoTTLBytes += o.NoTTLBytes
	for i, keys := range o.TTLs {
		g.TTLs[i] += keys
	}
}

func (g *Group) addKeys(keys, bytes int64, queue string) {
	if g.Keys == 0 {
		g.Queue = queue
	} else if g.Queue != queue {
		g.Queue = ""
	}
	g.Keys += keys
	if bytes >= 0 {
		g.Bytes = max(g.Bytes, 0) + bytes
	}
}

func (g *Group) addType(name string, keys int64) {
	at := g.typeIndex(name)
	if at < 0 {
		g.Types = append(g.Types, TypeCount{name, keys})
		return
	}
	g.Types[at].Keys += keys
}

func (g *Group) typeIndex(name string) int {
	return slices.IndexFunc(g.Types, func(t TypeCount) bool { return t.Type == name })
}

// sorted returns a copy that shares nothing with g, and has its types in order.
func (g *Group) sorted() Group {
	out := *g
	out.Types = slices.SortedFunc(slices.Values(g.Types), func(a, b TypeCount) int {
		return cmp.Or(cmp.Compare(b.Keys, a.Keys), cmp.Compare(a.Type, b.Type))
	})
	return out
}

package shape

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Group is the keys of one family in one database.
type Group struct {
	Pattern string   // a Redis glob that matches all of them, and perhaps others; empty for Rest
	Except  []string // of the keys counted, Pattern less these matches the group's and no others
	Rest    bool
	DB      int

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

	keysVariance, bytesVariance float64
}

// KeysMargin is how far Keys may be off because they were sampled: three standard errors.
func (g *Group) KeysMargin() int64 { return margin(g.keysVariance) }

// BytesMargin is the same for Bytes. It knows nothing of huge keys that the sample missed.
func (g *Group) BytesMargin() int64 { return margin(g.bytesVariance) }

func margin(variance float64) int64 { return int64(math.Ceil(3 * math.Sqrt(variance))) }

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
	keys := 1 + k.Unseen
	g.addKeys(keys, keys*k.Bytes, k.Queue)
	g.addType(k.Type, keys)
	// This is the variance of a Horvitz-Thompson sum, in which a key counts for the inverse of its chance to be drawn.
	variance, bytes := float64(keys)*float64(k.Unseen), max(k.Bytes, 0)
	g.keysVariance += variance
	g.bytesVariance += variance * float64(bytes) * float64(bytes)
	if k.Bytes > g.BiggestBytes {
		g.Biggest, g.BiggestBytes = cut(k.Name), k.Bytes
	}
	if k.Queue != "" {
		g.QueueKeys += keys
	}
	if k.NoTTL {
		g.NoTTL += keys
		g.NoTTLBytes += keys * bytes
		return
	}
	bucket := 0
	for bucket < len(TTLBuckets)-1 && k.TTL > TTLBuckets[bucket].Most.Milliseconds() {
		bucket++
	}
	g.TTLs[bucket] += keys
}

func (g *Group) add(o *Group) {
	g.addKeys(o.Keys, o.Bytes, o.Queue)
	for _, t := range o.Types {
		g.addType(t.Type, t.Keys)
	}
	if o.BiggestBytes > g.BiggestBytes {
		g.Biggest, g.BiggestBytes = o.Biggest, o.BiggestBytes
	}
	g.keysVariance += o.keysVariance
	g.bytesVariance += o.bytesVariance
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

package command

import (
	"github.com/redsweep/redsweep/engine/sweep"
	"github.com/redsweep/redsweep/rules/shape"
)

// reportFields are what a report adds to a job's status.
func reportFields(r *sweep.Report) []Field {
	return []Field{
		{"estimate", Bool(r.Estimate)},
		{"memory", reportMemory(r)},
		{"groups", ArrayOf(r.Groups, reportGroup)},
		{"biggest", ArrayOf(r.Biggest, reportKey)},
		{"advice", wordsOrNull(r.Advice)},
	}
}

func reportMemory(r *sweep.Report) Reply {
	used, limit := Null(), Null()
	if r.Memory.Used > 0 {
		used, limit = Int(r.Memory.Used), Int(r.Memory.Limit)
	}
	return Map(
		Field{"used", used}, Field{"limit", limit}, Field{"policy", textOrNull(r.Memory.Policy)},
		Field{"explained", bytesOrNull(r.Total.Bytes)},
	)
}

func reportGroup(g sweep.Group) Reply {
	var types, ttls []Field
	for _, t := range g.Types {
		types = append(types, Field{t.Type, Int(t.Keys)})
	}
	for i, bucket := range shape.TTLBuckets {
		ttls = append(ttls, Field{bucket.Name, Int(g.TTLs[i])})
	}
	return Map(
		Field{"pattern", textOrNull(g.Pattern)}, Field{"keys", Int(g.Keys)}, Field{"bytes", bytesOrNull(g.Bytes)}, Field{"no_ttl", Int(g.NoTTL)},
		Field{"types", Map(types...)}, Field{"biggest", textOrNull(g.Biggest)}, Field{"queue", textOrNull(g.Queue)},
		Field{"db", Int(g.DB)}, Field{"select", wordsOrNull(g.Select)}, Field{"ttls", Map(ttls...)},
		Field{"keys_margin", Int(g.KeysMargin())}, Field{"bytes_margin", Int(g.BytesMargin())},
	)
}

func reportKey(k shape.Key) Reply {
	return Map(Field{"key", Bulk(k.Name)}, Field{"db", Int(k.DB)}, Field{"type", Bulk(k.Type)}, Field{"bytes", Int(k.Bytes)}, Field{"no_ttl", Bool(k.NoTTL)})
}

func bytesOrNull(bytes int64) Reply {
	if bytes < 0 {
		return Null()
	}
	return Int(bytes)
}

func wordsOrNull(words []string) Reply {
	if words == nil {
		return Null()
	}
	return Strings(words)
}

package command

import (
	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/rules/text"
)

func (h cleaner) index(*Call) Reply {
	s := h.engine.Index()
	return Map(
		Field{"state", Bulk(string(s.State))}, Field{"reason", reasonOrNull(s.Why)},
		Field{"prefixes", Strings(s.Prefixes.Patterns())}, Field{"db", Int(s.DB)},
		Field{"names", Int(s.Names)}, Field{"bytes", Int(s.Bytes)}, Field{"builds", Int(s.Builds)},
	)
}

func liveFields(r *engine.RuleStatus) []Field {
	if r.Live == 0 {
		return []Field{{"live", Null()}}
	}
	s := &r.Following
	fields := []Field{
		{"live", Bulk(text.FormatDuration(r.Live))}, {"state", Bulk(string(s.State))},
		{"reason", reasonOrNull(s.Why)}, {"lag_ms", Int(s.Lag.Milliseconds())},
	}
	return append(fields, Counts(&s.Counts)...)
}

func reasonOrNull(why error) Reply {
	if why == nil {
		return Null()
	}
	return Bulk(why.Error())
}

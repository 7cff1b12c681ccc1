package action_test

import (
	"testing"
	"time"

	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
)

func TestQueuesAreSparedFromAWildcard(t *testing.T) {
	aList := server{"type": "list"}
	for name, test := range map[string]row{
		"queue:mail": {"DEL", aList, "skip queues"},
		"queue:a":    {"DEL SPARE QUEUES", aList, "spared"},
		"queue:b":    {"DEL FORCE QUEUES", nil, "unlink"},
		"queue:c":    {"DEL PREFIX queue:", nil, "unlink"},
		"queue:d":    {"DEL", server{"type": "string"}, "unlink"},
		"queue:e":    {"EXPIRE 1s", server{"type": "list", "ttl": 5}, "nothing"},
		"queue:f":    {"EXPIRE 1s", server{"type": "list", "ttl": -1}, "skip queues"},
		"feed":       {"DEL", aList, "unlink"},
		"mail":       {"DEL", with(aList, server{"type _kombu.binding.mail": "set"}), "skip queues"},
		"app:mail":   {"DEL", with(aList, server{"type app:_kombu.binding.mail": "set"}), "skip queues"},
		"jobs":       {"DEL", with(aList, server{"type jobs.msgs": "hash"}), "skip queues"},
		"app:q:1":    {"DEL", server{"type": "hash", "type app:q:meta": "hash", "type app:q:wait": "list"}, "skip queues"},
		"app:r:1":    {"DEL", server{"type": "hash", "type app:r:meta": "hash"}, "unlink"},
	} {
		setting{judge: rules.Judge{Can: modern, WriteFirst: true}, match: "?*?* FORCE ALL", name: name}.run(t, test)
	}
	setting{judge: rules.Judge{MayTouch: true}, match: "*k"}.run(t,
		row{"DEL", with(aList, server{"lindex k 0": `{"delivery_tag": 1}`}), "skip queues"},
		row{"DEL", with(aList, server{"lindex k 0": "post"}), "unlink"},
	)
}

const dump = "\x00\x01a0123456789"

func TestBackup(t *testing.T) {
	small := server{"type": "string", "ttl": -1, "deadline": -1, "size": 9, "length": 1, "dump": dump}
	big := with(small, server{"size": 2 << 20})
	s := setting{judge: rules.Judge{Can: modern, BackupKeep: time.Minute, WriteFirst: true}}
	s.run(t, row{"DEL BACKUP", nil, "unlink guarded"})

	s.judge.Guarded = true
	s.run(t,
		row{"DEL BACKUP", big, "skip big"},
		row{"DEL BACKUP FORCE BIG", big, "unlink guarded dumped"},
		row{"EXPIRE 1m BACKUP", small, "expireat now+60000 guarded dumped"},
		row{"EXPIRE 1m BACKUP", big, "expireat now+60000 guarded noted"},
		row{"EXPIRE 2m BACKUP", small, "expireat now+120000 guarded"},
	)
	saved := s.run(t, row{"DEL BACKUP", small, "unlink guarded dumped"}).Save()
	if want := (action.Saved{Deleted: true, Dump: dump, Size: 9, Before: -1, After: -1}); saved != want {
		t.Errorf("recorded %+v", saved)
	}

	s.judge.Can = fact.Abilities{Restore: true, EvictsByTTL: true}
	s.run(t,
		row{"EXPIRE 2m BACKUP", small, "expireat now+120000 guarded dumped"},
		row{"DEL BACKUP", with(small, server{"type": "set", "length": 10_001}), "skip big"},
	)
	s.judge.Can.Restore = false
	s.run(t, row{"EXPIRE 1m BACKUP", small, "expireat now+60000 guarded noted"})

	s.judge = rules.Judge{Can: modern, Dry: true}
	s.run(t, row{"DEL BACKUP", small, "unlink guarded"}, row{"DEL BACKUP", big, "skip big"})
}

func TestUndo(t *testing.T) {
	gone := server{"gone": true, "deadline": -2}
	at := func(deadline int) server {
		return server{"type": "string", "ttl": 5, "deadline": deadline, "size": 9, "dump": dump}
	}
	undo := func(saved action.Saved, rows ...row) {
		t.Helper()
		setting{judge: rules.Judge{Can: modern}, form: rules.Undo, saved: &saved}.run(t, rows...)
	}
	rewritten := with(at(-1), server{"dump": "\x00\x01b0123456789"})

	undo(action.Saved{Deleted: true, Dump: dump, Before: -1}, row{"", gone, "restore"}, row{"", at(-1), "skip"})
	undo(action.Saved{Deleted: true, Dump: dump, Before: clock}, row{"", gone, "noted"})
	undo(action.Saved{Deleted: true, Dump: dump, Before: -1, MayStand: true}, row{"", at(-1), "nothing"}, row{"", rewritten, "skip"})
	undo(action.Saved{Dump: dump, Before: -1, After: clock + 50},
		row{"", at(clock + 52), "persist guarded"},
		row{"", at(clock + 53), "skip"},
		row{"", at(-1), "nothing"},
		row{"", gone, "skip gone"},
		row{"FORCE GONE", gone, "restore"},
	)
	undo(action.Saved{Before: clock + 900, After: clock + 50}, row{"", at(clock + 50), "expireat now+900 guarded"}, row{"FORCE GONE", gone, "skip"})
	undo(action.Saved{Before: clock, After: clock + 50}, row{"", at(clock + 50), "skip"})
	summed := setting{judge: rules.Judge{Can: fact.Abilities{SummedDeadlines: true}}, form: rules.Undo, saved: &action.Saved{Before: -1, After: clock + 500}}
	summed.run(t, row{"", at(clock + 400), "persist guarded"}, row{"", at(clock + 399), "skip"})

	persisted := setting{judge: rules.Judge{Can: modern, Guarded: true}}.run(t, row{"PERSIST BACKUP", at(clock + 50), "persist guarded dumped"})
	undo(persisted.Save(), row{"", at(-1), "expireat now+50 guarded dumped"}, row{"", rewritten, "skip"})
}

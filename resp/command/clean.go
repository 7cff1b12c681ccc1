package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redsweep/redsweep/engine"
	"github.com/redsweep/redsweep/rules"
	"github.com/redsweep/redsweep/rules/text"
)

// CleanRows are CLEAN.* and ENFORCE.TTL. With a nil engine they can be described, but not run.
func CleanRows(e *engine.Engine) []Row {
	h := cleaner{e}
	id := []Arg{Value("id")}
	// The handlers narrow this down, by what the command asks for and whose job it names.
	anyone := []Access{AccessRead, AccessRules, AccessSweep}
	sweeper := []Access{AccessSweep}
	return []Row{
		withGrammar(rules.Clean, Row{
			Name: "CLEAN.DRY", Summary: "Count what CLEAN.RUN would change, and write nothing.",
			Help:     "It takes the words of CLEAN.RUN and gives the same reply.",
			Examples: []string{"CLEAN.DRY MATCH 'session:*' WHERE 'persistent && idle > 30*day' DEL"},
			Arity:    -2, Access: anyone, Mode: Blocking, Handler: h.sweep(rules.Clean, true),
		}),
		withGrammar(rules.Clean, Row{
			Name: "CLEAN.RUN", Summary: "Delete, expire or trim the keys that match, or run named rules.",
			Help: "Give MATCH or PREFIX and exactly one action, or else RULE. Keywords come in any order. " +
				"A duration is 500ms, 90s, 15m, 1h30m, 30d, 2w, 5y, or a number of seconds.\n\n" +
				"The reply is the job's status, as CLEAN.STATUS describes it. Without ASYNC it comes when the job ends. " +
				"If the client goes before that, the job stops writing. A sweep that is not safe to repeat is continued, with `resumed` 1, " +
				"by the same command from the same user and database within " + text.FormatDuration(engine.DefaultTakeover) + ". " +
				"If it has just ended and its answer may have been lost, that command is refused, unless only LIMIT makes it unsafe. " +
				"Any other sweep is continued only by a library's retry: within a second, after a wait of a second or more. " +
				"Otherwise the same command waits its turn and makes a full pass. " +
				"An ID makes a re-send safe whatever became of the connection; an old answer has `replayed` 1.\n\n" +
				"A user with only `read` must say DRY. One with only `rules` may run named rules, adding ARG, DRY, ASYNC, ID and SAMPLE, " +
				"and one with `rules:erase-*` only those whose names match.",
			Examples: []string{
				"CLEAN.RUN MATCH 'cache:*' DEL BACKUP",
				"CLEAN.RUN MATCH '*:history' ZREMRANGEBYSCORE 0 '(now - 30*day) * 1000'",
				"CLEAN.RUN PREFIX feed: LTRIM 0 999 ASYNC ID feeds",
				"CLEAN.RUN RULE erase-user ARG id 42",
			},
			Arity: -2, Access: anyone, Mode: Blocking, Handler: h.sweep(rules.Clean, false),
		}),
		withGrammar(rules.Enforce, Row{
			Name: "ENFORCE.TTL", Summary: "Give a TTL to keys that have none, and cap those that are too long.",
			Help: "Give MATCH or PREFIX, and DEFAULT, MAX or both. No TTL is ever lengthened, and a rerun changes nothing. " +
				"It runs as a job, like CLEAN.RUN. A user with only `read` must say DRY.",
			Examples: []string{"ENFORCE.TTL MATCH '*' EXCEPT 'config:*' DEFAULT 1d MAX 30d JITTER 1h DRY"},
			Arity:    -2, Access: []Access{AccessRead, AccessSweep}, Mode: Blocking, Handler: h.sweep(rules.Enforce, false),
		}),
		withGrammar(rules.Report, Row{
			Name: "CLEAN.REPORT", Summary: "Group keys by the shape of their names, biggest first.",
			Help: "It writes nothing. With no DB, no SELECT and no database in the upstream's URL, it covers every database. " +
				"The status has `memory`, `groups`, the ten `biggest` keys, and `advice`: a dry run for a clear leak, or null. " +
				"Each group has `pattern` (null for the rest), `db`, `select` (words that select exactly its keys), `keys`, " +
				"`bytes` (null if the server will not tell), `no_ttl`, `ttls`, `types`, `biggest`, `queue` (the job framework that owns such keys, or null), " +
				"and for ESTIMATE `keys_margin` and `bytes_margin`.",
			Examples: []string{"CLEAN.REPORT", "CLEAN.REPORT ESTIMATE", "CLEAN.REPORT PREFIX user: TOP 5"},
			Access:   []Access{AccessRead}, Mode: Blocking, Handler: h.sweep(rules.Report, false),
		}),
		withGrammar(rules.Undo, Row{
			Name: "CLEAN.UNDO", Summary: "Put back what a job with BACKUP changed.", Args: id,
			Help: "Deleted keys that are still absent return with their old deadlines, and old deadlines return where the job's still stand. " +
				"Removed elements return beside what has been added since. Those of a stream, or from inside a list, need AS. MATCH and PREFIX undo a part of the backup, by the keys' own names. " +
				"Nothing is overwritten, and what is skipped stays recorded for another undo. FORCE GONE also restores keys that have gone since their TTL was changed, " +
				"and FORCE AGAIN those that an earlier undo restored. It works after a restart, until the backup is older than `backup_keep`.\n\n" +
				"If several jobs had the same ID, it means the newest that changed something, and CLEAN.JOBS lists the older ones as id~1, id~2 and so on. `backup_made` in the reply says when the job started. " +
				"The field is missing from the reply to a re-send, and while another undo runs.",
			Examples: []string{"CLEAN.UNDO j7k2m9xqa DRY", "CLEAN.UNDO j7k2m9xqa PREFIX events: AS restored:"},
			Arity:    -2, Access: sweeper, Mode: Blocking, Handler: h.undo,
		}),
		{
			Name: "CLEAN.SHOW", Summary: "List the keys of a backup, a page at a time.",
			Args: append(id, Value("cursor").Optional(), Option("MATCH", "glob").Optional()),
			Help: "As with SCAN, the reply is the next cursor, which is 0 at the end, and a page; and a key may come more than once. " +
				"Each has `key`, `db`, `change` (`deleted`, `ttl` or `trimmed`), the `elements` and `bytes` recorded, " +
				"and `restored`, which is 1 if an undo has put them back. No value is shown.",
			Examples: []string{"CLEAN.SHOW j7k2m9xqa", "CLEAN.SHOW j7k2m9xqa 1000 MATCH 'user:42:*'"},
			Arity:    -2, MaxArity: 5, Access: []Access{AccessRead}, Mode: Blocking, Handler: h.show,
		},
		{
			Name: "CLEAN.FORGET", Summary: "Remove backups, or some keys' records from them, for good.",
			Args: []Arg{Value("id|*"), Option("MATCH", "glob").Optional().Multiple(), Option("PREFIX", "text").Optional().Multiple()},
			Help: "`*` means every backup in the state folder. With MATCH or PREFIX the other records stay as they are, " +
				"and a job's command is forgotten too if it may name such a key. The reply counts the `backups` changed and the `records` removed.\n\n" +
				"A backup that a job or an undo is using is left, and named in an error once the others have been dealt with: send the command again when that has ended.",
			Examples: []string{"CLEAN.FORGET j7k2m9xqa", "CLEAN.FORGET '*' PREFIX user:42:"},
			Arity:    -2, Access: sweeper, Mode: Blocking, Handler: h.forget,
		},
		{
			Name: "CLEAN.JOBS", Summary: "List the jobs, and what can still be undone.",
			Help: fmt.Sprintf("Clients may have %d jobs under way, of which %d may be reports, undos, or have BACKUP or a SAMPLE over 1000. "+
				"The last %d that ended are remembered, and as many again of those with an ID, and of scheduled ones. "+
				"Each entry has the counts of a status, `user`, `started`, and `undo`, which is 1 if CLEAN.UNDO can take it back. "+
				"A job of another process is listed while its backup can be undone. If it is still running, or was killed, it has a null `state` and no counts. "+
				"A user with only `rules` sees its own jobs.", engine.MaxRunning, engine.MaxBulky, engine.MaxHistory),
			Arity: 1, Access: anyone, Handler: h.jobs,
		},
		{
			Name: "CLEAN.STATUS", Summary: "Show a job's state and counts.", Args: id,
			Help: "`state` is `running`, `paused`, `done`, `partial` (finished, but `skipped` is not 0), `limited`, `cancelled` or `failed` (`error` says why). " +
				"`command` is the rule as understood, with cut-offs by the server's clock.\n\n" +
				"`source` is `scan`, `index`, `keys` (names given in full, of which `absent` do not exist), `live` (keys just written) or `backup`. " +
				"`scanned` counts the names that it gave, `matched` the keys selected, and `changed` those changed, or that would be if `dry` is 1. " +
				"A trim also counts `elements` removed and keys `emptied`; ENFORCE.TTL counts `missing_ttl` and `clamped_ttl`. " +
				"Keys are left alone as `unknown` (the filter could not be evaluated), `protected`, `skipped` (`warnings` says why) or `errors` (the server refused).\n\n" +
				"`progress` is an estimate from 0 to 100, `sample` lists changed names, and `rules` has each named rule's own counts. " +
				"`resumed` or `replayed` is 1 only in the answer to a re-sent command that found its job unfinished, or ended. " +
				"Where samples and reports grow large, older jobs keep only their totals.",
			Arity: 2, Access: anyone, Handler: h.onJob(AccessRead, showJob),
		},
		{
			Name: "CLEAN.WAIT", Summary: "Wait for a job to end, and show its status.", Args: append(id, Value("duration").Optional()),
			Help:     "After the duration it answers with the status so far. A failed job gives an error. The job does not depend on this client.",
			Examples: []string{"CLEAN.WAIT feeds 30s"},
			Arity:    -2, MaxArity: 3, Access: anyone, Mode: Blocking, Handler: h.onJob(AccessRead, waitForJob),
		},
		{
			Name: "CLEAN.PAUSE", Summary: "Pause a job after its current step.", Args: id,
			Help:  "Pausing, resuming or cancelling another user's job needs `sweep`.",
			Arity: 2, Access: anyone, Handler: h.onJob(AccessSweep, pauseJob),
		},
		withGrammar(rules.Resume, Row{
			Name: "CLEAN.RESUME", Summary: "Continue a paused job, or retune a running one.", Args: id,
			Help:     "RATE and LOAD need `sweep`.",
			Examples: []string{"CLEAN.RESUME feeds RATE 5000"},
			Arity:    -2, Access: anyone, Handler: h.onJob(AccessSweep, resumeJob),
		}),
		{
			Name: "CLEAN.CANCEL", Summary: "Stop a job after its current step.", Args: id,
			Help:  "What it has changed stays changed.",
			Arity: 2, Access: anyone, Mode: Blocking, Handler: h.onJob(AccessSweep, cancelJob),
		},
		{
			Name: "CLEAN.RULES", Summary: "List the named rules, with their next and last runs.",
			Help: "The last run is the last in this process; another sidecar may have had a later turn. " +
				"A user with only `rules:glob` sees the rules that it may run.\n\n" +
				"`live` is a live rule's period, or null. Such a rule also has `state` (`following`, `catching up`, `polling` or `standby`), its `reason` or null, " +
				"`lag_ms` (the age of the oldest write that may not have been dealt with), and the counts of a status, since it was loaded.",
			Arity: 1, Access: anyone, Handler: h.rules,
		},
		{
			Name: "CLEAN.INDEX", Summary: "Show whether the index is ready, and its size.",
			Help: "`state` is `ready`, `building` or `off`, and `reason` says why it is off or is being built again. Unless it is ready, sweeps scan, with the same result. " +
				"It keeps `prefixes` in the database `db`. `names` may include some that have just gone, `bytes` is their memory, and `builds` counts the scans that have filled it.",
			Arity: 1, Access: []Access{AccessRead}, Handler: h.index,
		},
		{
			Name: "CLEAN.RELOAD", Summary: "Read the rule file again.",
			Help:  "A file with an error is refused, and the old rules stay. Jobs under way keep the rules that they started with, but a new `protect` holds for them at once.",
			Arity: 1, Access: sweeper, Handler: h.reload,
		},
	}
}

// withGrammar adds to a row the syntax and help of the keywords of a form.
func withGrammar(form rules.Form, row Row) Row {
	var actions []Arg
	actionsAt := 0
	row.Args = slices.Clone(row.Args)
	for _, k := range rules.Keywords {
		if k.Forms&form == 0 {
			continue
		}
		row.Keywords = append(row.Keywords, Keyword{strings.Join(append([]string{k.Name}, k.Args...), " "), k.Help})
		arg := keywordArg(k)
		switch {
		case k.Group == rules.Action:
			actions, actionsAt = append(actions, arg), len(row.Args)
		case k.Repeats:
			row.Args = append(row.Args, arg.Optional().Multiple())
		default:
			row.Args = append(row.Args, arg.Optional())
		}
	}
	if actions != nil {
		row.Args = slices.Insert(row.Args, actionsAt, OneOf(actions...).Optional()) // RULE needs none
	}
	return row
}

func keywordArg(k rules.Keyword) Arg {
	switch len(k.Args) {
	case 0:
		return Token(k.Name)
	case 1:
		return Option(k.Name, k.Args[0])
	}
	parts := []Arg{Token(k.Name)}
	for _, name := range k.Args {
		parts = append(parts, Value(name))
	}
	return Block(parts...)
}

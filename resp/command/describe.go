package command

import (
	"cmp"
	"strings"
)

// command is COMMAND, from which client programs learn the rows.
func (t *Table) command(c *Call) Reply {
	if len(c.Args) == 0 {
		return ArrayOf(t.rows, commandInfo)
	}
	sub, names := strings.ToUpper(c.Args[0]), c.Args[1:]
	if len(names) > len(t.rows) {
		// A short request must not buy a huge reply.
		return Usagef("too many names; there are only %d commands", len(t.rows))
	}
	var rows []*Row
	for _, name := range names {
		rows = append(rows, t.Find(name))
	}
	if len(names) == 0 {
		rows = t.rows
	}
	switch {
	case sub == "COUNT" && len(names) == 0:
		return Int(len(rows))
	case sub == "INFO":
		return ArrayOf(rows, commandInfo)
	case sub == "DOCS":
		var docs []Field
		for _, row := range rows {
			if row != nil {
				docs = append(docs, Field{strings.ToLower(row.Name), commandDocs(row)})
			}
		}
		return Map(docs...)
	}
	return t.Find("COMMAND").unknownSubcommand()
}

// commandInfo declares no keys: a client has only this one server to route to.
func commandInfo(r *Row) Reply {
	if r == nil {
		return Null()
	}
	var flags []Reply
	if r.public {
		flags = append(flags, Simple("no_auth"))
	}
	if r.Mode == Blocking {
		flags = append(flags, Simple("blocking"))
	}
	return Array(Bulk(strings.ToLower(r.Name)), Int(cmp.Or(r.Arity, -1)), Array(flags...),
		Int(0), Int(0), Int(0), Array(), Array(), Array(), Array())
}

func commandDocs(r *Row) Reply {
	group, _, dotted := strings.Cut(strings.ToLower(r.Name), ".")
	if !dotted {
		group = "connection"
	}
	fields := []Field{{"summary", Bulk(r.Summary)}, {"group", Bulk(group)}}
	if len(r.Args) > 0 {
		fields = append(fields, Field{"arguments", ArrayOf(r.Args, Arg.docs)})
	}
	return Map(fields...)
}

// docs is the argument as COMMAND DOCS gives it.
func (a Arg) docs() Reply {
	fields := []Field{{"name", Bulk(a.name)}, {"type", Bulk(a.kind)}}
	if a.token != "" {
		fields = append(fields, Field{"token", Bulk(a.token)})
	}
	var flags []string
	if a.optional {
		flags = append(flags, "optional")
	}
	if a.multiple {
		flags = append(flags, "multiple")
	}
	if a.multiple && a.token != "" {
		flags = append(flags, "multiple_token")
	}
	if flags != nil {
		// redis-cli aborts unless these are simple strings.
		fields = append(fields, Field{"flags", ArrayOf(flags, Simple)})
	}
	if a.parts != nil {
		fields = append(fields, Field{"arguments", ArrayOf(a.parts, Arg.docs)})
	}
	return Map(fields...)
}

package command

import "strings"

// Arg describes a part of a command's syntax.
type Arg struct {
	kind               string // as COMMAND DOCS names it
	name, token        string
	optional, multiple bool
	parts              []Arg
}

// Value is a word of the user's choice: key.
func Value(name string) Arg { return Arg{kind: "string", name: name} }

// Token is a keyword on its own: ASYNC.
func Token(token string) Arg {
	return Arg{kind: "pure-token", name: strings.ToLower(token), token: token}
}

// Option is a keyword and its value: LIMIT n.
func Option(token, value string) Arg { return Arg{kind: "string", name: value, token: token} }

// OneOf is a choice: FIXED|SLIDING.
func OneOf(choices ...Arg) Arg { return Arg{kind: "oneof", name: "choice", parts: choices} }

// Block is a sequence that is chosen, left out or repeated as a whole: score member.
func Block(parts ...Arg) Arg { return Arg{kind: "block", name: "block", parts: parts} }

// Optional is a that may be left out.
func (a Arg) Optional() Arg {
	a.optional = true
	return a
}

// Multiple is a that may be repeated, keyword and all.
func (a Arg) Multiple() Arg {
	a.multiple = true
	return a
}

// Syntax is the command with its arguments, on one line.
func (r *Row) Syntax() string {
	return strings.TrimSpace(r.Name + " " + syntax(r.Args, " "))
}

func syntax(args []Arg, separator string) string {
	texts := make([]string, len(args))
	for i, a := range args {
		texts[i] = a.syntax()
	}
	return strings.Join(texts, separator)
}

func (a Arg) syntax() string {
	var text string
	switch a.kind {
	case "pure-token":
		text = a.token
	case "block":
		text = syntax(a.parts, " ")
	case "oneof":
		text = syntax(a.parts, " | ")
		if !a.optional || a.multiple {
			text = "<" + text + ">"
		}
	default:
		text = strings.TrimSpace(a.token + " " + a.name)
	}
	switch {
	case a.optional && a.multiple:
		return "[" + text + " ...]"
	case a.optional:
		return "[" + text + "]"
	case a.multiple:
		return text + " [" + text + " ...]"
	}
	return text
}

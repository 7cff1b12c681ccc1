package command

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

const (
	// redisVersion is the Redis whose connection commands these follow. Clients
	// parse it to choose what to send.
	redisVersion  = "7.0.0"
	maxClientName = 256
)

// connectionRows are what clients send in order to connect.
func (t *Table) connectionRows() []Row {
	names := Value("command").Optional().Multiple()
	return []Row{{
		Name: "AUTH", Summary: "Log in.", Help: "A password alone is that of the user named default.",
		Args:  []Arg{Value("username").Optional(), Value("password")},
		Arity: -2, MaxArity: 3, public: true, Handler: t.auth,
	}, {
		Name: "HELLO", Summary: "Choose RESP2 or RESP3, and log in.",
		Args: []Arg{Block(Value("protover"),
			Block(Token("AUTH"), Value("username"), Value("password")).Optional(),
			Option("SETNAME", "name").Optional()).Optional()},
		public: true, Handler: t.hello,
	}, {
		Name: "SELECT", Summary: "Choose the upstream database for this connection's commands.",
		Args: []Arg{Value("index")}, Arity: 2, Handler: selectDB,
	}, {
		Name: "PING", Summary: "Check that redsweep answers. The upstream is not asked.",
		Args: []Arg{Value("message").Optional()}, Arity: -1, MaxArity: 2, Handler: ping,
	}, {
		Name: "ECHO", Summary: "Return the message.",
		Args: []Arg{Value("message")}, Arity: 2, Handler: func(c *Call) Reply { return Bulk(c.Args[0]) },
	}, {
		Name: "INFO", Summary: "Describe this redsweep, not its upstream.",
		Args: []Arg{Value("section").Optional().Multiple()}, Handler: t.info,
	}, {
		Name: "CLIENT", Summary: "Name or identify this connection.",
		Args: []Arg{OneOf(Token("ID"), Token("GETNAME"), Option("SETNAME", "name"),
			Block(Token("SETINFO"), Value("attribute"), Value("value")))},
		Arity: -2, Handler: t.client,
	}, {
		Name: "COMMAND", Summary: "Describe the commands to a client program.",
		Args:    []Arg{OneOf(Token("COUNT"), Block(Token("DOCS"), names), Block(Token("INFO"), names)).Optional()},
		Handler: t.command,
	}, {
		Name: "QUIT", Summary: "Close the connection.",
		public: true, Handler: quit,
	}}
}

func (t *Table) auth(c *Call) Reply {
	if len(c.Args) == 1 {
		return t.login(c.Session, defaultUser, c.Args[0])
	}
	return t.login(c.Session, c.Args[0], c.Args[1])
}

func (t *Table) login(s *Session, name, password string) Reply {
	user := t.accounts.login(name, password)
	if user == nil {
		return coded("WRONGPASS", "invalid username-password pair")
	}
	s.User = user
	return OK()
}

// hello works on a copy of the session, so that a failure changes nothing.
func (t *Table) hello(c *Call) Reply {
	next, args := *c.Session, c.Args
	if len(args) > 0 {
		if args[0] != "2" && args[0] != "3" {
			return coded("NOPROTO", "unsupported protocol version; use 2 or 3")
		}
		next.Protocol, args = int(args[0][0]-'0'), args[1:]
	}
	for len(args) > 0 {
		var step Reply
		switch {
		case strings.EqualFold(args[0], "AUTH") && len(args) >= 3:
			step, args = t.login(&next, args[1], args[2]), args[3:]
		case strings.EqualFold(args[0], "SETNAME") && len(args) >= 2:
			step, args = setName(&next, args[1]), args[2:]
		default:
			step = t.Find("HELLO").misused()
		}
		if step.Kind == KindError {
			return step
		}
	}
	if next.User == nil {
		return coded("NOAUTH", "Authentication required. Send AUTH first, or HELLO 3 AUTH username password")
	}
	*c.Session = next
	return Map(
		Field{"server", Bulk("redsweep")}, Field{"version", Bulk(redisVersion)},
		Field{"proto", Int(c.Session.Protocol)}, Field{"id", Int(c.Session.ID)},
		Field{"mode", Bulk("standalone")}, Field{"role", Bulk("master")}, Field{"modules", Array()},
	)
}

func setName(s *Session, name string) Reply {
	if len(name) > maxClientName || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Usagef("a client name is up to %d printable ASCII characters, with no spaces", maxClientName)
	}
	s.ClientName = name
	return OK()
}

// selectDB takes the numbers that DB does. The upstream alone knows how many of them it has.
func selectDB(c *Call) Reply {
	db, err := strconv.ParseUint(c.Args[0], 10, 16)
	if err != nil {
		return Usagef("a database is a whole number from 0 to %d", math.MaxUint16)
	}
	c.Session.DB, c.Session.Selected = int(db), true
	return OK()
}

func quit(c *Call) Reply {
	c.Session.Quit = true
	return OK()
}

func ping(c *Call) Reply {
	if len(c.Args) == 0 {
		return Simple("PONG")
	}
	return Bulk(c.Args[0])
}

func (t *Table) info(c *Call) Reply {
	wanted := func(sections ...string) bool {
		return slices.ContainsFunc(c.Args, func(arg string) bool { return slices.Contains(sections, strings.ToLower(arg)) })
	}
	var texts []string
	for _, section := range [][]string{
		{"Server", "redis_version:" + redisVersion, "redis_mode:standalone", "server_name:redsweep",
			"redsweep_version:" + t.Version, fmt.Sprint("process_id:", os.Getpid())},
		{"Persistence", "loading:0"},
		{"Replication", "role:master"},
		{"Cluster", "cluster_enabled:0"},
	} {
		if len(c.Args) == 0 || wanted("all", "default", "everything", strings.ToLower(section[0])) {
			texts = append(texts, "# "+strings.Join(section, "\r\n")+"\r\n")
		}
	}
	return Bulk(strings.Join(texts, "\r\n"))
}

func (t *Table) client(c *Call) Reply {
	sub, n := strings.ToUpper(c.Args[0]), len(c.Args)
	switch {
	case sub == "ID" && n == 1:
		return Int(c.Session.ID)
	case sub == "GETNAME" && n == 1 && c.Session.ClientName == "":
		return Null()
	case sub == "GETNAME" && n == 1:
		return Bulk(c.Session.ClientName)
	case sub == "SETNAME" && n == 2:
		return setName(c.Session, c.Args[1])
	case sub == "SETINFO" && n == 3:
		return OK() // nothing here lists clients, so there is no use for it
	}
	return t.Find("CLIENT").unknownSubcommand()
}

func (r *Row) unknownSubcommand() Reply {
	return Usagef("unknown subcommand or wrong number of arguments; the syntax is %s", r.Syntax())
}

package upstream

import (
	"strconv"
	"strings"

	"github.com/redsweep/redsweep/rules"
)

// Info is what we use of INFO. Known is false where the server will not give it.
type Info struct {
	Known bool
	RunID string
	// History names the lines of replication that the data descends from.
	History  []string
	Replica  bool
	Promoted bool // it was once a replica, or was restarted from a file
	LFU      bool
	Loading  bool
	Commands int64 // processed since it started, or -1
	// Offset is the primary's replication offset, and Replicas are those of its online replicas.
	Offset   int64
	Replicas []int64
	// Keyspace is nil where the section is missing.
	Keyspace map[int]Keyspace
}

// Keyspace is the size of one database.
type Keyspace struct{ Keys, WithTTL int64 }

// ReadInfo sends one INFO.
func ReadInfo(conn *Conn) (Info, error) {
	reply := conn.Do("info")
	if Broken(reply.Err) || Unready(reply.Err) {
		return Info{}, reply.Err
	}
	return parseInfo(reply.Text), nil
}

// Process is the same for two readings only if a cursor from the first holds at the second:
// it changes with a restart and with a promotion. It is "" if INFO does not say.
func (i Info) Process() string {
	if i.Promoted {
		return i.RunID + i.History[len(i.History)-1]
	}
	return i.RunID
}

func parseInfo(text string) Info {
	info := Info{Commands: -1}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch name {
		case "run_id":
			info.RunID = value
		case "role":
			info.Known, info.Replica = true, value != "master"
		case "master_replid", "master_replid2":
			if strings.Trim(value, "0") != "" {
				info.History = append(info.History, value)
				info.Promoted = info.Promoted || name == "master_replid2"
			}
		case "loading":
			info.Loading = value == "1"
		case "maxmemory_policy":
			info.LFU = strings.Contains(value, "lfu")
		case "total_commands_processed":
			info.Commands = number(value)
		case "master_repl_offset":
			info.Offset = number(value)
		case "# Keyspace":
			info.Keyspace = map[int]Keyspace{}
		default:
			if db, ok := strings.CutPrefix(name, "db"); ok && info.Keyspace != nil && strings.HasPrefix(value, "keys=") {
				info.Keyspace[int(number(db))] = Keyspace{part(value, "keys"), part(value, "expires")}
			} else if strings.HasPrefix(name, "slave") && strings.Contains(value, "state=online") {
				info.Replicas = append(info.Replicas, part(value, "offset"))
			}
		}
	}
	return info
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// part returns one number of a list such as keys=3,expires=1.
func part(list, name string) int64 {
	_, rest, _ := strings.Cut(","+list, ","+name+"=")
	value, _, _ := strings.Cut(rest, ",")
	return number(value)
}

// Abilities are what a node can do for our user.
type Abilities struct {
	rules.Abilities
	Deadlines bool // PEXPIRETIME
	NoTouch   bool // leased connections leave idle times alone
	Restore   bool
}

// Probe finds the node's abilities by trying commands that change nothing. Memory and Restore
// are tried only if asked for, because a refusal shows in the server's ACL log.
func Probe(conn *Conn, memory, restore bool) (can Abilities, err error) {
	const key = rules.OwnPrefix + "probe"
	// PEXPIRETIME came with PEXPIRE's conditions, and unlike them it is not a write.
	conn.Put("pexpiretime", key)
	if memory {
		conn.Put("memory", "usage", key)
	}
	if restore {
		conn.Put("restore", key, "0", "not a dump")
	}
	conn.Flush()
	err = conn.next().Err
	can.Conditions, can.Deadlines = !unknownCommand(err), !Absent(err)
	can.Memory = memory && !Absent(conn.next().Err)
	can.Restore = restore && !Absent(conn.next().Err)
	can.NoTouch = conn.NoTouch
	return can, conn.err
}

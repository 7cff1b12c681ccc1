package upstream

import (
	"context"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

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
func ReadInfo(ctx context.Context, conn *redis.Conn) (Info, error) {
	text, err := conn.Info(ctx).Result()
	if Broken(err) || Unready(err) {
		return Info{}, err
	}
	return parseInfo(text), nil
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
func (n *Node) Probe(ctx context.Context, conn *redis.Conn, memory, restore bool) (Abilities, error) {
	const key = rules.OwnPrefix + "probe"
	pipe := conn.Pipeline()
	// PEXPIRETIME came with PEXPIRE's conditions, and unlike them it is not a write.
	deadline := pipe.Do(ctx, "pexpiretime", key)
	var usage, revive *redis.Cmd
	if memory {
		usage = pipe.Do(ctx, "memory", "usage", key)
	}
	if restore {
		revive = pipe.Do(ctx, "restore", key, "0", "not a dump")
	}
	if _, err := pipe.Exec(ctx); Broken(err) {
		return Abilities{}, err
	}
	return Abilities{
		Abilities: rules.Abilities{Conditions: !unknownCommand(deadline.Err()), Memory: memory && !Absent(usage.Err())},
		Deadlines: !Absent(deadline.Err()), NoTouch: n.noTouch.Load(), Restore: restore && !Absent(revive.Err()),
	}, nil
}

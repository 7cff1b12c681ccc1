package upstream

import (
	"net"
	"strconv"
	"strings"
	"time"
)

// Info is what we use of INFO. Known is false where the server will not give it.
type Info struct {
	Known bool
	RunID string
	// History names the lines of replication that the data descends from.
	History []string
	Replica bool
	// Promoted means that it was once a replica, or was restarted from a file.
	Promoted bool
	Loading  bool
	Commands int64 // processed since it started, or -1
	Ours     int64 // that our sweeps had sent to its address by then
	NoTouch  bool  // of the connection that it was read on
	Memory   Memory
	// CursorIsKey means Kvrocks, whose SCAN goes on from the last key that it gave, and misses the next if that one has gone.
	CursorIsKey bool

	// Offset is the primary's replication offset, and Replicas are those that are online.
	Offset   int64
	Replicas []Replica
	// ReplicaBuffers is how many bytes it holds for its replicas, or -1.
	ReplicaBuffers int64

	// Keyspace is nil where the section is missing or may be stale.
	Keyspace map[int]Keyspace

	formerLine string // the line of replication before its last promotion
	micros     int64  // its Unix time, or 0
}

// Memory is how full a server is. Limit is 0 if it has none.
type Memory struct {
	Used, Limit int64
	Policy      string
}

// EvictsByTTL reports whether giving a key a TTL lets the server evict it.
func (m Memory) EvictsByTTL() bool { return m.Limit > 0 && strings.HasPrefix(m.Policy, "volatile-") }

// Replica is a primary's view of one.
type Replica struct {
	Addr   string
	Offset int64         // what it has confirmed
	Quiet  time.Duration // since it last confirmed anything
}

// Keyspace is the size of one database.
type Keyspace struct{ Keys, WithTTL, WithFieldTTLs int64 }

// ReadInfo sends one INFO.
func ReadInfo(conn *Conn) (Info, error) {
	reply := conn.Do("info")
	if Passing(reply.Err) {
		return Info{}, reply.Err
	}
	info := parseInfo(reply.Text)
	info.Ours, info.NoTouch = conn.node.sent.Load(), conn.NoTouch
	return info, nil
}

// Continues reports whether all that the server confirmed at an earlier reading still stands,
// and a cursor from then still holds: it has been neither restarted nor promoted.
func (i Info) Continues(earlier Info) bool {
	return i.RunID == earlier.RunID && (i.formerLine == "" || i.formerLine == earlier.formerLine)
}

func parseInfo(text string) Info {
	info := Info{Commands: -1, ReplicaBuffers: -1}
	var inKeyspace bool
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch {
		case name == "":
		case name[0] == '#':
			inKeyspace = name == "# Keyspace"
			if inKeyspace {
				info.Keyspace = map[int]Keyspace{}
			}
		case name == "kvrocks_version":
			info.CursorIsKey = true
		case inKeyspace:
			info.readKeyspace(name, value)
		default:
			info.readField(name, value)
		}
	}
	if info.RunID == "" {
		info.Keyspace = nil
	}
	return info
}

// readKeyspace trusts the section only as Redis writes it. Servers that count their keys now and then add lines of their own.
func (i *Info) readKeyspace(name, value string) {
	db, isDB := strings.CutPrefix(name, "db")
	if !isDB || i.Keyspace == nil {
		i.Keyspace = nil
		return
	}
	i.Keyspace[int(number(db))] = Keyspace{
		Keys:          number(part(value, "keys")),
		WithTTL:       number(part(value, "expires")),
		WithFieldTTLs: number(part(value, "subexpiry")) + number(part(value, "keys_with_volatile_items")),
	}
}

func (i *Info) readField(name, value string) {
	switch name {
	case "run_id":
		i.RunID = value
	case "server_time_usec":
		i.micros = number(value)
	case "role":
		i.Known, i.Replica = true, value != "master"
	case "master_replid", "master_replid2":
		if strings.Trim(value, "0") == "" {
			return
		}
		i.History = append(i.History, value)
		if name == "master_replid2" {
			i.Promoted, i.formerLine = true, value
		}
	case "total_net_repl_input_bytes":
		i.Promoted = i.Promoted || number(value) > 0
	case "loading":
		i.Loading = value == "1"
	case "used_memory":
		i.Memory.Used += number(value)
	case "mem_not_counted_for_evict":
		i.Memory.Used -= number(value)
	case "maxmemory":
		i.Memory.Limit = number(value)
	case "maxmemory_policy":
		i.Memory.Policy = value
	case "mem_clients_slaves":
		i.ReplicaBuffers = number(value)
	case "total_commands_processed":
		i.Commands = number(value)
	case "master_repl_offset":
		i.Offset = number(value)
	default:
		if strings.HasPrefix(name, "slave") && part(value, "state") == "online" {
			i.Replicas = append(i.Replicas, Replica{
				Addr:   net.JoinHostPort(part(value, "ip"), part(value, "port")),
				Offset: number(part(value, "offset")),
				Quiet:  time.Duration(number(part(value, "lag"))) * time.Second,
			})
		}
	}
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// part returns one value of a list such as keys=3,expires=1.
func part(list, name string) string {
	_, rest, _ := strings.Cut(","+list, ","+name+"=")
	value, _, _ := strings.Cut(rest, ",")
	return value
}

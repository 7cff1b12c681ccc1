package upstream

import (
	"cmp"
	"strings"

	"github.com/redsweep/redsweep/rules"
)

// ProbeKey is the name on which commands are tried.
const ProbeKey = rules.OwnPrefix + "probe"

// Feature is a set of things that a server may or may not do for our user.
type Feature uint16

// The features.
const (
	Deadlines  Feature = 1 << iota // PEXPIRETIME
	Conditions                     // PEXPIRE NX, XX and LT
	Sizes                          // MEMORY USAGE
	Samples                        // and its SAMPLES
	Restore                        // RESTORE, with ABSTTL
	FieldTTLs                      // HPTTL
	DelEx                          // with IFEQ
	DelIfEq
	// TrueMinID is an XTRIM MINID that stops at its id. In Redis 6.2.6 it does not, among entries that span 25 days.
	TrueMinID
)

// Has reports whether f is among them.
func (set Feature) Has(f Feature) bool { return set&f != 0 }

// A probe changes nothing, because its key does not exist.
var probes = []struct {
	feature  Feature
	command  []string
	expected func(Value) bool
}{
	{Deadlines, []string{"pexpiretime", ProbeKey}, func(v Value) bool { return v.Int == -2 }},
	{Conditions, []string{"pexpire", ProbeKey, "1", "xx", "lt"}, func(v Value) bool { return v.Kind == ':' }},
	{Sizes, []string{"memory", "usage", ProbeKey}, func(v Value) bool { return v.Null }},
	{Samples, []string{"memory", "usage", ProbeKey, "samples", "1"}, func(v Value) bool { return v.Null }},
	{Restore, restoreProbe(1), refusesPayload},
	{FieldTTLs, []string{"hpttl", ProbeKey, "fields", "1", "f"}, func(v Value) bool { return len(v.Items) == 1 }},
	{DelEx, []string{"delex", ProbeKey, "ifeq", "v"}, func(v Value) bool { return v.Kind == ':' }},
	{DelIfEq, []string{"delifeq", ProbeKey, "v"}, func(v Value) bool { return v.Kind == ':' }},
	// The fault shows only in a write, so a server must be new enough to know PEXPIRETIME, whether or not we may use it.
	{TrueMinID, []string{"pexpiretime", ProbeKey}, func(v Value) bool { return v.Int == -2 || Code(v.Err) == "NOPERM" }},
}

// restoreProbe has a payload whose version no server knows.
func restoreProbe(bytes int) []string {
	return []string{"restore", ProbeKey, "0", strings.Repeat("\xff", bytes), "absttl"}
}

func refusesPayload(v Value) bool { return v.Err != nil && strings.Contains(v.Err.Error(), "payload") }

// understood reports whether a refusal is one that a server gives only after it has
// accepted the command and the number of its words: about the key, or about its own state.
func understood(err error) bool {
	code := Code(err)
	return Redirected(err) || Unready(err) || code == "OOM" || code == "MISCONF" || code == "NOPERM" && !Absent(err)
}

// Probe returns those of the wanted features whose probes get the expected answer.
// Only what is needed should be wanted, because a refusal shows in the server's ACL log.
func Probe(conn *Conn, wanted Feature) (found Feature, err error) {
	for _, p := range probes {
		if wanted.Has(p.feature) {
			conn.Put(p.command...)
		}
	}
	_ = conn.send(conn.node.options.ReadTimeout)
	for _, p := range probes {
		if !wanted.Has(p.feature) {
			continue
		}
		reply := conn.next()
		if code := Code(reply.Err); code == "LOADING" || code == "BUSY" {
			err = reply.Err
		}
		if p.expected(reply) || understood(reply.Err) {
			found |= p.feature
		}
	}
	return found, cmp.Or(conn.err, err)
}

// Restores reports whether the server takes a RESTORE of that many bytes. One that does not hangs up.
func Restores(conn *Conn, bytes int) bool {
	reply := conn.Do(restoreProbe(bytes)...)
	if !refusesPayload(reply) && !understood(reply.Err) {
		conn.Close()
		return false
	}
	return true
}

// TransactionRefusal is the error, if any, that the server has for a command inside MULTI.
func TransactionRefusal(conn *Conn) error {
	conn.Put("multi")
	conn.Put("ping")
	conn.Put("exec")
	replies := make([]Value, conn.Owed())
	conn.Exchange(replies)
	if unknownCommand(replies[2].Err) {
		conn.Close() // it is left in MULTI
	}
	return FirstError(replies)
}

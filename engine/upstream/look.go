package upstream

import (
	"context"
	"errors"
	"strings"
)

// Look reads INFO on a sweep's connection. Those who ask at once share a reading, which they must not change.
func (n *Node) Look(ctx context.Context) (Info, error) {
	return n.looks.Ask(ctx, func() (Info, error) {
		conn, err := n.Lease(context.Background(), 0)
		if err != nil {
			return Info{}, err
		}
		defer conn.Release()
		return ReadInfo(conn)
	})
}

// Calls are how often a server has run commands, since it started or its statistics were reset.
type Calls struct {
	All, Swaps int64
	// Repointed counts those that make it a replica or a primary. Redis 6.2 keeps no other sign of a promotion for long.
	Repointed int64
}

// ReadCalls sends one INFO.
func ReadCalls(conn *Conn) (calls Calls, err error) {
	reply := conn.Do("info", "commandstats")
	if reply.Err != nil {
		return calls, reply.Err
	}
	if !strings.HasPrefix(reply.Text, "# Commandstats") {
		return calls, refusal("ERR INFO has no commandstats section")
	}
	for line := range strings.Lines(reply.Text) {
		name, counts, _ := strings.Cut(line, ":calls=")
		count, _, _ := strings.Cut(counts, ",")
		if count == "" {
			continue
		}
		n := number(count)
		calls.All += n
		switch name {
		case "cmdstat_swapdb":
			calls.Swaps = n
		case "cmdstat_replicaof", "cmdstat_slaveof":
			calls.Repointed += n
		}
	}
	return calls, nil
}

// Calls reads them on a sweep's connection.
func (n *Node) Calls(ctx context.Context) (Calls, error) {
	conn, err := n.Lease(ctx, 0)
	if err != nil {
		return Calls{}, err
	}
	defer conn.Release()
	return ReadCalls(conn)
}

// The ways in which a server may differ from the one that was examined.
var (
	ErrOtherProcess = errors.New("it was restarted or replaced")
	ErrNoPrimary    = errors.New("it is a replica, or is loading its data")
	ErrOtherSlots   = errors.New("its slots have changed")
)

// Sighting is a primary at one moment. Outside a cluster its Mark is zero.
type Sighting struct {
	Node *Node
	Info Info
	Mark Mark
}

// Change says why a primary may hold keys that no write on it has made since an earlier sighting, or is nil.
func (s *Sighting) Change(earlier *Sighting) error {
	switch {
	case s.Info.Replica || s.Info.Loading:
		return ErrNoPrimary
	case !s.Info.Continues(earlier.Info):
		return ErrOtherProcess
	case s.Mark != earlier.Mark:
		return ErrOtherSlots
	}
	return nil
}

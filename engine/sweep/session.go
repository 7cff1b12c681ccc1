package sweep

import (
	"fmt"
	"slices"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
)

// session is how far a connection has come in guarding a step.
type session struct {
	wire  *pace.Wire
	stage sessionStage
	keys  int // under WATCH
}

type sessionStage uint8

const (
	unguarded sessionStage = iota
	watching
	inTransaction
)

func (s *session) watching() bool { return s.stage != unguarded }

func isBusy(it *item) bool { return it.Busy }

// queueWatch returns where the reply will be. A busy key goes in the transaction, but is not watched.
func (s *session) queueWatch(items []*item) int {
	s.keys = len(items)
	if slices.ContainsFunc(items, isBusy) {
		items = slices.DeleteFunc(slices.Clone(items), isBusy)
	}
	if len(items) > 0 {
		putKeys(s.wire.Conn, "watch", items)
	} else {
		s.wire.Put("unwatch")
	}
	return s.wire.Owed() - 1
}

func (s *session) watched(reply upstream.Value) error {
	if reply.Err != nil {
		return fmt.Errorf("this needs WATCH, to guard its writes: %w", reply.Err)
	}
	s.stage = watching
	return nil
}

func (s *session) opened(reply upstream.Value) error {
	if reply.Err != nil {
		return needsTransactions(reply.Err)
	}
	s.stage = inTransaction
	return nil
}

// end queues the end of the guard, and reports whether that is an EXEC.
func (s *session) end() (transaction bool) {
	stage := s.stage
	s.stage = unguarded
	switch stage {
	case watching:
		s.wire.Put("unwatch")
	case inTransaction:
		s.wire.Put("exec")
	}
	return stage == inTransaction
}

func needsTransactions(err error) error {
	return fmt.Errorf("this needs MULTI and EXEC, to guard its writes: %w", err)
}

// putKeys queues one command that names all the keys.
func putKeys(conn *upstream.Conn, command string, items []*item) {
	conn.Begin(1 + len(items)).Words(command)
	for _, it := range items {
		conn.Words(it.Name)
	}
}

package sweep

import (
	"context"
	"errors"

	"github.com/redsweep/redsweep/engine/upstream"
)

// maxWitnesses bounds the sweeps on a server with no run id, where each keeps connections of its own.
const maxWitnesses = 64

// witness tells a shard whether its server is still the same process. Where that has no run id, the
// witness keeps a connection from one look to the next, and only that it still stands shows it.
type witness struct {
	node *upstream.Node
	conn *upstream.Conn
}

func (w *witness) stands() bool { return w.conn != nil && !w.conn.HungUp() }

func (w *witness) reconnect(ctx context.Context) (err error) {
	w.close()
	if w.node.Witnesses.Add(1) > maxWitnesses {
		err = upstream.Finalf("%s gives no run id through INFO, so at most %d sweeps can work on it at once; wait for one, or grant +info", w.node.Addr, maxWitnesses)
	} else {
		w.conn, err = w.node.Lease(ctx, 0)
	}
	if err != nil {
		w.node.Witnesses.Add(-1)
	}
	return err
}

// look reads INFO, and says how the server has changed since it was examined, if it has been and has.
func (w *witness) look(ctx context.Context, before *server) (info upstream.Info, change string, err error) {
	stood := w.stands()
	if stood {
		info, err = upstream.ReadInfo(w.conn)
	} else {
		info, err = w.node.Look(ctx)
	}
	if err == nil && !stood {
		err = w.renew(ctx, info)
	}
	switch {
	case err != nil:
	case info.Loading:
		err = errors.New("it is loading its data")
	case before == nil:
	case !info.Continues(before.info):
		change = w.node.Addr + " was restarted or replaced"
	case info.RunID == "" && !stood:
		change = w.node.Addr + " lost our connection, and with no run id from INFO it may have been restarted"
	}
	return info, change, err
}

// renew also follows passes that met no fault, during which the server may have closed the connection as idle.
func (w *witness) renew(ctx context.Context, info upstream.Info) error {
	if info.RunID != "" || w.stands() {
		return nil
	}
	return w.reconnect(ctx)
}

func (w *witness) close() {
	if w.conn != nil {
		w.conn.Release()
		w.conn = nil
		w.node.Witnesses.Add(-1)
	}
}

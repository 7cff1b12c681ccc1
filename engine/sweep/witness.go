package sweep

import (
	"context"
	"errors"

	"github.com/redsweep/redsweep/engine/upstream"
)

// witness is a shard's own connection, on which it looks at the server. It is kept from one look to
// the next: where the server has no run id, only that it still stands shows the process to be the same.
type witness struct {
	node *upstream.Node
	conn *upstream.Conn
}

func (w *witness) stands() bool { return w.conn != nil && !w.conn.HungUp() }

func (w *witness) reconnect(ctx context.Context) (err error) {
	w.close()
	w.conn, err = w.node.Lease(ctx, 0)
	return err
}

// look reads INFO, and says how the server has changed since it was examined, if it has been and has.
func (w *witness) look(ctx context.Context, before *server) (info upstream.Info, change string, err error) {
	stood := w.stands()
	if !stood {
		if err := w.reconnect(ctx); err != nil {
			return info, "", err
		}
	}
	info, err = upstream.ReadInfo(w.conn)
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

// renew follows passes that met no fault, during which the server may have closed the connection as idle.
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
	}
}

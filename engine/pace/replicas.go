package pace

import (
	"strings"
	"time"

	"github.com/redsweep/redsweep/engine/upstream"
)

const (
	// A replica is far behind when it has not confirmed what was written lagTime ago, by lagBytes. They confirm once a second.
	lagTime  = 2 * time.Second
	lagBytes = 1 << 20
	// It is also far behind when this much waits for it, which is well under what a primary drops it for.
	// Where the primary does not say, its confirmations must do, and they trail by a second of writes.
	bufferedBytes, unconfirmedBytes = 8 << 20, 48 << 20
	// A replica that has confirmed nothing more for stuckTime is passed over. So, at once, is a tap: it has no port and never confirms.
	stuckTime = 20 * time.Second
)

// offset is a place in the replication stream, and since when it has been the latest.
type offset struct {
	since time.Time
	bytes int64
}

// replicaWatch follows how a primary's replicas keep up.
type replicaWatch struct {
	written   []offset // by the primary, oldest first
	confirmed map[string]offset
}

// replicaState is what a sweep should do about them. Both hold addresses.
type replicaState struct {
	behind string   // one to wait for
	silent []string // those to pass over
}

func (w *replicaWatch) observe(info upstream.Info, now time.Time) (state replicaState) {
	w.written = append(w.written, offset{now, info.Offset})
	for len(w.written) > 1 && now.Sub(w.written[1].since) > lagTime {
		w.written = w.written[1:]
	}
	before := w.confirmed
	w.confirmed = map[string]offset{}
	for _, r := range info.Replicas {
		last, known := before[r.Addr]
		if !known || last.bytes != r.Offset || r.Offset >= info.Offset {
			last = offset{now.Add(-r.Quiet), r.Offset}
		}
		w.confirmed[r.Addr] = last
		switch stuck := now.Sub(last.since); {
		case r.Offset >= info.Offset:
		case stuck >= stuckTime || r.Offset == 0 && strings.HasSuffix(r.Addr, ":0"):
			state.silent = append(state.silent, r.Addr)
		case w.isBehind(r, info, now):
			state.behind = r.Addr
		}
	}
	return state
}

func (w *replicaWatch) isBehind(r upstream.Replica, info upstream.Info, now time.Time) bool {
	old, lacking := w.written[0], info.Offset-r.Offset
	if now.Sub(old.since) > lagTime && r.Offset < min(old.bytes, info.Offset)-lagBytes {
		return true
	}
	if info.ReplicaBuffers < 0 {
		return lacking > unconfirmedBytes
	}
	return min(lacking, info.ReplicaBuffers) > bufferedBytes
}

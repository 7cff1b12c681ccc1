package sweep

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/dustin/go-humanize"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/action"
)

// room is how much one turn of an undo may add to a server before that would evict, or refuse the application's writes.
type room struct {
	memory      upstream.Memory
	free, taken int64
}

var unlimited = room{free: math.MaxInt64}

// measureRoom is for a turn that adds at most that many keys to a database.
func measureRoom(info upstream.Info, db, keys int) room {
	m := info.Memory
	if m.Limit == 0 {
		return unlimited
	}
	margin := m.Limit / 50 // for what the application writes meanwhile
	size := info.Keyspace[db]
	return room{memory: m, free: m.Limit - m.Used - margin - tableGrowth(size.Keys, keys) - tableGrowth(size.WithTTL, keys)}
}

// tableGrowth is what a hash table of n entries takes at once if more make it double.
func tableGrowth(n int64, more int) int64 {
	const slotBytes = 8
	last := uint64(max(n-1, 0))
	if after := bits.Len64(last + uint64(more)); after > bits.Len64(last) {
		return slotBytes << after
	}
	return 0
}

// restoreCost errs on the high side. The payload passes through three of the server's buffers.
func restoreCost(name string, saved *action.Saved) int64 {
	const perKey, mostCompressed, mostUnforced = 128, 100, 1 << 20
	payload, size := int64(len(saved.Dump)), saved.Size
	if size == 0 {
		size = min(mostCompressed*payload, max(mostUnforced, 10*payload))
	}
	return size + 3*payload + 2*int64(len(name)) + perKey
}

// take reports whether a key fits in this turn. Sizes are estimates, so only a lone key may have over half of the room.
func (r *room) take(cost int64) bool {
	if cost > r.free || r.taken > 0 && r.taken+cost > r.free/2 {
		return false
	}
	r.taken += cost
	return true
}

func (r *room) refusal(addr string) error {
	return fmt.Errorf("%s uses %s of its maxmemory of %s, and would evict keys or refuse writes if more were restored; the rest is still recorded, so make room and undo again",
		addr, humanize.IBytes(uint64(r.memory.Used)), humanize.IBytes(uint64(r.memory.Limit)))
}

// lookForRoom starts a turn of an undo. Where there is a limit, such turns go one at a time, until release.
func (w *worker) lookForRoom(known upstream.Info) (release func(), err error) {
	w.room = unlimited
	if w.undo == nil || known.Memory.Limit == 0 {
		return func() {}, nil
	}
	w.pacer.restoring.Lock()
	w.pacer.sent.Add(1)
	info, err := upstream.ReadInfo(w.wire.Conn)
	info.Memory.Used += w.pretended.Load()
	w.room = measureRoom(info, w.db, min(len(w.open)+len(w.watched), int(w.size.now)))
	return w.pacer.restoring.Unlock, err
}

// hasRoom puts off a restore that does not fit in this turn, and ends the undo if it would fit in none.
func (w *worker) hasRoom(it *item) bool {
	if it.Edit.Op != action.OpRestore || w.room.take(restoreCost(it.Name, it.Saved)) {
		return true
	}
	if w.room.taken == 0 {
		w.fault = w.fatal(w.room.refusal(w.node.Addr))
	}
	w.putOff(it)
	return false
}

// alwaysRestorable is the least that a server's limit on one argument can be set to.
const alwaysRestorable = 1<<20 - 4096

// canRestore asks the server whether it would take the key's DUMP back. Sizes that it has taken are not tried again.
func (w *worker) canRestore(it *item) bool {
	size := int64(len(it.Dump) + len(it.Name))
	if size <= max(alwaysRestorable, w.restorable.Load()) {
		return true
	}
	conn, err := w.node.Lease(w.lasting, 0)
	if err != nil {
		return false
	}
	defer conn.Release()
	if !upstream.Restores(conn, int(size)) {
		return false
	}
	w.restorable.Store(size)
	return true
}

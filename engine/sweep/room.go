package sweep

import (
	"fmt"
	"math/bits"

	"github.com/dustin/go-humanize"

	"github.com/redsweep/redsweep/engine/pace"
	"github.com/redsweep/redsweep/engine/upstream"
	"github.com/redsweep/redsweep/rules/action"
	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/safeguard"
)

// room keeps an undo from filling a server so far that it would evict, or refuse the application's writes. A nil room is unlimited.
type room struct {
	server *server
	db     int
	// Of this turn.
	memory      upstream.Memory
	free, taken int64
}

func newRoom(job *job, server *server, db int) *room {
	if job.undo == nil {
		return nil
	}
	return &room{server: server, db: db}
}

// measure starts a turn that adds at most that many keys. The server is asked only if it last showed a limit.
func (r *room) measure(wire *pace.Wire, info upstream.Info, keys int) (err error) {
	if r == nil {
		return nil
	}
	if info.Memory.Limit > 0 {
		info, err = wire.BeginFilling()
	}
	r.memory, r.taken = info.Memory, 0
	r.memory.Used += r.server.pretended.Load()
	margin := r.memory.Limit / 50 // for what the application writes meanwhile
	size := info.Keyspace[r.db]
	r.free = r.memory.Limit - r.memory.Used - margin - tableGrowth(size.Keys, keys) - tableGrowth(size.WithTTL, keys)
	return err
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

// restoreCost errs on the high side. The payload is in two of the server's buffers at once.
func restoreCost(name string, saved *action.Saved) int64 {
	const perKey, mostCompressed, mostUnforced = 128, 100, 1 << 20
	payload, size := saved.Bytes(), saved.Size
	if size == 0 {
		size = min(mostCompressed*payload, max(mostUnforced, 10*payload))
	}
	return size + 2*payload + 2*int64(len(name)) + perKey
}

// take reports whether the key's edit fits in this turn. If it would fit in none, it skips a big key and fails for any other.
// Sizes are estimates, so only a lone key may have over half of the room.
func (r *room) take(it *item) (fits bool, err error) {
	if r == nil || r.memory.Limit == 0 || it.Edit.Op != action.OpRestore && it.Edit.Op != action.OpPutBack {
		return true, nil
	}
	cost := restoreCost(it.Name, it.Saved)
	switch {
	case r.taken > 0 && r.taken+cost > r.free/2:
		return false, nil
	case cost > r.free && cost > fact.BigBytes && r.free > 0:
		it.Skip = safeguard.Skip{Why: fmt.Sprintf("restoring it may take %s more than maxmemory leaves; make room and undo again", humanize.IBytes(1<<bits.Len64(uint64(cost-r.free))))}
		return false, nil
	case cost > r.free:
		return false, upstream.Finalf("%s uses %s of its maxmemory of %s, and would evict keys or refuse writes if more were restored; the rest is still recorded, so make room and undo again",
			r.server.node.Addr, humanize.IBytes(uint64(r.memory.Used)), humanize.IBytes(uint64(r.memory.Limit)))
	}
	r.taken += cost
	return true, nil
}

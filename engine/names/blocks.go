package names

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/redsweep/redsweep/engine/offheap"
)

const blockBytes = 4096

// blocks hands out memory that lies outside Go's heap.
type blocks struct {
	chunks offheap.Chunks
	free   [][]byte
	bytes  int64 // handed out
}

// hold returns a copy of data, with room to grow to a block. Only a very long name needs more than that, and goes on the heap.
func (b *blocks) hold(data []byte) []byte {
	if len(data) > blockBytes {
		b.bytes += int64(len(data))
		return append(make([]byte, 0, len(data)), data...)
	}
	if len(b.free) == 0 {
		b.grow()
	}
	last := len(b.free) - 1
	block := b.free[last]
	b.free = b.free[:last]
	b.bytes += blockBytes
	return append(block, data...)
}

func (b *blocks) grow() {
	chunk := b.chunks.Grow()
	for at := len(chunk) - blockBytes; at >= 0; at -= blockBytes {
		b.free = append(b.free, chunk[at:at:at+blockBytes])
	}
}

// release takes back what hold gave.
func (b *blocks) release(data []byte) {
	b.bytes -= int64(cap(data))
	if cap(data) != blockBytes {
		return
	}
	// A larger page holds other blocks too.
	if os.Getpagesize() == blockBytes {
		_ = unix.Madvise(data[:blockBytes], unix.MADV_DONTNEED) // at worst the page stays resident
	}
	b.free = append(b.free, data[:0])
}

func (b *blocks) close() {
	b.chunks.Free()
	*b = blocks{}
}

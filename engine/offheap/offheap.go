// Package offheap gives memory that lies outside Go's heap, where the collector would let garbage of the same size pile up beside it.
package offheap

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// ChunkBytes is the size of every chunk.
const ChunkBytes = 1 << 20

// Chunks must be freed.
type Chunks [][]byte

// Grow adds a chunk of zeros, and returns it.
func (c *Chunks) Grow() []byte {
	chunk, err := unix.Mmap(-1, 0, ChunkBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		panic(fmt.Errorf("out of memory: %w", err))
	}
	*c = append(*c, chunk)
	return chunk
}

// Free gives them all back.
func (c *Chunks) Free() {
	for _, chunk := range *c {
		_ = unix.Munmap(chunk) // fails only for what was never mapped
	}
	*c = nil
}

// Package seen remembers very many keys in about seven bytes each.
package seen

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"

	"github.com/redsweep/redsweep/engine/offheap"
)

// Fingerprint stands for a key. Two of ten million share one in about 400,000 sets.
type Fingerprint uint64

var seed = maphash.MakeSeed()

// Of returns the fingerprint of a name in a database. Each scope, such as a rule, has its own.
func Of(db int, name string, scope int) Fingerprint {
	const goldenRatio = 0x9e3779b97f4a7c15
	return Fingerprint(maphash.String(seed, name) + (uint64(db)<<32|uint64(scope))*goldenRatio)
}

// Two bytes of a fingerprint choose its bucket, and the other six go in the bucket's chain of blocks.
// A block starts with the number of the one before it.
const (
	buckets         = 1 << 16
	entryBytes      = 6
	linkBytes       = 4
	blockBytes      = 256
	entriesPerBlock = (blockBytes - linkBytes) / entryBytes
	blocksPerChunk  = offheap.ChunkBytes / blockBytes
)

type bucket struct {
	newest  uint32 // a block's number, from 1
	entries uint32
}

// Set is a set of fingerprints. Its zero value is empty. It is not safe for concurrent use, and must be closed.
type Set struct {
	buckets *[buckets]bucket
	chunks  offheap.Chunks
	blocks  uint32
}

// Add reports whether the fingerprint is new.
func (s *Set) Add(f Fingerprint) bool {
	if s.buckets == nil {
		s.buckets = new([buckets]bucket)
	}
	var text [8]byte
	binary.LittleEndian.PutUint64(text[:], uint64(f))
	b, entry := &s.buckets[f>>48], text[:entryBytes]
	if s.holds(b, entry) {
		return false
	}
	place := b.entries % entriesPerBlock
	if place == 0 {
		b.newest = s.newBlock(b.newest)
	}
	copy(s.block(b.newest)[linkBytes+place*entryBytes:], entry)
	b.entries++
	return true
}

// Has reports whether the fingerprint has been added.
func (s *Set) Has(f Fingerprint) bool {
	return s.buckets != nil && s.holds(&s.buckets[f>>48], binary.LittleEndian.AppendUint64(nil, uint64(f))[:entryBytes])
}

func (s *Set) holds(b *bucket, entry []byte) bool {
	used := (b.entries+entriesPerBlock-1)%entriesPerBlock + 1
	for number := b.newest; number != 0; used = entriesPerBlock {
		block := s.block(number)
		for rest := block[linkBytes:][:used*entryBytes]; len(rest) > 0; rest = rest[entryBytes:] {
			if rest[0] == entry[0] && bytes.HasPrefix(rest, entry) {
				return true
			}
		}
		number = binary.LittleEndian.Uint32(block)
	}
	return false
}

func (s *Set) block(number uint32) []byte {
	at := number - 1
	return s.chunks[at/blocksPerChunk][at%blocksPerChunk*blockBytes:][:blockBytes]
}

func (s *Set) newBlock(before uint32) uint32 {
	if s.blocks%blocksPerChunk == 0 {
		s.chunks.Grow()
	}
	s.blocks++
	binary.LittleEndian.PutUint32(s.block(s.blocks), before)
	return s.blocks
}

// Close empties the set, and gives its memory back.
func (s *Set) Close() {
	s.chunks.Free()
	*s = Set{}
}

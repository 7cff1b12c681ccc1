// Package journal is the backup file and nothing else: what a job is about to
// change, synced before the change, and what came of it. docs/backup-format.md
// describes the bytes.
package journal

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"time"
)

// Version is the format that this release writes, and the newest that it reads.
const Version = 3

// Header says which job made a backup, and on which server.
type Header struct {
	Job, User, Command string
	Created            time.Time
	Upstream           []string // opaque marks of the server's identity
}

// Record is one change to one key.
type Record struct {
	DB            int
	Key           string
	Deleted       bool
	Before, After int64  // deadlines in Unix milliseconds, -1 for none
	Dump          string // the DUMP payload: always if Deleted
	Size          int64  // the memory that the value took, or 0
	Digest        string // opaque, and optional
	LengthOnly    bool   // the digest is of format 1
	// Trim is the key's type, if the change removed elements. Dump then holds them: see SetRemoval.
	Trim string

	// forgotten means that nothing is left of it. It stays so that later records keep their numbers.
	forgotten bool

	// A Reader sets these. Doubtful means that its batch has no outcome.
	Link
	Doubtful bool
}

// Link is where a record lies. Number counts the file's records from 0.
type Link struct {
	Number int64
	offset int64
	length int64
}

const (
	magic        = "REDSWEEP"
	preambleSize = 24
	headSize     = 37

	kindHeader  = 'H'
	kindIntent  = 'I'
	kindApplied = 'A'
	kindAborted = 'X'

	flagDeleted    = 1
	flagTrim       = 4
	flagLengthOnly = 8
	flagForgotten  = 16
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// sealed reports whether b ends in the checksum of the rest of it.
func sealed(b []byte) bool { return checksum(b[:len(b)-4]) == le.Uint32(b[len(b)-4:]) }

// A marker starts every frame. It is random for each file, so a value that
// holds another backup cannot pass for frames of this one.
type marker [8]byte

// appendStart encodes the beginning of a file. Both parts go in twice, because
// nothing can be restored without them.
func (m marker) appendStart(b []byte, h Header) []byte {
	for range 2 {
		b = append(le.AppendUint32(append(b, magic...), Version), m[:]...)
		b = le.AppendUint32(b, checksum(b[len(b)-preambleSize+4:]))
	}
	for range 2 {
		b = m.appendFrame(b, kindHeader, Batch{}, h.encode)
	}
	return b
}

// appendFrame encodes one frame, whose payload, if any, body appends.
func (m marker) appendFrame(b []byte, kind byte, batch Batch, body func([]byte) []byte) []byte {
	start := len(b)
	b = append(b, make([]byte, headSize)...)
	if body != nil {
		b = body(b)
	}
	head, payload := b[start:start+headSize], b[start+headSize:]
	copy(head, m[:])
	head[8] = kind
	le.PutUint64(head[9:], batch.id)
	le.PutUint32(head[17:], batch.count)
	le.PutUint64(head[21:], uint64(len(payload)))
	le.PutUint32(head[29:], checksum(payload))
	le.PutUint32(head[33:], checksum(head[:33]))
	return b
}

func appendText(b []byte, s string) []byte {
	return append(binary.AppendVarint(b, int64(len(s))), s...)
}

func (h Header) encode(b []byte) []byte {
	b = appendText(appendText(appendText(b, h.Job), h.User), h.Command)
	b = binary.AppendVarint(b, h.Created.Unix())
	b = binary.AppendVarint(b, int64(h.Created.Nanosecond()))
	for _, mark := range h.Upstream {
		b = appendText(b, mark)
	}
	return b
}

func flagIf(condition bool, flag int64) int64 {
	if condition {
		return flag
	}
	return 0
}

func appendRecords(b []byte, records []Record) []byte {
	for i := range records {
		r := &records[i]
		flags := flagIf(r.Deleted, flagDeleted) | flagIf(r.Trim != "", flagTrim) | flagIf(r.LengthOnly, flagLengthOnly) | flagIf(r.forgotten, flagForgotten)
		for _, n := range [...]int64{int64(r.DB), flags, r.Before, r.After, r.Size} {
			b = binary.AppendVarint(b, n)
		}
		b = appendText(appendText(appendText(b, r.Key), r.Dump), cmp.Or(r.Trim, r.Digest))
	}
	return b
}

// decoder takes fields off a payload. One that is malformed sets bad and ends the payload.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		*d = decoder{bad: true}
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) text() []byte {
	n := d.number()
	if n < 0 || n > int64(len(d.rest)) {
		*d = decoder{bad: true}
		return nil
	}
	text := d.rest[:n]
	d.rest = d.rest[n:]
	return text
}

func decodeHeader(payload []byte) (Header, bool) {
	d := decoder{rest: payload}
	h := Header{Job: string(d.text()), User: string(d.text()), Command: string(d.text())}
	h.Created = time.Unix(d.number(), d.number()).UTC()
	for len(d.rest) > 0 {
		h.Upstream = append(h.Upstream, string(d.text()))
	}
	return h, !d.bad
}

// record leaves the dump in the payload unless it is wanted.
func (d *decoder) record(version uint32, withDump bool) Record {
	db, flags := d.number(), d.number()
	r := Record{DB: int(db), Deleted: flags&flagDeleted != 0, Before: d.number(), After: d.number()}
	var key, dump, digest []byte
	switch {
	case version > 1:
		r.Size, key, dump, digest = d.number(), d.text(), d.text(), d.text()
	case r.Deleted:
		key, dump = d.text(), d.text()
	default:
		key, digest = d.text(), d.text()
	}
	r.Key, r.forgotten = string(key), flags&flagForgotten != 0
	r.LengthOnly = flags&flagLengthOnly != 0 || version == 1 && len(digest) > 0
	if flags&flagTrim != 0 {
		r.Trim = string(digest)
	} else {
		r.Digest = string(digest)
	}
	if withDump {
		r.Dump = string(dump)
	}
	return r
}

// countRecords reports whether an intent's payload is exactly its records, and counts those that are forgotten.
func countRecords(f frame, version uint32) (forgotten int64, whole bool) {
	d := decoder{rest: f.payload}
	for i := uint32(0); i < f.batch.count && !d.bad; i++ {
		if d.record(version, false).forgotten {
			forgotten++
		}
	}
	return forgotten, !d.bad && len(d.rest) == 0
}

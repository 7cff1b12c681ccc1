package journal

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var goldenHeader = Header{
	Job: "nightly/\xff", User: "ops", Command: "CLEAN.RUN MATCH session:* DEL BACKUP",
	Created: time.Date(2027, 1, 2, 3, 4, 5, 6, time.UTC), Upstream: []string{"mark-a", "mark-b"},
}

var goldenBatches = []batch{
	{kindApplied, []Record{
		{DB: 0, Key: "session:1", Deleted: true, Dump: "\x00\x02hi\n\x00", Before: -1, After: -1},
		{DB: 15, Key: "session:\x00\xff", Deleted: true, Dump: "x", Before: 1798859045000, After: -1},
	}},
	{kindAborted, deleted("session:aborted")},
	{kindApplied, []Record{{DB: 3, Key: "", Digest: "digest", Before: -1, After: math.MaxInt64}}},
	{0, deleted("session:doubtful")},
}

type batch struct {
	outcome byte // 0 for none
	records []Record
}

// sample is a file that a Writer made, and where each batch's records lie in it.
type sample struct {
	data     []byte
	batches  []batch
	start    int // of the first batch
	from, to []int
}

func write(t testing.TB, batches []batch) sample {
	w, err := NewStore(t.TempDir()).Create(goldenHeader)
	check(t, err)
	w.file = &faultyDisk{disk: w.file}
	s := sample{batches: batches, start: int(w.size)}
	for _, b := range batches {
		s.from = append(s.from, int(w.size)+len(w.buf))
		id := intend(t, w, b.records)
		s.to = append(s.to, int(w.size))
		if b.outcome != 0 {
			check(t, w.Settle(id, b.outcome == kindApplied))
		}
	}
	w.anyApplied = true // keeps the file
	check(t, w.Close())
	s.data, err = os.ReadFile(w.path)
	check(t, err)
	return s
}

// expect returns what must be restored when the bytes from lo up to hi are lost.
func (s sample) expect(lo, hi int) (records []Record) {
	for i, b := range s.batches {
		abortLost := lo < s.to[i]+headSize && hi > s.to[i]+headSize
		if (hi <= s.from[i] || lo >= s.to[i]) && (b.outcome != kindAborted || abortLost) {
			records = append(records, b.records...)
		}
	}
	return records
}

func read(t testing.TB, data []byte) (*Reader, []Record) {
	t.Helper()
	r, err := survey(bytes.NewReader(data), int64(len(data)))
	check(t, err)
	return r, readAll(t, r)
}

func flip(data []byte, lo, hi int, bits byte) []byte {
	data = slices.Clone(data)
	for i := lo; i < hi; i++ {
		data[i] ^= bits
	}
	return data
}

// Every release must open this folder. Never write it again.
func TestGoldenVersion1(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	r := mustOpen(t, NewStore(dir), goldenHeader.Job)
	equal(t, "header", r.Header, goldenHeader)
	want := slices.Concat(goldenBatches[0].records, goldenBatches[2].records, goldenBatches[3].records)
	want[2].LengthOnly = true
	equal(t, "records", readAll(t, r), want)
	equal(t, "Doubtful", r.Doubtful, 1)
	equal(t, "Damage", r.Damage, Damage{})
}

func TestOneFlippedByteCostsOneBatchAtMost(t *testing.T) {
	s := write(t, goldenBatches)
	for at := range s.data {
		for _, bits := range []byte{1, 2, 0x80, 0xff} {
			r, got := read(t, flip(s.data, at, at+1, bits))
			equal(t, "header", r.Header, goldenHeader)
			equal(t, "records", got, s.expect(at, at+1))
			equal(t, "reported", r.Damage.Stretches == 1, !r.Damage.TornTail)
			if at >= s.from[0] && at < s.to[0] {
				equal(t, "Lost", r.Damage.Lost, 2)
			}
		}
	}
}

func TestTruncationAtEveryOffset(t *testing.T) {
	s := write(t, goldenBatches)
	headerEnd := preambleSize + s.start/2
	frameEnds := slices.Concat(s.from, s.to, []int{headerEnd, s.to[1] + headSize})
	for size := range s.data {
		if size < headerEnd {
			_, err := survey(bytes.NewReader(s.data[:size]), int64(size))
			equal(t, "refused", err != nil, true)
			continue
		}
		r, got := read(t, s.data[:size])
		equal(t, "records", got, s.expect(size, len(s.data)))
		equal(t, "damage", r.Damage, Damage{TornTail: !slices.Contains(frameEnds, size)})
	}
}

func TestAnyDamagedStretchSparesTheRest(t *testing.T) {
	// Values hold another backup's frames, or are long enough to cross the reader's window.
	dumps := []string{"", "v", string(write(t, goldenBatches).data), strings.Repeat("x", readAhead-100)}
	record := rapid.Custom(func(t *rapid.T) Record {
		return Record{
			DB: rapid.Int().Draw(t, "db"), Key: string(rapid.SliceOf(rapid.Byte()).Draw(t, "key")), Deleted: rapid.Bool().Draw(t, "deleted"),
			Dump: dumps[rapid.IntRange(0, 3).Draw(t, "dump")], Before: rapid.Int64().Draw(t, "before"), After: rapid.Int64().Draw(t, "after"),
		}
	})
	batches := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) batch {
		return batch{rapid.SampledFrom([]byte{0, kindApplied, kindAborted}).Draw(t, "outcome"), rapid.SliceOfN(record, 1, 3).Draw(t, "records")}
	}), 1, 8)
	rapid.Check(t, func(rt *rapid.T) {
		s := write(t, batches.Draw(rt, "batches"))
		for range 10 {
			lo := rapid.IntRange(s.start, len(s.data)-1).Draw(rt, "from")
			hi := rapid.IntRange(lo+1, len(s.data)).Draw(rt, "to")
			r, got := read(t, flip(s.data, lo, hi, 0x55))
			equal(rt, "the whole batches are read", slices.Equal(got, s.expect(lo, hi)), true)
			equal(rt, "reported", r.Damage.Stretches == 1, !r.Damage.TornTail)
		}
	})
}

func TestAMarkerAcrossTwoReadsIsFound(t *testing.T) {
	s := write(t, goldenBatches)
	for at := readAhead - 2*headSize; at < readAhead+headSize; at++ {
		r, got := read(t, slices.Concat(s.data[:s.start], make([]byte, at-s.start), s.data[s.start:]))
		equal(t, "records", got, s.expect(0, 0))
		equal(t, "damage", r.Damage, Damage{Stretches: 1})
	}
}

func TestAFileThatShrinksWhileOpenIsAnError(t *testing.T) {
	s := NewStore(t.TempDir())
	path := backUp(t, s, "j", "k")
	r := mustOpen(t, s, "j")
	check(t, os.Truncate(path, r.size-50))
	var last error
	for _, err := range r.Batches() {
		last = err
	}
	equal(t, "failed", last != nil, true)
}

// FuzzRead also wraps its input in sound frames, to get past the checksums.
func FuzzRead(f *testing.F) {
	f.Add(write(f, goldenBatches).data, byte(kindApplied), uint64(1), uint32(2))
	f.Add(appendRecords(nil, goldenBatches[0].records), byte(kindIntent), uint64(1), uint32(2))
	f.Add(goldenHeader.encode(nil), byte(kindHeader), uint64(0), uint32(0))
	f.Fuzz(func(t *testing.T, data []byte, kind byte, id uint64, count uint32) {
		var m marker
		start := m.appendStart(nil, goldenHeader)
		framed := m.appendFrame(nil, kind, Batch{id, count}, func(b []byte) []byte { return append(b, data...) })
		for _, file := range [][]byte{data, slices.Concat(start, framed, data, framed), slices.Concat(start[:2*preambleSize], framed)} {
			if r, err := survey(bytes.NewReader(file), int64(len(file))); err == nil {
				readAll(t, r)
			}
		}
	})
}

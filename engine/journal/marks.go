package journal

import (
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"time"
)

// bitset has a bit for each record of a file. It is safe for concurrent use.
type bitset []atomic.Uint64

func newBitset(bits int64) bitset { return make(bitset, (bits+63)/64) }

func (b bitset) set(i int64)      { b[i/64].Or(1 << (i % 64)) }
func (b bitset) has(i int64) bool { return b[i/64].Load()&(1<<(i%64)) != 0 }

// marks are what earlier undos have restored. They lie beside the backup, which is never rewritten.
type marks struct {
	restored bitset
	// interrupted means that an undo may have restored more.
	interrupted bool
}

const (
	marksMagic    = "REDSWEEPMARKS1\r\n"
	marksHeadSize = len(marksMagic) + 8 + 1
)

var errMarks = errors.New("the list of what earlier undos restored does not fit the backup; FORCE AGAIN restores every key that is absent")

func readMarks(path string, records int64) (marks, error) {
	m := marks{restored: newBitset(records)}
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return m, nil
	case err != nil:
		return m, err
	case len(data) != marksHeadSize+8*len(m.restored)+4 || !sealed(data):
		return m, errMarks
	case string(data[:len(marksMagic)]) != marksMagic || le.Uint64(data[len(marksMagic):]) != uint64(records):
		return m, errMarks
	}
	m.interrupted = data[marksHeadSize-1] != 0
	for i := range m.restored {
		m.restored[i].Store(le.Uint64(data[marksHeadSize+8*i:]))
	}
	return m, nil
}

// write replaces the file in one step.
func (m marks) write(path string, records int64) error {
	data := append(le.AppendUint64([]byte(marksMagic), uint64(records)), 0)
	if m.interrupted {
		data[marksHeadSize-1] = 1
	}
	for i := range m.restored {
		data = le.AppendUint64(data, m.restored[i].Load())
	}
	return replace(path, time.Now(), content(le.AppendUint32(data, checksum(data))))
}

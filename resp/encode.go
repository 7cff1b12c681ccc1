package resp

import (
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/redsweep/redsweep/engine/aset"
	"github.com/redsweep/redsweep/resp/command"
)

// encoder writes replies to redcon's buffer. That would grow to hold a whole
// pipeline's, and keep the memory, so it is flushed a chunk at a time.
type encoder struct {
	to       *redcon.Writer
	buffered int // about how much has been written since flush
}

// reply writes in RESP2 or RESP3. An error stays in redcon's writer.
func (e *encoder) reply(r command.Reply, resp3 bool) {
	switch {
	case r.Kind == command.KindInt:
		e.to.WriteInt64(r.Int)
	case r.Kind == command.KindBulk:
		e.bulk(r.Text)
	case r.Kind == command.KindSimple:
		e.to.WriteString(r.Text)
	case r.Kind == command.KindError:
		e.to.WriteError(r.Text)
	case r.Kind == command.KindArray:
		e.to.WriteArray(r.Len)
	case r.Kind == command.KindMap && resp3:
		e.raw("%" + strconv.Itoa(len(r.Fields)) + "\r\n")
	case r.Kind == command.KindMap:
		e.to.WriteArray(2 * len(r.Fields))
	case r.Kind == command.KindDouble && resp3:
		e.raw("," + aset.FormatScore(r.Float) + "\r\n")
	case r.Kind == command.KindDouble:
		e.bulk(aset.FormatScore(r.Float))
	case resp3:
		e.raw("_\r\n")
	default:
		e.to.WriteNull()
	}
	e.wrote(len(r.Text))
	for i := range r.Len {
		e.reply(r.Item(i), resp3)
	}
	for i := range r.Fields {
		e.bulk(r.Fields[i].Name)
		e.wrote(len(r.Fields[i].Name))
		e.reply(r.Fields[i].Value, resp3)
	}
}

func (e *encoder) bulk(text string) {
	if len(text) <= chunkBytes {
		e.to.WriteBulkString(text)
		return
	}
	e.raw("$" + strconv.Itoa(len(text)) + "\r\n")
	for ; len(text) > chunkBytes; text = text[chunkBytes:] {
		e.raw(text[:chunkBytes])
		_ = e.flush()
	}
	e.raw(text)
	e.raw("\r\n")
}

func (e *encoder) raw(text string) { e.to.WriteRaw([]byte(text)) }

// wrote counts a value with n bytes of text, and its framing.
func (e *encoder) wrote(n int) {
	e.buffered += n + 12
	if e.buffered >= chunkBytes {
		_ = e.flush()
	}
}

func (e *encoder) flush() error {
	e.buffered = 0
	return e.to.Flush()
}

package resp

import (
	"bufio"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/redsweep/redsweep/engine/aset"
	"github.com/redsweep/redsweep/resp/command"
)

// encode writes a reply in RESP2 or RESP3. An error stays in w. redcon's own
// writer would grow to hold the largest reply, and keep the memory.
func encode(w *bufio.Writer, r command.Reply, resp3 bool) {
	b := w.AvailableBuffer()
	switch {
	case r.Kind == command.KindInt:
		b = redcon.AppendInt(b, r.Int)
	case r.Kind == command.KindBulk:
		_, _ = w.Write(appendHead(b, '$', len(r.Text)))
		_, _ = w.WriteString(r.Text)
		b = append(w.AvailableBuffer(), "\r\n"...)
	case r.Kind == command.KindSimple:
		b = redcon.AppendString(b, r.Text)
	case r.Kind == command.KindError:
		b = redcon.AppendError(b, r.Text)
	case r.Kind == command.KindArray:
		b = redcon.AppendArray(b, r.Len)
	case r.Kind == command.KindMap && resp3:
		b = appendHead(b, '%', len(r.Fields))
	case r.Kind == command.KindMap:
		b = redcon.AppendArray(b, 2*len(r.Fields))
	case r.Kind == command.KindDouble && resp3:
		b = append(b, ","+aset.FormatScore(r.Float)+"\r\n"...)
	case r.Kind == command.KindDouble:
		b = redcon.AppendBulkString(b, aset.FormatScore(r.Float))
	case resp3:
		b = append(b, "_\r\n"...)
	default:
		b = redcon.AppendNull(b)
	}
	_, _ = w.Write(b)
	for i := range r.Len {
		encode(w, r.Item(i), resp3)
	}
	for _, field := range r.Fields {
		encode(w, command.Bulk(field.Name), resp3)
		encode(w, field.Value, resp3)
	}
}

func appendHead(b []byte, mark byte, n int) []byte {
	return append(strconv.AppendInt(append(b, mark), int64(n), 10), "\r\n"...)
}

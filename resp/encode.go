package resp

import (
	"bufio"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/redsweep/redsweep/resp/command"
)

// encode writes a reply in RESP2 or RESP3. An error stays in w until its Flush.
func encode(w *bufio.Writer, r *command.Reply, resp3 bool) {
	b := w.AvailableBuffer()
	switch kind := r.Kind; {
	case kind == command.KindInt:
		b = redcon.AppendInt(b, r.Int)
	case kind == command.KindBulk:
		b = redcon.AppendBulkString(b, r.Text)
	case kind == command.KindSimple:
		b = redcon.AppendString(b, r.Text)
	case kind == command.KindError:
		b = redcon.AppendError(b, r.Text)
	case kind == command.KindArray:
		b = redcon.AppendArray(b, len(r.Items))
	case kind == command.KindMap && resp3:
		b = append(b, "%"+strconv.Itoa(len(r.Fields))+"\r\n"...)
	case kind == command.KindMap:
		b = redcon.AppendArray(b, 2*len(r.Fields))
	case kind == command.KindDouble && resp3:
		b = append(b, ","+command.FormatDouble(r.Float)+"\r\n"...)
	case kind == command.KindDouble:
		b = redcon.AppendBulkString(b, command.FormatDouble(r.Float))
	case resp3:
		b = append(b, "_\r\n"...)
	default:
		b = redcon.AppendNull(b)
	}
	_, _ = w.Write(b)
	for i := range r.Items {
		encode(w, &r.Items[i], resp3)
	}
	for i := range r.Fields {
		_, _ = w.Write(redcon.AppendBulkString(w.AvailableBuffer(), r.Fields[i].Name))
		encode(w, &r.Fields[i].Value, resp3)
	}
}

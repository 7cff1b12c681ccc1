package upstream

import (
	"cmp"
	"errors"
)

// group is requests that share a transaction, and so all run or are all turned away.
type group []*Request

func (g group) commands() (n int) {
	for _, r := range g {
		n += len(r.lengths)
	}
	return n
}

func (g group) put(c *Conn) {
	if g[0].route.asking {
		c.Put("ASKING") // it lasts until EXEC
	}
	n := g.commands()
	if n > 1 {
		c.Put("MULTI")
	}
	for _, r := range g {
		words := r.words
		for _, length := range r.lengths {
			c.Put(words[:length]...)
			words = words[length:]
		}
	}
	if n > 1 {
		c.Put("EXEC")
	}
}

// get reads the answer to put. An error that is not Broken means that nothing ran.
func (g group) get(c *Conn) ([]Value, error) {
	var asking Value
	if g[0].route.asking {
		asking = c.next()
	}
	first, n := c.next(), g.commands()
	refused := first.Err
	if n == 1 && refused == nil {
		return []Value{first}, nil
	}
	if n > 1 {
		var ran bool
		for range n {
			queued := c.next()
			refused = cmp.Or(refused, queued.Err)
			ran = ran || first.Err != nil && queued.Err == nil
		}
		exec := c.next()
		refused = cmp.Or(refused, exec.Err)
		if ran && c.err == nil {
			return nil, errors.New("the commands ran outside a transaction: " + first.Err.Error())
		}
		if len(exec.Items) == n && refused == nil {
			return exec.Items, nil
		}
		if exec.Err == nil {
			c.err = errProtocol
		} else if unknownCommand(exec.Err) {
			c.Close() // any other refusal ends the transaction
		}
	}
	return nil, cmp.Or(c.err, asking.Err, refused)
}

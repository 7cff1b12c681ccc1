package expr

import (
	"math"
	"slices"

	"github.com/redsweep/redsweep/rules/safeguard"
)

// A comparison that has a time in it is read as a sum of terms, wherever they stand. The time must be
// balanced by another time or by data of its own size: in now - created > day, as in created < now - day.

type termRole uint8

const (
	timeTerm termRole = iota
	dataTerm
	instantTerm // data that stands in place of a time, as in min(created, now)
	constantTerm
)

// reading is a term as evaluated.
type reading struct {
	role  termRole
	scale float64 // what it is multiplied by, with the sign of its side
	value float64 // after that
}

func hasTime(n *node) bool { return n.hasTime }

// isInstant reports whether the node is a time itself, and no function of one.
func isInstant(n *node) bool { return n.hasTime && (n.literal != nil || n.op == "date") }

// operands are the arguments whose size carries over to the node's value.
func (n *node) operands() []*node {
	switch n.op {
	case "+", "-", "*", "/", "abs", "ceil", "floor", "round", "min", "max", "int", "float", "string", "a list":
		return n.args
	case "?:":
		return n.args[1:]
	}
	return nil
}

// checkUnits has a comparison with a time in it skip a key on which it mixes its units.
func (c *compiler) checkUnits(n *node) {
	if !slices.Contains([]string{"<", "<=", ">", ">=", "==", "!=", "in"}, n.op) || !slices.ContainsFunc(n.args, hasTime) {
		return
	}
	c.markTerms(n.args[0], dataTerm, 1)
	c.markTerms(n.args[1], dataTerm, -1)
	compare := n.run
	n.run = func(in input) any {
		in.readings = new(make([]reading, 0, 4))
		result := compare(in)
		time, data, wrong := imbalance(*in.readings)
		if wrong && result != nil {
			in.key.Skip(safeguard.WrongUnits("its data looks", time, data))
			return nil
		}
		return result
	}
}

// markTerms goes down as far as there is a time, and has each leaf report its value.
func (c *compiler) markTerms(n *node, role termRole, scale float64) {
	switch {
	case isInstant(n):
		role = timeTerm
	case isNumber(n.literal):
		role = constantTerm
	case n.hasTime || n.op == "a list":
		c.markOperands(n, role, scale)
		return
	}
	run, now := n.run, float64(c.scope.Now.Unix())
	n.run = func(in input) any {
		result := run(in)
		value := toFloat(result)
		if n.op == "date" {
			value = now // a date() is in seconds however old it is
		} else if s, ok := result.(string); ok {
			value = parseFloat(s, "")
		}
		*in.readings = append(*in.readings, reading{role, scale, value * scale})
		return result
	}
}

func (c *compiler) markOperands(n *node, role termRole, scale float64) {
	switch n.op {
	case "+", "-", "*", "/":
		if len(n.args) == 2 {
			c.markArithmetic(n, scale)
			return
		}
		if n.op == "-" {
			scale = -scale
		}
	case "min", "max":
		if slices.ContainsFunc(n.args, isInstant) {
			role = instantTerm
		}
	}
	for _, operand := range n.operands() {
		c.markTerms(operand, role, scale)
	}
}

func (c *compiler) markArithmetic(n *node, scale float64) {
	timed, other := n.args[0], n.args[1]
	if n.op == "*" && !timed.hasTime {
		timed, other = other, timed
	}
	isScale := isNumber(other.literal) && !other.hasTime
	switch {
	case n.op == "*" && isScale:
		scale *= toFloat(other.literal)
	case n.op == "/" && isScale:
		scale /= toFloat(other.literal)
	case n.op == "+":
		c.markTerms(other, dataTerm, scale)
	case n.op != "*":
		c.markTerms(other, dataTerm, -scale)
	}
	c.markTerms(timed, dataTerm, scale)
}

// imbalance returns a time and what it met in other units, each as it was before its scale.
func imbalance(terms []reading) (time, data float64, wrong bool) {
	var greatest reading
	for _, t := range terms {
		if t.role == timeTerm && math.Abs(t.value) > math.Abs(greatest.value) {
			greatest = t
		}
	}
	if greatest.value == 0 {
		return 0, 0, false
	}
	balanced := false
	for _, t := range terms {
		ratio := math.Abs(t.value / greatest.value)
		sameSide := t.role == timeTerm && t.value*greatest.value > 0
		switch {
		case sameSide || ratio == 0 || !isFinite(ratio):
		case t.role == constantTerm:
			balanced = balanced || ratio > 0.5 && ratio < 2
		case !safeguard.OtherUnits(greatest.value, t.value):
			balanced = true
		case t.role == instantTerm || ratio > 1:
			return greatest.value / t.scale, t.value / t.scale, true
		case !wrong || t.role == dataTerm:
			time, data, wrong = greatest.value/t.scale, t.value/t.scale, true
		}
	}
	return time, data, wrong && !balanced
}

package rules

import (
	"fmt"
	"math"
	"reflect"

	"github.com/expr-lang/expr/ast"
)

// number is a bound or a count: a constant, or an expression over the key.
type number struct {
	value  float64
	expr   *expression // nil for a constant
	whole  bool
	isTime bool
}

// changes reports whether trimming the key can change the number.
func (n *number) changes() bool { return n.expr != nil && n.expr.names&(FactLength|FactSize) != 0 }

func (n *number) valid(value float64) bool {
	return isFinite(value) && (!n.whole || value == math.Trunc(value) && math.Abs(value) < 1<<53)
}

func (p *parser) number(text *string, whole bool) (*number, error) {
	c, source := &compiler{parser: p}, *text
	kind, err := c.compile(text)
	if err != nil {
		return nil, err
	}
	if kind != reflect.Int && kind != reflect.Float64 {
		return nil, fmt.Errorf("%s is not a number", Brief(source))
	}
	n := &number{expr: &c.expression, whole: whole, isTime: c.time}
	if ast.Find(c.program.Node(), func(node ast.Node) bool { name, _ := asCall(node); return keyed(name) }) != nil {
		return n, nil
	}
	j := &Judge{key: &Key{}}
	value, ok := j.evaluate(n)
	if !ok && whole {
		return nil, fmt.Errorf("%s is not a usable whole number", Brief(source))
	} else if !ok {
		return nil, fmt.Errorf("%s is not a usable number", Brief(source))
	}
	n.value, n.expr, *text = value, nil, formatScore(value)
	return n, nil
}

// Package expr compiles and runs filters and bounds. expr-lang parses them, and each name, operator and
// function is a Go function here that gives a value or says that there is none. Nothing is made up.
package expr

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

// Scope is what the expressions and actions of one rule are read with.
type Scope struct {
	Now      time.Time
	Location *time.Location    // for date(); nil is UTC
	Args     map[string]string // values for <name>
	Regex    *regexp.Regexp    // for group()
	AnyUnits bool              // FORCE UNITS

	// What they have turned out to use.
	Filled  []string // names of Args
	Facts   fact.Set
	UsesNow bool
}

// Fill puts each arg's value, escaped for its place, where the word has <name>.
func (s *Scope) Fill(word string, escape func(string) string) string {
	var pairs []string
	for name, value := range s.Args {
		if mark := "<" + name + ">"; strings.Contains(word, mark) {
			s.Filled = append(s.Filled, name)
			pairs = append(pairs, mark, escape(value))
		}
	}
	if pairs == nil {
		return word
	}
	return strings.NewReplacer(pairs...).Replace(word)
}

// Verbatim is the escape for a place where nothing is special.
func Verbatim(value string) string { return value }

// Element is a field with its value, or a member with its score if it has one.
type Element struct{ Name, Detail string }

// Filter is an expression that is true or false.
type Filter struct{ root *node }

// Filter compiles source, and rewrites it with its constants worked out.
// The names are its words for an Element's Name and Detail.
func (s *Scope) Filter(source *string, names ...string) (*Filter, error) {
	c := &compiler{scope: s, element: names}
	root := c.compile(source)
	if c.err == nil && root.kind != truth {
		return nil, errors.New("the expression must be true or false, as in ttl > day")
	}
	return &Filter{root}, c.err
}

// Test is not known if a fact is still awaited, or something that it asks for is not there.
func (f *Filter) Test(k fact.Reader, element Element) (yes, known bool) {
	yes, known = f.root.run(input{key: k, element: element}).(bool)
	return yes, known
}

// MovesWithTrim reports whether trimming the key can change the result.
func (f *Filter) MovesWithTrim() bool { return f.root.facts&(fact.Length|fact.Size) != 0 }

// Number is a bound or a count: a constant, or an expression over the key.
type Number struct {
	// IsTime means that it was written with now or date().
	IsTime bool

	root  *node // nil for a constant
	value float64
	whole bool
}

// Constant is a Number that is the same for every key.
func Constant(value float64) Number { return Number{value: value} }

// Number compiles source, and rewrites it with its constants worked out.
func (s *Scope) Number(source *string) (Number, error) { return s.number(source, false) }

// Whole is Number for a rank or a count.
func (s *Scope) Whole(source *string) (Number, error) { return s.number(source, true) }

func (s *Scope) number(source *string, isWhole bool) (Number, error) {
	written := text.Brief(*source)
	c := &compiler{scope: s}
	root := c.compile(source)
	if c.err != nil {
		return Number{}, c.err
	}
	if root.kind != whole && root.kind != fraction {
		return Number{}, fmt.Errorf("%s is not a number", written)
	}
	n := Number{IsTime: c.usesTime, root: root, whole: isWhole}
	if c.usesKey {
		return n, nil
	}
	// A comparison inside it may still skip the key, so it needs one.
	value, ok := n.For((&fact.Inquiry{}).Reader())
	switch {
	case !ok && isWhole:
		return n, fmt.Errorf("%s is not a usable whole number", written)
	case !ok:
		return n, fmt.Errorf("%s is not a usable number", written)
	}
	*source = text.Score(value)
	return Number{IsTime: n.IsTime, value: value}, nil
}

// For works the number out for a key.
func (n Number) For(k fact.Reader) (value float64, known bool) {
	if n.root == nil {
		return n.value, true
	}
	value = toFloat(n.root.run(input{key: k}))
	return value, isFinite(value) && (!n.whole || value == math.Trunc(value) && isExact(value))
}

// Fixed returns the number if it is the same for every key.
func (n Number) Fixed() (value float64, ok bool) { return n.value, n.root == nil }

// MovesWithTrim reports whether trimming the key can change the number.
func (n Number) MovesWithTrim() bool { return n.root != nil && (&Filter{n.root}).MovesWithTrim() }

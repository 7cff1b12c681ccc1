// Package expr has expr-lang compile and run filters and bounds. It binds their names to a key's facts, and
// replaces each function and operator that would make up an answer with one that says that there is none.
package expr

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/expr-lang/expr/vm"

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
	Lookups []string // the calls that look at other keys
	// SeesLack means that the lack of one of the key's own elements is an answer, so that a trim can make a filter true.
	SeesLack bool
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
	return strings.NewReplacer(pairs...).Replace(word)
}

// Verbatim is the escape for a place where nothing is special.
func Verbatim(value string) string { return value }

// EntryID is the name of a stream entry's id.
const EntryID = "entry_id"

// Element is a field with its value, a member with its score if it has one, an item, or an entry's id with its fields.
type Element struct {
	Row          int // among those of a step, from 1
	Name, Detail string
	Fields       []string
}

// Filter is an expression that is true or false.
type Filter struct {
	program *vm.Program
	facts   fact.Set
	calls   fact.Calls
}

// Filter compiles source, and rewrites it with its constants worked out.
// The names are its words for an Element's Name and Detail.
func (s *Scope) Filter(source *string, names ...string) (*Filter, error) {
	c := &compiler{scope: s, element: names}
	program, kind, err := c.compile(source)
	if err == nil && kind != reflect.Bool {
		err = errors.New("the expression must be true or false, as in ttl > day")
	}
	return &Filter{program, c.facts, c.calls}, err
}

// Test is not known if a fact is still awaited, or something that it asks for is not there.
func (f *Filter) Test(k fact.Reader, element Element) (yes, known bool) {
	k.BeginTest(element.Row)
	yes, known = run(f.program, k, element).(bool)
	k.EndTest(yes)
	return yes, known
}

// Calls are those with which it looks at other keys.
func (f *Filter) Calls() fact.Calls { return f.calls }

// MovesWithTrim reports whether trimming the key can change the result.
func (f *Filter) MovesWithTrim() bool { return movesWithTrim(f.facts) }

func movesWithTrim(facts fact.Set) bool { return facts&(fact.Length|fact.Size) != 0 }

// Number is a bound or a count: a constant, or an expression over the key.
type Number struct {
	// IsTime means that it was written with now or date().
	IsTime bool

	program *vm.Program // nil for a constant
	facts   fact.Set
	value   float64
	whole   bool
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
	program, kind, err := c.compile(source)
	if err != nil {
		return Number{}, err
	}
	if kind != reflect.Int && kind != reflect.Float64 {
		return Number{}, fmt.Errorf("%s is not a number", written)
	}
	if c.calls != 0 {
		return Number{}, errors.New("exists() and has() go in WHERE, or in the filter of elements")
	}
	n := Number{IsTime: c.usesTime, program: program, facts: c.facts, whole: isWhole}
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
	if n.program == nil {
		return n.value, true
	}
	value = toFloat(run(n.program, k, Element{}))
	return value, isFinite(value) && (!n.whole || value == math.Trunc(value) && isExact(value))
}

// Fixed returns the number if it is the same for every key.
func (n Number) Fixed() (value float64, ok bool) { return n.value, n.program == nil }

// MovesWithTrim reports whether trimming the key can change the number.
func (n Number) MovesWithTrim() bool { return movesWithTrim(n.facts) }

package format

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	exprparser "github.com/expr-lang/expr/parser"

	"github.com/redsweep/redsweep/rules/text"
)

const maxJavaScript = 1024

type jsKind uint8

const (
	jsNumber    jsKind = iota // text is one of our expressions
	jsText                    // text is the string's content
	jsInfinite                // text is -inf or +inf
	jsExclusive               // '(' + a number, whose expression is text
)

// jsValue is one of scp-cleanRedis's JavaScript expressions, translated and never run.
type jsValue struct {
	kind jsKind
	text string
}

var (
	jsString    = regexp.MustCompile(`^(?:'(?:[^'\\\n]|\\['"\\nrt])*'|"(?:[^"\\\n]|\\['"\\nrt])*")$`)
	jsUnescaper = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\"`, `"`, `\n`, "\n", `\r`, "\r", `\t`, "\t")
	jsNewDate   = regexp.MustCompile(`\bnew\s+Date\b(\s*\(\s*\))?`)
	// jsUnlike is what expr's parser reads in another way: octal, other operators, ++ and --.
	jsUnlike = regexp.MustCompile(`(^|[^\w.])0[0-9_]*[1-9][0-9_]|[^\w\s.,()'"+\-*/%]|\+\+|--|\b_`)
	decimal  = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
)

// translateJS takes literals, the clock, rounding and arithmetic. That much of JavaScript
// is also expr's syntax, so expr parses it, and what is not listed here is refused.
func translateJS(source string) (jsValue, error) {
	source = strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(source), ";"))
	switch {
	case len(source) > maxJavaScript:
		return jsValue{}, fmt.Errorf("JavaScript may have at most %d bytes", maxJavaScript)
	case jsString.MatchString(source):
		return jsValue{jsText, jsUnescaper.Replace(source[1 : len(source)-1])}, nil
	case source == "-Infinity":
		return jsValue{jsInfinite, "-inf"}, nil
	case source == "Infinity" || source == "+Infinity":
		return jsValue{jsInfinite, "+inf"}, nil
	}
	refusal := fmt.Errorf("cannot translate the JavaScript %s; use 'text' in quotes, or decimal numbers with no leading zero, + - * / %%, "+
		"Date.now(), (new Date()).valueOf(), parseInt and Math.floor, ceil or round", text.Brief(source))
	tree, err := exprparser.Parse(jsNewDate.ReplaceAllString(source, "_date"))
	if err != nil || jsUnlike.MatchString(source) {
		return jsValue{}, refusal
	}
	value, root := jsValue{}, tree.Node
	sum, ok := root.(*ast.BinaryNode)
	if ok && sum.Operator == "+" && sum.Left.String() == `"("` {
		value.kind, root = jsExclusive, sum.Right
	}
	var t translator
	value.text = t.number(root, 0, false)
	if t.refused {
		return jsValue{}, refusal
	}
	return value, nil
}

// How tightly the operators bind.
const (
	bindsSum = iota + 1
	bindsProduct
	bindsSign
)

type translator struct{ refused bool }

// number writes n, in brackets if it binds less than least. A bare Date is a
// number only where JavaScript coerces it to one; elsewhere it turns into text.
func (t *translator) number(n ast.Node, least int, coerced bool) string {
	wrap := func(binds int, text string) string {
		if binds < least {
			return "(" + text + ")"
		}
		return text
	}
	switch n := n.(type) {
	case *ast.IntegerNode:
		return strconv.Itoa(n.Value)
	case *ast.FloatNode:
		return text.Score(n.Value)
	case *ast.IdentifierNode:
		if n.Value == "_date" && coerced {
			return wrap(bindsProduct, "now * 1000")
		}
	case *ast.UnaryNode:
		switch n.Operator {
		case "+":
			return t.number(n.Node, least, true)
		case "-":
			return wrap(bindsSign, "-"+t.number(n.Node, bindsSign+1, true))
		}
	case *ast.BinaryNode:
		binds := map[string]int{"+": bindsSum, "-": bindsSum, "*": bindsProduct, "/": bindsProduct, "%": bindsProduct}[n.Operator]
		if binds > 0 {
			coerces := n.Operator != "+"
			return wrap(binds, t.number(n.Left, binds, coerces)+" "+n.Operator+" "+t.number(n.Right, binds+1, coerces))
		}
	case *ast.CallNode:
		name, args := n.Callee.String(), n.Arguments
		if name == "parseInt" && len(args) == 2 && args[1].String() == "10" {
			args = args[:1]
		}
		switch {
		case len(args) == 0 && (name == "Date.now" || name == "_date.valueOf" || name == "_date.getTime"):
			return wrap(bindsProduct, "now * 1000")
		case len(args) != 1:
		case name == "parseInt":
			return "int(" + t.number(args[0], 0, false) + ")"
		case name == "Math.floor" || name == "Math.ceil":
			return "int(" + strings.TrimPrefix(name, "Math.") + "(" + t.number(args[0], 0, true) + "))"
		case name == "Math.round": // JavaScript rounds a half up, and expr away from zero
			return "int(floor(" + t.number(args[0], bindsSum, true) + " + 0.5))"
		}
	}
	t.refused = true
	return ""
}

// score is the value as a bound of ZREMRANGEBYSCORE. Text must be a score, and never becomes an expression.
func (v jsValue) score() (string, error) {
	if v.kind == jsExclusive {
		return "(" + v.text, nil
	} else if v.kind != jsText {
		return v.text, nil
	}
	written := strings.TrimPrefix(v.text, "(")
	open := strings.TrimSuffix(v.text, written)
	score, err := text.ParseScore(written)
	if err != nil {
		return "", fmt.Errorf("%s is not a score such as '5', '(5' or '-inf'", text.Brief(v.text))
	}
	return open + text.Score(score), nil
}

// index is the value as a rank or a count.
func (v jsValue) index() (string, error) {
	n, err := strconv.Atoi(v.text)
	if v.kind == jsText && err == nil {
		return strconv.Itoa(n), nil
	} else if v.kind != jsNumber {
		return "", errors.New("must be a whole number")
	}
	return v.text, nil
}

// literal is the value as an element of a list.
func (v jsValue) literal() (string, error) {
	if v.kind == jsText || v.kind == jsNumber && decimal.MatchString(v.text) {
		return v.text, nil
	}
	return "", errors.New("must be 'text' in quotes or a plain number")
}

// regexPart finds escapes, and the other places where JavaScript and RE2 may disagree.
var regexPart = regexp.MustCompile(`(?s)\\u[[:xdigit:]]{4}|\\x[[:xdigit:]]{2}|\\.|\[:\^?[a-z]+:\]|\[\^?\]|\(\?<?[=!]|\(\?[A-Za-z-]`)

// translateRegex refuses what RE2 lacks, and what it would accept with another meaning, such as \A, \pL and [[:alpha:]].
func translateRegex(source string) (*regexp.Regexp, error) {
	var unlike string
	written := regexPart.ReplaceAllStringFunc(source, func(part string) string {
		escape, c := part[0] == '\\', part[1]
		switch {
		case escape && len(part) == 6 && (strings.ToLower(part) < `\ud800` || strings.ToLower(part) > `\udfff`): // no half of a pair
			return `\x{` + part[2:] + `}`
		case escape && len(part) == 4 && c == 'x':
		case escape && strings.IndexByte("dDwWsSbBfnrtv !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", c) >= 0:
		case unlike == "":
			unlike = part
		}
		return part
	})
	if unlike != "" {
		return nil, fmt.Errorf("cannot translate %s: redsweep's regular expressions (RE2) lack it, or read it in another way than JavaScript", text.Brief(unlike))
	}
	if len(written) > maxJavaScript {
		return nil, fmt.Errorf("a regex may have at most %d bytes", maxJavaScript)
	}
	return regexp.Compile(written)
}

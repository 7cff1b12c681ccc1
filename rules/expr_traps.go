package rules

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
)

var (
	quotedText = regexp.MustCompile(`(?s)"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|` + "`[^`]*`")
	highByte   = regexp.MustCompile(`\\(x[89a-fA-F][[:xdigit:]]|[23][0-7][0-7])`)
	// misspellings are tried on what stands outside quotes.
	misspellings = []struct {
		form   *regexp.Regexp
		advice string
	}{
		{regexp.MustCompile(`\b\d{4}-\d\d?-\d\d?\b|\b\d\d?/\d\d?/\d{4}\b`), `would be read as arithmetic; write a date as date("2027-01-02")`},
		{regexp.MustCompile(`(^|[^\w.+-]|[^eE][+-]|^[+-])0[\dxXoObB]\w*`), "must be written in decimal, with no leading zero"},
		{regexp.MustCompile(`\b\d+(ms|[smhdw]|[kKmMgG][bB]?)\b`), "is not a number; multiply, as in 30*day or 5*MB"},
		{regexp.MustCompile(`[^=!<>]=[^=]`), "is no comparison; write =="},
	}
)

// checkSpelling catches text that expr would read as something else, or refuse with no advice.
func checkSpelling(text string) error {
	bare := quotedText.ReplaceAllString(text, `""`)
	for _, m := range misspellings {
		if found := m.form.FindString(bare); found != "" {
			return fmt.Errorf("%s %s", Brief(found), m.advice)
		}
	}
	return checkBytes(text)
}

// checkBytes refuses bytes that are no characters. Expressions and regular expressions would take \xff for ÿ, and so never find it.
func checkBytes(text string) error {
	if !utf8.ValidString(text) || highByte.MatchString(text) {
		return errors.New("this takes characters, not bytes above 0x7f; select such names with MATCH and EXCEPT")
	}
	return nil
}

// checkList wants one kind of literal, because expr does not type-check a comparison with a mixed list.
func checkList(list *ast.ArrayNode) error {
	for _, node := range list.Nodes {
		_, isNumber := numberIn(node)
		if _, isText := node.(*ast.StringNode); !isNumber && !isText || reflect.TypeOf(node) != reflect.TypeOf(list.Nodes[0]) {
			return errors.New("a list must be all literal text, all whole numbers or all fractions")
		}
	}
	return nil
}

// checkComparison catches comparisons that are well typed and cannot mean what was intended.
func checkComparison(n *ast.BinaryNode) error {
	if n.Operator == ".." || n.Operator == "??" {
		return fmt.Errorf("%s is not part of redsweep's expressions", n.Operator)
	}
	if n.Operator == "matches" {
		_, err := regexIn(n.Right)
		return err
	}
	if !slices.Contains([]string{"==", "!=", "<", "<=", ">", ">=", "in"}, n.Operator) {
		return nil
	}
	for _, pair := range [][2]ast.Node{{n.Left, n.Right}, {n.Right, n.Left}} {
		others := []ast.Node{pair[1]}
		if list, ok := pair[1].(*ast.ArrayNode); ok {
			others = list.Nodes
		}
		for _, other := range others {
			value, isNumber := numberIn(other)
			if isNumber && pair[0].String() == "ttl" && (toFloat(value) < 0 || toFloat(value) == 0 && (n.Operator == "<" && pair[0] == n.Left || n.Operator == ">" && pair[0] == n.Right)) {
				return errors.New("ttl is never negative; write persistent for a key with no TTL")
			}
			if text, ok := other.(*ast.StringNode); ok && pair[0].String() == "type" && !slices.Contains(types, text.Value) {
				return Unknown("type", text.Value, types)
			}
		}
	}
	return nil
}

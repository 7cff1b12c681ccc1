package expr

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/redsweep/redsweep/rules/fact"
	"github.com/redsweep/redsweep/rules/text"
)

var (
	quotedText = regexp.MustCompile(`(?s)"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|` + "`[^`]*`")
	// misspellings are tried on what stands outside quotes.
	misspellings = []struct {
		form   *regexp.Regexp
		advice string
	}{
		{regexp.MustCompile(`\b(19|20)\d\d[-/]\d\d?[-/]\d\d?\b|\b\d\d?[-/]\d\d?[-/](19|20)\d\d\b`), `would be read as arithmetic; write a date as date("2027-01-02")`},
		{regexp.MustCompile(`(^|[^\w.+-]|[^eE][+-]|^[+-])0[\dxXoObB]\w*`), "must be written in decimal, with no leading zero"},
		{regexp.MustCompile(`\b\d+(ms|[smhdw]|[kKmMgG][bB]?)\b`), "is not a number; multiply, as in 30*day or 5*MB"},
		{regexp.MustCompile(`//|/\*`), "would hide the rest as a comment; to divide and round down, write floor(a / b)"},
		{regexp.MustCompile(`[^=!<>]=[^=]`), "is no comparison; write =="},
	}
)

// checkSpelling catches text that expr would read as something else, or refuse with no advice.
func checkSpelling(source string) error {
	bare := quotedText.ReplaceAllString(source, `""`)
	for _, m := range misspellings {
		if found := m.form.FindString(bare); found != "" {
			return fmt.Errorf("%s %s", text.Brief(found), m.advice)
		}
	}
	return text.CheckBytes(source)
}

// checkComparison catches comparisons that are well typed and cannot mean what was intended.
func checkComparison(n *ast.BinaryNode) (err error) {
	switch n.Operator {
	case "..":
		err = fmt.Errorf("%s is not part of redsweep's expressions", n.Operator)
	case "matches":
		_, err = regexIn(n.Right)
	case "==", "!=", "<", "<=", ">", ">=":
		err = cmp.Or(checkConstant(n.Left, n.Right, n.Operator == "<"), checkConstant(n.Right, n.Left, n.Operator == ">"))
	case "in":
		if list, ok := n.Right.(*ast.ArrayNode); ok {
			for _, item := range list.Nodes {
				err = cmp.Or(err, checkConstant(n.Left, item, false))
			}
		}
	}
	return err
}

// ranges are what some quantities can be. Against a constant outside its range, a test is true of every key or of none.
var ranges = map[string]struct {
	least, most float64
	advice      string
}{
	"ttl":         {0, math.MaxFloat64, "ttl is never negative; write persistent for a key with no TTL"},
	"idle":        {0, 1e9, "idle is an age in seconds, and no point in time; write idle > 30*day"},
	"date":        {1e8, 1e12, `date() is a Unix time in seconds; compare it with now - 30*day, or with date("2027-01-02")`},
	"indexOf":     {0, math.MaxFloat64, "indexOf() is never negative, and is unknown if the text is not there; use contains"},
	"lastIndexOf": {0, math.MaxFloat64, "lastIndexOf() is never negative, and is unknown if the text is not there; use contains"},
}

// checkConstant judges what a subject is compared with; below means that the subject must be less.
func checkConstant(subject, other ast.Node, below bool) error {
	name, _ := asCall(subject)
	if id, ok := subject.(*ast.IdentifierNode); ok {
		name = id.Value
	}
	if kind, ok := other.(*ast.StringNode); ok && name == "type" && !slices.Contains(fact.Types, kind.Value) {
		return text.Unknown("type", kind.Value, fact.Types)
	}
	value := toFloat(literal(other))
	if r, ok := ranges[name]; ok && (value < r.least || below && value == r.least || value > r.most) {
		return errors.New(r.advice)
	}
	return nil
}

// cutChains refuses a < f(x) < b. expr gives both comparisons the same f(x), which would
// be rewritten twice, and which doubles the time of every walk each time that it is nested.
func (c *compiler) cutChains(root *ast.Node) {
	seen := map[ast.Node]bool{}
	ast.Walk(root, visitor(func(node *ast.Node) {
		switch (*node).(type) {
		case *ast.IdentifierNode, *ast.IntegerNode, *ast.FloatNode:
			return
		}
		if seen[*node] {
			c.fail(errors.New("only a name may stand between two comparisons; write a < x && x < b"))
			*node = &ast.IntegerNode{}
		}
		seen[*node] = true
	}))
}

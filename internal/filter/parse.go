package filter

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/splitfold/splitfold/internal/value"
)

// Parse compiles an expression in expr-lang's syntax. A blank one is true.
func Parse(text string) (Node, error) { return compiler{}.parse(text) }

// compiler turns a syntax tree into a Node.
type compiler struct {
	// cohort allows what needs a Row that describes a unit.
	cohort bool
}

func (c compiler) parse(text string) (Node, error) {
	if strings.TrimSpace(text) == "" {
		return Const(true), nil
	}
	tree, err := parser.Parse(text)
	if syntax := (*file.Error)(nil); errors.As(err, &syntax) {
		return nil, fmt.Errorf("%s at column %d", syntax.Message, syntax.Column+1)
	} else if err != nil {
		return nil, err
	}
	return c.condition(tree.Node)
}

func refuse(n ast.Node, why string) error {
	return fmt.Errorf("%s at column %d %s", strconv.Quote(n.String()), n.Location().From+1, why)
}

func (c compiler) condition(n ast.Node) (Node, error) {
	switch n := n.(type) {
	case *ast.BoolNode:
		return Const(n.Value), nil
	case *ast.UnaryNode:
		if n.Operator == "not" || n.Operator == "!" {
			return negated(c.condition(n.Node))
		}
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.CallNode, *ast.BuiltinNode:
		return c.function(n)
	case *ast.IdentifierNode:
		if system := systemCohort(n.Value); c.cohort && system != nil {
			return system, nil
		}
	}
	if name, ok := field(n); ok {
		return compare(name, "==", value.OfBool(true)), nil
	}
	return nil, refuse(n, "is not a condition")
}

func negated(n Node, err error) (Node, error) {
	if err != nil {
		return nil, err
	}
	return Not{n}, nil
}

func (c compiler) binary(n *ast.BinaryNode) (Node, error) {
	switch n.Operator {
	case "and", "&&", "or", "||":
		left, leftErr := c.condition(n.Left)
		right, rightErr := c.condition(n.Right)
		if err := errors.Join(leftErr, rightErr); err != nil {
			return nil, err
		}
		return Junction{Any: n.Operator == "or" || n.Operator == "||", Left: left, Right: right}, nil
	}
	for _, side := range []ast.Node{n.Left, n.Right} {
		// A comparison would read the attribute of that name, which any caller can send.
		if name, ok := side.(*ast.IdentifierNode); ok && c.cohort && systemCohort(name.Value) != nil {
			return nil, refuse(side, "is a system cohort: write it alone, or after not")
		}
	}
	switch n.Operator {
	case "!=":
		return negated(c.comparison(n, "=="))
	case "in":
		return c.membership(n)
	case "matches":
		return matching(n)
	}
	if relations[n.Operator] == nil {
		return nil, refuse(n, "is not a condition")
	}
	return c.comparison(n, n.Operator)
}

func (c compiler) comparison(n *ast.BinaryNode, op string) (Node, error) {
	if typed, ok, err := c.typedComparison(n, op); ok {
		return typed, err
	}
	left, leftIsField := field(n.Left)
	right, rightIsField := field(n.Right)
	if leftIsField && rightIsField {
		holds := relations[op]
		return Pair{Left: left, Right: right, Holds: func(a, b value.Value) bool {
			return anyOf(a, func(a value.Value) bool {
				return anyOf(b, func(b value.Value) bool { return holds(a, b) })
			})
		}}, nil
	}
	name, other := left, n.Right
	if rightIsField && mirrored[op] != "" {
		name, other, op = right, n.Left, mirrored[op]
	} else if !leftIsField {
		return nil, refuse(n.Left, "is not the name of a field")
	}
	if _, isNil := other.(*ast.NilNode); isNil && op == "==" {
		return Test{Field: name, Holds: func(v value.Value) bool { return v.Kind == value.Missing }}, nil
	}
	bound, err := literal(other)
	if err != nil {
		return nil, err
	}
	return compare(name, op, bound), nil
}

func compare(name, op string, bound value.Value) Node {
	holds := relations[op]
	test := Test{Field: name, Holds: anyElement(func(v value.Value) bool { return holds(v, bound) })}
	if general := test.Holds; op == "==" && bound.Kind == value.String {
		test.Holds = func(v value.Value) bool { // The commonest test, without the calls in between.
			if v.Kind == value.String {
				return v.Text == bound.Text
			}
			return general(v)
		}
	}
	if bound.Kind == value.Number {
		test = test.ranging(numberRange(op, bound.Num))
	} else if op == "==" {
		test.Strings, test.Among = equals(bound)
	}
	return test
}

func (c compiler) membership(n *ast.BinaryNode) (Node, error) {
	if _, ok := field(n.Right); ok {
		return c.comparison(n, "==") // Equality with a list holds for any element.
	}
	name, ok := field(n.Left)
	if !ok {
		return nil, refuse(n.Left, "is not the name of a field")
	}
	if span, ok := n.Right.(*ast.BinaryNode); ok && span.Operator == ".." {
		low, lowErr := literal(span.Left)
		high, highErr := literal(span.Right)
		atLeast, atMost := relations[">="], relations["<="]
		test := Test{Field: name, Holds: anyElement(func(v value.Value) bool { return atLeast(v, low) && atMost(v, high) })}
		if low.Kind == value.Number && high.Kind == value.Number {
			test = test.ranging(&[2]float64{low.Num, high.Num})
		}
		return test, errors.Join(lowErr, highErr)
	}
	list, ok := n.Right.(*ast.ArrayNode)
	if !ok {
		return nil, refuse(n.Right, "is not a list, a range or a field")
	}
	members := make([]value.Value, len(list.Nodes))
	for i, member := range list.Nodes {
		var err error
		if members[i], err = literal(member); err != nil {
			return nil, err
		}
	}
	test := Test{Field: name, Holds: newSet(members).has}
	test.Strings, test.Among = equals(members...)
	return test, nil
}

// equals returns the Strings and the Among of a test for equality with some values.
func equals(members ...value.Value) (texts []string, numbers []float64) {
	texts, numbers = []string{}, []float64{}
	for _, m := range members {
		if n, ok := m.Numeric(); ok {
			numbers = append(numbers, n.Num)
		}
		if m.Kind == value.Number {
			texts = nil // Many strings spell it.
		} else if m.Kind == value.String && texts != nil {
			texts = append(texts, m.Text)
		}
	}
	return texts, numbers
}

func matching(n *ast.BinaryNode) (Node, error) {
	name, isField := field(n.Left)
	pattern, isString := n.Right.(*ast.StringNode)
	if !isField || !isString {
		return nil, refuse(n, "needs a field on the left and a quoted pattern on the right")
	}
	re, err := regexp.Compile(pattern.Value)
	if err != nil {
		return nil, refuse(pattern, "is not a regular expression: "+err.Error())
	}
	return Test{Field: name, Holds: anyElement(func(v value.Value) bool {
		return v.Kind == value.String && re.MatchString(v.Text)
	})}, nil
}

// field returns the dotted name that n spells, as in a.b or a["b c"].
func field(n ast.Node) (string, bool) {
	switch n := n.(type) {
	case *ast.IdentifierNode:
		return n.Value, true
	case *ast.ChainNode:
		return field(n.Node)
	case *ast.MemberNode:
		parent, ok := field(n.Node)
		if key, isString := n.Property.(*ast.StringNode); ok && isString {
			return parent + "." + key.Value, true
		}
	}
	return "", false
}

func literal(n ast.Node) (value.Value, error) {
	switch n := n.(type) {
	case *ast.StringNode:
		return value.OfString(n.Value), nil
	case *ast.BoolNode:
		return value.OfBool(n.Value), nil
	case *ast.IntegerNode:
		return value.FromJSON(strconv.AppendInt(nil, int64(n.Value), 10)), nil
	case *ast.FloatNode:
		return value.OfNumber(n.Value), nil
	case *ast.UnaryNode:
		if v, err := literal(n.Node); err == nil && v.Kind == value.Number && n.Operator == "-" {
			if v.Num = 0 - v.Num; v.Text != "" {
				v.Text = strings.TrimPrefix("-"+v.Text, "--")
			}
			return v, nil
		}
	}
	return value.Value{}, refuse(n, "is not a string, a number or a boolean")
}

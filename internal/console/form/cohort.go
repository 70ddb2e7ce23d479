package form

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"github.com/splitfold/splitfold/internal/filter"
)

// What a rule of a cohort is about.
const (
	Attribute  = "attribute"
	Audience   = "audience"
	Event      = "event"
	Expression = "expression"
)

// Operator is one way to test a subject. In its pattern, FIELD and NAME stand for the
// subject, and VALUE, TEXT and LIST for what it is tested against.
type Operator struct{ Subject, Name, Label, pattern string }

var operators = []Operator{
	{Attribute, "is", "is", "FIELD == VALUE"}, {Attribute, "is-not", "is not", "FIELD != VALUE"},
	{Attribute, "one-of", "is one of", "FIELD in [LIST]"}, {Attribute, "none-of", "is none of", "FIELD not in [LIST]"},
	{Attribute, "above", "is more than", "FIELD > VALUE"}, {Attribute, "at-least", "is at least", "FIELD >= VALUE"},
	{Attribute, "below", "is less than", "FIELD < VALUE"}, {Attribute, "at-most", "is at most", "FIELD <= VALUE"},
	{Attribute, "contains", "contains", "FIELD contains TEXT"}, {Attribute, "starts", "starts with", "FIELD startsWith TEXT"},
	{Attribute, "from-version", "is version, or later", "version(FIELD) >= TEXT"}, {Attribute, "before-version", "is before version", "version(FIELD) < TEXT"},
	{Attribute, "set", "is set", "FIELD != nil"}, {Attribute, "unset", "is not set", "FIELD == nil"},
	{Audience, "in", "includes the user", "audience(NAME)"}, {Audience, "not-in", "excludes the user", "not audience(NAME)"},
	{Event, "did", "was done", "did(NAME)"}, {Event, "did-not", "was never done", "not did(NAME)"},
	{Event, "times", "times done, at least", "did(NAME, VALUE)"}, {Event, "within", "was done within, in days", "did(NAME, 1, VALUE)"},
}

var operand = regexp.MustCompile(`VALUE|TEXT|LIST`)

// TakesValue reports whether the operator tests against something.
func (o Operator) TakesValue() bool { return operand.MatchString(o.pattern) }

// Rule is one row of a cohort. An Expression has its text in Of.
type Rule struct {
	Operator
	Of, Value string
}

// Operators lists those that the rule's subject has.
func (r Rule) Operators() []Operator {
	return slices.DeleteFunc(slices.Clone(operators), func(o Operator) bool { return o.Subject != r.Subject })
}

// Rule returns a row of a cohort. An operator that its subject lacks gives way to the first that it has.
func (v Values) Rule(row string) Rule {
	r := Rule{Operator{Subject: cmp.Or(v.Get(row+".subject"), Attribute)}, strings.TrimSpace(v.Get(row + ".of")), strings.TrimSpace(v.Get(row + ".value"))}
	if own := r.Operators(); len(own) > 0 {
		r.Operator = own[max(0, slices.IndexFunc(own, func(o Operator) bool { return o.Name == v.Get(row+".operator") }))]
	}
	return r
}

var (
	fieldPath = regexp.MustCompile(`^[\pL_$][\pL\pN_$]*(\.[\pL_$][\pL\pN_$]*)*$`)
	listItem  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[^,\s](?:[^,]*[^,\s])?`)
)

// quoted returns what is typed as a string: what it spells if it is in quotes, and else itself.
func quoted(text string) string {
	if spelled, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		text = spelled
	}
	return strconv.Quote(text)
}

// literal takes numbers, true and false for what they are, and all else as a string.
func literal(text string) string {
	if json.Valid([]byte(text)) && !strings.ContainsAny(text[:1], `"[{n`) {
		return text
	}
	return quoted(text)
}

// Typed returns what to type for a string, so that every operator takes it as that string.
func Typed(text string) string {
	if spelled := `"` + text + `"`; literal(text) == spelled && listItem.FindString(text) == text && text != "" {
		return text
	}
	return strconv.Quote(text)
}

func (r Rule) expression() (string, error) {
	var items []string
	for _, item := range listItem.FindAllString(r.Value, -1) {
		items = append(items, literal(item))
	}
	text := strings.NewReplacer(
		"FIELD", r.Of, "NAME", strconv.Quote(r.Of), "VALUE", literal(r.Value), "TEXT", quoted(r.Value), "LIST", strings.Join(items, ", "),
	).Replace(r.pattern)
	switch {
	case r.pattern == "":
		text = r.Of
	case r.Of == "":
		return "", fmt.Errorf("needs the name of an %s", r.Subject)
	case r.Subject == Attribute && !fieldPath.MatchString(r.Of):
		return "", fmt.Errorf("%q is not the name of an attribute; a rule of the kind Expression takes any condition", r.Of)
	case r.TakesValue() && r.Value == "":
		return "", errors.New("needs a value to compare " + r.Of + " with")
	}
	_, err := filter.ParseCohort(text)
	return text, err
}

// Cohort is the codec of a cohort: rules, of which PATH.match says whether all or any must hold.
type Cohort struct{}

// Read implements Codec.
func (c Cohort) Read(v Values, path string, was any) (any, error) {
	if untouched(c, v, path, was) {
		return was, nil
	}
	text, err := v.Cohort(path)
	if text == "" {
		return nil, err
	}
	return text, err
}

// Cohort returns the expression that the rules under a path spell. Blank rules are dropped.
func (v Values) Cohort(path string) (string, error) {
	rows := slices.DeleteFunc(v.Rows(path), func(row string) bool {
		r := v.Rule(row)
		return r.Of == "" && (r.Value == "" || !r.TakesValue())
	})
	terms := make([]string, len(rows))
	for i, row := range rows {
		r := v.Rule(row)
		text, err := r.expression()
		if err != nil {
			return "", fault(path, "rule %d: %v", slices.Index(v.Rows(path), row)+1, err)
		}
		if terms[i] = text; r.pattern == "" && len(rows) > 1 {
			terms[i] = enclose(text)
		}
	}
	if v.Get(path+".match") == "any" {
		return strings.Join(terms, " or "), nil
	}
	return strings.Join(terms, " and "), nil
}

// enclose makes an expression one term.
func enclose(text string) string {
	tree, err := parser.Parse(text)
	if err == nil && strings.Contains(text, "//") { // It may end in a comment.
		return "(" + text + "\n)"
	} else if err == nil && junction(tree.Node) == "" {
		return text
	}
	return "(" + text + ")"
}

func junction(n ast.Node) string {
	if b, ok := n.(*ast.BinaryNode); ok {
		return map[string]string{"and": "all", "&&": "all", "or": "any", "||": "any"}[b.Operator]
	}
	return ""
}

func terms(n ast.Node, match string) []ast.Node {
	if b, ok := n.(*ast.BinaryNode); ok && junction(n) == match {
		return append(terms(b.Left, match), terms(b.Right, match)...)
	}
	return []ast.Node{n}
}

// Fill implements Codec. It gives each term the rule that spells it. If some term can be neither
// that nor an Expression of its own, the whole cohort is one.
func (Cohort) Fill(v Values, path string, value any) {
	text, _ := value.(string)
	match, rules := "all", []Rule(nil)
	if tree, err := parser.Parse(text); err == nil {
		match = cmp.Or(junction(tree.Node), match)
		for _, term := range terms(tree.Node, match) {
			rules = append(rules, ruleOf(term))
		}
	}
	if (rules == nil && strings.TrimSpace(text) != "") || len(rules) > MaxRows || slices.Contains(rules, Rule{}) {
		rules = []Rule{{Operator: Operator{Subject: Expression}, Of: oneLine(text)}}
	}
	v.set(path+".match", match)
	v.set(path+".#", strconv.Itoa(len(rules)))
	for i, row := range v.Rows(path) {
		v.set(row+".subject", rules[i].Subject)
		v.set(row+".of", rules[i].Of)
		v.set(row+".operator", rules[i].Name)
		v.set(row+".value", rules[i].Value)
	}
}

// ruleOf tries the term's own words in every rule, and takes the one that spells the same tree.
func ruleOf(term ast.Node) Rule {
	var w words
	ast.Walk(&term, &w)
	tree := ast.Dump(term)
	spells := func(r Rule) bool {
		text, err := r.expression()
		if err != nil || strings.TrimSpace(oneLine(r.Of)) != r.Of {
			return false
		}
		own, err := parser.Parse(text)
		return err == nil && ast.Dump(own.Node) == tree
	}
	for _, o := range operators {
		r := Rule{Operator: o, Of: w.field}
		if o.Subject != Attribute {
			r.Of = w.name
		}
		if o.TakesValue() {
			r.Value = w.operand(o)
		}
		if spells(r) {
			return r
		}
	}
	if r := (Rule{Operator: Operator{Subject: Expression}, Of: term.String()}); spells(r) {
		return r
	}
	return Rule{}
}

// words collects what a term is about, and what it is tested against.
type words struct {
	field, name string
	against     ast.Node
}

func (w *words) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		w.field, w.against = n.Left.String(), n.Right
		if call, ok := n.Left.(*ast.CallNode); ok && len(call.Arguments) == 1 {
			w.field = call.Arguments[0].String()
		}
	case *ast.CallNode:
		if len(n.Arguments) > 0 {
			if name, ok := n.Arguments[0].(*ast.StringNode); ok {
				w.name, w.against = name.Value, n.Arguments[len(n.Arguments)-1]
			}
		}
	}
}

// operand writes what is tested against as it would be typed.
func (w *words) operand(o Operator) string {
	nodes := []ast.Node{w.against}
	list, isList := w.against.(*ast.ArrayNode)
	if isList {
		nodes = list.Nodes
	} else if w.against == nil {
		return ""
	}
	items := make([]string, len(nodes))
	for i, n := range nodes {
		items[i] = n.String()
		s, ok := n.(*ast.StringNode)
		if !ok || s.Value == "" || s.Value != strings.TrimSpace(s.Value) || `"`+s.Value+`"` != items[i] || (isList && strings.Contains(s.Value, ",")) {
			continue
		}
		if strings.Contains(o.pattern, "TEXT") || literal(s.Value) == items[i] {
			items[i] = s.Value
		}
	}
	return strings.Join(items, ", ")
}

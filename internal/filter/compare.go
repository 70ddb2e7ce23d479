package filter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/splitfold/splitfold/internal/value"
)

// order compares two single values, if they are comparable: two strings by
// bytes, two booleans, or a number with anything Numeric.
func order(a, b value.Value) (int, bool) {
	if a.Kind == value.String && b.Kind == value.String {
		return strings.Compare(a.Text, b.Text), true
	}
	if a.Kind == value.Bool && b.Kind == value.Bool {
		return cmp.Compare(a.Num, b.Num), true
	}
	a, okA := a.Numeric()
	b, okB := b.Numeric()
	return value.CompareNumbers(a, b), okA && okB
}

type relation func(a, b value.Value) bool

func ordered(holds func(int) bool) relation {
	return func(a, b value.Value) bool {
		c, ok := order(a, b)
		return ok && holds(c)
	}
}

func textual(holds func(s, part string) bool) relation {
	return func(a, b value.Value) bool {
		return a.Kind == value.String && b.Kind == value.String && holds(a.Text, b.Text)
	}
}

// orders says which results of a comparison satisfy each operator.
var orders = map[string]func(int) bool{
	"==": func(c int) bool { return c == 0 },
	"<":  func(c int) bool { return c < 0 },
	"<=": func(c int) bool { return c <= 0 },
	">":  func(c int) bool { return c > 0 },
	">=": func(c int) bool { return c >= 0 },
}

var relations = map[string]relation{
	"==":         ordered(orders["=="]),
	"<":          ordered(orders["<"]),
	"<=":         ordered(orders["<="]),
	">":          ordered(orders[">"]),
	">=":         ordered(orders[">="]),
	"contains":   textual(strings.Contains),
	"startsWith": textual(strings.HasPrefix),
	"endsWith":   textual(strings.HasSuffix),
}

// mirrored gives the operator that says the same with its operands swapped.
var mirrored = map[string]string{"==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// anyElement lifts a test of single values to lists.
func anyElement(holds func(value.Value) bool) func(value.Value) bool {
	return func(v value.Value) bool {
		if v.Kind != value.List {
			return holds(v)
		}
		return anyOf(v, holds)
	}
}

func anyOf(list value.Value, holds func(value.Value) bool) bool {
	for element := range list.Elements {
		if holds(element) {
			return true
		}
	}
	return false
}

// set answers "in" with the meaning of "==", in constant time.
type set struct {
	strings map[string]bool
	// numbers holds the members that are numbers, and spelled the members that
	// are strings which spell one. Whole numbers can share a float.
	numbers, spelled map[float64][]value.Value
	bools            [2]bool
}

func newSet(members []value.Value) *set {
	s := &set{strings: map[string]bool{}, numbers: map[float64][]value.Value{}, spelled: map[float64][]value.Value{}}
	for _, m := range members {
		switch m.Kind {
		case value.String:
			s.strings[m.Text] = true
			if n, ok := m.Numeric(); ok {
				s.spelled[n.Num] = append(s.spelled[n.Num], n)
			}
		case value.Number:
			s.numbers[m.Num] = append(s.numbers[m.Num], m)
		case value.Bool:
			s.bools[int(m.Num)] = true
		default:
		}
	}
	return s
}

// hasSingle is has for an element of a list. One that is a list itself is no member.
func (s *set) hasSingle(v value.Value) bool { return v.Kind != value.List && s.has(v) }

// has reports whether a value, or an element of a list, is a member.
func (s *set) has(v value.Value) bool {
	switch v.Kind {
	case value.String:
		if s.strings[v.Text] {
			return true
		}
		if len(s.numbers) == 0 {
			return false
		}
		n, ok := v.Numeric()
		return ok && among(s.numbers, n)
	case value.Number:
		return among(s.numbers, v) || among(s.spelled, v)
	case value.Bool:
		return s.bools[int(v.Num)]
	case value.List:
		return anyOf(v, s.hasSingle)
	default:
		return false
	}
}

func among(numbers map[float64][]value.Value, n value.Value) bool {
	return slices.ContainsFunc(numbers[n.Num], func(member value.Value) bool {
		c, _ := order(n, member)
		return c == 0
	})
}

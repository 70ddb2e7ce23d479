// Package filter is the one tree of conditions behind metrics, rollups, cohorts and reach.
// A tree is evaluated on one row, or on a frame of rows a column at a time.
//
// A comparison with a missing value is false, and Not flips that. A comparison
// with a list holds if it holds for any element.
package filter

import (
	"math"
	"slices"

	"github.com/splitfold/splitfold/internal/value"
)

// Row gives the fields of one row by name.
type Row interface {
	Get(field string) value.Value
}

// Node is a condition. Nodes are immutable, and safe for concurrent use.
type Node interface {
	// Match evaluates the condition on one row.
	Match(row Row) bool
	// Select sets out[i] to whether row i of the frame matches.
	Select(frame value.Frame, out []bool)
	// Fields appends the names that the condition reads.
	Fields(dst []string) []string
}

// Const holds for every row or for none.
type Const bool

// Match implements Node.
func (c Const) Match(Row) bool { return bool(c) }

// Select implements Node.
func (c Const) Select(_ value.Frame, out []bool) {
	for i := range out {
		out[i] = bool(c)
	}
}

// Fields implements Node.
func (Const) Fields(dst []string) []string { return dst }

// Not holds where its operand does not.
type Not struct{ Node }

// Match implements Node.
func (n Not) Match(row Row) bool { return !n.Node.Match(row) }

// Select implements Node.
func (n Not) Select(frame value.Frame, out []bool) {
	n.Node.Select(frame, out)
	for i := range out {
		out[i] = !out[i]
	}
}

// Junction is "or" if Any is set, and else "and".
type Junction struct {
	Any         bool
	Left, Right Node
}

// Match implements Node.
func (j Junction) Match(row Row) bool {
	if j.Left.Match(row) == j.Any {
		return j.Any
	}
	return j.Right.Match(row)
}

// Select implements Node.
func (j Junction) Select(frame value.Frame, out []bool) {
	if j.Left.Select(frame, out); !slices.Contains(out, !j.Any) {
		return
	}
	right := make([]bool, len(out))
	j.Right.Select(frame, right)
	for i, r := range right {
		if r == j.Any {
			out[i] = r
		}
	}
}

// Fields implements Node.
func (j Junction) Fields(dst []string) []string { return j.Right.Fields(j.Left.Fields(dst)) }

// Test is a condition on one field.
type Test struct {
	Field string
	Holds func(value.Value) bool
	// Numbers, if set, is the closed range of the plain numbers for which
	// Holds is true. It lets a numeric column skip the call.
	Numbers *[2]float64
	// Strings, if set, lists the only strings for which Holds can be true. It lets
	// an index find them without trying the others.
	Strings []string
	// Among, if set, lists the plain numbers for which Holds is true.
	Among []float64
}

// ranging returns the test with Numbers, which may be nil. They then decide for plain numbers.
func (t Test) ranging(numbers *[2]float64) Test {
	if general := t.Holds; numbers != nil {
		low, high := numbers[0], numbers[1]
		t.Numbers, t.Holds = numbers, func(v value.Value) bool {
			if v.Kind == value.Number && v.Text == "" {
				return v.Num >= low && v.Num <= high
			}
			return general(v)
		}
	}
	return t
}

// Match implements Node.
func (t Test) Match(row Row) bool { return t.Holds(row.Get(t.Field)) }

// Select implements Node.
func (t Test) Select(frame value.Frame, out []bool) {
	vector := frame.Field(t.Field)
	if t.Numbers == nil || vector.Nums == nil || vector.Codes != nil {
		value.Map(vector, out, t.Holds)
		return
	}
	low, high := t.Numbers[0], t.Numbers[1]
	for i, x := range vector.Nums {
		out[i] = x >= low && x <= high
	}
}

// Fields implements Node.
func (t Test) Fields(dst []string) []string { return append(dst, t.Field) }

// Pair is a condition on two fields.
type Pair struct {
	Left, Right string
	Holds       func(left, right value.Value) bool
}

// Match implements Node.
func (p Pair) Match(row Row) bool { return p.Holds(row.Get(p.Left), row.Get(p.Right)) }

// Select implements Node.
func (p Pair) Select(frame value.Frame, out []bool) {
	left, right := frame.Field(p.Left), frame.Field(p.Right)
	for i := range out {
		out[i] = p.Holds(left.At(i), right.At(i))
	}
}

// Fields implements Node.
func (p Pair) Fields(dst []string) []string { return append(dst, p.Left, p.Right) }

// numberRange returns the numbers x for which "x op bound" holds, if they
// form one range.
func numberRange(op string, bound float64) *[2]float64 {
	inf := math.Inf(1)
	return map[string]*[2]float64{
		"==": {bound, bound},
		"<":  {-inf, math.Nextafter(bound, -inf)},
		"<=": {-inf, bound},
		">":  {math.Nextafter(bound, inf), inf},
		">=": {bound, inf},
	}[op]
}

// Package value is the type system of properties and attributes: one Value,
// and a Vector of them as a column hands them out.
package value

import (
	"cmp"
	"math"
	"strconv"
	"unsafe"

	"github.com/splitfold/splitfold/internal/jsonscan"
)

// Kind is the type of a Value.
type Kind uint8

// The kinds. The numbers are stored in segments.
const (
	Missing Kind = iota
	Bool
	Number
	String
	List
)

// Value is one property of one row. The zero value is missing.
type Value struct {
	Kind Kind
	// Num is a Number, or 1 or 0 for a Bool.
	Num float64
	// Text is a String, a List's JSON, or the digits of a whole Number that
	// Num can only approximate.
	Text string
}

// OfNumber returns x as a Value.
func OfNumber(x float64) Value { return Value{Kind: Number, Num: x} }

// OfFloat is OfNumber, but takes NaN for missing.
func OfFloat(x float64) Value {
	if math.IsNaN(x) {
		return Value{}
	}
	return OfNumber(x)
}

// OfInt returns n as a Value, with all its digits.
func OfInt(n int64) Value {
	if n >= 1<<53 || n <= -1<<53 {
		return Value{Kind: Number, Num: float64(n), Text: strconv.FormatInt(n, 10)}
	}
	return OfNumber(float64(n))
}

// OfString returns s as a Value.
func OfString(s string) Value { return Value{Kind: String, Text: s} }

// OfList returns the list of some values.
func OfList(elements []Value) Value {
	text := []byte{'['}
	for i, element := range elements {
		if i > 0 {
			text = append(text, ',')
		}
		text = element.AppendJSON(text)
	}
	return Value{Kind: List, Text: string(append(text, ']'))}
}

// OfBool returns b as a Value.
func OfBool(b bool) Value {
	if b {
		return Value{Kind: Bool, Num: 1}
	}
	return Value{Kind: Bool}
}

func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Bytes returns Text without a copy. The caller must not change it.
func (v Value) Bytes() []byte { return unsafe.Slice(unsafe.StringData(v.Text), len(v.Text)) }

// FromJSON converts one valid JSON value, and may share its memory. Null is
// missing. An object, or a number too large for a float, stays as its text.
func FromJSON(raw []byte) Value {
	switch raw[0] {
	case '"':
		return OfString(borrow(jsonscan.Unquote(raw)))
	case 't', 'f':
		return OfBool(raw[0] == 't')
	case 'n':
		return Value{}
	case '[':
		return Value{Kind: List, Text: borrow(raw)}
	case '{':
		return OfString(borrow(raw))
	}
	return parseNumber(borrow(raw))
}

func parseNumber(text string) Value {
	if len(text) <= 9 && text[0] != '-' && whole(text) {
		n, _ := strconv.Atoi(text) // It has only digits.
		return OfNumber(float64(n))
	}
	x, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return OfString(text)
	}
	if x == 0 {
		return OfNumber(0) // Not -0, which would be a group of its own.
	}
	if math.Abs(x) >= 1<<53 && whole(text) {
		return Value{Kind: Number, Num: x, Text: text}
	}
	return OfNumber(x)
}

func whole(numeral string) bool {
	for i := 1; i < len(numeral); i++ {
		if numeral[i]-'0' > 9 {
			return false
		}
	}
	return true
}

// Numeric returns a Number as it is, and a String that spells a JSON number
// as that Number, so that a property which changes type still compares and
// adds up.
func (v Value) Numeric() (Value, bool) {
	if v.Kind == String && jsonscan.IsNumber(v.Text) {
		v = parseNumber(v.Text)
	}
	return v, v.Kind == Number
}

// CompareNumbers orders two Numbers. Of whole ones that round to one float, the digits decide.
func CompareNumbers(a, b Value) int {
	if a.Num == b.Num && a.Text != "" && b.Text != "" {
		return cmp.Or(cmp.Compare(len(a.Text), len(b.Text)), cmp.Compare(a.Text, b.Text)) * cmp.Compare(a.Num, 0)
	}
	return cmp.Compare(a.Num, b.Num)
}

// Float returns what v adds to a sum: its Numeric value, or 1 or 0 for a Bool.
// It is NaN for anything else.
func (v Value) Float() float64 {
	if v, ok := v.Numeric(); ok || v.Kind == Bool {
		return v.Num
	}
	return math.NaN()
}

// Elements yields the members of a List, or any other present value alone.
func (v Value) Elements(yield func(Value) bool) {
	switch v.Kind {
	case Missing:
	case List:
		it := jsonscan.Open(v.Bytes(), 0)
		for it.Next() && yield(FromJSON(it.Value)) { //nolint:revive // The condition does the work.
		}
	default:
		yield(v)
	}
}

// AppendJSON appends v as JSON. Equal values give equal bytes.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.Kind {
	case Missing:
		return append(dst, "null"...)
	case String:
		return jsonscan.AppendQuote(dst, v.Text)
	case List:
		dst = append(dst, '[')
		start := len(dst)
		for element := range v.Elements {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			dst = element.AppendJSON(dst)
		}
		return append(dst, ']')
	default:
		return v.AppendText(dst)
	}
}

// AppendText appends v as people write it: a String bare, the rest as JSON.
func (v Value) AppendText(dst []byte) []byte {
	switch {
	case v.Kind == Missing || v.Kind == List:
		return v.AppendJSON(dst)
	case v.Kind == Bool:
		return strconv.AppendBool(dst, v.Num != 0)
	case v.Kind == String || v.Text != "":
		return append(dst, v.Text...)
	case v.Num == math.Trunc(v.Num) && math.Abs(v.Num) < 1e21:
		return strconv.AppendFloat(dst, v.Num, 'f', -1, 64)
	default:
		return strconv.AppendFloat(dst, v.Num, 'g', -1, 64)
	}
}

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

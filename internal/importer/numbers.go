package importer

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"golang.org/x/text/width"

	"github.com/splitfold/splitfold/internal/jsonscan"
)

// The values of --decimal.
const (
	point = "point"
	comma = "comma"
)

// maxSignedDigits tells +250 from a telephone number.
const maxSignedDigits = 6

var (
	absentWords = []string{"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", `\n`, "-", "."}
	groupMarks  = []string{"\u00a0", "\u202f", "'", "’", " "}
	// amount is a number with a unit, or signed as accountants do.
	amount = regexp.MustCompile(`^(?:[-−(]?\p{Sc} ?-?\d[\d.,]*\)?|[-−]?\d[\d.,]*(?:[ \x{a0}]?[\p{Sc}%]|[ \x{a0}]\pL{1,3}|-)|\(\d[\d.,]*\))$`)
)

func spells(text []byte, word string) bool {
	return len(text) == len(word) && bytes.EqualFold(text, []byte(word))
}

func isAbsent(text []byte) bool {
	return len(text) <= 4 && slices.ContainsFunc(absentWords, func(word string) bool { return spells(text, word) })
}

// isSheetError finds what a failed formula shows, such as #DIV/0! and #NAME?.
func isSheetError(text []byte) bool {
	return len(text) > 2 && text[0] == '#' && (text[len(text)-1] == '!' || text[len(text)-1] == '?')
}

func cutDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return text[:n], text[n:]
}

// cutGroup cuts a mark between thousands and the three digits after it.
func cutGroup(text []byte, decimal byte) (digits, rest []byte) {
	if len(text) < 4 {
		return nil, text
	}
	size := 0
	if text[0] == '.'+','-decimal {
		size = 1
	} else if i := slices.IndexFunc(groupMarks, func(mark string) bool { return bytes.HasPrefix(text, []byte(mark)) }); i >= 0 {
		size = len(groupMarks[i])
	}
	if digits, rest = cutDigits(text[size:]); size == 0 || len(digits) != 3 {
		return nil, text
	}
	return digits, rest
}

// appendNumeral appends as JSON a number written with the given decimal mark,
// and reports whether text is one. A leading zero marks a code, not a number.
func appendNumeral(dst, text []byte, decimal byte) ([]byte, bool) {
	start := len(dst)
	if len(text) > 0 && text[0] == 0xef { // Full-width digits, as an East Asian keyboard types them.
		text = width.Narrow.Bytes(text)
	}
	rest, plus := bytes.CutPrefix(text, []byte("+"))
	if unsigned := bytes.TrimPrefix(bytes.TrimPrefix(rest, []byte("-")), []byte("−")); len(unsigned) < len(rest) && !plus {
		dst, rest = append(dst, '-'), unsigned
	}
	whole, rest := cutDigits(rest)
	if dst = append(dst, whole...); len(whole) == 0 {
		dst = append(dst, '0')
	}
	for len(whole) > 0 && len(whole) <= 3 && whole[0] != '0' {
		var group []byte
		if group, rest = cutGroup(rest, decimal); group == nil {
			break
		}
		dst = append(dst, group...)
	}
	if len(rest) > 0 && rest[0] == decimal {
		dst, rest = append(dst, '.'), rest[1:]
	} else if len(whole) == 0 || bytes.IndexByte(text, ' ') >= 0 || (plus && len(dst)-start > maxSignedDigits) || (len(rest) > 0 && rest[0]|0x20 != 'e') {
		return dst[:start], false
	}
	if dst = append(dst, rest...); !jsonscan.IsNumber(dst[start:]) {
		return dst[:start], false
	}
	return dst, true
}

// isCode finds the numerals that are ids: one with more digits than a float keeps,
// and hexadecimal such as 1796009027406E06, which no program writes for a number.
func isCode(text []byte) bool {
	const exactDigits, mantissaDigits = 16, 3
	digits, rest := cutDigits(text)
	if len(rest) == 0 {
		return len(digits) > exactDigits || (len(digits) == exactDigits && string(digits) > "9007199254740992")
	}
	return len(digits) > mantissaDigits && len(rest) > 1 && rest[0]|0x20 == 'e' && rest[1]-'0' <= 9
}

// sighting counts the cells of one sort, and keeps the first as an example.
type sighting struct {
	count, line int
	text        string
}

func (s *sighting) add(line int, text []byte) {
	if s.count++; s.count == 1 {
		s.line, s.text = line, string(text)
	}
}

func (s *sighting) String() string { return fmt.Sprintf("%.40q on line %d", s.text, s.line) }

// numberSurvey sorts the cells of an untyped column by what they can be read as.
type numberSurvey struct {
	// plain reads the same with either decimal mark, and takes in booleans.
	plain int
	// These have one reading, as 9.5 and 9,5 do.
	points, commas sighting
	// pointZero counts those of points that are like 42.0.
	pointZero int
	// These may hold thousands or a fraction, as 1.234 and 1,234 do.
	eitherPoint, eitherComma sighting
	// dotted is 1.234.567, which is a version or an address unless decimals have commas.
	dotted           sighting
	amounts, strange sighting
	scratch          []byte
}

func (s *numberSurvey) add(line int, text []byte) {
	if isCode(text) {
		s.strange.add(line, text)
		return
	}
	if digits, rest := cutDigits(text); (len(rest) == 0 && jsonscan.IsNumber(digits)) || spells(text, "true") || spells(text, "false") {
		s.plain++
		return
	} else if string(rest) == ".0" && jsonscan.IsNumber(digits) {
		s.pointZero++
	}
	if len(text) == 0 || isAbsent(text) {
		return
	}
	var asPoint, asComma bool
	s.scratch, asPoint = appendNumeral(s.scratch[:0], text, '.')
	s.scratch, asComma = appendNumeral(s.scratch[:0], text, ',')
	hasComma := bytes.IndexByte(text, ',') >= 0
	switch {
	case asPoint && asComma && hasComma:
		s.eitherComma.add(line, text)
	case asPoint && asComma && bytes.IndexByte(text, '.') >= 0:
		s.eitherPoint.add(line, text)
	case asPoint && asComma:
		s.plain++
	case asPoint:
		s.points.add(line, text)
	case asComma && hasComma:
		s.commas.add(line, text)
	case asComma:
		s.dotted.add(line, text)
	case s.strange.count < wordsBeforeAmounts && amount.Match(text):
		s.amounts.add(line, text)
	default:
		s.strange.add(line, text)
	}
}

// wordsBeforeAmounts is how much text shows that a column is not worth searching for amounts.
const wordsBeforeAmounts = 100

// numeric says that the column is mostly numbers or booleans.
func (s *numberSurvey) numeric() bool {
	return s.plain+s.points.count+s.commas.count+s.eitherPoint.count+s.eitherComma.count+s.dotted.count > s.amounts.count+s.strange.count
}

// evidentMark returns the decimal mark if just one has been seen, or zero.
func evidentMark(points, commas int) byte {
	switch {
	case points > 0 && commas == 0:
		return '.'
	case commas > 0 && points == 0:
		return ','
	}
	return 0
}

// decimalMark settles how the column's 1.234 and 1,234 are read. fileMark is
// what the other columns show. Only a file of semicolons, as spreadsheets write
// where decimals have commas, casts doubt on a plain 1.234.
func (s *numberSurvey) decimalMark(fileMark byte, semicolons bool) (byte, error) {
	if mark := evidentMark(s.points.count, s.commas.count); mark != 0 {
		return mark, nil
	}
	doubt := &s.eitherComma
	if doubt.count == 0 && (semicolons || s.commas.count > 0) {
		doubt = &s.eitherPoint
	}
	switch {
	case doubt.count == 0:
		return '.', nil
	case fileMark != 0:
		return fileMark, nil
	}
	return 0, fmt.Errorf("%s may hold thousands or a fraction; give --decimal point or --decimal comma, or keep the column as it is with --text", doubt)
}

// typing is how the cells of an untyped column become values.
type typing struct {
	// verbatim keeps every cell as text.
	verbatim bool
	// decimal is zero unless the column is mostly numbers. Only then are other
	// spellings of numbers read, and words such as NA taken for missing.
	decimal byte
}

// appendValue appends a cell as JSON, or nothing if it is missing.
func (t typing) appendValue(dst, cell []byte) []byte {
	text := bytes.TrimSpace(cell)
	if t.decimal == ',' && !isCode(text) {
		if dst, ok := appendNumeral(dst, text, ','); ok {
			return dst
		}
	}
	switch {
	case t.verbatim || isCode(text):
	case jsonscan.IsNumber(text):
		return append(dst, text...)
	case spells(text, "true"):
		return append(dst, "true"...)
	case spells(text, "false"):
		return append(dst, "false"...)
	case len(text) == 0 || (t.decimal != 0 && isAbsent(text)):
		return dst
	case t.decimal != 0:
		if dst, ok := appendNumeral(dst, text, '.'); ok {
			return dst
		}
		if dst, ok := appendNumeral(dst, text, ','); ok && bytes.IndexByte(text, ',') >= 0 {
			return dst
		}
	}
	return appendText(dst, cell)
}

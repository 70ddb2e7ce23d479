// Package jsonscan walks JSON in place. It validates strictly, allocates
// nothing, and hands out the exact bytes of each value, which is what records
// need: dead letters keep the original bytes, ids keep their digits, and
// properties travel on as text. It does not check UTF-8; callers do.
package jsonscan

import (
	"errors"
	"fmt"
)

// MaxDepth is the deepest nesting of arrays and objects that is accepted.
const MaxDepth = 32

// ErrTooDeep reports nesting past MaxDepth.
var ErrTooDeep = fmt.Errorf("JSON is nested more than %d levels deep", MaxDepth)

// ErrTruncated reports input that ends inside a value.
var ErrTruncated = errors.New("invalid JSON: the text ends inside a value")

func unexpected(b []byte, i int) error {
	if i >= len(b) {
		return ErrTruncated
	}
	return fmt.Errorf("invalid JSON: unexpected %q at byte %d", b[i:i+1], i)
}

// Space returns the first position at or after i that is not white space.
func Space(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

// Skip returns the position just past the value that starts at i.
func Skip(b []byte, i int) (int, error) { return skip(b, i, 0) }

func skip(b []byte, i, depth int) (int, error) {
	if i >= len(b) {
		return i, ErrTruncated
	}
	switch b[i] {
	case '"':
		return skipString(b, i)
	case '{', '[':
		if depth == MaxDepth {
			return i, ErrTooDeep
		}
		var it Iter
		it.open(b, i, depth+1)
		for it.Next() { // Next validates as it goes.
		}
		return it.pos, it.Err
	case 't':
		return skipWord(b, i, "true")
	case 'f':
		return skipWord(b, i, "false")
	case 'n':
		return skipWord(b, i, "null")
	}
	end, ok := skipNumber(b, i)
	if !ok {
		return end, unexpected(b, end)
	}
	return end, nil
}

func skipWord(b []byte, i int, word string) (int, error) {
	for k := range len(word) {
		if i+k >= len(b) || b[i+k] != word[k] {
			return i + k, unexpected(b, i+k)
		}
	}
	return i + len(word), nil
}

// IsNumber reports whether the whole of text is a JSON number.
func IsNumber[T string | []byte](text T) bool {
	end, ok := skipNumber(text, 0)
	return ok && end == len(text)
}

func skipNumber[T string | []byte](b T, i int) (end int, ok bool) {
	if i < len(b) && b[i] == '-' {
		i++
	}
	if i < len(b) && b[i] == '0' {
		i++
	} else if i, ok = skipDigits(b, i); !ok {
		return i, false
	}
	if i < len(b) && b[i] == '.' {
		if i, ok = skipDigits(b, i+1); !ok {
			return i, false
		}
	}
	if i < len(b) && b[i]|0x20 == 'e' {
		if i++; i < len(b) && (b[i] == '+' || b[i] == '-') {
			i++
		}
		return skipDigits(b, i)
	}
	return i, true
}

func skipDigits[T string | []byte](b T, i int) (int, bool) {
	start := i
	for i < len(b) && b[i]-'0' <= 9 {
		i++
	}
	return i, i > start
}

// Iter walks the members of an object or the elements of an array.
type Iter struct {
	// Key is the current member's name, still quoted. It is nil in an array.
	Key []byte
	// Value is the current value, exactly as written.
	Value []byte
	// Err is why Next returned false, or nil at the closing bracket.
	Err error

	b       []byte
	pos     int
	depth   int
	closer  byte
	started bool
	// bare says that Key has no escapes.
	bare bool
}

// Open starts on the object or array whose bracket is at b[i].
func Open(b []byte, i int) (it Iter) {
	it.open(b, i, 1)
	return it
}

func (it *Iter) open(b []byte, i, depth int) {
	it.b, it.pos, it.depth, it.closer = b, i+1, depth, b[i]+2 // '{'+2 is '}', and '['+2 is ']'.
}

// Pos is the position past the last value or bracket that was read whole.
func (it *Iter) Pos() int { return it.pos }

// Name returns the text of Key.
func (it *Iter) Name() []byte {
	if it.bare {
		return it.Key[1 : len(it.Key)-1]
	}
	return Unquote(it.Key)
}

// Next moves to the next value. It must not be called again once it is false.
func (it *Iter) Next() bool {
	// Nearly every member is written with no space and no escape, which takes fewer steps.
	b, i := it.b, it.pos
	if it.closer != '}' || i+1 >= len(b) {
		return it.next()
	}
	if it.started {
		if b[i] != ',' {
			return it.next()
		}
		i++
	}
	if b[i] != '"' {
		return it.next()
	}
	quote := special(b, i+1)
	start := quote + len(`":`)
	if start >= len(b) || b[quote] != '"' || b[quote+1] != ':' || b[start] <= ' ' {
		return it.next()
	}
	it.started, it.bare, it.Key = true, true, b[i:quote+1]
	if b[start] == '"' {
		if end := special(b, start+1); end < len(b) && b[end] == '"' {
			it.Value, it.pos = b[start:end+1], end+1
			return true
		}
	}
	return it.value(start)
}

func (it *Iter) next() bool {
	b := it.b
	i := Space(b, it.pos)
	if i < len(b) && b[i] == it.closer {
		it.pos = i + 1
		return false
	}
	if it.started {
		if i, it.Err = expect(b, i, ','); it.Err != nil {
			return false
		}
	}
	it.started = true
	if it.closer == '}' {
		if i >= len(b) || b[i] != '"' {
			it.Err = unexpected(b, i)
			return false
		}
		end, err := skipString(b, i)
		if err != nil {
			it.Err = err
			return false
		}
		it.Key, it.bare = b[i:end], false
		if i, it.Err = expect(b, Space(b, end), ':'); it.Err != nil {
			return false
		}
	}
	return it.value(i)
}

func (it *Iter) value(i int) bool {
	end, err := skip(it.b, i, it.depth)
	if err != nil {
		it.Err = err
		return false
	}
	it.Value, it.pos = it.b[i:end], end
	return true
}

func expect(b []byte, i int, c byte) (int, error) {
	if i >= len(b) || b[i] != c {
		return i, unexpected(b, i)
	}
	return Space(b, i+1), nil
}

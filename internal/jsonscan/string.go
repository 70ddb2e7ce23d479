package jsonscan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	escapeLetters = `"\/bfnrt`
	escapeBytes   = "\"\\/\b\f\n\r\t"
)

// special returns the first position at or after i that holds a quote, a
// backslash or a control character. It tests eight bytes at a time.
func special(b []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(b); i += 8 {
		// Flipping one bit of each byte puts the quote next to the control characters.
		w := binary.LittleEndian.Uint64(b[i : i+8 : i+8])
		if hits := (((w ^ ones*2) - ones*'!') | ((w ^ ones*'\\') - ones)) &^ w & highs; hits != 0 {
			return i + bits.TrailingZeros64(hits)>>3
		}
	}
	for i < len(b) && b[i] != '"' && b[i] != '\\' && b[i] >= ' ' {
		i++
	}
	return i
}

func skipString(b []byte, i int) (int, error) {
	for i = special(b, i+1); i < len(b) && b[i] == '\\'; i = special(b, i) {
		if i+1 < len(b) && strings.IndexByte(escapeLetters, b[i+1]) >= 0 {
			i += 2
		} else if _, ok := codeUnit(b[i:]); ok {
			i += 6
		} else {
			return i, unexpected(b, i)
		}
	}
	if i >= len(b) || b[i] != '"' {
		return i, unexpected(b, i)
	}
	return i + 1, nil
}

// codeUnit reads a leading \uXXXX.
func codeUnit(b []byte) (rune, bool) {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(b[2:6]), 16, 16)
	return rune(n), err == nil
}

// Unquote returns the text of a string that has been validated. The result
// shares quoted's memory unless it has escapes. Half a surrogate pair becomes
// U+FFFD.
func Unquote(quoted []byte) []byte {
	text := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(text, '\\') < 0 {
		return text
	}
	return unescape(text)
}

func unescape(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for len(text) > 0 {
		switch {
		case text[0] != '\\':
			out, text = append(out, text[0]), text[1:]
		case text[1] != 'u':
			out, text = append(out, escapeBytes[strings.IndexByte(escapeLetters, text[1])]), text[2:]
		default:
			r, _ := codeUnit(text)
			text = text[6:]
			if low, ok := codeUnit(text); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
				r, text = utf16.DecodeRune(r, low), text[6:]
			}
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}

// AppendQuote appends text, which must be UTF-8, as a JSON string.
func AppendQuote(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// AppendName starts the next member of the object that dst ends in.
func AppendName(dst []byte, name string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(AppendQuote(dst, name), ':')
}

package rows

import (
	"bytes"

	"github.com/splitfold/splitfold/internal/jsonscan"
)

// nonFinite is what Python and others write for numbers that JSON lacks.
var nonFinite = [][]byte{[]byte("NaN"), []byte("Infinity"), []byte("-Infinity")}

// withNulls returns the object that starts a text, with null for each number that is
// not finite, and its length in the text. The result may still be invalid.
func withNulls(text []byte) (object []byte, length int) {
	depth, done := 0, 0
	for i := 0; i < len(text); {
		end := i + 1
		switch text[i] {
		case '"':
			var err error
			if end, err = jsonscan.Skip(text, i); err != nil {
				return nil, 0
			}
		case '{':
			if depth++; depth > jsonscan.MaxDepth {
				return nil, 0
			}
		case '}':
			if depth--; depth == 0 {
				return append(object, text[done:end]...), end
			}
		case 'N', 'I', '-':
			for _, word := range nonFinite {
				if bytes.HasPrefix(text[i:], word) {
					end = i + len(word)
					object, done = append(append(object, text[done:i]...), "null"...), end
				}
			}
		}
		i = end
	}
	return nil, 0
}

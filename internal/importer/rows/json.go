package rows

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/schemas"
)

// maxKeys bounds the memory that a file with ever new keys can take.
const maxKeys = 10_000

const propertiesKey = "properties"

var (
	errNotObject   = errors.New("a row must be a JSON object")
	errTooManyKeys = fmt.Errorf("the file has more than %d different keys", maxKeys)
)

// keys numbers the columns of a format whose rows name them.
type keys struct {
	columns   []string
	positions map[string]int
}

func (k *keys) Columns() []string { return k.columns }

// jsonSource is a Source of JSON objects, on lines or in an array.
type jsonSource struct {
	*window
	keys
}

func (j *jsonSource) Layout() Layout { return Layout{} }

func (j *jsonSource) Next(row *Row) error {
	indent := 0
	for {
		text, err := j.ahead()
		if err != nil {
			return err
		}
		n := len(text) - len(bytes.TrimLeft(text, " \t\r\n,[]"))
		if n > 0 {
			indent = n - 1 - bytes.LastIndexAny(text[:n], "\r\n")
			j.pass(n)
			continue
		}
		row.Line, row.Cells, row.Err = j.line, row.Cells[:0], errNotObject
		if text[0] != '{' {
			return j.passLine()
		}
		if n, row.Err = j.object(row, text); row.Err != nil {
			return j.passBroken(row, text, indent)
		}
		if j.pass(n); !utf8.Valid(text[:n]) {
			row.Err = errNotUTF8
		} else {
			row.Err = checkKeys(row)
		}
		return nil
	}
}

func checkKeys(row *Row) error {
	if slices.ContainsFunc(row.Cells, func(c Cell) bool { return c.Column < 0 }) {
		return errTooManyKeys
	}
	return nil
}

// object reads the row that starts a text, and returns its length.
func (j *jsonSource) object(row *Row, text []byte) (int, error) {
	n, err := j.members(row, text, true)
	if err == nil {
		return n, nil
	}
	mended, length := withNulls(text[:min(len(text), schemas.MaxRecordBytes)])
	if row.Cells = row.Cells[:0]; mended == nil {
		return n, err
	}
	_, err = j.members(row, mended, true)
	return length, err
}

// members adds an object's values to the row, and returns its length. Those of
// its "properties" count as its own, so that records read as they are sent.
func (k *keys) members(row *Row, object []byte, top bool) (int, error) {
	it := jsonscan.Open(object, 0)
	for it.Next() {
		switch key := it.Name(); {
		case top && it.Value[0] == '{' && string(key) == propertiesKey:
			_, _ = k.members(row, it.Value, false) // The scan has validated it.
		case it.Value[0] != 'n':
			row.Cells = append(row.Cells, Cell{Column: k.position(key), Text: it.Value, JSON: true})
		}
	}
	return it.Pos(), it.Err
}

// position returns a key's column, or -1 if there is no room for another.
func (k *keys) position(key []byte) int {
	if position, known := k.positions[string(key)]; known {
		return position
	}
	if len(k.columns) == maxKeys {
		return -1
	}
	if k.positions == nil {
		k.positions = map[string]int{}
	}
	k.columns = append(k.columns, string(key))
	k.positions[string(key)] = len(k.columns) - 1
	return len(k.columns) - 1
}

// passBroken gives up on an object, as far as the end of its line. For one that
// is spread over lines, that is as far as the next object that is as little indented.
func (j *jsonSource) passBroken(row *Row, text []byte, indent int) error {
	line := bytes.TrimSpace(text[:lineLength(text)])
	if errors.Is(row.Err, jsonscan.ErrTruncated) && !j.last {
		row.Err = errTooLong
	}
	if bytes.Contains(line, []byte("},{")) || bytes.Contains(line, []byte("}, {")) {
		row.Err = fmt.Errorf("%w; the rest of the line is skipped", row.Err)
	}
	for spread := len(line) == 1; ; {
		if err := j.passLine(); err != nil || !spread {
			return err
		}
		next, err := j.ahead()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if start := bytes.TrimLeft(next, " \t"); len(next)-len(start) <= indent && bytes.HasPrefix(start, []byte("{")) {
			return nil
		}
	}
}

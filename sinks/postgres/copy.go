package postgres

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
	// epoch is the year 2000, from which PostgreSQL counts microseconds.
	epoch        = 946_684_800_000_000
	jsonbVersion = 1
)

// cells is one column on its way into COPY.
type cells struct {
	warehouse.Column
	*warehouse.Values
	// plain says that PostgreSQL takes every text as it is.
	plain bool
}

func cellsOf(rows warehouse.Rows) []cells {
	all, first, last := make([]cells, len(rows.Columns)), slices.Min(rows.Picked), slices.Max(rows.Picked)
	for i, c := range rows.Table.Columns {
		values, plain := &rows.Columns[i], false
		if c.Type.IsText() {
			// The texts of a column lie together, so one search serves all.
			data := values.Texts.Data[values.Texts.Offsets[first]:values.Texts.Offsets[last+1]]
			plain = bytes.IndexByte(data, 0) < 0 && (c.Type == warehouse.Text || plainJSON(data))
		}
		all[i] = cells{c, values, plain}
	}
	return all
}

// appendRows appends rows in COPY's binary format. Events and exposures get their shard.
func appendRows(b []byte, rows warehouse.Rows, shard int) []byte {
	columns := cellsOf(rows)
	fields := len(columns)
	if !rows.Table.Keyed() {
		fields++
	}
	for _, row := range rows.Picked {
		b = binary.BigEndian.AppendUint16(b, uint16(fields))
		for i := range columns {
			b = columns[i].append(b, int(row))
		}
		if fields > len(columns) {
			b = append(b, 0, 0, 0, 2, byte(shard>>8), byte(shard))
		}
	}
	return b
}

func (c *cells) append(b []byte, row int) []byte {
	if !c.Type.IsText() {
		n := c.Ints[row]
		if c.Type == warehouse.Time {
			n -= epoch
		}
		return binary.BigEndian.AppendUint64(append(b, 0, 0, 0, 8), uint64(n))
	}
	text := c.Texts.At(row)
	b = append(b, 0xff, 0xff, 0xff, 0xff) // The length of null.
	start := len(b)
	switch {
	case len(text) == 0 && c.Optional:
		return b
	case c.Type == warehouse.Text && c.plain:
		b = append(b, text...)
	case c.Type == warehouse.Text:
		b = appendText(b, text)
	case len(text) == 0:
		b = append(b, jsonbVersion, '{', '}')
	case c.plain && len(text) < longNumeral:
		b = append(append(b, jsonbVersion), text...)
	default:
		b = appendJSON(append(b, jsonbVersion), text)
	}
	binary.BigEndian.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}

// plainJSON reports whether JSON has no escape, and no digit before an e. It looks at
// eight bytes at a time.
func plainJSON(text []byte) bool {
	const ones = 0x0101010101010101
	for ; len(text) > 8; text = text[8:] {
		this, next := binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[1:])
		// A byte of the first is zero at a backslash, and of the second at 0 to ? before e or E.
		escape, exponent := this^'\\'*ones, (this&(0xf0*ones)^'0'*ones)|((next|0x20*ones)^'e'*ones)
		if ((escape-ones)&^escape|(exponent-ones)&^exponent)&(0x80*ones) != 0 {
			return false
		}
	}
	for i, c := range text {
		if c == '\\' || (c-'0' <= 9 && i+1 < len(text) && text[i+1]|0x20 == 'e') {
			return false
		}
	}
	return true
}

// appendText appends a string with U+FFFD for U+0000, which PostgreSQL refuses.
func appendText(b, text []byte) []byte {
	if bytes.IndexByte(text, 0) >= 0 {
		text = bytes.ReplaceAll(text, []byte{0}, []byte("\uFFFD"))
	}
	return append(b, text...)
}

// longNumeral is a length from which a numeral can be beyond the range of a float.
const longNumeral = 300

// appendJSON appends valid JSON in a form that jsonb takes, or one record could
// stop the sink for good. It refuses \u0000, half of a surrogate pair, and a number
// beyond its range. Such a number becomes what it is to Splitfold: zero, or a string.
func appendJSON(b, text []byte) []byte {
	done := 0
	for i := 0; i < len(text); {
		c := text[i]
		if c != '"' && c != '-' && c-'0' > 9 {
			i++
			continue
		}
		end, err := jsonscan.Skip(text, i)
		if err != nil {
			break // PostgreSQL will say why.
		}
		switch token := text[i:end]; {
		case c == '"' && bytes.IndexByte(token, '\\') >= 0:
			b, done = jsonscan.AppendQuote(append(b, text[done:i]...), string(appendText(nil, jsonscan.Unquote(token)))), end
		case c != '"' && (len(token) >= longNumeral || bytes.ContainsAny(token, "eE")):
			b, done = appendNumber(append(b, text[done:i]...), string(token)), end
		}
		i = end
	}
	return append(b, text[done:]...)
}

func appendNumber(b []byte, numeral string) []byte {
	x, err := strconv.ParseFloat(numeral, 64)
	switch {
	case err != nil:
		return jsonscan.AppendQuote(b, numeral)
	case !strings.ContainsAny(numeral, ".eE"):
		return append(b, numeral...)
	}
	return strconv.AppendFloat(b, x, 'g', -1, 64)
}

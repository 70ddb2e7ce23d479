package importer

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/splitfold/splitfold/internal/importer/rows"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/schemas"
)

// encoder turns rows into records. It refuses all that the server would, so a
// row's exposure and event go in together or not at all.
type encoder struct {
	plan    *plan
	options *Options
	clock   *clock
	// keys holds each column's name as JSON, with its colon.
	keys  [][]byte
	start []byte
	// id is the import's.
	id string
	// ordinal counts the rows, good and bad, from 1.
	ordinal          int64
	variants, events tally
	// shared is the end of a row's records: all that they have in common.
	shared []byte
}

func newEncoder(p *plan, o *Options) *encoder {
	e := &encoder{id: p.fingerprint, plan: p, options: o, clock: newClock(p.dates), start: appendTime(nil, o.Start.UnixMicro())}
	for _, c := range p.columns {
		e.keys = append(e.keys, append(jsonscan.AppendQuote(nil, c.name), ':'))
	}
	return e
}

// textOf returns a cell as the text of an id, a name or a time.
func textOf(cell rows.Cell) []byte {
	switch {
	case !cell.JSON:
		return bytes.TrimSpace(cell.Text)
	case cell.Text[0] == '"':
		return jsonscan.Unquote(cell.Text)
	}
	return bytes.TrimSuffix(cell.Text, []byte(".0")) // As the record routes read a number.
}

func nests(cell rows.Cell) bool { return cell.JSON && (cell.Text[0] == '{' || cell.Text[0] == '[') }

func appendText(dst, text []byte) []byte {
	return jsonscan.AppendQuote(dst, unsafe.String(unsafe.SliceData(text), len(text)))
}

func appendTime(dst []byte, micros int64) []byte {
	return time.UnixMicro(micros).UTC().AppendFormat(dst, time.RFC3339Nano)
}

// encode adds a row's records to a batch, or returns why it adds none.
func (e *encoder) encode(b *batch, row *rows.Row) error {
	if e.ordinal++; row.Err != nil {
		return row.Err
	}
	named, err := e.named(row)
	if err == nil {
		err = e.share(row, &named)
	}
	if err != nil {
		return err
	}
	events, exposures := b.bodies[schemas.Event], b.bodies[schemas.Exposure]
	if e.options.makes(schemas.Exposure) {
		exposures = e.appendID(exposures, named[idRole])
		exposures = jsonscan.AppendQuote(append(exposures, `,"experiment":`...), e.options.Experiment)
		exposures = append(appendText(append(exposures, `,"variant":`...), named[variantRole]), e.shared...)
	}
	if e.options.makes(schemas.Event) {
		if events = append(e.appendID(events, named[idRole]), `,"event":`...); e.options.Event != "" {
			events = jsonscan.AppendQuote(events, e.options.Event)
		} else {
			events = appendText(events, named[eventRole])
		}
		events = append(events, e.shared...)
	}
	if max(len(events)-len(b.bodies[schemas.Event]), len(exposures)-len(b.bodies[schemas.Exposure])) > schemas.MaxRecordBytes {
		return fmt.Errorf("the row is larger than %d KiB as a record", schemas.MaxRecordBytes>>10)
	}
	b.bodies[schemas.Event], b.bodies[schemas.Exposure], b.lines = events, exposures, append(b.lines, row.Line)
	e.variants.add(row.Line, named[variantRole])
	e.events.add(row.Line, named[eventRole])
	return nil
}

// named returns the text of each role's cell.
func (e *encoder) named(row *rows.Row) (named [roles][]byte, err error) {
	for r, at := range e.plan.roles {
		if at < 0 {
			continue
		}
		if named[r], err = e.text(row, at); err != nil {
			return named, err
		} else if len(named[r]) == 0 && role(r) != idRole {
			return named, fmt.Errorf("%q is missing or empty", e.plan.columns[at].name)
		}
	}
	return named, nil
}

// text returns a row's cell in a column that a flag names, or nil.
func (e *encoder) text(row *rows.Row, at int) ([]byte, error) {
	i := slices.IndexFunc(row.Cells, func(cell rows.Cell) bool { return cell.Column == at })
	if i < 0 {
		return nil, nil
	}
	name := e.plan.columns[at].name
	if nests(row.Cells[i]) {
		return nil, fmt.Errorf("%q must be a string or a number", name)
	}
	text := textOf(row.Cells[i])
	if c := e.plan.columns[at]; (isAbsent(text) || isSheetError(text)) && c.numbers.numeric() && !c.typing.verbatim {
		return nil, nil // Else all rows with NA would be of one user.
	} else if c.floated {
		text = bytes.TrimSuffix(text, []byte(".0"))
	}
	if len(text) > schemas.MaxTextBytes {
		return nil, fmt.Errorf("%q is longer than %d bytes", name, schemas.MaxTextBytes)
	}
	return text, nil
}

// checkUnchanged fails on a row with a column that the first reading did not meet.
func (e *encoder) checkUnchanged(source rows.Source, row *rows.Row) error {
	if len(source.Columns()) > len(e.keys) && row.Err == nil && slices.ContainsFunc(row.Cells, func(c rows.Cell) bool { return c.Column >= len(e.keys) }) {
		return fmt.Errorf("line %d changed while the file was read", row.Line)
	}
	return nil
}

func (e *encoder) appendID(dst []byte, id []byte) []byte {
	if dst = append(dst, `{"id":`...); len(id) == 0 {
		return e.appendDerived(dst, e.id)
	}
	return appendText(dst, id)
}

func (e *encoder) appendDerived(dst []byte, from string) []byte {
	dst = append(append(append(dst, '"'), from...), '-')
	return append(strconv.AppendInt(dst, e.ordinal, 10), '"')
}

func (e *encoder) share(row *rows.Row, named *[roles][]byte) error {
	s := append(e.shared[:0], `,"user_id":`...)
	if named[userRole] != nil {
		s = appendText(s, named[userRole])
	} else {
		s = e.appendDerived(s, e.plan.content)
	}
	if s = append(s, `,"time":"`...); named[timeRole] == nil {
		s = append(s, e.start...)
	} else if micros, err := e.clock.read(named[timeRole]); err != nil {
		return err
	} else if micros > e.options.Start.Add(schemas.MaxAhead).UnixMicro() {
		return fmt.Errorf("the time %s is more than a day ahead", appendTime(nil, micros))
	} else {
		s = appendTime(s, micros)
	}
	s = append(append(append(s, `","import":"`...), e.id...), `",`...)
	start := len(s)
	s, nested := e.appendProperties(append(s, `"properties":`...), row)
	if e.shared = append(s, "}\n"...); nested {
		// A record is one level deeper than its row, and one too deep fails its whole body.
		_, err := jsonscan.Skip(append([]byte("{"), e.shared[start:]...), 0)
		return err
	}
	return nil
}

func (e *encoder) appendProperties(dst []byte, row *rows.Row) (_ []byte, nested bool) {
	dst = append(dst, '{')
	for _, cell := range row.Cells {
		c := e.plan.columns[cell.Column]
		if c.named {
			continue
		}
		member := append(dst, e.keys[cell.Column]...)
		empty := len(member)
		switch {
		case !cell.JSON:
			member = c.typing.appendValue(member, cell.Text)
		case c.typing.verbatim && cell.Text[0] != '"':
			member = appendText(member, cell.Text)
		default:
			member, nested = append(member, cell.Text...), nested || nests(cell)
		}
		if len(member) > empty {
			dst = append(member, ',')
		}
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}'), nested
}

package schemas

import (
	"encoding/binary"
	"fmt"

	"github.com/splitfold/splitfold/internal/wire"
)

// Span says that the next rows of a record of facts came from one offset of
// batches. Replays repeat offsets, so a reader skips those that it has passed.
type Span struct {
	Offset int64
	Rows   int
}

// EncodeSpans returns the header that describes a record of facts.
func EncodeSpans(spans []Span) []byte {
	var b []byte
	for _, s := range spans {
		b = binary.AppendUvarint(binary.AppendVarint(b, s.Offset), uint64(s.Rows))
	}
	return b
}

// DecodeSpans reads the header of a record of facts with that many rows.
func DecodeSpans(header []byte, rows int) ([]Span, error) {
	var spans []Span
	r := wire.NewReader(header)
	for r.More() {
		s := Span{Offset: r.Int(), Rows: int(r.Uint())}
		if spans = append(spans, s); s.Rows <= 0 || s.Rows > rows {
			r.Fail()
		}
		rows -= s.Rows
	}
	if rows != 0 {
		r.Fail()
	}
	if err := r.Close(); err != nil {
		return nil, fmt.Errorf("reading the spans of facts: %w", err)
	}
	return spans, nil
}

// EncodeWithout returns the header that lists the rows of a record of facts which are
// not among those kept. That is how a batch with a few repeats is passed on as it came.
func EncodeWithout(kept []int, rows int) (header []byte) {
	for row := range rows {
		if len(kept) > 0 && kept[0] == row {
			kept = kept[1:]
		} else {
			header = binary.AppendUvarint(header, uint64(row))
		}
	}
	return header
}

// DecodeWithout returns those rows, which ascend.
func DecodeWithout(header []byte, rows int) (without []int, err error) {
	r := wire.NewReader(header)
	for least := uint64(0); r.More(); {
		row := r.Uint()
		if row < least || row >= uint64(rows) {
			r.Fail()
		}
		without, least = append(without, int(row)), row+1
	}
	if err := r.Close(); err != nil {
		return nil, fmt.Errorf("reading which facts do not count: %w", err)
	}
	return without, nil
}

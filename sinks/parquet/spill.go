package parquet

import (
	"encoding/binary"
	"errors"
	"os"
	"sync/atomic"

	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// spill is a local file in which rows wait until their date has enough for a row
// group. History that arrives shuffled would otherwise make a tiny group for each
// date at each write. It lasts until the next commit, and is safe for concurrent use.
type spill struct {
	file *os.File
	end  atomic.Int64
}

// waiting is the rows that one series has in a spill.
type waiting struct {
	extents     []extent
	rows, bytes int
}

type extent struct {
	at   int64
	size int
}

func openSpill(dir string) (*spill, error) {
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return nil, err
	}
	return &spill{file: file}, os.Remove(file.Name())
}

func (s *spill) reset() error {
	if s.end.Swap(0) == 0 {
		return nil
	}
	return s.file.Truncate(0)
}

func (s *spill) put(into *waiting, all []warehouse.Rows) error {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	data := e.spilt[:0]
	for _, rows := range all {
		for _, row := range rows.Picked {
			for i := range rows.Columns {
				if values := &rows.Columns[i]; rows.Table.Columns[i].Type.IsText() {
					data = wire.AppendBytes(data, values.Texts.At(int(row)))
				} else {
					data = binary.LittleEndian.AppendUint64(data, uint64(values.Ints[row]))
				}
			}
		}
		into.rows += len(rows.Picked)
	}
	at := s.end.Add(int64(len(data))) - int64(len(data))
	e.spilt, into.extents, into.bytes = data, append(into.extents, extent{at, len(data)}), into.bytes+len(data)
	_, err := s.file.WriteAt(data, at)
	return err
}

// take returns the waiting rows, in the memory of an encoder.
func (s *spill) take(from waiting, table *warehouse.Table, e *encoder) (warehouse.Rows, error) {
	e.spilt = append(e.spilt[:0], make([]byte, from.bytes)...)
	rest := e.spilt
	for _, x := range from.extents {
		if _, err := s.file.ReadAt(rest[:x.size], x.at); err != nil {
			return warehouse.Rows{}, err
		}
		rest = rest[x.size:]
	}
	for len(e.columns) < len(table.Columns) {
		e.columns = append(e.columns, warehouse.Values{})
	}
	rows := warehouse.Rows{Table: table, Columns: e.columns[:len(table.Columns)], Picked: make([]int32, from.rows)}
	for i := range rows.Columns {
		rows.Columns[i].Reset()
	}
	r := wire.NewReader(e.spilt)
	for row := range rows.Picked {
		rows.Picked[row] = int32(row)
		for i := range rows.Columns {
			if v := &rows.Columns[i]; table.Columns[i].Type.IsText() {
				v.Texts.Append(r.Bytes())
			} else {
				v.Ints = append(v.Ints, int64(r.Fixed()))
			}
		}
	}
	if r.Close() != nil {
		return rows, errors.New("a local file of waiting rows is damaged")
	}
	return rows, nil
}

package parquet

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet"
	"github.com/apache/arrow/go/v17/parquet/file"
	"github.com/apache/arrow/go/v17/parquet/metadata"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/squeeze"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// pageBytes of values end a page.
const pageBytes = 256 << 10

var emptyObject = []byte("{}")

// pages lays out the pages of one column at a time, straight from the rows. The library
// adds headers and footers. Its own column writers copy each value three times.
type pages struct {
	out file.PageWriter

	// The next page has these values or codes and, if the column is optional, a level for each row.
	rows          int
	values        []byte
	levels, codes []uint32

	page, packed []byte
}

func (p *pages) integers(column int, all []warehouse.Rows) (stats metadata.EncodedStatistics, err error) {
	least, most := int64(math.MaxInt64), int64(math.MinInt64)
	for _, rows := range all {
		for _, row := range rows.Picked {
			n := rows.Columns[column].Ints[row]
			least, most = min(least, n), max(most, n)
			p.rows, p.values = p.rows+1, binary.LittleEndian.AppendUint64(p.values, uint64(n))
		}
	}
	stats.SetMin(binary.LittleEndian.AppendUint64(nil, uint64(least))).SetMax(binary.LittleEndian.AppendUint64(nil, uint64(most))).SetNullCount(0)
	stats.Signed = true
	return stats, p.flush(parquet.Encodings.Plain)
}

// texts writes a column of text, with a dictionary if it has few values.
func (p *pages) texts(c warehouse.Column, column int, all []warehouse.Rows) error {
	var known intern.Table
	for _, rows := range all {
		for _, row := range rows.Picked {
			if len(p.values) >= pageBytes {
				if err := p.flush(parquet.Encodings.Plain); err != nil {
					return err
				}
			}
			text := rows.Columns[column].Texts.At(int(row))
			if p.rows++; c.Optional {
				if p.levels = append(p.levels, uint32(min(len(text), 1))); len(text) == 0 {
					continue
				}
			} else if len(text) == 0 && c.Type == warehouse.JSON {
				text = emptyObject
			}
			if c.Few {
				p.codes = append(p.codes, known.Add(text))
			} else {
				p.values = appendText(p.values, text)
			}
		}
	}
	if !c.Few {
		return p.flush(parquet.Encodings.Plain)
	}
	for code := range uint32(known.Len()) {
		p.values = appendText(p.values, known.At(code))
	}
	if _, err := p.out.WriteDictionaryPage(file.NewDictionaryPage(memory.NewBufferBytes(p.values), int32(known.Len()), parquet.Encodings.Plain)); err != nil {
		return err
	}
	width := max(1, bits.Len(uint(max(known.Len(), 1)-1)))
	p.values = appendRun(append(p.values[:0], byte(width)), p.codes, width)
	return p.flush(parquet.Encodings.RLEDict)
}

func appendText(dst, text []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(text))), text...)
}

// appendRun appends numbers of some width in bits as one run of Parquet's hybrid encoding.
func appendRun(dst []byte, numbers []uint32, width int) []byte {
	if len(numbers) == 0 {
		return dst
	}
	if slices.Min(numbers) == slices.Max(numbers) {
		dst = binary.AppendUvarint(dst, uint64(len(numbers))<<1)
		return binary.LittleEndian.AppendUint32(dst, numbers[0])[:len(dst)+(width+7)/8]
	}
	groups := (len(numbers) + 7) / 8
	dst = binary.AppendUvarint(dst, uint64(groups)<<1|1)
	end, word, filled := len(dst)+groups*width, uint64(0), 0
	for _, n := range numbers {
		if word, filled = word|uint64(n)<<filled, filled+width; filled >= 32 {
			dst, word, filled = binary.LittleEndian.AppendUint32(dst, uint32(word)), word>>32, filled-32
		}
	}
	return append(binary.LittleEndian.AppendUint32(dst, uint32(word)), make([]byte, width)...)[:end]
}

func (p *pages) flush(encoding parquet.Encoding) error {
	page := p.values
	if len(p.levels) > 0 {
		p.page = appendRun(append(p.page[:0], 0, 0, 0, 0), p.levels, 1)
		binary.LittleEndian.PutUint32(p.page, uint32(len(p.page)-4))
		p.page = append(p.page, p.values...)
		page = p.page
	}
	p.packed = squeeze.Snappy(p.packed, page)
	_, err := p.out.WriteDataPage(file.NewDataPageV1(memory.NewBufferBytes(p.packed), int32(p.rows), encoding, parquet.Encodings.RLE, parquet.Encodings.RLE, int32(len(page))))
	p.start(p.out)
	return err
}

func (p *pages) start(out file.PageWriter) {
	p.out, p.rows, p.values, p.levels, p.codes = out, 0, p.values[:0], p.levels[:0], p.codes[:0]
}

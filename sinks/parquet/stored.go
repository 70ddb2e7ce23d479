package parquet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet/file"
	"github.com/apache/arrow/go/v17/parquet/metadata"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

const magic = "PAR1"

// Keys in a file's footer.
const (
	formatKey, fileFormat = "splitfold.format", "1"
	positionKey           = "splitfold.position"
	// draftKey is random. On S3 a version is a hash of the content, and none may come twice.
	draftKey = "splitfold.draft"
)

// content is what is known of a file apart from its rows.
type content struct {
	table   *warehouse.Table
	key     string
	version bucket.Version
	footer  *metadata.FileMetaData
	// size is that of the file without its footer.
	size     int64
	position int64
}

// readFooter returns the footer of a Parquet file, and where it starts.
func readFooter(r io.ReaderAt, size int64) (*metadata.FileMetaData, int64, error) {
	var tail [4 + len(magic)]byte
	if _, err := r.ReadAt(tail[:], size-int64(len(tail))); err != nil {
		return nil, 0, err
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	start := size - int64(len(tail)) - length
	if string(tail[4:]) != magic || start < int64(len(magic)) {
		return nil, 0, errors.New("it does not end in a Parquet footer")
	}
	data := make([]byte, length)
	if _, err := r.ReadAt(data, start); err != nil {
		return nil, 0, err
	}
	footer, err := metadata.NewFileMetaData(data, nil)
	return footer, start, err
}

// start returns where a row group begins, or where the last one ends.
func (c *content) start(group int) int64 {
	if group == len(c.footer.RowGroups) {
		return c.size
	}
	first := c.footer.RowGroups[group].Columns[0].MetaData
	if offset := first.DictionaryPageOffset; offset != nil && *offset > 0 {
		return *offset
	}
	return first.DataPageOffset
}

// bounds returns the least and the greatest of an integer column in a row group.
func (c *content) bounds(group int, column string) warehouse.Range {
	s := c.footer.RowGroups[group].Columns[c.table.Index(column)].MetaData.Statistics
	if s == nil || len(s.MinValue) != 8 || len(s.MaxValue) != 8 {
		return warehouse.Always
	}
	return warehouse.Range{From: int64(binary.LittleEndian.Uint64(s.MinValue)), Through: int64(binary.LittleEndian.Uint64(s.MaxValue))}
}

// stored is a file of the warehouse, open for reading.
type stored struct {
	content
	file   *os.File
	reader *file.Reader
}

func (w *writer) open(ctx context.Context, table *warehouse.Table, key string) (s *stored, err error) {
	s = &stored{content: content{table: table, key: key}}
	if s.file, s.version, err = w.Store.Get(ctx, key); err != nil {
		return nil, err
	}
	if err := s.load(); err != nil {
		s.close()
		return nil, fmt.Errorf("reading %s in the warehouse: %w", key, err)
	}
	return s, nil
}

func (s *stored) close() { _ = s.file.Close() }

func (s *stored) load() error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	if s.footer, s.size, err = readFooter(s.file, info.Size()); err != nil {
		return err
	}
	format, position := s.footer.KeyValueMetadata().FindValue(formatKey), s.footer.KeyValueMetadata().FindValue(positionKey)
	if format == nil || *format != fileFormat || position == nil || s.footer.Schema.NumColumns() != len(s.table.Columns) {
		return errors.New("its footer is not of a format that this release writes")
	}
	if s.position, err = strconv.ParseInt(*position, 10, 64); err == nil {
		s.reader, err = file.NewParquetReader(s.file, file.WithMetadata(s.footer))
	}
	return err
}

// read returns a row group with some of its columns, or else all.
func (s *stored) read(group int, columns ...string) (rows warehouse.Rows, err error) {
	defer func() {
		if damage := recover(); damage != nil { // The library panics at some damage.
			err = fmt.Errorf("%v", damage)
		}
		if err != nil {
			err = fmt.Errorf("reading %s in the warehouse: %w", s.key, err)
		}
	}()
	reader := s.reader.RowGroup(group)
	rows = warehouse.Rows{Table: s.table, Columns: make([]warehouse.Values, len(s.table.Columns)), Picked: make([]int32, reader.NumRows())}
	for i := range rows.Picked {
		rows.Picked[i] = int32(i)
	}
	for i, c := range s.table.Columns {
		if err == nil && (columns == nil || slices.Contains(columns, c.Name)) {
			rows.Columns[i], err = s.readColumn(reader, i)
		}
	}
	return rows, err
}

func (s *stored) readColumn(group *file.RowGroupReader, i int) (v warehouse.Values, err error) {
	pages, err := group.GetColumnPageReader(i)
	if err != nil {
		return v, err
	}
	column := s.footer.Schema.Column(i)
	levels := file.LevelInfo{NullSlotUsage: 1, DefLevel: column.MaxDefinitionLevel()}
	// This reader copies each page's strings before it reads the next over them.
	reader := file.NewRecordReader(column, levels, arrow.BinaryTypes.Binary, memory.DefaultAllocator, s.reader.BufferPool())
	defer reader.Release()
	reader.SetPageReader(pages)
	if err := reader.Reserve(group.NumRows()); err != nil {
		return v, err
	}
	count, err := reader.ReadRecords(group.NumRows())
	if err != nil || count != group.NumRows() {
		return v, errors.Join(fmt.Errorf("column %s has %d of %d rows", column.Name(), count, group.NumRows()), err)
	}
	if !s.table.Columns[i].Type.IsText() {
		v.Ints = slices.Clone(arrow.Int64Traits.CastFromBytes(reader.Values())[:count])
		return v, nil
	}
	texts := reader.(file.BinaryRecordReader).GetBuilderChunks()[0].(*array.Binary)
	v.Texts.Offsets, v.Texts.Data = texts.ValueOffsets(), texts.ValueBytes()
	return v, nil
}

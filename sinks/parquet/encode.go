package parquet

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet"
	"github.com/apache/arrow/go/v17/parquet/compress"
	"github.com/apache/arrow/go/v17/parquet/file"
	"github.com/apache/arrow/go/v17/parquet/schema"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// layout is a table in Parquet's terms.
type layout struct {
	root       *schema.GroupNode
	properties []parquet.WriterProperty
}

var layouts = sync.OnceValue(func() map[*warehouse.Table]layout {
	all := map[*warehouse.Table]layout{}
	for _, table := range warehouse.Tables() {
		all[table] = layoutOf(table)
	}
	return all
})

func layoutOf(table *warehouse.Table) layout {
	l := layout{properties: []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Snappy), parquet.WithCreatedBy("splitfold"),
		parquet.WithDictionaryDefault(false), parquet.WithStats(false), parquet.WithDataPageSize(64 << 10),
	}}
	var fields schema.FieldList
	for _, c := range table.Columns {
		// JSON is a plain string, which every reader takes.
		var logical schema.LogicalType = schema.StringLogicalType{}
		physical, repetition := parquet.Types.ByteArray, parquet.Repetitions.Required
		switch {
		case c.Type == warehouse.Time:
			logical, physical = schema.NewTimestampLogicalType(true, schema.TimeUnitMicros), parquet.Types.Int64
		case c.Type == warehouse.Integer:
			logical, physical = schema.NewIntLogicalType(64, true), parquet.Types.Int64
		case c.Optional:
			repetition = parquet.Repetitions.Optional
		}
		fields = append(fields, schema.MustPrimitive(schema.NewPrimitiveNodeLogical(c.Name, repetition, logical, physical, -1, -1)))
		l.properties = append(l.properties, parquet.WithDictionaryFor(c.Name, c.Few), parquet.WithStatsFor(c.Name, !c.Type.IsText()))
	}
	l.root = schema.MustGroup(schema.NewGroupNode("schema", parquet.Repetitions.Required, fields, -1))
	schema.NewSchema(l.root) // The nodes note their paths when first used, which writers would race to do.
	return l
}

// encoder turns rows into a Parquet file of at most one row group, in memory,
// where no write can fail: the library hides the error of writing a footer.
type encoder struct {
	out    bytes.Buffer
	texts  []parquet.ByteArray
	ints   []int64
	levels []int16
	codes  []uint32
	// These are lent to a spill.
	spilt   []byte
	columns []warehouse.Values
}

var (
	encoders    = sync.Pool{New: func() any { return new(encoder) }}
	emptyObject = []byte("{}")
)

// encode returns a file that is valid until the next call.
func (e *encoder) encode(table *warehouse.Table, all []warehouse.Rows) ([]byte, error) {
	e.out.Reset()
	l := layouts()[table]
	w := file.NewParquetWriter(&e.out, l.root, file.WithWriterProps(parquet.NewWriterProperties(l.properties...)))
	if slices.ContainsFunc(all, func(rows warehouse.Rows) bool { return len(rows.Picked) > 0 }) {
		if err := e.writeGroup(w.AppendRowGroup(), table, all); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return e.out.Bytes(), err
}

func (e *encoder) writeGroup(group file.SerialRowGroupWriter, table *warehouse.Table, all []warehouse.Rows) error {
	defer func() { clear(e.texts[:cap(e.texts)]) }()
	for i, c := range table.Columns {
		out, err := group.NextColumn()
		if err != nil {
			return err
		}
		coded := c.Few && !c.Optional
		if coded {
			err = e.writeCoded(out.(*file.ByteArrayColumnChunkWriter), i, all)
		}
		for _, rows := range all {
			if err == nil && !coded && len(rows.Picked) > 0 {
				err = e.write(out, c, &rows.Columns[i], rows.Picked)
			}
		}
		if err := cmp.Or(err, out.Close()); err != nil {
			return err
		}
	}
	return group.Close()
}

// writeCoded makes a column's dictionary itself, since the library allocates for each row.
func (e *encoder) writeCoded(out *file.ByteArrayColumnChunkWriter, column int, all []warehouse.Rows) error {
	var known intern.Table
	codes := e.codes[:0]
	for _, rows := range all {
		texts := &rows.Columns[column].Texts
		for _, row := range rows.Picked {
			codes = append(codes, known.Add(texts.At(int(row))))
		}
	}
	e.codes = codes
	entries := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	for code := range uint32(known.Len()) {
		entries.Append(known.At(code))
	}
	if err := out.CurrentEncoder().(interface{ PutDictionary(arrow.Array) error }).PutDictionary(entries.NewArray()); err != nil {
		return err
	}
	data := array.NewData(arrow.PrimitiveTypes.Uint32, len(codes), []*memory.Buffer{nil, memory.NewBufferBytes(wire.Raw(codes))}, nil, 0, 0)
	return out.WriteDictIndices(array.NewUint32Data(data), nil, nil)
}

func (e *encoder) write(out file.ColumnChunkWriter, c warehouse.Column, values *warehouse.Values, rows []int32) (err error) {
	if !c.Type.IsText() {
		e.ints = e.ints[:0]
		for _, row := range rows {
			e.ints = append(e.ints, values.Ints[row])
		}
		_, err = out.(*file.Int64ColumnChunkWriter).WriteBatch(e.ints, nil, nil)
		return err
	}
	texts, levels := e.texts[:0], e.levels[:0]
	for _, row := range rows {
		switch text := values.Texts.At(int(row)); {
		case len(text) == 0 && c.Optional:
			levels = append(levels, 0)
		case len(text) == 0 && c.Type == warehouse.JSON:
			texts = append(texts, emptyObject)
		default:
			texts, levels = append(texts, text), append(levels, 1)
		}
	}
	e.texts, e.levels = texts, levels
	if !c.Optional {
		levels = nil
	}
	_, err = out.(*file.ByteArrayColumnChunkWriter).WriteBatch(texts, levels, nil)
	return err
}

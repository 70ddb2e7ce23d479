package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"sync"

	"github.com/apache/arrow/go/v17/parquet"
	"github.com/apache/arrow/go/v17/parquet/compress"
	"github.com/apache/arrow/go/v17/parquet/file"
	"github.com/apache/arrow/go/v17/parquet/metadata"
	"github.com/apache/arrow/go/v17/parquet/schema"

	"github.com/splitfold/splitfold/sinks/warehouse"
)

// layout is a table in Parquet's terms.
type layout struct {
	schema     *schema.Schema
	properties *parquet.WriterProperties
}

var layouts = sync.OnceValue(func() map[*warehouse.Table]layout {
	all := map[*warehouse.Table]layout{}
	for _, table := range warehouse.Tables() {
		all[table] = layoutOf(table)
	}
	return all
})

func layoutOf(table *warehouse.Table) layout {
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
	}
	root := schema.MustGroup(schema.NewGroupNode("schema", parquet.Repetitions.Required, fields, -1))
	return layout{schema.NewSchema(root), parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy), parquet.WithCreatedBy("splitfold"))}
}

// encoder turns rows into a Parquet file of at most one row group, in memory,
// where no write can fail: the library hides some errors of writing.
type encoder struct {
	out   output
	pages pages
	// These are lent to a spill.
	spilt   []byte
	columns []warehouse.Values
}

type output struct{ bytes.Buffer }

// Tell is how the library learns where a page starts.
func (o *output) Tell() int64 { return int64(o.Len()) }

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// encode returns a file that is valid until the next call.
func (e *encoder) encode(table *warehouse.Table, all []warehouse.Rows) ([]byte, error) {
	e.out.Reset()
	e.out.WriteString(magic)
	l, count := layouts()[table], 0
	for _, rows := range all {
		count += len(rows.Picked)
	}
	builder := metadata.NewFileMetadataBuilder(l.schema, l.properties, nil)
	if count > 0 {
		group := builder.AppendRowGroup()
		group.SetNumRows(count)
		for i, c := range table.Columns {
			if err := e.writeColumn(group.NextColumnChunk(), c, i, all); err != nil {
				return nil, err
			}
		}
		if err := group.Finish(e.out.Tell()-int64(len(magic)), 0); err != nil {
			return nil, err
		}
	}
	footer, err := builder.Finish()
	if err != nil {
		return nil, err
	}
	start := e.out.Len()
	_, err = footer.WriteTo(&e.out, nil)
	e.out.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(e.out.Len()-start)), magic...))
	return e.out.Bytes(), err
}

func (e *encoder) writeColumn(chunk *metadata.ColumnChunkMetaDataBuilder, c warehouse.Column, column int, all []warehouse.Rows) error {
	out, err := file.NewPageWriter(&e.out, compress.Codecs.Snappy, compress.DefaultCompressionLevel, chunk, -1, -1, nil, false, nil, nil)
	if err != nil {
		return err
	}
	if e.pages.start(out); c.Type.IsText() {
		err = e.pages.texts(c, column, all)
	} else {
		var stats metadata.EncodedStatistics
		stats, err = e.pages.integers(column, all)
		chunk.SetStats(stats)
	}
	// The second flag has the footer list the plain encoding.
	return cmp.Or(err, out.Close(c.Few, !c.Few))
}

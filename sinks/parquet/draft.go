package parquet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/apache/arrow/go/v17/parquet/metadata"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/sinks/warehouse"
)

// draft is the next content of a file. It is built of whole row groups, which are
// either new or copied without being decoded.
type draft struct {
	content
	path string
}

// newDraft starts a file without rows, to take the place of one at a version.
func (w *writer) newDraft(table *warehouse.Table, key string, version bucket.Version) (*draft, error) {
	d := &draft{content: content{table: table, key: key, version: version}, path: filepath.Join(w.drafts, rand.Text())}
	empty, err := new(encoder).encode(table, nil)
	if err != nil {
		return nil, err
	}
	if d.footer, d.size, err = readFooter(bytes.NewReader(empty), int64(len(empty))); err != nil {
		return nil, err
	}
	return d, os.WriteFile(d.path, empty[:d.size], 0o600)
}

// write appends to the draft, which is not kept open: there can be thousands.
func (d *draft) write(from io.Reader, size int64) error {
	f, err := os.OpenFile(d.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = f.Seek(d.size, io.SeekStart); err == nil {
		_, err = io.CopyN(f, from, size)
	}
	d.size += size
	return cmp.Or(err, f.Close())
}

// add appends the rows, if there are any, as one row group.
func (d *draft) add(all ...warehouse.Rows) error {
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	return d.addWith(e, all)
}

func (d *draft) addWith(e *encoder, all []warehouse.Rows) error {
	encoded, err := e.encode(d.table, all)
	if err != nil {
		return err
	}
	from := bytes.NewReader(encoded)
	var c content
	if c.footer, c.size, err = readFooter(from, from.Size()); err != nil {
		return err
	}
	return d.splice(from, &c, 0, len(c.footer.RowGroups))
}

// copyGroups appends a file's row groups from first to end, which can then no
// longer be read from that file.
func (d *draft) copyGroups(from *stored, first, end int) error {
	return d.splice(from.file, &from.content, first, end)
}

func (d *draft) splice(from io.ReadSeeker, c *content, first, end int) error {
	if first == end {
		return nil
	}
	start, size := c.start(first), c.start(end)-c.start(first)
	by := d.size - start
	for _, group := range c.footer.RowGroups[first:end] {
		if group.Ordinal = nil; group.FileOffset != nil {
			group.FileOffset = new(*group.FileOffset + by)
		}
		for _, chunk := range group.Columns {
			chunk.FileOffset += by
			chunk.MetaData.DataPageOffset += by
			if offset := chunk.MetaData.DictionaryPageOffset; offset != nil && *offset > 0 {
				chunk.MetaData.DictionaryPageOffset = new(*offset + by)
			}
		}
		d.footer.RowGroups, d.footer.NumRows = append(d.footer.RowGroups, group), d.footer.NumRows+group.NumRows
	}
	if _, err := from.Seek(start, io.SeekStart); err != nil {
		return err
	}
	return d.write(from, size)
}

// publish ends the draft, puts it in place, and returns its version.
func (d *draft) publish(ctx context.Context, store bucket.Store) (bucket.Version, error) {
	defer os.Remove(d.path)
	keys := metadata.NewKeyValueMetadata()
	err := errors.Join(keys.Append(formatKey, fileFormat), keys.Append(positionKey, strconv.FormatInt(d.position, 10)), keys.Append(draftKey, filepath.Base(d.path)))
	if err != nil {
		return bucket.Absent, err
	}
	d.footer.FileMetaData.KeyValueMetadata = keys
	footer, err := d.footer.Serialize(ctx)
	if err == nil {
		footer = append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...)
		err = d.write(bytes.NewReader(footer), int64(len(footer)))
	}
	if err != nil {
		return bucket.Absent, err
	}
	return store.Swap(ctx, d.key, d.path, d.version)
}

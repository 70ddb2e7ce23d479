package segment

import (
	"fmt"

	"github.com/klauspost/compress/s2"

	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/schemas"
)

// Records restores the rows that are not hidden, each valid during its call of
// visit. Properties come back as equal JSON, but perhaps spelled otherwise.
func (b *Block) Records(units *Units, visit func(*schemas.Record) error) error {
	var texts [textColumns]intern.List
	for i := range texts {
		var err error
		if texts[i], err = b.text(i); err != nil {
			return fmt.Errorf("block %q: %w", b.Name, err)
		}
	}
	names := b.propertyNames()
	step := max(1, FrameRows*16/(len(names)+16)) // A wide block gets short frames.
	frame, vectors := NewFrame(units), make([]value.Vector, len(names))
	record := schemas.Record{Name: []byte(b.Name)}
	var object []byte
	for lo := 0; lo < b.Len(); lo += step {
		frame.SetRange(b, lo, min(lo+step, b.Len()))
		for i, name := range names {
			vectors[i] = frame.read(b.property(name))
		}
		users, anonymous := frame.Field("user_id"), frame.Field("anonymous_id")
		variants, imports := frame.read(b.fixedColumn(variantColumn)), frame.read(b.fixedColumn(importColumn))
		for i := range frame.Len() {
			row := uint32(lo + i)
			if b.Hides(lo + i) {
				continue
			}
			record.Time, record.ID = b.Times[row], texts[idText].At(row)
			record.UserID, record.AnonymousID = entry(&users, i), entry(&anonymous, i)
			record.Variant, record.Import = entry(&variants, i), entry(&imports, i)
			if record.Properties = texts[rawText].At(row); len(record.Properties) == 0 {
				object = appendObject(object[:0], names, vectors, i)
				record.Properties = object
			}
			if err := visit(&record); err != nil {
				return err
			}
		}
	}
	return nil
}

func entry(v *value.Vector, i int) []byte {
	if v.Codes == nil || v.Codes[i] == 0 {
		return nil
	}
	return v.Dict.At(v.Codes[i] - 1)
}

// appendObject appends row i's properties, or nothing if it has none.
func appendObject(dst []byte, names []string, vectors []value.Vector, i int) []byte {
	opener := byte('{')
	for k, name := range names {
		v := vectors[k].At(i)
		if v.Kind == value.Missing {
			continue
		}
		dst = append(jsonscan.AppendQuote(append(dst, opener), name), ':')
		if opener = ','; v.Kind == value.List {
			dst = append(dst, v.Text...)
		} else {
			dst = v.AppendJSON(dst)
		}
	}
	if opener == '{' {
		return dst
	}
	return append(dst, '}')
}

func (b *Block) text(which int) (intern.List, error) {
	if b.texts[which].Len() > 0 {
		return b.texts[which], nil
	}
	if len(b.compressed[which]) == 0 {
		return intern.List{Ends: make([]uint32, b.Len())}, nil
	}
	if _, err := b.packedTextBytes(which); err != nil {
		return intern.List{}, err
	}
	plain, err := s2.Decode(nil, b.compressed[which])
	if err != nil {
		return intern.List{}, fmt.Errorf("%w: %w", wire.ErrCorrupt, err)
	}
	// The texts move up over their lengths.
	r, list := wire.NewReader(plain), intern.List{Ends: make([]uint32, 0, b.Len()), Data: plain[:0]}
	for range b.Len() {
		list.Append(r.Bytes())
	}
	return list, r.Close()
}

// packedTextBytes returns the size of a sealed block's column of text, once it is unpacked.
func (b *Block) packedTextBytes(which int) (int, error) {
	if len(b.compressed[which]) == 0 {
		return 0, nil
	}
	size, err := s2.DecodedLen(b.compressed[which])
	if err != nil || size > b.Len()*(schemas.MaxRecordBytes+4) {
		return 0, wire.ErrCorrupt
	}
	return size, nil
}

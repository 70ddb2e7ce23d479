package backup

import (
	"context"
	"encoding/binary"
	"fmt"
	"path"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/wire"
	"github.com/splitfold/splitfold/topics"
)

// A topic is stored in parts, each an S2 block of about partBytes of records.
const partBytes = 4 << 20

// folderOf leaves out a topic's prefix, which a restore may change.
func folderOf(topic string) string { return topicsFolder + path.Ext(topic)[1:] + "/" }

// recorder stores the records of one topic.
type recorder struct {
	archive *Archive
	topic   string
	part    []byte
	parts   int
}

func (w *recorder) add(ctx context.Context, key, value []byte, at time.Time) error {
	if w.part = wire.AppendBytes(wire.AppendBytes(binary.AppendVarint(w.part, at.UnixMilli()), key), value); len(w.part) < partBytes {
		return nil
	}
	return w.flush(ctx)
}

func (w *recorder) flush(ctx context.Context) error {
	if len(w.part) == 0 {
		return nil
	}
	w.parts++
	o, err := w.archive.put(ctx, fmt.Sprintf("%s%08d", folderOf(w.topic), w.parts), s2.Encode(nil, w.part))
	w.archive.Objects, w.part = append(w.archive.Objects, o), w.part[:0]
	return err
}

// records calls use with a topic's records, a part at a time.
func (a *Archive) records(ctx context.Context, topic string, use func([]*kgo.Record) error) error {
	for _, key := range a.under(folderOf(topic)) {
		if err := a.read(ctx, key, func(data []byte) error {
			records, err := decodePart(data, topic)
			if err != nil {
				return fmt.Errorf("the backup's %s: %w", key, err)
			}
			return use(records)
		}); err != nil {
			return err
		}
	}
	return nil
}

func decodePart(data []byte, topic string) (records []*kgo.Record, _ error) {
	if size, err := s2.DecodedLen(data); err != nil || size > partBytes+2*topics.MaxMessageBytes {
		return nil, wire.ErrCorrupt
	}
	plain, err := s2.Decode(nil, data)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", wire.ErrCorrupt, err)
	}
	r := wire.NewReader(plain)
	// No key or value of ours is empty, so one that is was absent.
	next := func() []byte {
		if b := r.Bytes(); len(b) > 0 {
			return b
		}
		return nil
	}
	for r.More() {
		records = append(records, &kgo.Record{Topic: topic, Timestamp: time.UnixMilli(r.Int()), Key: next(), Value: next()})
	}
	return records, r.Close()
}

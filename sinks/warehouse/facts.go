package warehouse

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

func (f *feed) takeFacts(r *kgo.Record) error {
	if topics.Header(r, topics.ControlHeader) != nil {
		return f.takeControl(r)
	}
	batch, err := schemas.DecodeBatch(r.Value)
	if err != nil {
		return err
	}
	spans, err := schemas.DecodeSpans(topics.Header(r, topics.SpansHeader), batch.Len())
	if err != nil {
		return err
	}
	without, err := schemas.DecodeWithout(topics.Header(r, topics.WithoutHeader), batch.Len())
	if err != nil {
		return err
	}
	var news []Rows
	row, next := 0, f.position.Batches
	for _, span := range spans {
		if span.Offset >= next {
			news, next = append(news, RowsOf(batch, row, row+span.Rows, span.Offset, without...)...), span.Offset+1
		}
		row += span.Rows
	}
	if len(news) == 0 {
		batch.Release()
		return nil
	}
	f.pending, f.batches, f.size = append(f.pending, news...), append(f.batches, batch), f.size+batch.Held()
	f.position.Batches, f.dirty = next, true
	return nil
}

func (f *feed) takeControl(r *kgo.Record) error {
	var control schemas.Control
	if err := json.Unmarshal(r.Value, &control); err != nil {
		return fmt.Errorf("reading a control record: %w", err)
	}
	switch {
	case control.Format != schemas.ControlFormat:
		return fmt.Errorf("control format %d is unknown to this release", control.Format)
	case control.Erase != nil:
		f.remove(UserColumn, control.Erase.UserID, Range{control.Erase.From, control.Erase.Through})
	case control.Undo != nil:
		f.remove(ImportColumn, control.Undo.Import, Range{control.Undo.From, control.Undo.Through})
	default: // A sync is waiting.
		f.urgent.Store(r.Offset + 1)
		topics.Signal(f.sink.hurry)
	}
	return nil
}

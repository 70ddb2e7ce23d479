package fold

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// factsBytes is the size at which facts are sent without waiting for more.
const factsBytes = 256 << 10

// facts sends a shard's new rows, less aliases. One record is in flight at a
// time, so the first mention of each offset comes in order and without a gap.
type facts struct {
	cluster *topics.Cluster
	shard   int32

	spans []schemas.Span
	// whole and its encoding are set while the rows are nearly all of one batch, which
	// is then passed on as it came, with a list of the others. Otherwise they are copied to rows.
	whole   *schemas.Batch
	kept    []int
	encoded []byte
	rows    schemas.Batch
	buffer  []byte
}

// add takes over a batch, of whose rows some were kept.
func (f *facts) add(ctx context.Context, r *kgo.Record, batch *schemas.Batch, kept []int) error {
	kept = slices.DeleteFunc(kept, func(i int) bool { return batch.Filings[i] == schemas.Alias })
	size := batch.Size()
	if len(kept) == 0 {
		batch.Release()
		return nil
	}
	if f.whole != nil {
		f.spans[0].Rows = len(f.kept)
		f.copy(f.whole, f.kept)
		f.dropWhole()
	}
	if len(f.spans) == 0 && len(kept) >= batch.Len()-batch.Len()/8 {
		f.whole, f.kept, f.encoded = batch, kept, r.Value
		f.spans = append(f.spans, schemas.Span{Offset: r.Offset, Rows: batch.Len()})
	} else {
		f.copy(batch, kept)
		batch.Release()
		f.spans = append(f.spans, schemas.Span{Offset: r.Offset, Rows: len(kept)})
	}
	if max(size, f.rows.Size()) < factsBytes {
		return nil
	}
	return f.flush(ctx)
}

func (f *facts) copy(batch *schemas.Batch, kept []int) {
	first := 0
	for i, row := range kept {
		if i+1 == len(kept) || kept[i+1] != row+1 {
			f.rows.AppendRows(batch, kept[first], row+1)
			first = i + 1
		}
	}
}

func (f *facts) flush(ctx context.Context) error {
	if len(f.spans) == 0 {
		return nil
	}
	record := &kgo.Record{
		Topic: f.cluster.Facts, Partition: f.shard, Value: f.encoded,
		Headers: []kgo.RecordHeader{{Key: topics.SpansHeader, Value: schemas.EncodeSpans(f.spans)}},
	}
	if f.whole == nil {
		var err error
		if f.buffer, err = f.rows.Encode(f.buffer[:0]); err != nil {
			return err
		}
		record.Value = f.buffer
	} else if without := schemas.EncodeWithout(f.kept, f.whole.Len()); without != nil {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: topics.WithoutHeader, Value: without})
	}
	f.spans = f.spans[:0]
	f.dropWhole()
	f.rows.Reset()
	return f.cluster.Send(ctx, record)
}

func (f *facts) dropWhole() {
	if f.whole != nil {
		f.whole.Release()
	}
	f.whole, f.kept, f.encoded = nil, nil, nil
}

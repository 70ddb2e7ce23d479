package intake_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/splitfold/splitfold/processors/intake"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

func start(t *testing.T, c *topics.Cluster) *tt.Service {
	return tt.Start(t, func(ctx context.Context) error { return intake.Run(ctx, c, slog.New(slog.DiscardHandler)) })
}

func sendEvents(t *testing.T, c *topics.Cluster, from, to int) {
	t.Helper()
	var records []*kgo.Record
	for i := from; i < to; i++ {
		records = append(records, &kgo.Record{Topic: c.Events, Value: fmt.Appendf(nil, `{"user_id":%d,"event":"e","properties":{"pad":"%0200d"}}`, i, i)})
	}
	tt.Check(t, c.Send(t.Context(), records...))
}

// sourceOffsets returns, for each shard, the source offsets of its rows in the order sent.
func sourceOffsets(t *testing.T, c *topics.Cluster) map[int32][]int64 {
	offsets := map[int32][]int64{}
	for _, r := range tt.ReadAll(t, c, c.Batches) {
		batch, err := schemas.DecodeBatch(r.Value)
		tt.Check(t, err)
		for i := range batch.Len() {
			if shard := schemas.ShardOf(batch.UnitID(i), c.Shards); shard != int(r.Partition) {
				t.Fatalf("unit %s went to shard %d, not %d", batch.UnitID(i), r.Partition, shard)
			}
		}
		offsets[r.Partition] = append(offsets[r.Partition], batch.Offsets...)
	}
	return offsets
}

func TestAFailedBatchLeavesNoGap(t *testing.T) {
	const first, total = 100, 20_000 // Enough for many full batches.
	broker := tt.Broker(t)
	c := tt.Connect(t, broker, "a", 2)
	sendEvents(t, c, 0, first)
	failing := start(t, c)
	tt.Until(t, "the first events are committed", func() bool { return tt.Committed(t, c, c.Intake, c.Events, 0) == first })
	broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: c.Batches, Partitions: []int32{1}, Err: kerr.InvalidRecord})
	sendEvents(t, c, first, total)
	if failing.Wait() == nil {
		t.Fatal("intake did not fail")
	}
	if offset := tt.Committed(t, c, c.Intake, c.Events, 0); offset != first {
		t.Errorf("committed offset %d, past the failed batch", offset)
	}

	start(t, c)
	tt.Until(t, "all events are committed", func() bool { return tt.Committed(t, c, c.Intake, c.Events, 0) == total })
	// Reading as a shard does, by the highest offset so far, must find every row.
	var taken []int64
	for _, offsets := range sourceOffsets(t, c) {
		highest := int64(-1)
		for _, offset := range offsets {
			if offset > highest {
				taken, highest = append(taken, offset), offset
			}
		}
	}
	if slices.Sort(taken); len(slices.Compact(taken)) != total {
		t.Errorf("the shards would take %d of %d rows", len(taken), total)
	}
}

func TestADeadLetterIsStoredBeforeItsRecordIsCommitted(t *testing.T) {
	broker := tt.Broker(t)
	c := tt.Connect(t, broker, "a", 1)
	broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: c.DeadLetters, Err: kerr.InvalidRecord})
	tt.Check(t, c.Send(t.Context(), &kgo.Record{Topic: c.Events, Value: []byte("junk")}))
	if start(t, c).Wait() == nil || tt.Committed(t, c, c.Intake, c.Events, 0) != 0 {
		t.Fatal("the record was passed without its dead letter")
	}
	start(t, c)
	tt.Until(t, "the record is committed", func() bool { return tt.Committed(t, c, c.Intake, c.Events, 0) == 1 })
	if letters := tt.ReadAll(t, c, c.DeadLetters); len(letters) != 1 || string(letters[0].Key) != c.Events+"@"+c.Layouts[c.Events].ID+"/0/0/0" {
		t.Errorf("dead letters: %v", letters)
	}
}

func TestARecordWithNoTimeAtAllIsADeadLetter(t *testing.T) {
	c := tt.Connect(t, tt.Broker(t), "a", 1)
	producer, err := c.NewClient()
	tt.Check(t, err)
	defer producer.Close()
	none := time.UnixMilli(-1)
	tt.Check(t, producer.ProduceSync(t.Context(),
		&kgo.Record{Topic: c.Events, Timestamp: none, Value: []byte(`{"user_id":1,"event":"e"}`)},
		&kgo.Record{Topic: c.Events, Timestamp: none, Value: []byte(`{"user_id":1,"event":"e","time":"1969-07-20"}`)},
	).FirstErr())
	start(t, c)
	tt.Until(t, "both are committed", func() bool { return tt.Committed(t, c, c.Intake, c.Events, 0) == 2 })
	if rows := sourceOffsets(t, c)[0]; !slices.Equal(rows, []int64{1}) {
		t.Errorf("rows came from offsets %v", rows)
	}
	if letters := tt.ReadAll(t, c, c.DeadLetters); len(letters) != 1 || !bytes.Contains(letters[0].Value, []byte("timestamp")) {
		t.Errorf("dead letters: %v", letters)
	}
}

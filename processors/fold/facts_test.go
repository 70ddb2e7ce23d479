package fold_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sinks/warehouse"
	"github.com/splitfold/splitfold/topics"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

func TestFactsHoldEachNewRowOnceUnderItsOffset(t *testing.T) {
	f, config := newFold(t)
	c, random := config.Cluster, rand.New(rand.NewPCG(1, 0))
	const batches = 60
	var want []string
	position := int64(0)
	for offset := range batches {
		var batch schemas.Batch
		odd := []int{0, 2, 50}[random.IntN(3)]
		for range []int{1, 40, 40, 6000}[random.IntN(4)] {
			position++
			filing, r := schemas.ByUser, schemas.Record{ID: fmt.Append(nil, position), UserID: []byte("u"), AnonymousID: []byte("a"), Name: []byte("e")}
			switch {
			case position == 1 || random.IntN(100) >= odd:
				want = append(want, fmt.Sprint(offset, "/", position))
			case random.IntN(2) == 0:
				filing = schemas.Alias
			default:
				r.ID = []byte("1")
			}
			batch.Append(schemas.Event, filing, &r, schemas.Position{Offset: position})
		}
		value, err := batch.Encode(nil)
		tt.Check(t, err)
		tt.Check(t, c.Send(t.Context(), &kgo.Record{Topic: c.Batches, Value: value}))
	}
	tt.Start(t, f.Run)
	tt.Until(t, "all is folded", func() bool { return tt.Committed(t, c, c.Fold, c.Batches, 0) == batches })

	var got []string
	passedOn, joined := 0, 0
	for _, r := range tt.ReadAll(t, c, c.Facts) {
		batch, err := schemas.DecodeBatch(r.Value)
		tt.Check(t, err)
		spans, err := schemas.DecodeSpans(topics.Header(r, topics.SpansHeader), batch.Len())
		tt.Check(t, err)
		without, err := schemas.DecodeWithout(topics.Header(r, topics.WithoutHeader), batch.Len())
		tt.Check(t, err)
		passedOn, joined = passedOn+len(without), joined+len(spans)-1
		first := 0
		for _, span := range spans {
			for _, row := range warehouse.RowsOf(batch, first, first+span.Rows, span.Offset, without...)[0].Picked {
				got = append(got, fmt.Sprintf("%d/%s", span.Offset, batch.IDs.At(int(row))))
			}
			first += span.Rows
		}
	}
	if !slices.Equal(got, want) || passedOn == 0 || joined == 0 {
		t.Errorf("got %d facts for %d; %d rows were listed as not counting, and %d batches joined", len(got), len(want), passedOn, joined)
	}
}

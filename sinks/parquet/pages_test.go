package parquet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	other "github.com/parquet-go/parquet-go"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sinks/warehouse"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

func TestAnotherLibraryReadsThePages(t *testing.T) {
	e := new(encoder)
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(from ...int) int { return from[random.IntN(len(from))] }
		rows, names, absent := pick(1, 7, 8, 9, 33, 3000), pick(1, 2, 3, 300, 5000), pick(0, 1, 5, 10)
		text := func(values, length int) []byte {
			if random.IntN(10) < absent {
				return nil
			}
			return fmt.Append(nil, random.IntN(values), strings.Repeat("é", random.IntN(length)))
		}
		batch, want := new(schemas.Batch), []string(nil)
		for range rows {
			r := schemas.Record{
				ID: text(1e9, 1), UserID: text(9, 300), Name: fmt.Append(nil, random.IntN(names)), Time: random.Int64() - 1<<62,
				Properties: text(9, 200), Import: text(names, 1),
			}
			batch.Append(schemas.Event, schemas.ByUser, &r, schemas.Position{})
			if len(r.Properties) == 0 {
				r.Properties = emptyObject
			}
			want = append(want, fmt.Sprintf("%s|%s||%s|%d|%s|%s|", r.ID, r.UserID, r.Name, r.Time, r.Properties, r.Import))
		}
		data, err := e.encode(warehouse.Events, slices.Concat(warehouse.RowsOf(batch, 0, rows/2, 0), warehouse.RowsOf(batch, rows/2, rows, 1)))
		tt.Check(t, err)
		if got := readWithOther(t, data); !slices.Equal(got, want) {
			t.Fatalf("seed %d: %d rows came back as %d others", seed, len(want), len(got))
		}
	}
}

func readWithOther(t *testing.T, data []byte) (all []string) {
	reader, rows := other.NewReader(bytes.NewReader(data)), make([]other.Row, 1)
	for {
		n, err := reader.ReadRows(rows)
		for _, row := range rows[:n] {
			var line strings.Builder
			for _, v := range row {
				if !v.IsNull() && v.String() == "" {
					t.Fatal("an absent value is not null")
				} else if !v.IsNull() {
					line.WriteString(v.String())
				}
				line.WriteByte('|')
			}
			all = append(all, line.String())
		}
		if errors.Is(err, io.EOF) {
			return all
		}
		tt.Check(t, err)
	}
}

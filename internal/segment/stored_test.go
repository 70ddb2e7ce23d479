package segment_test

import (
	"bytes"
	"fmt"
	"runtime"
	"testing"

	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

func TestColumnsOfSmallBlocksTakeLittleMemory(t *testing.T) {
	const blocks, columns = 200, 100
	names, values := make([]string, columns), make([]value.Value, columns)
	for i := range names {
		names[i], values[i] = fmt.Sprint("p", i), value.OfString(fmt.Sprint("v", i))
	}
	var open []*segment.Block
	for i := range blocks {
		rows := segment.NewBuilder(segment.Key{Filing: schemas.Unfiled, Name: fmt.Sprint(i)})
		rows.AppendValues(0, names, values)
		open = append(open, rows.Snapshot())
	}
	var file bytes.Buffer
	if err := segment.NewDraft(open, 0, 1).Write(&file); err != nil {
		t.Fatal(err)
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	sealed, err := segment.Read(file.Bytes(), new(segment.Units))
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range sealed {
		for i, name := range names {
			if d := b.Dim(name, nil); d.Value(d.Codes.At(0)) != values[i] {
				t.Fatalf("%s of block %s is %v", name, b.Name, d.Value(d.Codes.At(0)))
			}
		}
	}
	if each := (heap() - before) / (blocks * columns); each > 60 {
		t.Errorf("a column takes %d bytes", each)
	}
	runtime.KeepAlive([]any{open, sealed})
}

package schemas_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/klauspost/compress/s2"

	"github.com/splitfold/splitfold/schemas"
)

func rowsOf(b *schemas.Batch) (rows []string) {
	for i := range b.Len() {
		var r schemas.Record
		b.Record(i, &r)
		rows = append(rows, fmt.Sprintf("%d %d %s %s %v", b.Kinds[i], b.Filings[i], b.UnitID(i), describe(&r), b.Position(i)))
	}
	return rows
}

func fill(b *schemas.Batch, random *rand.Rand, rows int) {
	longest := random.IntN(3) * 10 // With 0, every column of text is empty.
	text := func() []byte { return []byte(strings.Repeat("é", random.IntN(longest+1))) }
	for range rows {
		b.Append(schemas.Kind(random.IntN(2)), schemas.Filing(random.IntN(3)), &schemas.Record{
			ID: text(), UserID: text(), AnonymousID: text(), Name: text(), Variant: text(), Properties: text(), Import: text(),
			Time: random.Int64N(1e16) - 5e15,
		}, schemas.Position{Partition: random.Int32N(64), Offset: random.Int64(), Index: random.Int32()})
	}
}

func TestBatchRoundTrip(t *testing.T) {
	var b schemas.Batch
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		b.Reset()
		fill(&b, random, 1+random.IntN(200))
		data, err := b.Encode([]byte("kept"))
		if err != nil || !bytes.HasPrefix(data, []byte("kept")) {
			t.Fatalf("seed %d: %.4q, %v", seed, data, err)
		}
		decoded, err := schemas.DecodeBatch(data[4:])
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		clear(data)
		var copied schemas.Batch
		for i := range decoded.Len() {
			copied.AppendRows(decoded, i, i+1)
		}
		if !slices.Equal(rowsOf(&copied), rowsOf(&b)) || decoded.Size() != b.Size() {
			t.Fatalf("seed %d: the rows differ", seed)
		}
		decoded.Release()
	}
}

func goldenBatch(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/batch-1.s2")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestGoldenBatch(t *testing.T) {
	b, err := schemas.DecodeBatch(goldenBatch(t))
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		`0 0 42 m1|42|a1|purchase||{"revenue":9.5}|file|01T12:00:00 {3 1000 0}`,
		`0 2 a1 m1|42|a1|purchase||{"revenue":9.5}|file|01T12:00:00 {3 1000 0}`,
		`1 1 é ||é|checkout|green|||01T12:00:00.000001 {0 7 2}`,
	}
	if got := rowsOf(b); !slices.Equal(got, want) {
		t.Errorf("%q, want %q", got, want)
	}
}

// unpack returns a batch's Arrow stream.
func unpack(t testing.TB, data []byte) []byte {
	stream, err := s2.Decode(nil, data)
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

func TestArrowReadsABatch(t *testing.T) {
	var b schemas.Batch
	fill(&b, rand.New(rand.NewPCG(1, 1)), 5)
	data, err := b.Encode(nil)
	if err != nil {
		t.Fatal(err)
	}
	r, err := ipc.NewReader(bytes.NewReader(unpack(t, data)))
	if err != nil || !r.Next() {
		t.Fatal("no record:", err)
	}
	defer r.Release()
	names := r.Record().Column(r.Schema().FieldIndices("name")[0])
	if names.Len() != b.Len() || names.ValueStr(4) != string(b.Names.At(4)) {
		t.Errorf("the names are %v", names)
	}
}

func TestDamagedBatchesAreRefused(t *testing.T) {
	const endOfStream = 8
	data := goldenBatch(t)
	stream := unpack(t, data)
	for n := range len(stream) - endOfStream - 8 { // The last column is padded.
		for _, damaged := range [][]byte{s2.Encode(nil, stream[:n]), data[:n%len(data)]} {
			if _, err := schemas.DecodeBatch(damaged); err == nil {
				t.Fatalf("%d bytes of %d were read", n, len(stream))
			}
		}
	}
	later := bytes.Replace(stream, []byte("\x01\x00\x00\x001\x00"), []byte("\x01\x00\x00\x002\x00"), 1)
	if _, err := schemas.DecodeBatch(s2.Encode(nil, later)); err == nil || !strings.Contains(err.Error(), "format 1") {
		t.Errorf("a later format: %v", err)
	}
}

// This writes over a part of a good stream, since nearly all other input fails at the schema.
func FuzzDecodeBatch(f *testing.F) {
	golden := unpack(f, goldenBatch(f))
	for at := 0; at < len(golden); at += 52 {
		f.Add(uint(at), []byte{0xff, 0xff, 0xff, 0x7f})
	}
	f.Fuzz(func(t *testing.T, at uint, patch []byte) {
		stream := bytes.Clone(golden)
		copy(stream[at%uint(len(stream)):], patch)
		data := s2.Encode(nil, stream)
		b, err := schemas.DecodeBatch(data)
		if err != nil {
			return
		}
		if data, err = b.Encode(nil); err != nil {
			t.Fatal(err)
		}
		if again, err := schemas.DecodeBatch(data); err != nil || !slices.Equal(rowsOf(again), rowsOf(b)) {
			t.Fatalf("%q did not come back: %v", rowsOf(b), err)
		}
	})
}

func FuzzDecodeSpans(f *testing.F) {
	f.Add(schemas.EncodeSpans([]schemas.Span{{Offset: 0, Rows: 2}, {Offset: 1 << 40, Rows: 300}}), 302)
	f.Add([]byte{2, 0}, 0)
	f.Add([]byte{2, 5}, 6)
	f.Fuzz(func(t *testing.T, header []byte, rows int) {
		spans, err := schemas.DecodeSpans(header, rows)
		if err != nil {
			return
		}
		left := rows
		for _, s := range spans {
			if left -= s.Rows; s.Rows <= 0 || left < 0 {
				t.Fatalf("%v was accepted for %d rows", spans, rows)
			}
		}
		if again, err := schemas.DecodeSpans(schemas.EncodeSpans(spans), rows); left != 0 || err != nil || !slices.Equal(again, spans) {
			t.Fatalf("%v of %d rows came back as %v, %v", spans, rows, again, err)
		}
	})
}

func TestStoredEncodingsNeverChange(t *testing.T) {
	if got, err := schemas.DecodeSpans([]byte{14, 2, 0x80, 1, 1}, 3); err != nil || !slices.Equal(got, []schemas.Span{{Offset: 7, Rows: 2}, {Offset: 64, Rows: 1}}) {
		t.Errorf("spans: %v, %v", got, err)
	}
	if got, err := schemas.DecodeWithout([]byte{0, 3, 0x80, 1}, 129); err != nil || !slices.Equal(got, []int{0, 3, 128}) {
		t.Errorf("without: %v, %v", got, err)
	}
	var got []int
	for _, id := range []string{"0", "42", "alice", "ユーザー", strings.Repeat("x", 300)} {
		got = append(got, schemas.ShardOf([]byte(id), 8), schemas.ShardOf([]byte(id), 1000))
	}
	if want := []int{4, 332, 7, 455, 1, 577, 5, 957, 0, 440}; !slices.Equal(got, want) {
		t.Errorf("shards: %v, want %v", got, want)
	}
}

func FuzzDecodeWithout(f *testing.F) {
	f.Add([]byte{0, 3, 0x80, 1}, uint8(129))
	f.Add([]byte{3, 3}, uint8(9))
	f.Add([]byte{9}, uint8(9))
	f.Fuzz(func(t *testing.T, header []byte, rows uint8) {
		without, err := schemas.DecodeWithout(header, int(rows))
		if err != nil {
			return
		}
		var kept []int
		for row := range int(rows) {
			if !slices.Contains(without, row) {
				kept = append(kept, row)
			}
		}
		if again, err := schemas.DecodeWithout(schemas.EncodeWithout(kept, int(rows)), int(rows)); err != nil || !slices.Equal(again, without) {
			t.Fatalf("%v of %d rows came back as %v, %v", without, rows, again, err)
		}
	})
}

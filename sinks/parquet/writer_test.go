package parquet

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/apache/arrow/go/v17/parquet/pqarrow"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/sinks/warehouse"
	tt "github.com/splitfold/splitfold/topics/topicstest"
)

// testWriter is a writer whose methods need no context.
type testWriter struct {
	warehouse.Writer
	t *testing.T
}

func tryOpen(t *testing.T, root, installation string, table *warehouse.Table) (testWriter, warehouse.Position, error) {
	store, err := bucket.OpenStore(root, "")
	tt.Check(t, err)
	w, position, err := (&Destination{Store: store, Installation: installation}).Open(t.Context(), warehouse.Feed{Table: table, Partition: 3})
	return testWriter{w, t}, position, err
}

func open(t *testing.T, root string, table *warehouse.Table) testWriter {
	w, _, err := tryOpen(t, root, "installation", table)
	tt.Check(t, err)
	return w
}

func (w testWriter) write(rows ...warehouse.Rows) error {
	_, err := w.Write(w.t.Context(), rows)
	return err
}

func (w testWriter) commit(offset int64, removals warehouse.Removals) error {
	return w.Commit(w.t.Context(), removals, warehouse.Position{Offset: offset, Batches: offset})
}

// fact returns the facts of one offset: an event of each of some users, with the id OFFSET.USER.
func fact(offset int64, users ...string) warehouse.Rows {
	batch := new(schemas.Batch)
	for _, user := range users {
		batch.Append(schemas.Event, schemas.ByUser, &schemas.Record{
			ID: fmt.Appendf(nil, "%d.%s", offset, user), UserID: []byte(user), Name: []byte("e"), Time: -1,
		}, schemas.Position{})
	}
	return warehouse.RowsOf(batch, 0, batch.Len(), offset)[0]
}

func removing(column, value string) warehouse.Removals {
	removals := warehouse.Removals{}
	removals.Add(column, value, warehouse.Always)
	return removals
}

// readRows returns each row under a folder as text, by its first column.
func readRows(t *testing.T, pattern ...string) (rows map[string]string, files int) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(append(pattern, "*")...))
	tt.Check(t, err)
	rows = map[string]string{}
	for _, path := range paths {
		f, err := os.Open(path)
		tt.Check(t, err)
		read, err := pqarrow.ReadTable(t.Context(), f, nil, pqarrow.ArrowReadProperties{BatchSize: 1024}, memory.DefaultAllocator)
		tt.Check(t, err)
		for records := array.NewTableReader(read, 0); records.Next(); {
			for i := range int(records.Record().NumRows()) {
				var cells []string
				for _, column := range records.Record().Columns() {
					cells = append(cells, column.ValueStr(i))
				}
				if rows[cells[0]] != "" {
					t.Fatalf("row %s is there twice", cells[0])
				}
				rows[cells[0]] = strings.Join(cells, "|")
			}
		}
		_ = f.Close()
	}
	return rows, len(paths)
}

func wantEvents(t *testing.T, root string, ids ...string) {
	t.Helper()
	if rows, _ := readRows(t, root, "events", "date=1969-12-31"); !slices.Equal(slices.Sorted(maps.Keys(rows)), ids) {
		t.Errorf("the warehouse has %v, want %v", rows, ids)
	}
}

func TestAReplacedWriterCannotUndoItsSuccessor(t *testing.T) {
	erase := removing(warehouse.UserColumn, "a")
	for name, late := range map[string]func(testWriter) error{
		"by bringing rows back":  func(w testWriter) error { return errors.Join(w.write(fact(0, "a", "b")), w.commit(1, nil)) },
		"by removing later rows": func(w testWriter) error { return w.commit(2, erase) },
		"by starting a refill":   func(w testWriter) error { return w.Clear(t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			replaced, successor := open(t, root, nil), open(t, root, nil)
			tt.Check(t, errors.Join(successor.write(fact(0, "a", "b")), successor.commit(2, erase)))
			tt.Check(t, errors.Join(successor.write(fact(2, "a")), successor.commit(3, nil)))
			if err := late(replaced); !errors.Is(err, bucket.ErrChanged) {
				t.Errorf("got %v", err)
			}
			wantEvents(t, root, "0.b", "2.a")
		})
	}
	root := t.TempDir()
	replaced, successor := open(t, root, nil), open(t, root, nil)
	tt.Check(t, errors.Join(replaced.write(fact(0, "a")), successor.write(fact(0, "a")), successor.commit(2, erase)))
	if err := replaced.commit(1, nil); !errors.Is(err, bucket.ErrChanged) {
		t.Errorf("publishing a draft from before a removal: %v", err)
	}
	wantEvents(t, root)
}

func TestRemovalLeavesTheRestOfLargeRowGroups(t *testing.T) {
	root, users := t.TempDir(), []string{"gone"}
	for i := range 20_000 {
		users = append(users, fmt.Sprint("user-", i))
	}
	w := open(t, root, nil)
	tt.Check(t, errors.Join(w.write(fact(0, "a")), w.write(fact(1, users...)), w.write(fact(2, "gone")), w.write(fact(3, "b")), w.commit(4, nil)))
	want, _ := readRows(t, root, "events", "*")
	tt.Check(t, errors.Join(w.commit(5, removing(warehouse.UserColumn, "gone")), w.write(fact(3, "b")), w.commit(6, nil)))
	maps.DeleteFunc(want, func(id, _ string) bool { return strings.HasSuffix(id, "gone") })
	if got, _ := readRows(t, root, "events", "*"); len(got) != len(users)+1 || !maps.Equal(got, want) {
		t.Errorf("%d rows are left, and not the %d others", len(got), len(want))
	}
}

func TestShuffledHistoryMakesFewRowGroups(t *testing.T) {
	const days, writes = 20, 5
	root, all, want := t.TempDir(), history(days), map[string]string{}
	w := open(t, root, nil)
	for write := range writes {
		for i := range all {
			rows := &all[i]
			rows.Offset = int64(write*len(all) + i)
			for _, row := range rows.Picked {
				id := rows.Of("id").Texts.At(int(row))
				id[0] = byte('0' + write)
				at := time.UnixMicro(rows.Of(warehouse.TimeColumn).Ints[row]).UTC()
				want[string(id)] = fmt.Sprintf("%s|%s|(null)|%s|%s|%s|(null)", id, rows.Of("user_id").Texts.At(int(row)), rows.Of("event").Texts.At(int(row)),
					at.Format("2006-01-02 15:04:05.999999Z"), rows.Of("properties").Texts.At(int(row)))
			}
		}
		tt.Check(t, errors.Join(w.write(all...), w.write(all...)))
	}
	tt.Check(t, w.commit(int64(writes*len(all)), nil))
	if got, files := readRows(t, root, "events", "*"); files != days || !maps.Equal(got, want) {
		t.Errorf("%d rows in %d files are not the %d that were written", len(got), files, len(want))
	}
	last, err := w.Writer.(*writer).open(t.Context(), warehouse.Events, "events/date=1970-01-20/shard-0003-000001.parquet")
	tt.Check(t, err)
	defer last.close()
	if r := last.bounds(0, warehouse.TimeColumn); len(last.footer.RowGroups) != 2 || r.From/chrono.DayMicros != 19 || r.Through/chrono.DayMicros != 19 {
		t.Errorf("%d row groups, the first of the times %v", len(last.footer.RowGroups), r)
	}
}

func TestAFullFileIsLeftAlone(t *testing.T) {
	root := t.TempDir()
	w := open(t, root, nil)
	w.Writer.(*writer).groupRows = 1
	for offset := range int64(fullGroups + 1) {
		tt.Check(t, w.write(fact(offset, "a")))
	}
	w = open(t, root, nil) // The full file shows, and the last row is lost.
	tt.Check(t, errors.Join(w.write(fact(5, "a")), w.write(fact(fullGroups, "a")), w.commit(fullGroups+1, nil)))
	if rows, files := readRows(t, root, "events", "*"); len(rows) != fullGroups+1 || files != 2 {
		t.Errorf("%d rows in %d files", len(rows), files)
	}
}

// definitions returns rows of a keyed table, from versions by key. Rows are
// large, so that a few thousand fill a file.
func definitions(random *rand.Rand, versions map[int64]int64) warehouse.Rows {
	rows := warehouse.Rows{Table: warehouse.Definitions, Columns: make([]warehouse.Values, len(warehouse.Definitions.Columns))}
	noise := make([]byte, 300)
	for _, key := range slices.Sorted(maps.Keys(versions)) {
		for i := range noise {
			noise[i] = byte('0' + random.IntN(64))
		}
		for name, text := range map[string]string{"key": fmt.Sprint(key), "kind": "metric", "name": string(noise), "definition": ""} {
			rows.Of(name).Texts.Append([]byte(text))
		}
		for name, n := range map[string]int64{"version": versions[key], "revision": key / 3, "time": 0} {
			rows.Of(name).Ints = append(rows.Of(name).Ints, n)
		}
		rows.Picked = append(rows.Picked, int32(len(rows.Picked)))
	}
	return rows
}

func TestAKeyedTableHoldsTheHighestVersionOfEachKey(t *testing.T) {
	random, root, want := rand.New(rand.NewPCG(1, 1)), t.TempDir(), map[int64]int64{}
	w := open(t, root, warehouse.Definitions)
	for round := range int64(16) {
		news, first := map[int64]int64{}, random.Int64N(6000*(round+1))
		for range []int{1, 40, 14_000}[round%3] {
			news[first+random.Int64N(30_000)] = 1 + random.Int64N(5)
		}
		for key, version := range news {
			want[key] = max(want[key], version)
		}
		var removals warehouse.Removals
		if round%4 == 3 {
			gone := slices.Min(slices.Collect(maps.Keys(want)))
			removals = removing(warehouse.KeyColumn, fmt.Sprint(gone))
			delete(want, gone)
		}
		if tt.Check(t, errors.Join(w.write(definitions(random, news)), w.commit(round+1, removals))); round == 8 {
			w = open(t, root, warehouse.Definitions)
		}
	}
	rows, files := readRows(t, root, "definitions")
	if len(rows) != len(want) || files < 2 {
		t.Errorf("%d rows in %d files, want %d in several", len(rows), files, len(want))
	}
	for key, version := range want {
		if row := rows[fmt.Sprint(key)]; !strings.HasPrefix(row, fmt.Sprintf("%d|%d|%d|", key, version, key/3)) {
			t.Fatalf("key %d has %.40q, want version %d", key, row, version)
		}
	}
}

func TestAnotherInstallationsWarehouseIsRefused(t *testing.T) {
	root := t.TempDir()
	tt.Check(t, open(t, root, nil).commit(1, nil))
	if _, _, err := tryOpen(t, root, "other", nil); err == nil {
		t.Error("it was accepted")
	}
}

var update = flag.Bool("update", false, "write the golden warehouse of the current format")

func TestAWarehouseOfFormat1TakesMoreRows(t *testing.T) {
	const golden = "testdata/format1"
	exposure := func(offset int64, r schemas.Record) warehouse.Rows {
		batch := new(schemas.Batch)
		r.Name, r.Variant, r.Time = []byte("checkout"), []byte("green"), 1772359205000001
		batch.Append(schemas.Exposure, schemas.ByUser, &r, schemas.Position{})
		return warehouse.RowsOf(batch, 0, 1, offset)[0]
	}
	first := exposure(7, schemas.Record{ID: []byte("x1"), UserID: []byte("42"), Properties: []byte(`{"country":"JP"}`), Import: []byte("i")})
	random := rand.New(rand.NewPCG(1, 1))
	if *update {
		facts, keyed := open(t, golden, nil), open(t, golden, warehouse.Definitions)
		tt.Check(t, errors.Join(facts.write(first), facts.commit(9, nil), keyed.write(definitions(random, map[int64]int64{1: 5, 2: 5}))))
	}
	root := t.TempDir()
	tt.Check(t, os.CopyFS(root, os.DirFS(golden)))
	w, position, err := tryOpen(t, root, "installation", nil)
	if position != (warehouse.Position{Offset: 9, Batches: 9}) {
		t.Fatalf("it resumes at %v: %v", position, err)
	}
	tt.Check(t, errors.Join(w.write(first, exposure(9, schemas.Record{ID: []byte("x2"), AnonymousID: []byte("a")})), w.commit(11, nil)))
	rows, _ := readRows(t, root, "exposures", "date=2026-03-01")
	want := []string{
		`x1|42|(null)|checkout|green|2026-03-01 10:00:05.000001Z|{"country":"JP"}|i`,
		`x2|(null)|a|checkout|green|2026-03-01 10:00:05.000001Z|{}|(null)`,
	}
	if got := slices.Sorted(maps.Values(rows)); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	tt.Check(t, open(t, root, warehouse.Definitions).write(definitions(random, map[int64]int64{1: 4, 2: 6})))
	if rows, _ := readRows(t, root, "definitions"); !strings.HasPrefix(rows["1"], "1|5|") || !strings.HasPrefix(rows["2"], "2|6|") {
		t.Errorf("got %q", rows)
	}
}

package datasource_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/bucket"
	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/datasource"
	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/gate"
	"github.com/splitfold/splitfold/internal/monoid"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/internal/value"
)

const (
	name = "Sales 2026"
	day  = 86400e6
)

var (
	check  = shardtest.Check
	engine = &query.Engine{Gate: new(gate.Gate), Cache: query.NewCache(1 << 20), Memory: 1 << 26, Groups: 100}
)

// load imports one row for each day that has an amount.
func load(ctx context.Context, s *datasource.Store, replace bool, amounts ...int64) (datasource.Outcome, error) {
	commit := &datasource.Commit{Replace: replace, Import: datasource.Import{Fingerprint: fmt.Sprint(amounts)}}
	indexer := druid.DefaultSpec().NewIndexer(func(draft *segment.Draft) error {
		file, err := s.Put(ctx, name, draft.Write)
		commit.Segments = append(commit.Segments, file)
		return err
	})
	var err error
	for i, amount := range amounts {
		if amount != 0 {
			err = errors.Join(err, indexer.Add(int64(i)*day, []string{"amount"}, []value.Value{value.OfInt(amount)}))
		}
	}
	if err = errors.Join(err, indexer.Flush()); err != nil {
		return datasource.Outcome{}, err
	}
	commit.Covers, commit.Schema = indexer.Covered(), indexer.Schema()
	return s.Commit(ctx, name, commit)
}

func sum(ctx context.Context, d *druid.Datasource) (int64, error) {
	run := engine.Start(query.Options{UseCache: true, PopulateCache: true})
	defer run.Close()
	groups, err := run.Aggregate(ctx, d, &query.Aggregation{
		Selection: query.Selection{Intervals: []chrono.Interval{chrono.Eternity()}}, Aggregators: []query.Aggregator{{Op: query.Whole, Field: "amount"}}, Key: "sum",
	})
	if err != nil {
		return 0, err
	}
	return groups.State(0, 0).(*monoid.Whole).Total, nil
}

func total(ctx context.Context, s *datasource.Store) (int64, error) {
	d, release, err := s.Open(ctx, name)
	if err != nil {
		return 0, err
	}
	defer release()
	return sum(ctx, d)
}

func wantTotal(t *testing.T, s *datasource.Store, want int64) {
	t.Helper()
	if got, err := total(t.Context(), s); got != want || err != nil {
		t.Fatalf("the total is %d, %v; want %d", got, err, want)
	}
}

func files(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(dir, "datasources", "*", "files", "*"))
	check(t, err)
	return paths
}

func TestABadNameIsRefused(t *testing.T) {
	s := datasource.NewStore(bucket.Folder(t.TempDir()))
	_, put := s.Put(t.Context(), "a/b", bucket.Bytes(nil))
	_, commit := s.Commit(t.Context(), "a/b", new(datasource.Commit))
	if _, err := s.Describe(t.Context(), "a/b"); !errors.Is(put, datasource.ErrInvalid) || !errors.Is(commit, datasource.ErrInvalid) || !errors.Is(err, datasource.ErrNotFound) {
		t.Errorf("Put: %v; Commit: %v; Describe: %v", put, commit, err)
	}
}

func TestAReplacementIsAtomicAndWaitsForReaders(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	s, other := datasource.NewStore(bucket.Folder(dir)), datasource.NewStore(bucket.Folder(dir))
	step := func(replace bool, want datasource.Outcome, amounts ...int64) {
		t.Helper()
		if got, err := load(ctx, s, replace, amounts...); got != want || err != nil {
			t.Fatalf("%v: got %+v, %v; want %+v", amounts, got, err, want)
		}
	}
	step(false, datasource.Outcome{Added: 3}, 1, 2, 4)
	step(false, datasource.Outcome{Repeated: true}, 1, 2, 4)
	wantTotal(t, other, 7)
	before, release, err := s.Open(ctx, name)
	check(t, err)
	first := files(t, dir)
	step(true, datasource.Outcome{Added: 1, Replaced: 1}, 0, 20)
	wantTotal(t, other, 25)
	step(true, datasource.Outcome{Added: 2, Replaced: 2}, 100, 0, 400)
	wantTotal(t, s, 520)
	if got, err := sum(ctx, before); got != 7 || err != nil || !slices.ContainsFunc(files(t, dir), func(path string) bool { return slices.Contains(first, path) }) {
		t.Fatalf("a query that began before has %d, %v", got, err)
	}
	if release(); len(files(t, dir)) != 2 {
		t.Errorf("the files are %v", files(t, dir))
	}
	step(false, datasource.Outcome{Added: 3}, 1, 2, 4) // None of its rows was left.
	wantTotal(t, other, 527)
}

func TestRacingImportsAndCompactionsLoseNothing(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	var working sync.WaitGroup
	for process := range int64(3) {
		working.Go(func() {
			s := datasource.NewStore(bucket.Folder(dir))
			for i := range int64(6) {
				// Each import adds 1,000 in all, so no other remainder may ever show.
				_, err := load(ctx, s, false, 1+6*process+i, 999-6*process-i)
				got, failed := total(ctx, s)
				if err := errors.Join(err, failed, s.Tidy(ctx, name, false)); err != nil || got%1000 != 0 {
					t.Errorf("a total of %d, %v", got, err)
				}
			}
		})
	}
	working.Wait()
	s := datasource.NewStore(bucket.Folder(dir))
	wantTotal(t, s, 18_000)
	_, err := load(ctx, s, true, 0, 1)
	check(t, errors.Join(err, s.Tidy(ctx, name, false)))
	wantTotal(t, s, 18*19/2+1)
	if info, err := s.Describe(ctx, name); err != nil || info.Segments >= 4 || info.Rows != 19 || len(files(t, dir)) != info.Segments {
		t.Errorf("there are %+v, %v, and the files %v", info, err, files(t, dir))
	}
}

// copying keeps local copies, as a bucket on S3 does.
type copying struct {
	bucket.Folder
	copies bucket.Folder
}

func (c copying) Open(ctx context.Context, key string) (*os.File, error) {
	data, err := bucket.ReadAll(ctx, c.Folder, key)
	if err != nil {
		return nil, err
	}
	_ = c.copies.Create(ctx, key, bucket.Bytes(data)) // It may have one.
	return c.copies.Open(ctx, key)
}

func (c copying) Drop(key string) { _ = c.copies.Delete(context.Background(), key) }

func TestADamagedSegmentIsFetchedAgainOrFailsTheQuery(t *testing.T) {
	dir, copies, ctx := t.TempDir(), t.TempDir(), t.Context()
	s := datasource.NewStore(copying{bucket.Folder(dir), bucket.Folder(copies)})
	_, err := load(ctx, s, false, 1, 2, 4)
	check(t, err)
	damage := func(dir string) { check(t, os.Truncate(files(t, dir)[0], 40)) }
	damage(copies)
	wantTotal(t, s, 7)
	damage(copies)
	damage(dir)
	if got, err := total(ctx, s); err == nil {
		t.Fatalf("the total is %d", got)
	}
	check(t, s.Delete(ctx, name))

	file, err := s.Put(ctx, name, func(w io.Writer) error { return bucket.Bytes([]byte("no segment"))(w) })
	check(t, err)
	for _, segment := range []string{file, "../../" + file} {
		if _, err := s.Commit(ctx, name, &datasource.Commit{Segments: []string{segment}}); !errors.Is(err, datasource.ErrInvalid) {
			t.Errorf("committing %s: %v", segment, err)
		}
	}
}

func TestDamageDuringAQueryFailsItAndIsNotRemembered(t *testing.T) {
	dir, copies, ctx := t.TempDir(), t.TempDir(), t.Context()
	s := datasource.NewStore(copying{bucket.Folder(dir), bucket.Folder(copies)})
	_, err := load(ctx, s, false, 1, 20, 77)
	check(t, err)
	d, release, err := s.Open(ctx, name)
	check(t, err)
	defer release()
	path := files(t, copies)[0]
	data, err := os.ReadFile(path)
	check(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(t, err)
	_, err = file.WriteAt([]byte{2}, int64(bytes.Index(data, []byte{1, 20, 77})))
	check(t, errors.Join(err, file.Close(), os.Chtimes(path, time.Time{}, time.Now().Add(time.Second)))) // The clock of files is coarse.
	if got, err := sum(ctx, d); err == nil {
		t.Errorf("the total is %d", got)
	}
	wantTotal(t, s, 98)
}

func TestAFirstImportThatWasNeverCommittedIsSwept(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	s := datasource.NewStore(bucket.Folder(dir))
	for range 2 {
		_, err := s.Put(ctx, name, bucket.Bytes([]byte("rows")))
		check(t, err)
	}
	stored := files(t, dir)
	check(t, os.Rename(stored[0], filepath.Join(filepath.Dir(stored[0]), filepath.Base(stored[0])[1:]))) // Decades old.
	if check(t, s.Tidy(ctx, name, false)); !slices.Equal(files(t, dir), stored[1:]) {
		t.Errorf("the files are %v", files(t, dir))
	}
}

func TestTheGoldenBucketOpens(t *testing.T) {
	wantTotal(t, datasource.NewStore(bucket.Folder("testdata/bucket-1")), 1818)
}

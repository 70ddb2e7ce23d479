package druid_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"testing"

	"github.com/splitfold/splitfold/internal/druid"
	"github.com/splitfold/splitfold/internal/gate"
	"github.com/splitfold/splitfold/internal/query"
	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/schemas"
)

type object = map[string]any

var check = shardtest.Check

func newEngine() *query.Engine {
	return &query.Engine{Gate: new(gate.Gate), Cache: query.NewCache(1 << 26), Memory: 1 << 28, Groups: 1 << 20}
}

func ask(ctx context.Context, engine *query.Engine, source *druid.Datasource, body []byte) (answer any, err error) {
	request, err := druid.Parse(body)
	if err != nil {
		return nil, err
	}
	run := engine.Start(request.Options)
	defer run.Close()
	text, err := request.Answer(ctx, run, func(context.Context, string) (*druid.Datasource, error) { return source, nil })
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &answer); err != nil {
		return nil, fmt.Errorf("the answer %.500s: %w", text, err)
	}
	return answer, nil
}

func encode(t testing.TB, v any) []byte {
	t.Helper()
	text, err := json.Marshal(v)
	check(t, err)
	return text
}

// about is a number that is expected only to a relative tolerance.
type about struct{ Value, Tolerance float64 }

// difference returns the first place where two documents differ, or nothing.
func difference(path string, got, want any) string {
	switch want := want.(type) {
	case object:
		got, ok := got.(object)
		if !ok || len(got) != len(want) {
			return fmt.Sprintf("%s: got %.300v, want %.300v", path, fmt.Sprint(got), fmt.Sprint(want))
		}
		for name := range want {
			if _, ok := got[name]; !ok {
				return path + " lacks " + name
			} else if d := difference(path+"."+name, got[name], want[name]); d != "" && name != "segmentId" {
				return d
			}
		}
		return ""
	case []any:
		got, ok := got.([]any)
		for i := range min(len(got), len(want)) {
			if d := difference(fmt.Sprintf("%s[%d]", path, i), got[i], want[i]); d != "" {
				return d
			}
		}
		if !ok || len(got) != len(want) {
			return fmt.Sprintf("%s: got %d elements, want %d", path, len(got), len(want))
		}
		return ""
	case float64:
		return difference(path, got, about{want, 1e-9})
	case about:
		if got, ok := got.(float64); ok && math.Abs(got-want.Value) <= want.Tolerance*max(1, math.Abs(want.Value)) {
			return ""
		}
	default:
		if got == want {
			return ""
		}
	}
	return fmt.Sprintf("%s: got %#v, want %#v", path, got, want)
}

// collect returns an Indexer whose segments become the tables of a datasource.
func collect(spec *druid.Spec, into *query.Tables) *druid.Indexer {
	return spec.NewIndexer(func(draft *segment.Draft) error {
		var file bytes.Buffer
		if err := draft.Write(&file); err != nil {
			return err
		}
		blocks, err := segment.Read(bytes.Clone(file.Bytes()), new(segment.Units))
		for _, b := range blocks {
			*into = append(*into, query.TableOf(b, nil))
		}
		return err
	})
}

// shards is some live shards.
type shards struct {
	t       *testing.T
	storage shardtest.Folder
	stores  []*shard.Store
	offset  int64
}

func newShards(t *testing.T, count int) *shards {
	s := &shards{t: t, storage: shardtest.Folder(t.TempDir())}
	for range count {
		store := s.storage.Load(t, new(shard.HandOff))
		t.Cleanup(store.Close)
		s.stores = append(s.stores, store)
	}
	return s
}

func (s *shards) add(rows []shardtest.Row) {
	for i := range rows {
		s.offset++
		rows[i].From.Offset = s.offset
	}
	for number, store := range s.stores {
		_, err := store.Apply(s.offset, shardtest.Arrival, shardtest.Batch(rows, number, len(s.stores)))
		check(s.t, err)
	}
}

// handOff calls during while the rows are frozen.
func (s *shards) handOff(store *shard.Store, during func()) {
	h := store.Advance(true).HandOff
	during()
	s.storage.Complete(s.t, store, h)
}

// compact calls during while each merged segment waits to replace the old ones.
func (s *shards) compact(store *shard.Store, during func()) (merges int) {
	for ; ; merges++ {
		c := store.PlanCompaction(shardtest.Arrival.AddDate(100, 0, 0))
		if c == nil {
			return merges
		}
		check(s.t, c.Write(s.t.Context(), s.storage))
		during()
		store.Replace(c, func(string) {})
	}
}

func (s *shards) datasource() *druid.Datasource {
	each := func(ctx context.Context, use func(context.Context, *shard.Snapshot) error) error {
		for _, store := range s.stores {
			if err := store.Read(func(snapshot *shard.Snapshot) error { return use(ctx, snapshot) }); err != nil {
				return err
			}
		}
		return nil
	}
	return &druid.Datasource{Source: query.Local((&query.Shards{Each: each, Kind: schemas.Event}).Read)}
}

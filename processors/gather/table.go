package gather

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/lovoo/goka/storage"
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/iterator"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/chrono"
	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/topics"
)

// table is one partition of the group's table. A window is the merge of all
// entries whose keys start with its own.
//
// No key is written twice. A save adds new entries, and then deletes those that
// they contain. Merging is idempotent, so a torn save is harmless, and so is a
// late one by an owner that has been replaced: it can overwrite nothing.
type table struct {
	cluster   *topics.Cluster
	partition int32
	local     local
	decoder   rollup.Decoder
	writer    string
	serial    int64
	// cursor is nil until the first load after a write. It stands just past the entries that start with sought.
	cursor iterator.Iterator
	sought []byte
}

// local is Goka's copy of a table. It gets only what Kafka has acknowledged.
type local struct {
	storage.Storage
	db *leveldb.DB
}

func newTable(cluster *topics.Cluster, partition int32, local local) table {
	return table{cluster: cluster, partition: partition, local: local, writer: rand.Text()[:12]}
}

// load returns a window as its entries have it. Its Partial is nil if there are none.
func (t *table) load(key string) (w *window, err error) {
	prefix := append([]byte(key), '/')
	w = new(window)
	for t.seek(prefix); t.cursor.Valid() && bytes.HasPrefix(t.cursor.Key(), prefix); t.cursor.Next() {
		if w.Partial, err = t.decoder.Merge(w.Partial, t.cursor.Value(), func(string) {}); err != nil {
			return nil, fmt.Errorf("table entry %s: %w", t.cursor.Key(), err)
		}
		w.entries, w.size = append(w.entries, bytes.Clone(t.cursor.Key())), w.size+len(t.cursor.Value())
	}
	return w, t.cursor.Error()
}

// seek moves to the first entry at or after a key. Windows mostly come in order, so
// that is a few steps on, and a search costs as much as some dozens of those.
func (t *table) seek(key []byte) {
	const steps, smallBytes = 32, 4 << 10
	if t.cursor == nil {
		t.cursor, t.sought = t.local.db.NewIterator(nil, nil), key
	}
	ahead := bytes.Compare(key, t.sought) > 0
	short := func() bool { return t.cursor.Valid() && bytes.Compare(t.cursor.Key(), key) < 0 }
	for i := 0; ahead && i < steps && short() && len(t.cursor.Value()) < smallBytes; i++ {
		t.cursor.Next()
	}
	if t.sought = key; !ahead || short() {
		t.cursor.Seek(key)
	}
}

// release lets go of the cursor, which would not see a write.
func (t *table) release() {
	if t.cursor != nil {
		t.cursor.Release()
		t.cursor = nil
	}
}

// starts calls visit with the start of each window that has entries under a prefix.
func (t *table) starts(prefix string, visit func(start int64)) error {
	it, err := t.local.IteratorWithRange([]byte(prefix), nil)
	if err != nil {
		return err
	}
	defer it.Release()
	for it.Next() {
		text, _, _ := bytes.Cut(it.Key()[len(prefix):], []byte("/"))
		start, err := chrono.ParseTime(string(text), time.UTC)
		if err != nil {
			return fmt.Errorf("table entry %s: %w", it.Key(), err)
		}
		visit(chrono.Micros(start))
	}
	return it.Err()
}

func (t *table) save(ctx context.Context, windows map[string]*window) error {
	var added, deleted []*kgo.Record
	record := func(key, value []byte) *kgo.Record {
		return &kgo.Record{Topic: t.cluster.GatherTable, Partition: t.partition, Key: key, Value: value}
	}
	for _, key := range slices.Sorted(maps.Keys(windows)) {
		for _, part := range windows[key].Encode() {
			t.serial++
			added = append(added, record(strconv.AppendInt([]byte(key+"/"+t.writer+"-"), t.serial, 10), part))
		}
		for _, entry := range windows[key].entries {
			deleted = append(deleted, record(entry, nil))
		}
	}
	t.release()
	if err := t.write(ctx, added); err != nil {
		return err
	}
	return t.write(ctx, deleted)
}

func (t *table) write(ctx context.Context, records []*kgo.Record) error {
	if err := t.cluster.Send(ctx, records...); err != nil || len(records) == 0 {
		return err
	}
	const batchBytes = 256 << 10
	var batch leveldb.Batch
	for i, r := range records {
		if r.Value == nil {
			batch.Delete(r.Key)
		} else {
			batch.Put(r.Key, r.Value)
		}
		if i == len(records)-1 || len(batch.Dump()) >= batchBytes {
			if err := t.local.db.Write(&batch, nil); err != nil {
				return err
			}
			batch.Reset()
		}
	}
	return t.local.SetOffset(records[len(records)-1].Offset)
}

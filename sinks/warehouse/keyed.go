package warehouse

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/schemas"
)

// latest is rows of a keyed table, of which the highest version of each key is picked.
type latest struct {
	Rows
	// places gives each key's place in Picked.
	places map[string]int
	count  int32
}

// keyOf returns the key of the row that stands for a record's key. It is a
// digest, because a row that has been emptied must not say whose it was.
func keyOf(key []byte) string {
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:16])
}

// put takes a row of a keyed table. Its other cells are strings and int64s.
func (f *feed) put(recordKey []byte, version int64, cells ...any) {
	key, l := keyOf(recordKey), &f.latest
	if l.places == nil {
		*l = latest{Rows: Rows{Table: f.Table, Columns: make([]Values, len(f.Table.Columns))}, places: map[string]int{}}
	}
	if place, held := l.places[key]; !held {
		l.places[key], l.Picked = len(l.Picked), append(l.Picked, l.count)
	} else if version > l.Of(VersionColumn).Ints[l.Picked[place]] {
		l.Picked[place] = l.count
	} else {
		return
	}
	for i, cell := range append([]any{key, version}, cells...) {
		if text, ok := cell.(string); ok {
			l.Columns[i].Texts.Append(bytes.ToValidUTF8([]byte(text), []byte("\uFFFD")))
			f.size += len(text)
		} else {
			l.Columns[i].Ints = append(l.Columns[i].Ints, cell.(int64))
		}
		f.size += 8
	}
	l.count, f.dirty = l.count+1, true
}

// takeRollup keeps a row for a group that was emptied, so that an older version
// which follows it does not bring the group back.
func (f *feed) takeRollup(r *kgo.Record) error {
	var record struct {
		Format              int
		Version, Generation int64
		Rollup              string
		Start, End          schemas.Instant
		Empty               bool
		Group, Values       json.RawMessage
	}
	if err := json.Unmarshal(withoutSketches(r.Value), &record); err != nil {
		return err
	} else if record.Format != 1 {
		return fmt.Errorf("rollup format %d is unknown to this release", record.Format)
	}
	if record.Empty {
		record.Group, record.Values = nil, nil
	}
	f.put(r.Key, record.Version, record.Rollup, record.Generation, record.Start.Micros(0), record.End.Micros(0),
		string(record.Group), string(record.Values))
	return nil
}

// withoutSketches cuts off the last member of a rollup's record, which is most of it.
func withoutSketches(record []byte) []byte {
	members := jsonscan.Open(record, 0)
	for end := 0; members.Next(); end = members.Pos() {
		if string(members.Key) == `"sketches"` {
			return append(record[:end:end], '}')
		}
	}
	return record
}

// published lists the kinds that analysts see. Keys and webhooks hold secrets.
var published = []catalog.Kind{catalog.Metric, catalog.Experiment, catalog.Rollup, catalog.Flag, catalog.Holdout, catalog.Audience}

func (f *feed) takeRevision(r *kgo.Record) error {
	var revision catalog.Revision
	if err := json.Unmarshal(r.Value, &revision); err != nil {
		return err
	} else if revision.Format != catalog.RevisionFormat {
		return fmt.Errorf("revision format %d is unknown to this release", revision.Format)
	}
	for _, c := range revision.Changes {
		if !slices.Contains(published, c.Kind) || !slices.Contains([]string{catalog.Created, catalog.Updated, catalog.Deleted}, c.Action) {
			continue
		}
		key := fmt.Appendf(nil, "%d/%s/%s", revision.Number, c.Kind, c.Name)
		f.put(key, c.Version, revision.Number, revision.Time.UnixMicro(), string(c.Kind), c.Name, string(c.After))
	}
	return nil
}

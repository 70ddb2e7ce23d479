package warehouse

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/instant"
	"github.com/splitfold/splitfold/internal/intern"
	"github.com/splitfold/splitfold/internal/jsonscan"
)

// latest is rows of a keyed table, of which the highest version of each key is picked.
type latest struct {
	Rows
	// places numbers the keys by their place in Picked.
	places intern.Table
	count  int32
}

// emptied returns one without rows, in the same memory.
func (l *latest) emptied() latest {
	for i := range l.Columns {
		l.Columns[i].Reset()
	}
	return latest{Rows: l.Pick(l.Picked[:0])}
}

// keyOf returns the key of the row that stands for a record's key. It is a
// digest, because a row that has been emptied must not say whose it was.
func keyOf(key []byte) (digits [32]byte) {
	sum := sha256.Sum256(key)
	hex.Encode(digits[:], sum[:len(digits)/2])
	return digits
}

// put takes a row of a keyed table. Its other cells are strings, byte slices and int64s.
func (f *feed) put(recordKey []byte, version int64, cells ...any) {
	key, l := keyOf(recordKey), &f.latest
	if l.Columns == nil {
		l.Rows = Rows{Table: f.Table, Columns: make([]Values, len(f.Table.Columns))}
	}
	if place := int(l.places.Add(key[:])); place == len(l.Picked) {
		l.Picked = append(l.Picked, l.count)
	} else if version > l.Of(VersionColumn).Ints[l.Picked[place]] {
		l.Picked[place] = l.count
	} else {
		return
	}
	f.size += l.Columns[0].add(key[:]) + l.Columns[1].add(version)
	for i, cell := range cells {
		f.size += l.Columns[2+i].add(cell)
	}
	l.count, f.dirty = l.count+1, true
}

// add appends a cell, and returns about how many bytes it takes.
func (v *Values) add(cell any) int {
	var text []byte
	switch cell := cell.(type) {
	case int64:
		v.Ints = append(intern.Room(v.Ints, 1), cell)
		return 8
	case string:
		text = []byte(cell)
	case []byte:
		text = cell
	}
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	v.Texts.Data = intern.Room(v.Texts.Data, len(text))
	v.Texts.Append(text)
	return 8 + len(text)
}

// rollupRecord is what the table has of a record of the rollups topic, as JSON spells it.
type rollupRecord struct{ format, version, rollup, generation, start, end, empty, group, values []byte }

// read stops at the sketches, which are the last member and most of the record.
func (r *rollupRecord) read(record []byte) error {
	if len(record) == 0 || record[0] != '{' {
		return errors.New("a rollup's record is not a JSON object")
	}
	members := jsonscan.Open(record, 0)
	for !bytes.HasPrefix(record[members.Pos():], []byte(`,"sketches":`)) && members.Next() {
		switch v := members.Value; string(members.Key) {
		case `"format"`:
			r.format = v
		case `"version"`:
			r.version = v
		case `"rollup"`:
			r.rollup = v
		case `"generation"`:
			r.generation = v
		case `"start"`:
			r.start = v
		case `"end"`:
			r.end = v
		case `"empty"`:
			r.empty = v
		case `"group"`:
			r.group = v
		case `"values"`:
			r.values = v
		}
	}
	if members.Err == nil && string(r.format) != "1" {
		return fmt.Errorf("rollup format %.16s is unknown to this release", r.format)
	}
	return members.Err
}

// takeRollup keeps a row for a group that was emptied, so that an older version
// which follows it does not bring the group back.
func (f *feed) takeRollup(r *kgo.Record) error {
	var record rollupRecord
	if err := record.read(r.Value); err != nil {
		return err
	}
	version, versionErr := strconv.ParseInt(string(record.version), 10, 64)
	generation, generationErr := strconv.ParseInt(string(record.generation), 10, 64)
	if err := cmp.Or(versionErr, generationErr); err != nil {
		return err
	}
	if string(record.empty) == "true" {
		record.group, record.values = nil, nil
	}
	f.put(r.Key, version, textOf(record.rollup), generation, timeOf(record.start), timeOf(record.end), record.group, record.values)
	return nil
}

// textOf returns nothing unless a JSON value is a string.
func textOf(value []byte) []byte {
	if !bytes.HasPrefix(value, []byte(`"`)) {
		return nil
	}
	return jsonscan.Unquote(value)
}

// timeOf returns 0 for a bound of a window that is outside the years 1 to 9999.
func timeOf(value []byte) int64 {
	micros, _ := instant.Parse(textOf(value))
	return micros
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

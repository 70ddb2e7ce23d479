package deadletters

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/jsonscan"
	"github.com/splitfold/splitfold/processors/sources"
	"github.com/splitfold/splitfold/schemas"
)

// replayImport is the import of replayed records, which keeps their ids for good.
const replayImport = `"dead-letters"`

// maxClaimBytes keeps a step within a Kafka message, however JSON escapes it.
const maxClaimBytes = 1 << 20

// Fix edits the top-level members of each record. A source's message is first
// mapped by the definition in force, which may be all the fix that it needs.
type Fix struct {
	// Record takes the place of the original. It is a record, even for a source.
	Record json.RawMessage `json:"record,omitempty"`
	// Rename maps old names to new ones. Set comes after it, and null removes a member.
	Rename map[string]string          `json:"rename,omitempty"`
	Set    map[string]json.RawMessage `json:"set,omitempty"`
}

// mender makes claims of letters.
type mender struct {
	*Service
	fix      *Fix
	now      int64
	decoders map[*schemas.KafkaSource]*sources.Decoder
}

func (s *Service) newMender(fix *Fix) *mender {
	return &mender{Service: s, fix: fix, now: time.Now().UnixMicro(), decoders: map[*schemas.KafkaSource]*sources.Decoder{}}
}

// mend returns the claim on a letter, or why it is still bad.
func (m *mender) mend(ctx context.Context, id ID, letter *schemas.DeadLetter) (*claim, error) {
	kind, objects, err := m.objects(ctx, letter)
	if err != nil {
		return nil, err
	}
	var lines []byte
	var reader schemas.Reader
	for i, object := range objects {
		record := m.edit(object, fmt.Sprintf("dead-letter/%v/%d", id, i), letter.Sent)
		if reader.Reset(kind, record, schemas.Clock{Sent: -1, Now: m.now}); reader.Next() && reader.Err != nil {
			return nil, reader.Err
		}
		if lines = append(append(lines, record...), '\n'); len(lines) > maxClaimBytes {
			return nil, fmt.Errorf("the letter holds more than %d MiB of records; send them to a route", maxClaimBytes>>20)
		}
	}
	return &claim{Letter: id, Kind: kind, Lines: string(lines)}, nil
}

// objects returns a letter's records as JSON objects, valid or not.
func (m *mender) objects(ctx context.Context, letter *schemas.DeadLetter) (kind schemas.Kind, objects [][]byte, err error) {
	kind, known := m.kindOf(&letter.Source)
	source := m.sources.Journal.Current().Sources[letter.Source.Name]
	if source != nil {
		kind, known = source.RecordKind(), true
	}
	original := letter.Bytes()
	switch {
	case !known && letter.Source.Name != "":
		err = errors.New("its source is no longer defined")
	case !known:
		err = errors.New("only records can be replayed, so send it again")
	case m.fix.Record != nil:
		objects, err = split(m.fix.Record)
	case letter.Truncated || len(original) == 0:
		err = errors.New("the letter holds no whole message")
	case letter.Source.Request != "" && original[0] == '[':
		// The route saw no record in it, so it made no key prove those users.
		err = errors.New("a record must be a JSON object; give the list as a corrected record")
	case source == nil:
		objects, err = split(original)
	default:
		objects, err = m.decode(ctx, source, letter, original)
	}
	return kind, objects, err
}

func split(text []byte) (objects [][]byte, err error) {
	var reader schemas.Reader
	for reader.Reset(schemas.Event, text, schemas.Clock{}); reader.Next(); {
		if !reader.Readable() {
			return nil, reader.Err
		}
		objects = append(objects, reader.Raw)
	}
	return objects, nil
}

func (m *mender) decode(ctx context.Context, source *schemas.KafkaSource, letter *schemas.DeadLetter, original []byte) (objects [][]byte, err error) {
	if m.decoders[source] == nil {
		if m.decoders[source], err = m.sources.NewDecoder(source); err != nil {
			return nil, err
		}
	}
	decoder, message := m.decoders[source], &kgo.Record{Key: letter.MessageKey, Value: original}
	for name, value := range letter.Headers {
		message.Headers = append(message.Headers, kgo.RecordHeader{Key: name, Value: value})
	}
	var unmapped error
	err = decoder.Decode(ctx, message, m.now, func(r *schemas.Reader) bool {
		mapped, failed := split(slices.Clone(decoder.Mapped()))
		if objects = append(objects, mapped...); failed != nil {
			unmapped = r.Err
		}
		return unmapped == nil
	})
	return objects, errors.Join(err, unmapped)
}

// edit applies the fix, and fills in what makes every delivery the same record.
func (m *mender) edit(object []byte, id string, sent time.Time) []byte {
	members, renamed := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for it := jsonscan.Open(object, 0); it.Next(); {
		name, into := string(it.Name()), members
		if to, ok := m.fix.Rename[name]; ok {
			name, into = to, renamed
		}
		if it.Value[0] != 'n' {
			into[name] = it.Value
		}
	}
	maps.Copy(members, renamed)
	maps.Copy(members, m.fix.Set)
	maps.DeleteFunc(members, func(_ string, value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" })
	for name, fallback := range map[string]string{"id": strconv.Quote(id), "import": replayImport} {
		if members[name] == nil || string(members[name]) == `""` {
			members[name] = []byte(fallback)
		}
	}
	if members["time"] == nil && !sent.IsZero() {
		members["time"] = jsonscan.AppendQuote(nil, string(schemas.InstantOf(sent)))
	}
	record := []byte{'{'}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		record = append(jsonscan.AppendName(record, name), members[name]...)
	}
	return append(record, '}')
}

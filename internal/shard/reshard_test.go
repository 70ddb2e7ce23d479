package shard_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/bitset"
	"github.com/splitfold/splitfold/internal/shard"
	st "github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/internal/value"
	"github.com/splitfold/splitfold/schemas"
)

// fleet is all the shards of an installation.
type fleet struct {
	t       *testing.T
	storage st.Folder
	stores  []*shard.Store
}

func newFleet(t *testing.T, shards int) *fleet {
	f := &fleet{t: t, storage: st.Folder(t.TempDir())}
	for range shards {
		f.stores = append(f.stores, f.storage.Load(t, new(shard.HandOff)))
	}
	t.Cleanup(f.close)
	return f
}

func (f *fleet) close() {
	for _, s := range f.stores {
		s.Close()
	}
}

// message is one record of a public topic.
type message struct {
	kind schemas.Kind
	text string
	from schemas.Position
}

func (f *fleet) send(m message, now time.Time) {
	batches, reader := make([]schemas.Batch, len(f.stores)), new(schemas.Reader)
	for reader.Reset(m.kind, []byte(m.text), schemas.Clock{Sent: now.UnixMicro(), Now: now.UnixMicro()}); reader.Next(); {
		st.Check(f.t, reader.Err)
		r, anonymous := &reader.Record, schemas.ByAnonymous
		if m.from.Index = int32(reader.Index); len(r.UserID) > 0 {
			batches[schemas.ShardOf(r.UserID, len(batches))].Append(m.kind, schemas.ByUser, r, m.from)
			anonymous = schemas.Alias
		}
		if len(r.AnonymousID) > 0 {
			batches[schemas.ShardOf(r.AnonymousID, len(batches))].Append(m.kind, anonymous, r, m.from)
		}
	}
	for i, s := range f.stores {
		_, err := s.Apply(0, now, &batches[i])
		st.Check(f.t, err)
	}
}

func (f *fleet) reshard(shards int) {
	var from []shard.Stored
	for _, s := range f.stores {
		h := s.Advance(true).HandOff
		f.storage.Complete(f.t, s, h)
		from = append(from, shard.Stored{Storage: f.storage, Files: h.Files, Progress: h.Progress})
	}
	to, err := shard.Reshard(f.t.Context(), from, slices.Repeat([]shard.Storage{f.storage}, shards), st.Seed)
	st.Check(f.t, err)
	f.close()
	f.stores = nil
	for _, stored := range to {
		f.stores = append(f.stores, f.storage.Load(f.t, &shard.HandOff{Files: stored.Files, Progress: stored.Progress}))
	}
}

// contents lists every row, unit, attribute and membership.
func (f *fleet) contents() (lines []string) {
	for number, s := range f.stores {
		st.Check(f.t, s.Read(func(snapshot *shard.Snapshot) error {
			for _, b := range snapshot.Blocks {
				st.Check(f.t, b.Records(&snapshot.Units, func(r *schemas.Record) error {
					lines = append(lines, fmt.Sprintf("%v %d %q", b.Key, r.Time, [][]byte{r.ID, r.UserID, r.AnonymousID, r.Variant, r.Import, r.Properties}))
					return nil
				}))
			}
			for kind := range schemas.UnitKinds {
				for ordinal := range uint32(snapshot.Units[kind].Len()) {
					id := snapshot.Units[kind].String(ordinal)
					if now, live := snapshot.Find(kind, id); !live || now != ordinal {
						continue
					} else if schemas.ShardOf([]byte(id), len(f.stores)) != number {
						f.t.Fatalf("%s is in shard %d of %d", id, number, len(f.stores))
					}
					lines = append(lines, profileOf(snapshot, kind, ordinal)...)
				}
			}
			return nil
		}))
	}
	slices.Sort(lines)
	return lines
}

func profileOf(snapshot *shard.Snapshot, kind schemas.UnitKind, ordinal uint32) []string {
	unit, pages := fmt.Sprint(kind, " ", snapshot.Units[kind].String(ordinal)), snapshot.Profiles(kind).Pages()
	number, row := bitset.Split(ordinal)
	if number >= len(pages) || !pages[number].Known().Has(row) {
		return []string{unit + " is unknown"}
	}
	lines := []string{unit}
	pages[number].Attributes(row, func(name string, v value.Value) {
		lines = append(lines, fmt.Sprintf("%s %s=%s", unit, name, v.AppendJSON(nil)))
	})
	for name := range pages[number].Audiences {
		if pages[number].List(name).Has(row) {
			lines = append(lines, unit+" in "+name)
		}
	}
	return lines
}

func wantSame(t *testing.T, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= min(len(got), len(want)) || got[i] != want[i] {
			t.Fatalf("%d lines, want %d; they part at\n%q, want\n%q", len(got), len(want), got[i:min(i+2, len(got))], want[i:min(i+2, len(want))])
		}
	}
}

// randomMessage gives no import to a record with both ids. Whether its alias is taken
// after an erasure depends on whether the two ids share a shard.
func randomMessage(random *rand.Rand, offset int64) message {
	one := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	m := message{kind: schemas.Kind(random.IntN(3)), from: schemas.Position{Partition: random.Int32N(2), Offset: offset}}
	if m.kind == schemas.Event && random.IntN(3) == 0 {
		m.from.Partition += schemas.InputPartitions
	}
	for range 1 + random.IntN(8) {
		user, device := fmt.Sprintf(`"user_id":"%d"`, random.IntN(25)), fmt.Sprintf(`"anonymous_id":"%d"`, random.IntN(25))
		fields := one(`"n":1.5`, `"n":"x","big":12345678901234567890`, `"tags":["a",1],"ok":true`, `"home":{"lat":35.69,"lon":139.7}`, `"deep":{"a":{"b":2}}`)
		if m.kind == schemas.Profile {
			m.text += fmt.Sprintf(`{%s,"set":{%s},%s}`+"\n", one(user, device), fields, one(`"add":["a"]`, `"add":["b"]`, `"remove":["a"]`, `"unset":["n"]`))
			continue
		}
		imported := fmt.Sprintf(`,"import":"i%d"`, offset/40)
		m.text += fmt.Sprintf(`{%s,"id":"m%d",%s,"properties":{%s}%s}`+"\n", one(user, device, user+","+device, user+imported, device+imported), random.IntN(6),
			[...]string{`"event":"e"`, `"experiment":"x","variant":"v"`}[m.kind], fields, one("", "", `,"time":"2026-02-01"`))
	}
	return m
}

// The oracle is one shard that takes the same records, and is never handed off.
func TestAFleetThatIsReshardedHoldsWhatOneShardDoes(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, now := rand.New(rand.NewPCG(seed, 0)), st.Arrival
			oracle, moved := newFleet(t, 1), newFleet(t, 3)
			var sent []message
			for offset := range int64(300) {
				now = now.Add(20 * time.Minute) // Remembered ids expire on the way.
				switch roll := random.IntN(40); {
				case roll == 0:
					moved.reshard(1 + random.IntN(6))
					wantSame(t, moved.contents(), oracle.contents())
				case roll < 3:
					erasure := schemas.Erasure{UserID: fmt.Sprint(random.IntN(25)), Through: now.UnixMicro()}
					for _, s := range slices.Concat(oracle.stores, moved.stores) {
						s.Erase(erasure)
					}
				case roll == 3:
					for _, s := range slices.Concat(oracle.stores, moved.stores) {
						_, err := s.Undo(fmt.Sprint("i", offset/40))
						st.Check(t, err)
					}
				default:
					m := randomMessage(random, offset)
					if sent = append(sent, m); roll < 10 {
						sent[len(sent)-1] = sent[random.IntN(len(sent))] // A replay.
					}
					oracle.send(sent[len(sent)-1], now)
					moved.send(sent[len(sent)-1], now)
				}
			}
			moved.reshard(4)
			wantSame(t, moved.contents(), oracle.contents())
		})
	}
}

func TestReshardedProfilesCrossPages(t *testing.T) {
	var text strings.Builder
	for n := range 70_000 {
		fmt.Fprintf(&text, `{"user_id":"%d","set":{"n":%[1]d},"add":["a%d"]}`+"\n", n, n%2)
	}
	f := newFleet(t, 3)
	f.send(message{kind: schemas.Profile, text: text.String()}, st.Arrival)
	want := f.contents()
	f.reshard(1)
	wantSame(t, f.contents(), want)
}

package reach_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/reach"
	"github.com/splitfold/splitfold/internal/shard"
	st "github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/schemas"
)

// world is one shard, fed as intake and fold would feed it.
type world struct {
	t       *testing.T
	storage st.Folder
	store   *shard.Store
	saved   shard.HandOff
	// standby follows the hand-offs, and takes over at a restart.
	standby *shard.Replica
	now     time.Time
	offset  int64
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, storage: st.Folder(t.TempDir()), now: st.Arrival, standby: shard.NewReplica(st.Seed)}
	w.store = w.storage.Load(t, &w.saved)
	t.Cleanup(func() {
		w.store.Close()
		w.standby.Store.Close()
	})
	return w
}

func (w *world) send(kind schemas.Kind, records ...string) {
	w.t.Helper()
	var reader schemas.Reader
	b := new(schemas.Batch)
	for reader.Reset(kind, []byte(strings.Join(records, "\n")), schemas.Clock{Sent: w.now.UnixMicro(), Now: w.now.UnixMicro()}); len(records) > 0 && reader.Next(); {
		st.Check(w.t, reader.Err)
		from, anonymous := schemas.Position{Offset: w.offset, Index: int32(reader.Index)}, schemas.ByAnonymous
		if len(reader.Record.UserID) > 0 {
			b.Append(kind, schemas.ByUser, &reader.Record, from)
			anonymous = schemas.Alias
		}
		if len(reader.Record.AnonymousID) > 0 {
			b.Append(kind, anonymous, &reader.Record, from)
		}
	}
	_, err := w.store.Apply(w.offset, w.now, b)
	st.Check(w.t, err)
	w.offset++
}

func (w *world) handOff() {
	h := w.store.Advance(true).HandOff
	w.storage.Complete(w.t, w.store, h)
	w.saved = shard.HandOff{Files: h.Files, Progress: h.Progress}
	st.Check(w.t, w.standby.CatchUp(w.t.Context(), w.storage, h.Files, h.Progress))
}

func (w *world) compact() {
	for c := w.store.PlanCompaction(w.now); c != nil; c = w.store.PlanCompaction(w.now) {
		st.Check(w.t, c.Write(w.t.Context(), w.storage))
		w.saved.Files = c.Apply(w.saved.Files)
		w.store.Replace(c, func(string) {})
	}
}

func (w *world) restart() {
	w.handOff()
	w.store.Close()
	w.store, w.standby = w.standby.Store, shard.NewReplica(st.Seed)
}

func (w *world) erase(user string) *schemas.Erasure {
	return w.store.Erase(schemas.Erasure{UserID: user, Through: w.now.UnixMicro()})
}

// stored returns the contents of the files that the last manifest would list.
func (w *world) stored(except ...shard.File) (all string) {
	for _, f := range w.saved.Files {
		if !slices.Contains(except, f) {
			content, err := os.ReadFile(f.Name)
			st.Check(w.t, err)
			all += string(content)
		}
	}
	return all
}

func (w *world) query(q reach.Query) (result *reach.Result, _ error) {
	q.Now = w.now.UnixMicro()
	plan, err := q.Compile()
	if err != nil {
		return nil, err
	}
	err = w.store.Read(func(snapshot *shard.Snapshot) error {
		tally, scanErr := plan.Scan(w.t.Context(), snapshot)
		result, err = plan.Report(tally)
		return errors.Join(scanErr, err)
	})
	return result, err
}

func (w *world) want(where string, users ...string) {
	w.t.Helper()
	result, err := w.query(reach.Query{Where: where, Members: true})
	st.Check(w.t, err)
	if got := slices.Sorted(result.Members[0].All); !slices.Equal(got, users) || result.Count != int64(len(users)) {
		w.t.Errorf("%s: got %d, %q; want %q", where, result.Count, got, users)
	}
}

// Ask implements assign.Profiles.
func (w *world) Ask(q *reach.Question) (answer *reach.Answer, _ error) {
	read := w.store.ReadProfiles
	if q.NeedsRows() {
		read = w.store.Read
	}
	err := read(func(snapshot *shard.Snapshot) error {
		answer = q.Answer(snapshot)
		return nil
	})
	return answer, err
}

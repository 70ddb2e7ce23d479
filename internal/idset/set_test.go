package idset_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/splitfold/splitfold/internal/idset"
	"github.com/splitfold/splitfold/internal/wire"
)

// keeper is a set with the files of its hand-offs.
type keeper struct {
	*idset.Set
	t       *testing.T
	dir     string
	runs    []*idset.Run
	pending *idset.Frozen
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func newKeeper(t *testing.T) *keeper {
	k := &keeper{Set: must(adopt(nil, epoch)), t: t, dir: t.TempDir()}
	t.Cleanup(func() { k.Close() })
	return k
}

func (k *keeper) store(generation int64, write func(io.Writer) error) (*idset.Run, error) {
	file := must(os.CreateTemp(k.dir, ""))
	if err := write(file); err != nil {
		return nil, err
	}
	return idset.OpenRun(file.Name(), generation, file)
}

// finish completes the hand-off that is under way, if there is one.
func (k *keeper) finish() {
	if k.pending == nil {
		return
	}
	if err := k.pending.Write(k.store); err != nil {
		k.t.Fatal(err)
	}
	k.Install(k.pending)
	k.runs, k.pending = k.pending.Runs, nil
}

func (k *keeper) freeze() {
	k.finish()
	k.pending = k.Freeze()
}

func (k *keeper) reload(clock time.Time) {
	k.freeze()
	k.finish()
	k.Close()
	var runs []*idset.Run
	for _, run := range k.runs {
		runs = append(runs, must(idset.OpenRun(run.Name, run.Generation, must(os.Open(run.Name)))))
	}
	k.Set, k.runs = must(adopt(runs, clock)), runs
}

// memory is the plain account of one id.
type memory struct {
	added   time.Time
	forever bool
}

// allows reports whether an answer keeps the promise of 24 to 30 hours.
func (m memory) allows(isNew bool, clock time.Time) bool {
	if age := clock.Sub(m.added); isNew {
		return !m.forever && age > 24*time.Hour
	} else if age > 30*time.Hour {
		return m.forever
	}
	return true
}

func TestAnswersDependOnTheLogAlone(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		// Some hashes crowd the ends of the table, and some differ only in their unit.
		keys := make([]idset.Key, 3000)
		for i := range keys {
			hash := []uint64{random.Uint64(), random.Uint64(), uint64(i) << 1, ^(uint64(i) << 1), 1 << 63}[i%5]
			keys[i] = idset.Key{Hash: hash, Unit: uint32(i)}
		}
		handed, never, oracle, clock := newKeeper(t), newKeeper(t), map[idset.Key]memory{}, epoch
		for range 150 {
			clock = clock.Add(time.Duration(random.Int64N(int64([]time.Duration{time.Minute, 3 * time.Hour}[seed%2]))))
			for _, k := range []*keeper{handed, never} {
				k.Advance(clock)
				k.Advance(clock.Add(-48 * time.Hour))
			}
			for range random.IntN(200) {
				key, forever := keys[random.IntN(len(keys))], random.IntN(20) == 0
				isNew, m := must(handed.Add(key, forever)), oracle[key]
				if other := must(never.Add(key, forever)); isNew != other || !m.allows(isNew, clock) {
					t.Fatalf("seed %d: at %v an id with %+v is new: %v, and without hand-offs %v", seed, clock, m, isNew, other)
				}
				if m.forever = m.forever || forever; isNew {
					m.added = clock
				}
				oracle[key] = m
			}
			[]func(){handed.freeze, handed.freeze, handed.finish, func() { handed.reload(clock) }, func() {}}[random.IntN(5)]()
		}
	}
}

func TestRunsStayFewAndExpire(t *testing.T) {
	k, random := newKeeper(t), rand.New(rand.NewPCG(1, 1))
	keys := make([]idset.Key, 400_000) // More than the first filter is made for.
	for i := range keys {
		keys[i] = idset.Key{Hash: random.Uint64(), Unit: uint32(i % 7)}
		if !must(k.Add(keys[i], i == 0)) {
			t.Fatalf("id %d was taken for a repeat", i)
		}
		if i%4000 == 0 {
			k.freeze()
		}
	}
	for i := 0; i < len(keys); i += 37 {
		if must(k.Add(keys[i], false)) {
			t.Fatalf("id %d was forgotten", i)
		}
	}
	if len(k.runs) > 15 {
		t.Errorf("100 hand-offs left %d runs", len(k.runs))
	}
	k.Advance(epoch.AddDate(10, 0, 0))
	k.freeze()
	k.finish()
	if len(k.runs) != 1 || k.runs[0].Generation != idset.Forever || must(k.Add(keys[0], false)) || !must(k.Add(keys[1], false)) {
		t.Errorf("after ten years %d runs are left, or the wrong ids", len(k.runs))
	}
}

func TestADamagedRunIsRefused(t *testing.T) {
	k := newKeeper(t)
	must(k.Add(idset.Key{Hash: 42, Unit: 1}, false))
	k.reload(epoch)
	file := must(os.ReadFile(k.runs[0].Name))
	for i := range file {
		for _, damaged := range [][]byte{file[:i], slices.Concat(file[:i], []byte{^file[i]}, file[i+1:])} {
			_, err := k.store(0, func(w io.Writer) error {
				_, err := io.Copy(w, bytes.NewReader(damaged))
				return err
			})
			if !errors.Is(err, wire.ErrCorrupt) {
				t.Fatalf("damage at byte %d: %v", i, err)
			}
		}
	}
}

func adopt(runs []*idset.Run, clock time.Time) (*idset.Set, error) {
	s := new(idset.Set)
	return s, s.Adopt(runs, clock)
}

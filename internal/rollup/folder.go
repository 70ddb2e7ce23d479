// Package rollup folds a shard's events into windows, and merges the windows
// of all shards into the records of the rollups topic.
//
// A window is a function of the shard's rows, so it need not be stored: a
// Folder keeps the busy windows in memory, and for the rest only notes which
// ones it owes. Late events, late exposures, a new rollup and a restart all
// come down to folding owed windows from the store.
package rollup

import (
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/splitfold/splitfold/internal/segment"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/schemas"
)

// Folder keeps the rollups of one shard. It serves one goroutine.
type Folder struct {
	shard     int
	plan      schemas.Plan
	states    []*state
	exposures *exposures
	// snapshot is the one last absorbed. All windows reflect exactly its rows.
	snapshot *shard.Snapshot
	pass     pass

	horizon int64
	round   int
	// settled is an offset before which every change has been published, and
	// settling the one that will be when no window is due.
	settled, settling int64
}

// Checkpoint is what a Folder needs, beside the shard's rows, to go on.
type Checkpoint struct {
	Plan schemas.Plan `json:"plan"`
	Owed []Owed       `json:"owed,omitempty"`
	// Afresh says that every window is owed, as after a restore.
	Afresh bool `json:"afresh,omitempty"`
}

// Owed is the unpublished windows of one definition, which may be retired.
type Owed struct {
	Rollup  schemas.PlannedRollup `json:"rollup"`
	Windows []byte                `json:"windows"`
}

// Primer does ahead what takes long in making a Folder, over the snapshots of a shard that only
// gains rows. The zero value has seen none.
type Primer struct {
	exposures *exposures
	seen      map[string]bool
}

// Prime reads the exposures that are new.
func (p *Primer) Prime(snapshot *shard.Snapshot) {
	if p.exposures == nil {
		p.exposures = newExposures()
	}
	frame, seen := segment.NewFrame(&snapshot.Units), map[string]bool{}
	for _, b := range snapshot.Blocks {
		if b.Kind != schemas.Exposure {
			continue
		}
		if seen[b.ID] = true; b.ID == "" || !p.seen[b.ID] {
			p.exposures.observe(frame, b, 0, b.Len(), &snapshot.Units)
		}
	}
	p.seen = seen
	p.exposures.resetChanges()
}

// Folder resumes from a checkpoint and the snapshot that it was taken with. It uses the primer up.
func (p *Primer) Folder(shardNumber int, checkpoint Checkpoint, snapshot *shard.Snapshot) (*Folder, error) {
	p.Prime(snapshot)
	f := &Folder{shard: shardNumber, plan: checkpoint.Plan, exposures: p.exposures, settling: snapshot.Offset, horizon: snapshot.Horizon}
	f.exposures.setAnonymous(f.plan.Anonymous)
	f.look(snapshot)
	for _, definition := range withBuiltIn(f.plan) {
		s, _, err := f.stateOf(definition)
		if err != nil {
			return nil, err
		}
		if checkpoint.Afresh {
			s.oweAll(snapshot)
			s.due, s.owed = s.owed, s.due
		}
	}
	for _, owed := range checkpoint.Owed {
		s, isNew, err := f.stateOf(owed.Rollup)
		if err != nil {
			return nil, err
		}
		s.retired = isNew
		if err := s.due.UnmarshalBinary(owed.Windows); err != nil {
			return nil, fmt.Errorf("the owed windows of %s: %w", owed.Rollup.Name, err)
		}
	}
	return f, snapshot.Err()
}

func withBuiltIn(plan schemas.Plan) []schemas.PlannedRollup {
	return append([]schemas.PlannedRollup{{Rollup: schemas.BuiltInRollup()}}, plan.Rollups...)
}

func (s *state) is(definition schemas.PlannedRollup) bool {
	return s.definition.Name == definition.Name && s.definition.Generation == definition.Generation
}

func (f *Folder) stateOf(definition schemas.PlannedRollup) (s *state, isNew bool, err error) {
	if i := slices.IndexFunc(f.states, func(s *state) bool { return s.is(definition) }); i >= 0 {
		return f.states[i], false, nil
	}
	if s, err = newState(definition); err == nil {
		s.horizon, f.states = f.horizon, append(f.states, s)
	}
	return s, true, err
}

func (f *Folder) look(snapshot *shard.Snapshot) {
	f.snapshot, f.pass.Frame, f.pass.exposures = snapshot, segment.NewFrame(&snapshot.Units), f.exposures
}

// Checkpoint returns the state as of the last Absorb. It is valid once all
// that Publish has returned is stored.
func (f *Folder) Checkpoint() (Checkpoint, error) {
	checkpoint := Checkpoint{Plan: f.plan}
	for _, s := range f.states {
		windows := roaring64.Or(s.due, s.owed)
		for number, w := range s.hot {
			if w.whole || len(w.changed) > 0 {
				windows.Add(bit(number))
			}
		}
		if windows.IsEmpty() {
			continue
		}
		windows.RunOptimize()
		data, err := windows.MarshalBinary()
		if err != nil {
			return checkpoint, err
		}
		checkpoint.Owed = append(checkpoint.Owed, Owed{Rollup: s.definition, Windows: data})
	}
	return checkpoint, nil
}

// Absorb takes in a step's new rows, and the plans that came with them. Hot
// windows are updated, and other windows that change are owed.
func (f *Folder) Absorb(step shard.Step, plans []schemas.Plan) error {
	f.look(step.Snapshot)
	f.forget(step)
	for b, from := range step.Fresh {
		if b.Kind == schemas.Exposure {
			f.exposures.observe(f.pass.Frame, b, from, b.Len(), &step.Units)
		}
	}
	for _, plan := range plans {
		if err := f.follow(plan); err != nil {
			return err
		}
	}
	if f.exposures.changes.earliest != math.MaxInt64 {
		for b := range step.Each(f.exposures.changes.earliest, math.MaxInt64) {
			if b.Kind == schemas.Event {
				f.creditLate(b, step.Fresh)
			}
		}
	}
	f.exposures.resetChanges()
	for b, from := range step.Fresh {
		for _, s := range f.states {
			if s.reads(b) && !s.retired {
				f.foldFresh(s, b, from)
			}
		}
	}
	// Rows that came before the horizon moved are thus still folded.
	f.horizon = step.Horizon
	for _, s := range f.states {
		s.horizon = f.horizon
	}
	return step.Err()
}

func (f *Folder) follow(plan schemas.Plan) error {
	if plan.Revision <= f.plan.Revision {
		return nil
	}
	f.plan = plan
	definitions, reattributed := withBuiltIn(plan), f.exposures.setAnonymous(plan.Anonymous)
	for _, s := range f.states {
		if !s.retired && !slices.ContainsFunc(definitions, s.is) {
			s.retired = true
			s.oweAll(f.snapshot)
		}
	}
	for _, definition := range definitions {
		s, isNew, err := f.stateOf(definition)
		if err != nil {
			return err
		}
		if isNew || (reattributed && s.attributed) {
			s.oweAll(f.snapshot)
		}
	}
	return nil
}

func (f *Folder) foldFresh(s *state, b *segment.Block, from int) {
	f.pass.start(s, b)
	var last locator
	for row := from; row < b.Len(); row++ {
		if w := last.hotOrOwe(s, b.Times[row]); w != nil {
			f.pass.add(row, w)
		}
	}
	f.pass.flush()
}

// late is an event whose attribution a new exposure has changed.
type late struct {
	row int
	arm uint32
	// lost says that the event was credited to another variant.
	lost bool
}

// creditLate revises the events of a block that arrived before their exposure.
// A window that only gains is updated. One that must lose an event is owed,
// even if it has not seen that event yet: an earlier owner of the shard may
// have published it, and only a whole window voids what that one said.
func (f *Folder) creditLate(b *segment.Block, fresh map[*segment.Block]int) {
	folded, isFresh := fresh[b]
	if !isFresh {
		folded = b.Len()
	}
	found := f.findLate(b, folded)
	for _, s := range f.states {
		if len(found) == 0 || !s.attributed || s.retired {
			continue
		}
		f.pass.start(s, b)
		var last locator
		for _, l := range found {
			if l.lost {
				s.owe(s.number(b.Times[l.row]))
			} else if w := last.hotOrOwe(s, b.Times[l.row]); w != nil {
				f.pass.credit(l.row, w, l.arm)
			}
		}
		f.pass.flush()
	}
}

func (f *Folder) findLate(b *segment.Block, folded int) (found []late) {
	x, kind := f.exposures, b.Filing.Unit()
	changed := x.changes.units[kind]
	if changed == nil {
		return nil
	}
	lo, hi := b.Between(x.changes.earliest, math.MaxInt64)
	if len(x.changes.moved) == 0 {
		hi = min(hi, folded) // Nothing is lost, and fresh rows are folded anyway.
	}
	for row := lo; row < hi; row++ {
		unit := b.Units[row]
		if changed[unit/64]>>(unit%64)&1 == 0 {
			continue
		}
		for i := x.head(kind, unit); i != 0; i = x.entries[i].next {
			e, time := &x.entries[i], b.Times[row]
			if time < e.time || !x.counts(e, kind) {
				continue
			}
			if m, ok := x.changes.change(i); ok && (m.replaced || (row < folded && time < m.from)) {
				found = append(found, late{row: row, arm: e.arm, lost: m.replaced})
			}
		}
	}
	return found
}

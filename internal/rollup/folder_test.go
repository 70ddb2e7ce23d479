package rollup_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/internal/shard"
	"github.com/splitfold/splitfold/internal/shard/shardtest"
	"github.com/splitfold/splitfold/schemas"
)

const shards = 2

// gatherer merges partials as the gather group does, and reads its output as a
// consumer of the rollups topic should.
type gatherer struct {
	t       *testing.T
	windows map[string]*rollup.Partial
	records map[string]rollup.Record
	decoder rollup.Decoder
	merger  rollup.Merger
}

func newGatherer(t *testing.T) *gatherer {
	return &gatherer{t: t, windows: map[string]*rollup.Partial{}, records: map[string]rollup.Record{}}
}

func (g *gatherer) merge(part []byte) {
	p, err := rollup.DecodePartial(part)
	shardtest.Check(g.t, err)
	key := p.Key(p.Start)
	var changed []string
	g.windows[key], err = g.decoder.Merge(g.windows[key], part, func(group string) { changed = append(changed, group) })
	shardtest.Check(g.t, err)
	for _, group := range changed {
		name, data, err := g.merger.Record(g.windows[key], group, 0)
		shardtest.Check(g.t, err)
		key := string(name)
		var r rollup.Record
		shardtest.Check(g.t, json.Unmarshal(data, &r))
		old, known := g.records[key]
		if known && (r.Version < old.Version || (r.Version == old.Version && asJSON(r.Values) != asJSON(old.Values))) {
			g.t.Fatalf("%s: version %d with %v follows version %d with %v", key, r.Version, r.Values, old.Version, old.Values)
		}
		g.records[key] = r
	}
}

// save sends each window through its encoding, as the group's table does.
func (g *gatherer) save() {
	windows := g.windows
	g.windows = map[string]*rollup.Partial{}
	for key, w := range windows {
		g.windows[key] = w.Empty()
		for _, part := range slices.Backward(w.Encode()) {
			p, err := rollup.DecodePartial(part)
			shardtest.Check(g.t, err)
			g.windows[key].Merge(p, func(string) {})
		}
	}
}

func (g *gatherer) values() map[string]string {
	values := map[string]string{}
	for key, r := range g.records {
		if !r.Empty {
			values[key] = asJSON(r.Values)
		}
	}
	return values
}

func (g *gatherer) expect(want map[string]string) {
	g.t.Helper()
	got := g.values()
	for _, key := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want))) {
		if got[key] != want[key] {
			g.t.Fatalf("%s is %q, want %q", key, got[key], want[key])
		}
	}
}

// manifest is what a hand-off leaves for the next owner.
type manifest struct {
	shard.HandOff
	checkpoint []byte
}

// owner drives a store and a Folder in the ways that the fold group can.
type owner struct {
	t       *testing.T
	number  int
	log     []entry
	storage shardtest.Folder
	saved   manifest
	send    func(part []byte)

	store  *shard.Store
	folder *rollup.Folder
	offset int64
	plans  []schemas.Plan

	replica *shard.Replica
	primer  *rollup.Primer
}

// standBy has a standby follow the last manifest.
func (o *owner) standBy() {
	if o.replica == nil {
		o.replica, o.primer = shard.NewReplica(shardtest.Seed), new(rollup.Primer)
	}
	before := o.replica.Store
	if shardtest.Check(o.t, o.replica.CatchUp(o.t.Context(), o.storage, o.saved.Files, o.saved.Progress)); o.replica.Store != before {
		o.primer = new(rollup.Primer)
	}
	o.primer.Prime(o.replica.Store.Advance(false).Snapshot)
}

func newOwner(t *testing.T, number int, log []entry, send func([]byte)) *owner {
	o := owner{t: t, number: number, log: log, storage: shardtest.Folder(t.TempDir()), saved: manifest{checkpoint: []byte("{}")}, send: send}
	return o.successor()
}

// successor returns an owner that starts from the last manifest.
func (o *owner) successor() *owner {
	next := *o
	o.replica, o = nil, &next
	o.standBy()
	primer := o.primer
	o.store, o.offset, o.plans, o.replica, o.primer = o.replica.Store, o.saved.Progress.Offset, nil, nil, nil
	o.t.Cleanup(o.store.Close)
	var checkpoint rollup.Checkpoint
	err := json.Unmarshal(o.saved.checkpoint, &checkpoint)
	if err == nil {
		o.folder, err = primer.Folder(o.number, checkpoint, o.store.Advance(false).Snapshot)
	}
	shardtest.Check(o.t, err)
	return o
}

func (o *owner) apply(entries int) {
	for end := min(o.offset+int64(entries), int64(len(o.log))); o.offset < end; o.offset++ {
		e := o.log[o.offset]
		if e.plan != nil {
			o.plans = append(o.plans, *e.plan)
			o.store.Skip(o.offset)
			continue
		}
		_, err := o.store.Apply(o.offset, shardtest.Arrival, shardtest.Batch(e.rows, o.number, shards))
		shardtest.Check(o.t, err)
	}
}

// step returns the settled offset. With no refolds it only publishes.
func (o *owner) step(refolds int, handOff bool) int64 {
	step := o.store.Advance(handOff)
	shardtest.Check(o.t, o.folder.Absorb(step, o.plans))
	o.plans = nil
	for round := 0; round == 0 || (round < refolds && o.folder.Owes()); round++ {
		if refolds > 0 {
			o.folder.Refold()
		}
		for _, p := range o.folder.Publish() {
			for _, part := range p.Encode() {
				o.send(part)
			}
		}
	}
	if handOff {
		checkpoint, err := o.folder.Checkpoint()
		shardtest.Check(o.t, err)
		o.storage.Complete(o.t, o.store, step.HandOff)
		o.saved = manifest{shard.HandOff{Progress: step.HandOff.Progress, Files: step.HandOff.Files}, []byte(asJSON(checkpoint))}
		o.standBy()
	}
	return o.folder.Settled()
}

const allRefolds = 1000

func (o *owner) finish() {
	o.apply(len(o.log))
	if settled := o.step(allRefolds, false); settled != o.offset || o.folder.Owes() {
		o.t.Fatalf("settled at %d of %d, and owes: %v", settled, o.offset, o.folder.Owes())
	}
}

// lineage is the owners of one shard, of which the first is the rightful one.
type lineage struct {
	owners []*owner
	// own gathers this shard alone, and history is its oracle by offset.
	own     *gatherer
	history map[int64]map[string]string
	// delayed holds the partials of replaced owners that are still on their way.
	delayed [][]byte
	deliver func([]byte)
	reached int64
}

func (l *lineage) act(random *rand.Rand) {
	o := l.owners[0]
	switch random.IntN(12) {
	case 0: // The owner is replaced. It may have crashed, or it may go on for a while.
		l.owners = append([]*owner{o.successor()}, l.owners[:random.IntN(2)]...)
		o.send = func(part []byte) { l.delayed = append(l.delayed, part) }
	case 1, 2:
		for _, replaced := range l.owners[1:] {
			replaced.apply(random.IntN(4))
			replaced.step(random.IntN(4), false)
			l.reached = max(l.reached, replaced.offset)
		}
	case 3:
		l.arrive(random.IntN(len(l.delayed) + 1))
	case 4:
		kept := random.Int64N(3)
		o.folder.Forget(func(window int64) bool { return window%3 != kept })
	default:
		o.apply(random.IntN(6))
		l.reached = max(l.reached, o.offset)
		l.checkSettled(o.step(pick(random, 0, 0, 1, 2, allRefolds, allRefolds), random.IntN(6) == 0))
	}
}

func (l *lineage) arrive(parts int) {
	for _, part := range l.delayed[:parts] {
		l.deliver(part)
	}
	l.delayed = l.delayed[parts:]
}

// checkSettled demands that each group is as it was at the settled offset or later.
func (l *lineage) checkSettled(settled int64) {
	o, got := l.owners[0], l.own.values()
	at := func(offset int64) map[string]string {
		if l.history[offset] == nil {
			l.history[offset] = oracle(o.log[:offset], o.number)
		}
		return l.history[offset]
	}
	if settled > o.offset {
		o.t.Fatalf("settled at %d, having read to %d", settled, o.offset)
	}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(at(settled)))) {
		for offset := settled; at(offset)[key] != got[key]; offset++ {
			if offset == l.reached {
				o.t.Fatalf("shard %d is settled at %d, but %s is %q and not %q", o.number, settled, key, got[key], at(settled)[key])
			}
		}
	}
}

func TestRollupsMatchTheOracleWhateverHappensToOwners(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			log, all := newLog(random), newGatherer(t)
			var lineages []*lineage
			for number := range shards {
				l := &lineage{own: newGatherer(t), history: map[int64]map[string]string{}}
				l.deliver = func(part []byte) {
					all.merge(part)
					l.own.merge(part)
				}
				l.owners, lineages = []*owner{newOwner(t, number, log, l.deliver)}, append(lineages, l)
			}
			for range 90 {
				if pick(random, lineages...).act(random); random.IntN(30) == 0 {
					all.save()
				}
			}
			for _, l := range lineages {
				l.owners[0].finish()
			}
			for _, l := range lineages {
				l.arrive(len(l.delayed))
			}
			all.expect(oracle(log, -1))
		})
	}
}

func logOf(batches ...[]shardtest.Row) (log []entry) {
	for offset, rows := range batches {
		for i := range rows {
			rows[i].From = schemas.Position{Offset: int64(offset), Index: int32(i)}
		}
		log = append(log, entry{rows: rows})
	}
	return log
}

// The successor takes both exposures in one step. They are in different blocks,
// which come in any order, and the event is either folded already or in that step.
func TestACreditThatOnlyAReplacedOwnerGaveIsTakenBack(t *testing.T) {
	log := append([]entry{{plan: &schemas.Plan{Revision: 1, Anonymous: []string{"x"}}}}, logOf(
		[]shardtest.Row{{Anonymous: "a", Name: "view", Time: 0, Properties: "{}"}},
		[]shardtest.Row{{Anonymous: "a", Name: "buy", Time: 9, Properties: "{}"}},
		[]shardtest.Row{{Anonymous: "a", Name: "x", Variant: "later", Time: 2}},
		[]shardtest.Row{{Anonymous: "a", User: "u", Name: "x", Variant: "earlier", Time: 1}},
	)...)
	for i := range 100 {
		g := newGatherer(t)
		replaced := newOwner(t, schemas.ShardOf([]byte("a"), shards), log, g.merge)
		successor := replaced.successor()
		successor.apply(2 + i%2)
		successor.step(allRefolds, false)
		replaced.apply(4)
		replaced.step(allRefolds, false)
		successor.finish()
		g.expect(oracle(log, -1))
	}
}

// There are more windows than one Refold takes, and more than memory keeps.
func TestManyWindowsAreRefoldedAndEvicted(t *testing.T) {
	const windows = 9000
	plan := schemas.Plan{Revision: 1, Rollups: []schemas.PlannedRollup{{Rollup: definitions[1].Rollup, Generation: 1}}}
	var early, late []shardtest.Row
	for i := range int64(windows) {
		row := shardtest.Row{User: "u", Name: "buy", Time: i * 7919 % windows * 14e6, Properties: `{"price":1}`}
		if early = append(early, row); i%9 == 0 {
			late = append(late, row)
		}
	}
	log := append([]entry{{plan: &plan}}, logOf(early, late)...)
	g := newGatherer(t)
	o := newOwner(t, schemas.ShardOf([]byte("u"), shards), log, g.merge)
	o.apply(2)
	if settled := o.step(2, true); settled != 0 || !o.folder.Owes() {
		t.Fatalf("two refolds settled up to %d", settled)
	}
	o = o.successor()
	o.step(allRefolds, false)
	o.apply(1)
	if o.step(0, false); !o.folder.Owes() {
		t.Fatal("no window was evicted")
	}
	o.finish()
	want := map[string]string{}
	for key, events := range group(plan.Rollups[0], slices.Concat(early, late), plan, -1) {
		want[key] = aggregate(aggregates, events)
	}
	g.expect(want)
}

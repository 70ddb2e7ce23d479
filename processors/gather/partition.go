package gather

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/topics"
)

const (
	// linger lets the partials of one tick arrive before their windows are emitted. After an
	// emission that took longer, the rest is as long as that, up to longestRest.
	linger, longestRest = 50 * time.Millisecond, 2 * time.Second
	// Windows are saved to the table, and leave memory, once the partials merged since the last
	// save are this old, or the windows this large. The largest has room of its own, twice
	// over: it would otherwise be saved and loaded again for each part of it that arrives.
	saveAge   = 30 * time.Second
	saveBytes = 4 << 20
	// windowCost is about what a window takes in memory beside its partials.
	windowCost = 2 << 10
	// sendBytes bounds the records that wait in memory to be sent.
	sendBytes = 2 << 20
)

// partition holds the windows of one partition of partials.
type partition struct {
	cluster *topics.Cluster
	session *topics.Session
	number  int32
	table   table
	wake    chan struct{}

	mu sync.Mutex
	// windows holds those that changed since the last save.
	windows map[string]*window
	// size is about what they take, and largest the most that one of them has.
	size, largest int
	// changed holds those that have groups to emit, in order of arrival.
	changed  []*window
	merger   rollup.Merger
	position topics.Position
	next     int64
	// The partition answers queries once next reaches answersFrom, its end when the
	// session began. It is then past anything that an earlier owner showed.
	answersFrom int64
	ready       atomic.Bool
	// backlog says that more partials are on their way, which would outdate what was emitted now.
	backlog atomic.Bool
	// calendars is kept for the rollups that have been queried, by the prefix of their keys.
	calendars map[string]calendar
}

type window struct {
	*rollup.Partial
	// entries are the window's keys in the table.
	entries [][]byte
	// changed lists the groups to emit, perhaps more than once.
	changed []string
	// size counts the bytes of its cells. Since they were last counted, arrived bytes have added to them or replaced some.
	size, arrived int
}

func newPartition(cluster *topics.Cluster, s *topics.Session, number int32, local local, offset int64) *partition {
	return &partition{
		cluster: cluster, session: s, number: number, table: newTable(cluster, number, local),
		wake: make(chan struct{}, 1), windows: map[string]*window{}, calendars: map[string]calendar{}, position: topics.At(offset), next: offset,
	}
}

// merge takes in a run. An error fails the session.
func (p *partition) merge(run *topics.Run) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range run.Records {
		if err := p.mergeRecord(r); err != nil {
			// Under the lock, so that nothing of the record is emitted.
			p.session.Fail(fmt.Errorf("%s/%d offset %d: %w", r.Topic, r.Partition, r.Offset, err))
			return
		}
		if p.next = r.Offset + 1; p.size >= saveBytes+2*p.largest {
			p.flushLocked(true)
		}
	}
	p.ready.Store(p.next >= p.answersFrom)
	p.backlog.Store(run.Backlog)
	topics.Signal(p.wake)
}

func (p *partition) mergeRecord(r *kgo.Record) (err error) {
	w, size := p.windows[string(r.Key)], 0
	if w != nil {
		size = windowCost + w.size + w.arrived
	} else if w, err = p.table.load(string(r.Key)); err != nil {
		return err
	}
	merged, err := p.table.decoder.Merge(w.Partial, r.Value, func(group string) {
		if w.changed = append(w.changed, group); len(w.changed) == 1 {
			p.changed = append(p.changed, w)
		}
	})
	if err != nil {
		return err
	} else if w.Partial = merged; size == 0 {
		p.windows[string(r.Key)] = w
	}
	if w.arrived += len(r.Value); w.arrived > max(windowCost, w.size/4) {
		w.size, w.arrived = w.Size(), 0
	}
	p.size, p.largest = p.size+windowCost+w.size+w.arrived-size, max(p.largest, w.size+w.arrived)
	if len(p.calendars) == 0 {
		return nil
	} else if c := p.calendars[w.KeyPrefix()]; c != nil {
		c.touch(w.Start)
	}
	return nil
}

// run emits and saves until the session ends.
func (p *partition) run() error {
	ctx := p.session.Context()
	var saveAt <-chan time.Time
	for rest, flushed := linger, time.Now(); ; {
		save := false
		select {
		case <-p.wake:
			if saveAt == nil {
				saveAt = time.After(saveAge)
			}
		case <-saveAt:
			save, saveAt = true, nil
		case <-ctx.Done():
		}
		if topics.Pause(ctx, rest) != nil {
			return nil //nolint:nilerr // The session is over.
		}
		if start := time.Now(); save || !p.backlog.Load() || start.Sub(flushed) > 2*longestRest {
			p.flush(save)
			rest, flushed = min(max(linger, time.Since(start)), longestRest), time.Now()
		}
	}
}

func (p *partition) flush(save bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flushLocked(save)
}

// flushLocked emits the changed groups and then, with save, writes the windows
// to the table. The offset is committed only behind the table. An error fails
// the session.
func (p *partition) flushLocked(save bool) {
	if p.session.Failed() {
		return
	}
	err := p.emit()
	if p.position.Reached = p.next; err == nil && save {
		err = p.table.save(p.session.Grace(), p.windows)
		p.windows, p.size, p.largest, p.position.Offset = map[string]*window{}, 0, 0, p.next
	}
	if err != nil {
		p.session.Fail(err) // Under the lock, so that nothing more is marked.
		return
	}
	p.session.Mark(p.cluster.Partials, p.number, p.position)
}

func (p *partition) emit() error {
	var records []*kgo.Record
	size := 0
	for _, w := range p.changed {
		slices.Sort(w.changed)
		for _, group := range slices.Compact(w.changed) {
			key, value, err := p.merger.Record(w.Partial, group, p.cluster.Origin)
			if err != nil {
				return err
			}
			record := &kgo.Record{Topic: p.cluster.Rollups, Key: key, Value: value}
			record.Partition = p.cluster.PartitionOf(record.Topic, record.Key)
			if records, size = append(records, record), size+len(value); size >= sendBytes {
				if err := p.cluster.Send(p.session.Grace(), records...); err != nil {
					return err
				}
				records, size = nil, 0
			}
		}
		w.changed = nil
	}
	p.changed = nil
	return p.cluster.Send(p.session.Grace(), records...)
}

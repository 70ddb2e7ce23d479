package gather

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lovoo/goka/storage"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/rollup"
	"github.com/splitfold/splitfold/topics"
)

const (
	// Windows are saved to the table, and leave memory, once the partials merged
	// since the last save are this old or this large.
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
	windows  map[string]*window
	size     int
	position topics.Position
	next     int64
	// The partition answers queries once next reaches answersFrom, its end when the
	// session began. It is then past anything that an earlier owner showed.
	answersFrom int64
	ready       atomic.Bool
	// calendars is kept for the rollups that have been queried, by the prefix of their keys.
	calendars map[string]calendar
}

type window struct {
	*rollup.Partial
	// entries are the window's keys in the table.
	entries []string
	// changed holds the groups to emit.
	changed map[string]struct{}
}

func newPartition(cluster *topics.Cluster, s *topics.Session, number int32, local storage.Storage, offset int64) *partition {
	return &partition{
		cluster: cluster, session: s, number: number, table: newTable(cluster, number, local),
		wake: make(chan struct{}, 1), windows: map[string]*window{}, calendars: map[string]calendar{}, position: topics.At(offset), next: offset,
	}
}

func (p *partition) merge(run *topics.Run) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range run.Records {
		if err := p.mergeRecord(r); err != nil {
			return fmt.Errorf("%s/%d offset %d: %w", r.Topic, r.Partition, r.Offset, err)
		}
	}
	p.next = run.Next()
	p.ready.Store(p.next >= p.answersFrom)
	topics.Signal(p.wake)
	if p.size >= saveBytes {
		p.flushLocked(true)
	}
	return nil
}

func (p *partition) mergeRecord(r *kgo.Record) error {
	partial, err := rollup.DecodePartial(r.Value)
	if err != nil {
		return err
	}
	w := p.windows[string(r.Key)]
	if w == nil {
		w = &window{Partial: partial.Empty(), changed: map[string]struct{}{}}
		size, err := p.table.load(string(r.Key), w)
		if err != nil {
			return err
		}
		p.windows[string(r.Key)], p.size = w, p.size+windowCost+size/4
	}
	w.Merge(partial, func(group string) { w.changed[group] = struct{}{} })
	p.size += len(r.Value)
	if c := p.calendars[partial.KeyPrefix()]; c != nil {
		c.touch(partial.Start)
	}
	return nil
}

// run emits and saves until the session ends.
func (p *partition) run() error {
	ctx := p.session.Context()
	var saveAt <-chan time.Time
	for {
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
		if topics.Pause(ctx, linger) != nil {
			return nil //nolint:nilerr // The session is over.
		}
		p.flush(save)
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
		p.windows, p.size, p.position.Offset = map[string]*window{}, 0, p.next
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
	for _, w := range p.windows {
		for group := range w.changed {
			key, value, err := w.Record(group, p.cluster.Origin)
			if err != nil {
				return err
			}
			record := &kgo.Record{Topic: p.cluster.Rollups, Key: []byte(key), Value: value}
			record.Partition = p.cluster.PartitionOf(record.Topic, record.Key)
			if records, size = append(records, record), size+len(value); size >= sendBytes {
				if err := p.cluster.Send(p.session.Grace(), records...); err != nil {
					return err
				}
				records, size = nil, 0
			}
		}
		clear(w.changed)
	}
	return p.cluster.Send(p.session.Grace(), records...)
}

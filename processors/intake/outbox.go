package intake

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

const (
	// roundInterval is the least time between rounds that no full batch hurries.
	roundInterval = 50 * time.Millisecond
	// roundBytes is shared among the shards' batches, within these bounds for each.
	roundBytes, minBatchBytes, maxBatchBytes = 4 << 20, 128 << 10, 512 << 10
	// letterBytes is how much of dead letters one round holds.
	letterBytes = 4 << 20
)

// outbox gathers rows and sends them in rounds. A round has at most one batch
// for each shard, and the next starts only when it is acknowledged. So a shard
// gets each partition's rows in order and without a gap, which is what lets it
// recognise a replay by position. Positions are committed behind their round.
type outbox struct {
	cluster    *topics.Cluster
	session    *topics.Session
	batchBytes int
	lanes      []lane
	wake, full chan struct{}
	filers     sync.Pool

	mu        sync.Mutex
	letters   []*kgo.Record
	size      int           // of letters
	taken     chan struct{} // closed when letters are taken
	positions topics.Offsets
	backlog   bool
}

// lane is the next batch of one shard.
type lane struct {
	mu    sync.Mutex
	batch *schemas.Batch
	taken chan struct{} // closed when batch is taken

	// Only the sender uses these.
	spare   *schemas.Batch
	encoded []byte
}

func newOutbox(cluster *topics.Cluster, s *topics.Session) *outbox {
	o := &outbox{
		cluster: cluster, session: s, batchBytes: min(max(roundBytes/cluster.Shards, minBatchBytes), maxBatchBytes),
		lanes: make([]lane, cluster.Shards), wake: make(chan struct{}, 1), full: make(chan struct{}, 1),
		taken: make(chan struct{}), positions: topics.Offsets{},
	}
	for i := range o.lanes {
		o.lanes[i] = lane{batch: new(schemas.Batch), spare: new(schemas.Batch), taken: make(chan struct{})}
	}
	return o
}

// add appends rows to a shard's batch, and first waits while that is full. It
// reports whether the session goes on.
func (o *outbox) add(shard int, rows *schemas.Batch) bool {
	l := &o.lanes[shard]
	l.mu.Lock()
	for l.batch.Size() >= o.batchBytes {
		taken := l.taken
		l.mu.Unlock()
		if !o.await(taken) {
			return false
		}
		l.mu.Lock()
	}
	l.batch.AppendRows(rows, 0, rows.Len())
	l.mu.Unlock()
	return true
}

// reject is add for a dead letter.
func (o *outbox) reject(letter schemas.DeadLetter) bool {
	record := o.cluster.DeadLetter(letter)
	o.mu.Lock()
	o.letters, o.size = append(o.letters, record), o.size+len(record.Value)
	full, taken := o.size >= letterBytes, o.taken
	o.mu.Unlock()
	return !full || o.await(taken)
}

func (o *outbox) await(taken <-chan struct{}) bool {
	topics.Signal(o.wake)
	topics.Signal(o.full)
	select {
	case <-taken:
		return true
	case <-o.session.Context().Done():
		return false
	}
}

// passed notes that all of a run has been added.
func (o *outbox) passed(run *topics.Run) {
	o.mu.Lock()
	o.positions.Set(run.Topic, run.Partition, run.Next())
	o.backlog = o.backlog || run.Backlog
	o.mu.Unlock()
	topics.Signal(o.wake)
}

// run sends rounds until the session ends or one fails.
func (o *outbox) run() error {
	done := o.session.Context().Done()
	for {
		select {
		case <-o.wake:
		case <-done:
			return nil
		}
		rested := time.After(roundInterval)
		if err := o.flush(); err != nil {
			return err
		}
		select {
		case <-rested:
		case <-o.full:
		case <-done:
			return nil
		}
	}
}

// flush sends one round. Positions are taken before rows, so that they never
// cover a row that stays behind.
func (o *outbox) flush() error {
	o.mu.Lock()
	records, positions, backlog := o.letters, o.positions, o.backlog
	close(o.taken)
	o.letters, o.size, o.taken, o.positions, o.backlog = nil, 0, make(chan struct{}), topics.Offsets{}, false
	o.mu.Unlock()

	for i := range o.lanes {
		l := &o.lanes[i]
		l.mu.Lock()
		l.batch, l.spare = l.spare, l.batch
		close(l.taken)
		l.taken = make(chan struct{})
		l.mu.Unlock()
		backlog = backlog || l.spare.Size() >= o.batchBytes
	}
	rows := 0
	for i := range o.lanes {
		l := &o.lanes[i]
		if l.spare.Len() == 0 {
			continue
		}
		rows += l.spare.Len()
		var err error
		if l.encoded, err = l.spare.Encode(l.encoded[:0]); err != nil {
			return err
		}
		l.spare.Reset()
		record := &kgo.Record{Topic: o.cluster.Batches, Partition: int32(i), Value: l.encoded}
		if records = append(records, record); backlog {
			record.Headers = topics.Flag(topics.BacklogHeader)
		}
	}
	if err := o.cluster.Send(o.session.Grace(), records...); err != nil {
		return err
	}
	if o.cluster.Observer != nil {
		o.cluster.Observer.Filed(rows)
	}
	for topic, partitions := range positions {
		for partition, offset := range partitions {
			o.session.Mark(topic, partition, topics.At(offset))
		}
	}
	return nil
}

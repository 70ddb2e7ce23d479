package assignments

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/topics"
)

const (
	// proposalLife is how long a proposal waits for a broker. Nobody waits for
	// its verdict much longer, so it must not enrol a unit after an outage.
	proposalLife = time.Second
	// probePatience is how long a partition may take to answer a probe, and
	// probePause the rest before the next.
	probePatience, probePause = 500 * time.Millisecond, 50 * time.Millisecond
)

// Proposer sends proposals and waits for their verdicts to show in a view. It
// also knows which partitions do not answer, so that callers need not wait for those.
type Proposer struct {
	*View
	client *kgo.Client
	away   []atomic.Bool
	// doubt has the partitions probed.
	doubt    chan struct{}
	answered atomic.Bool
}

// NewProposer returns a proposer, which the caller closes.
func NewProposer(view *View) (*Proposer, error) {
	// A proposal may be repeated or reordered without harm, and one that is not
	// idempotent can be given up while it is in flight. With one request in flight,
	// a busy server sends fewer and fuller ones, and requests are what a broker pays for.
	client, err := view.cluster.NewClient(
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(1),
		kgo.RecordDeliveryTimeout(proposalLife), kgo.MaxBufferedRecords(100_000),
	)
	p := &Proposer{View: view, client: client, away: make([]atomic.Bool, view.Partitions()), doubt: make(chan struct{}, 1)}
	for partition := range p.away {
		p.away[partition].Store(true)
	}
	return p, err
}

// Close drops the proposals that have not been sent.
func (p *Proposer) Close() { p.client.Close() }

// Away reports whether a partition has yet to pass a probe, or failed its last.
func (p *Proposer) Away(partition int) bool { return p.away[partition].Load() }

// Answering reports whether every partition passed its last probe.
func (p *Proposer) Answering() bool {
	for partition := range p.away {
		if p.Away(partition) {
			return false
		}
	}
	return true
}

// HasAnswered reports whether every partition has ever answered a probe, however late.
func (p *Proposer) HasAnswered() bool { return p.answered.Load() }

// Silent reports whether every partition is away, as when Kafka is.
func (p *Proposer) Silent() bool {
	for partition := range p.away {
		if !p.Away(partition) {
			return false
		}
	}
	return true
}

// Envelope is a proposal for one partition.
type Envelope struct {
	Partition int
	sticky.Proposal
}

// Propose returns once the view shows the verdicts. After an error, any of them
// may still be judged.
func (p *Proposer) Propose(ctx context.Context, envelopes ...Envelope) error {
	err := p.propose(ctx, envelopes)
	if err != nil && !errors.Is(err, context.Canceled) {
		p.Doubt()
	}
	return err
}

// Doubt has every partition probed, after any sign that Kafka is away.
func (p *Proposer) Doubt() { topics.Signal(p.doubt) }

func (p *Proposer) propose(ctx context.Context, envelopes []Envelope) error {
	type ack struct {
		*kgo.Record
		err error
	}
	acks := make(chan ack, len(envelopes))
	for i := range envelopes {
		record := &kgo.Record{Topic: p.cluster.Proposals, Partition: int32(envelopes[i].Partition), Value: envelopes[i].Encode()}
		p.client.TryProduce(context.WithoutCancel(ctx), record, func(r *kgo.Record, err error) { acks <- ack{r, err} })
	}
	for range envelopes {
		select {
		case a := <-acks:
			if a.err != nil {
				return a.err
			}
			if err := p.await(ctx, int(a.Partition), p.cluster.Origin+a.Offset); err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Probe runs until ctx ends. At its start and after each doubt, it sends every
// partition empty proposals until that partition answers.
func (p *Proposer) Probe(ctx context.Context) error {
	passed := make([]bool, len(p.away))
	for patience := probePatience; ctx.Err() == nil; patience = p.nextPatience(patience) {
		// A probe that waited for the group to load was late, and left its partition away. One more
		// round comes before the server is ready, or its first new units would get no variant.
		allPassed := !slices.Contains(passed, false)
		var probes sync.WaitGroup
		for partition := range p.away {
			probes.Go(func() {
				patient, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				start, err := time.Now(), p.propose(patient, []Envelope{{Partition: partition}})
				p.away[partition].Store(err != nil || time.Since(start) > probePatience)
				passed[partition] = passed[partition] || err == nil
			})
		}
		if probes.Wait(); allPassed || p.Answering() {
			p.answered.Store(true)
		}
		if topics.Pause(ctx, probePause) != nil || !p.Answering() {
			continue
		}
		select {
		case <-p.doubt:
		case <-ctx.Done():
		}
	}
	return nil
}

// nextPatience grows until the first answers. A slow Kafka must not keep a server from starting.
func (p *Proposer) nextPatience(last time.Duration) time.Duration {
	if p.HasAnswered() {
		return probePatience
	}
	return min(2*last, 16*probePatience)
}

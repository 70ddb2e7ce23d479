// Package intake is the Goka group that reads the public topics. It trusts only
// the payload: it validates each record, finds the shard of its unit, and adds
// it to that shard's next batch. A bad record becomes a dead letter.
package intake

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/splitfold/splitfold/processors"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// Run is a member of the group until ctx ends or it fails.
func Run(ctx context.Context, cluster *topics.Cluster, log *slog.Logger) error {
	p := processors.Processor{Cluster: cluster, Log: log, Group: cluster.Intake}
	return p.RunStage(ctx, &stage{cluster: cluster}, cluster.Inputs()...)
}

type stage struct {
	cluster *topics.Cluster
	outbox  *outbox
}

func (st *stage) Begin(s *topics.Session) error {
	st.outbox = newOutbox(st.cluster, s)
	s.Go(st.outbox.run)
	return nil
}

func (st *stage) End(s *topics.Session) error {
	if s.Failed() {
		return nil
	}
	return st.outbox.flush()
}

func (st *stage) Handle(_ *topics.Session, run *topics.Run) error {
	kind := schemas.Kind(slices.Index(st.cluster.Inputs(), run.Topic))
	var reader schemas.Reader
	filer, now := st.outbox.filer(), time.Now().UnixMicro()
	for _, message := range run.Records {
		if message.Attrs.IsControl() {
			continue
		}
		reader.Reset(kind, message.Value, schemas.Clock{Sent: message.Timestamp.UnixMicro(), Now: now})
		for reader.Next() {
			var open bool
			if reader.Err == nil {
				from := schemas.Position{Partition: run.Partition, Offset: message.Offset, Index: int32(reader.Index)}
				open = filer.File(kind, &reader.Record, from)
			} else {
				open = filer.Reject(reader.DeadLetter(schemas.Source{Topic: run.Topic, Partition: run.Partition, Offset: message.Offset}))
			}
			if !open {
				return nil
			}
		}
	}
	filer.Pass(run)
	run.Release()
	return nil
}

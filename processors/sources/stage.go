package sources

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/processors/intake"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// stage is one member of an input's group.
type stage struct {
	*intake.Outlet
	service *Service
	// source is the definition as of the start. Only its name and topic stay.
	source *schemas.KafkaSource
	input  int32
	// leave ends the membership in order: what was added is still sent and committed.
	leave context.CancelCauseFunc
}

func (st *stage) Begin(s *topics.Session) error {
	if err := st.Outlet.Begin(s); err != nil {
		return err
	}
	ctx, cluster, topic := s.Context(), st.service.Cluster, st.source.Topic
	committed, _, err := cluster.Progress(ctx, st.service.Cluster.SourceGroup(st.input))
	if err != nil {
		return err
	}
	starts, err := cluster.Starts(ctx, topic)
	if err != nil {
		return err
	}
	firsts := starts
	if st.source.Since != "" {
		if firsts, err = cluster.Since(ctx, time.UnixMicro(st.source.Since.Micros(0)), topic); err != nil {
			return err
		}
	}
	for _, partition := range s.Claims[topic] {
		if partition >= schemas.InputPartitions {
			return fmt.Errorf("the topic has more than %d partitions", schemas.InputPartitions)
		}
		offset, begun := committed[topic][partition]
		filer := st.Filer()
		switch start := starts[topic][partition]; {
		case !begun:
			offset = firsts[topic][partition]
		case offset < start:
			filer.Reject(st.gap(partition, offset, start))
			offset = start
		}
		s.Resume(topic, partition, offset)
		// Even an idle partition needs a position, for sync to see.
		filer.Pass(&topics.Run{Topic: topic, Partition: partition, Records: []*kgo.Record{{Offset: offset - 1}}})
	}
	return nil
}

// gap is the dead letter of messages that are gone. The topic's retention is its
// owner's, so stopping for good would only lose more.
func (st *stage) gap(partition int32, from, to int64) schemas.DeadLetter {
	gap := topics.Gap{Group: st.service.Cluster.SourceGroup(st.input), Topic: st.source.Topic, Partition: partition, From: from, To: to}
	if observer := st.service.Cluster.Observer; observer != nil {
		observer.Skipped(gap)
	}
	letter := gap.Letter()
	letter.Source.Name, letter.Source.Input = st.source.Name, st.input
	return letter
}

func (st *stage) Handle(s *topics.Session, run *topics.Run) error {
	source := st.service.Journal.Current().Sources[st.source.Name]
	if source == nil || source.Topic != run.Topic {
		st.stop(s, errRedefined)
		return nil
	}
	decoder, err := st.service.NewDecoder(source)
	if err != nil {
		return err
	}
	kind, open, now := source.RecordKind(), true, time.Now().UnixMicro()
	from := schemas.Position{Partition: st.input*schemas.InputPartitions + run.Partition}
	filer := st.Filer()
	take := func(r *schemas.Reader) bool {
		if from.Index = int32(r.Index); r.Err == nil {
			open = filer.File(kind, &r.Record, from)
		} else {
			open = filer.Reject(decoder.letter(st.input))
		}
		return open
	}
	for i, message := range run.Records {
		from.Offset = message.Offset
		if err := decoder.Decode(s.Context(), message, now, take); err != nil || !open {
			if run.Records = run.Records[:i]; i > 0 && open {
				filer.Pass(run)
			}
			if err != nil {
				st.stop(s, err)
			}
			return nil
		}
	}
	filer.Pass(run)
	st.service.note(source.Name, nil)
	return nil
}

// stop returns only once the session is ending, so that no later run comes.
func (st *stage) stop(s *topics.Session, why error) {
	st.leave(why)
	<-s.Context().Done()
}

package topics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/splitfold/splitfold/schemas"
)

const lossAdvice = "it waits until a process is started with --accept-loss"

// Gap is messages of a precious topic that were deleted before a group read them.
type Gap struct {
	Group, Topic string
	Partition    int32
	// From is the first that is gone, and To the first that is left. From is
	// negative if Kafka has also forgotten the group's position.
	From, To int64
}

func (g Gap) String() string {
	if g.From < 0 {
		return fmt.Sprintf("offsets before %d were deleted, and Kafka has forgotten whether %s had read them", g.To, g.Group)
	}
	return fmt.Sprintf("offsets %d-%d were deleted before they were read", g.From, g.To-1)
}

// Letter returns the dead letter that stands for the gap.
func (g Gap) Letter() schemas.DeadLetter {
	return schemas.DeadLetter{
		Format: 1, Time: time.Now().UTC(), Reason: g.String(),
		Source: schemas.Source{Topic: g.Topic, Partition: g.Partition, Offset: g.From, Index: -1},
	}
}

// checkPositions refuses a position outside the log, which the client would move
// to the nearest end without a word.
func (m *member) checkPositions(s *Session, committed Offsets) error {
	if len(s.Claims) == 0 {
		return nil
	}
	names := slices.Collect(maps.Keys(s.Claims))
	starts, startsErr := m.cluster.Starts(s.ctx, names...)
	ends, endsErr := m.cluster.Ends(s.ctx, names...)
	err := errors.Join(startsErr, endsErr)
	if err != nil {
		return err
	}
	for topic, partitions := range s.Claims {
		for _, partition := range partitions {
			offset, known := s.seeks[topic][partition]
			if !known {
				offset, known = committed[topic][partition]
			}
			start, end := starts[topic][partition], ends[topic][partition]
			switch {
			case !known && start > 0:
				err = m.pass(s, Gap{m.group, topic, partition, -1, start})
			case !known:
				s.Mark(topic, partition, At(0)) // What is deleted from now on is known.
			case offset < start:
				err = m.pass(s, Gap{m.group, topic, partition, offset, start})
			case offset > end:
				err = fmt.Errorf("%s/%d must be read from offset %d, but ends at %d: %w", topic, partition, offset, end, kerr.OffsetOutOfRange)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// pass has the session go on behind a gap, if it may. A gap that is only possible stops
// nothing: Kafka forgets the positions of any installation that is off for a week.
func (m *member) pass(s *Session, gap Gap) error {
	c, topic := m.cluster, m.cluster.topic(gap.Topic)
	switch refusal := fmt.Errorf("%s/%d: %v: %w", gap.Topic, gap.Partition, gap, kerr.OffsetOutOfRange); {
	case topic.Perishable:
	case !topic.Precious:
		return refusal // Its reader chose this position, and chooses again when it starts anew.
	case gap.From >= 0 && !c.AcceptLoss:
		return fmt.Errorf("%w; %s", refusal, lossAdvice)
	default:
		records := []*kgo.Record{c.DeadLetter(gap.Letter())}
		if gap.Topic == c.Batches { // A shard moves on only with a record, and none may be left.
			records = append(records, c.Control(c.Batches, int(gap.Partition), schemas.Control{}))
		}
		if err := c.Send(s.ctx, records...); err != nil {
			return err
		}
		if c.Observer != nil {
			c.Observer.Skipped(gap)
		}
	}
	s.Resume(gap.Topic, gap.Partition, gap.To)
	s.Mark(gap.Topic, gap.Partition, At(gap.To))
	return nil
}

// GrownInputs lists the inputs that have partitions in which intake has never been, beside some in which it has.
func (c *Cluster) GrownInputs(ctx context.Context) (grown []string, _ error) {
	committed, _, err := c.Progress(ctx, c.Intake)
	for _, input := range c.Inputs() {
		if n := len(committed[input]); n > 0 && n < c.Layouts[input].Partitions {
			grown = append(grown, input)
		}
	}
	return grown, err
}

// Anchor gives intake a position in each input where it has none, for a new installation.
// What was deleted before is then none of its business, and what is deleted later is known.
func (c *Cluster) Anchor(ctx context.Context) error {
	committed, _, err := c.Progress(ctx, c.Intake)
	if err != nil || len(committed) > 0 {
		return err
	}
	starts, err := c.Starts(ctx, c.Inputs()...)
	if err != nil {
		return err
	}
	var offsets kadm.Offsets
	for topic, partitions := range starts {
		for partition, start := range partitions {
			offsets.AddOffset(topic, partition, start, -1)
		}
	}
	// A partition is refused if the group has members, and then another process has done this.
	if _, err := c.Admin.CommitOffsets(ctx, c.Intake, offsets); err != nil {
		return fmt.Errorf("committing the first offsets of %s: %w", c.Intake, err)
	}
	return nil
}

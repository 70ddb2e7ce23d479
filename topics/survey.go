package topics

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"
)

// Reader is a consumer group, and the topics that it reads.
type Reader struct {
	Group  string
	Topics []string
}

// Survey is what Kafka says of an installation at one moment.
type Survey struct {
	Groups   []Group
	Problems []Problem
	// Starts and Ends cover every topic of ours, and those of the groups.
	Starts, Ends Offsets
}

// Group is the state of one consumer group.
type Group struct {
	Name string `json:"name"`
	// State is Kafka's word, such as Stable, PreparingRebalance or Empty.
	State   string   `json:"state"`
	Members []Member `json:"members"`
	// Lag counts the Kafka messages that have not yet taken effect, and Reached
	// those that have. The growth of Reached is the group's throughput.
	Lag        int64       `json:"lag"`
	Reached    int64       `json:"reached"`
	Partitions []Partition `json:"partitions"`
}

// Member is a process in a group.
type Member struct {
	Process string `json:"process"`
	// Address is where the broker sees it connect from.
	Address string `json:"address"`
}

// Partition is a group's progress in one partition.
type Partition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Owner is a process, or empty while nobody holds the partition.
	Owner   string `json:"owner"`
	Reached int64  `json:"reached"`
	End     int64  `json:"end"`
	Lag     int64  `json:"lag"`
}

// Readers lists our groups in the order in which records meet them, without those of sources.
func (c *Cluster) Readers(ctx context.Context) ([]Reader, error) {
	sinks, err := c.Sinks(ctx)
	if err != nil {
		return nil, err
	}
	var readers []Reader
	for _, group := range []string{c.Intake, c.Fold, c.Gather, c.Assignments, c.Definitions} {
		reader := Reader{Group: group}
		for _, t := range c.All() {
			if slices.Contains(t.Readers, group) {
				reader.Topics = append(reader.Topics, t.Name)
			}
		}
		readers = append(readers, reader)
	}
	for _, group := range sinks {
		readers = append(readers, Reader{Group: group, Topics: c.SinkInputs()})
	}
	return readers, nil
}

// Survey describes our groups, and some others.
func (c *Cluster) Survey(ctx context.Context, others ...Reader) (*Survey, error) {
	readers, err := c.Readers(ctx)
	if err != nil {
		return nil, err
	}
	readers = append(readers, others...)
	s, groups := new(Survey), make([]string, len(readers))
	for i, r := range readers {
		groups[i] = r.Group
	}
	names, err := c.inspect(ctx, s)
	if err != nil {
		return nil, err
	}
	for _, r := range others {
		names = append(names, r.Topics...)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))

	committed, reached := make([]Offsets, len(readers)), make([]Offsets, len(readers))
	var described kadm.DescribedGroups
	asking, ctx := errgroup.WithContext(ctx)
	asking.Go(func() (err error) {
		if described, err = c.Admin.DescribeGroups(ctx, groups...); err != nil {
			return fmt.Errorf("describing the groups: %w", err)
		}
		return nil
	})
	asking.Go(func() (err error) {
		// Starts are read before positions and ends after them, so that a group that
		// moves on meanwhile is never seen outside its log.
		if s.Starts, err = c.Starts(ctx, names...); err != nil {
			return err
		}
		for i, group := range groups {
			if committed[i], reached[i], err = c.Progress(ctx, group); err != nil {
				return err
			}
		}
		s.Ends, err = c.Ends(ctx, names...)
		return err
	})
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	for i, r := range readers {
		s.Groups = append(s.Groups, c.describe(s, r, described[r.Group], reached[i]))
		c.audit(s, r, committed[i])
	}
	return s, nil
}

func (c *Cluster) describe(s *Survey, r Reader, described kadm.DescribedGroup, reached Offsets) Group {
	// Kafka calls a group that nobody has ever joined dead, or does not find it.
	g := Group{Name: r.Group, State: "Empty", Members: []Member{}}
	if len(described.Members) > 0 {
		g.State = described.State
	}
	owners := map[topicPartition]string{}
	for _, m := range described.Members {
		g.Members = append(g.Members, Member{Process: m.ClientID, Address: strings.TrimPrefix(m.ClientHost, "/")})
		if assigned, ok := m.Assigned.AsConsumer(); ok {
			for _, t := range assigned.Topics {
				for _, partition := range t.Partitions {
					owners[topicPartition{t.Topic, partition}] = m.ClientID
				}
			}
		}
	}
	slices.SortFunc(g.Members, func(a, b Member) int { return cmp.Compare(a.Process, b.Process) })
	for _, topic := range r.Topics {
		for _, number := range slices.Sorted(maps.Keys(s.Ends[topic])) {
			if !c.uses(topic, number) {
				continue
			}
			p := Partition{Topic: topic, Partition: number, Owner: owners[topicPartition{topic, number}], End: s.Ends[topic][number]}
			var started bool
			if p.Reached, started = reached[topic][number]; !started {
				p.Reached = s.Starts[topic][number]
			}
			p.Lag = max(0, p.End-p.Reached)
			g.Partitions, g.Lag, g.Reached = append(g.Partitions, p), g.Lag+p.Lag, g.Reached+p.Reached
		}
	}
	return g
}

// Sum adds up the offsets of a topic's partitions.
func (o Offsets) Sum(topic string) (sum int64) {
	for _, offset := range o[topic] {
		sum += offset
	}
	return sum
}

package deadletters

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"

	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/topics"
)

// entry is what the index keeps of a letter. The rest stays in Kafka.
type entry struct {
	id           ID
	cause        *Cause
	time, offset int64
	partition    int32
}

// index is the fold of the topics dead-letters and replays.
type index struct {
	// read holds the next offset of each partition, and starts the first.
	read, starts topics.Offsets
	// entries is in the order read, and places gives each one's place in it.
	entries []entry
	places  map[ID]int
	causes  map[Cause]*Cause
	// claims holds the winning claim on each letter, until it is done.
	claims map[ID]*claim
	done   map[ID]bool
}

func newIndex() index {
	return index{
		read: topics.Offsets{}, places: map[ID]int{}, causes: map[Cause]*Cause{}, claims: map[ID]*claim{}, done: map[ID]bool{},
	}
}

func (x *index) find(id ID) *entry {
	if place, ok := x.places[id]; ok {
		return &x.entries[place]
	}
	return nil
}

func (x *index) summary(e *entry) Summary {
	return Summary{ID: e.id, Cause: *e.cause, Time: time.UnixMicro(e.time).UTC(), Replayed: x.done[e.id]}
}

// current calls use once the index has all that Kafka held at the call. One that
// runs out of time leaves less for the next to read.
func (s *Service) current(ctx context.Context, use func(*index)) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c, x := s.cluster, &s.index
	starts, err := c.Starts(ctx, c.DeadLetters, c.Replays)
	if err != nil {
		return err
	}
	ends, err := c.Ends(ctx, c.DeadLetters, c.Replays)
	if err != nil {
		return err
	}
	x.expire(starts, c.DeadLetters)
	err = c.Scan(ctx, x.read, ends, func(r *kgo.Record) (bool, error) {
		if r.Topic == c.Replays {
			return true, x.addReplay(r)
		}
		x.addLetter(r, s.from)
		return true, nil
	})
	if err == nil {
		use(x)
	}
	return err
}

// expire forgets the letters that retention has deleted.
func (x *index) expire(starts topics.Offsets, letters string) {
	if x.starts.Behind(starts) > 0 {
		x.entries = slices.DeleteFunc(x.entries, func(e entry) bool {
			gone := e.offset < starts[letters][e.partition]
			if gone {
				delete(x.done, e.id)
			}
			return gone
		})
		clear(x.places)
		for place, e := range x.entries {
			x.places[e.id] = place
		}
	}
	x.starts = starts
	for topic, partitions := range starts {
		for partition, start := range partitions {
			x.read.Set(topic, partition, max(start, x.read[topic][partition]))
		}
	}
}

// parse reads a letter. Whatever else is in the topic becomes one.
func parse(r *kgo.Record) *schemas.DeadLetter {
	letter := new(schemas.DeadLetter)
	if json.Unmarshal(r.Value, letter) != nil || letter.Format != 1 {
		source := schemas.Source{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
		return &schemas.DeadLetter{Format: 1, Reason: "this is no dead letter of format 1", Time: r.Timestamp, Source: source, OriginalBase64: r.Value}
	}
	return letter
}

func (x *index) addLetter(r *kgo.Record, from func(*schemas.Source) string) {
	letter := parse(r)
	id := ID(xxh3.HashString(letter.Source.Key()))
	if x.find(id) != nil {
		return
	}
	cause := Cause{From: from(&letter.Source), Reason: mask(letter.Reason)}
	if x.causes[cause] == nil {
		x.causes[cause] = &cause
	}
	x.places[id] = len(x.entries)
	x.entries = append(x.entries, entry{id: id, cause: x.causes[cause], time: letter.Time.UnixMicro(), offset: r.Offset, partition: r.Partition})
}

func (s *Service) from(source *schemas.Source) string {
	if source.Name != "" {
		return "source/" + source.Name
	} else if kind, ok := s.kindOf(source); ok {
		return kind.String()
	} else if ownName(source.Topic) == ownName(s.cluster.Links) {
		return "aliases"
	}
	return source.Topic
}

func (s *Service) kindOf(source *schemas.Source) (schemas.Kind, bool) {
	kind := slices.IndexFunc(s.cluster.Inputs(), func(input string) bool { return ownName(input) == ownName(source.Topic) })
	return schemas.Kind(kind), kind >= 0 && source.Name == ""
}

// ownName leaves out a topic's prefix, which was another if the letter has been restored.
func ownName(topic string) string { return path.Ext(topic) }

var particulars = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b(?:time|byte|schema|offsets) -?\d[^ :]*(?::\d[^ :]*)*`)

// mask takes out of a reason what it quotes of its record. The letters of one
// fault then share a reason, which keys other than admin's may see.
func mask(reason string) string {
	return particulars.ReplaceAllStringFunc(reason, func(found string) string {
		if found[0] == '"' {
			return "…"
		}
		return found[:slices.Index([]byte(found), ' ')] + " …"
	})
}

// open reads the letters of some entries from Kafka, until use is false.
func (s *Service) open(ctx context.Context, entries []entry, use func(ID, *schemas.DeadLetter) (bool, error)) error {
	topic, from, to := s.cluster.DeadLetters, topics.Offsets{}, topics.Offsets{}
	wanted := map[[2]int64]ID{}
	for _, e := range entries {
		if first, ok := from[topic][e.partition]; !ok || e.offset < first {
			from.Set(topic, e.partition, e.offset)
		}
		to.Set(topic, e.partition, max(to[topic][e.partition], e.offset+1))
		wanted[[2]int64{int64(e.partition), e.offset}] = e.id
	}
	err := s.cluster.Scan(ctx, from, to, func(r *kgo.Record) (bool, error) {
		if id, ok := wanted[[2]int64{int64(r.Partition), r.Offset}]; ok {
			return use(id, parse(r))
		}
		return true, nil
	})
	if err != nil {
		return fmt.Errorf("opening dead letters: %w", err)
	}
	return nil
}

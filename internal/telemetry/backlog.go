package telemetry

import (
	"slices"
	"time"

	"github.com/splitfold/splitfold/topics"
)

// maxSightings bounds a backlog's memory. A long one loses precision instead.
const maxSightings = 128

// Backlog tells how long a group's messages wait, from when they were first seen.
// Their own timestamps would not do, since producers set those as they like.
type Backlog struct {
	// sightings holds the ends that the group has yet to reach, oldest first.
	sightings []sighting
}

type sighting struct {
	time time.Time
	ends topics.Offsets
}

// Age takes the group's progress now, and returns how long its oldest unfinished
// message has been seen to wait. That is never more than it has waited.
func (b *Backlog) Age(now time.Time, partitions []topics.Partition) time.Duration {
	reached, ends := topics.Offsets{}, topics.Offsets{}
	for _, p := range partitions {
		if reached.Set(p.Topic, p.Partition, p.Reached); p.Lag > 0 {
			ends.Set(p.Topic, p.Partition, p.End)
		}
	}
	if len(ends) == 0 {
		b.sightings = nil
		return 0
	}
	if len(b.sightings) == maxSightings {
		for i := range maxSightings / 2 {
			b.sightings[i] = b.sightings[2*i]
		}
		b.sightings = b.sightings[:maxSightings/2]
	}
	b.sightings = slices.DeleteFunc(append(b.sightings, sighting{now, ends}), func(s sighting) bool { return reached.Behind(s.ends) == 0 })
	return now.Sub(b.sightings[0].time)
}

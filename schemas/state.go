package schemas

import "cmp"

// The states of an experiment that are not statuses.
const (
	Scheduled = "scheduled"
	Shipped   = "shipped"
)

// State returns where the experiment stands at a time: its status, as its start, end and winner qualify it.
func (e *Experiment) State(now int64) string {
	switch {
	case e.Winner != "":
		return Shipped
	case e.Status == Draft:
		return Draft
	case e.Ended(now):
		return Stopped
	case !e.Started(now) && e.Status != Paused:
		return Scheduled
	}
	return cmp.Or(e.Status, Running)
}

// TrafficAt returns the percentage of the cohort that is enrolled at a time.
func (s *Serving) TrafficAt(now int64) float64 {
	traffic := 100.0
	if s.Traffic != nil {
		traffic = *s.Traffic
	} else if len(s.Ramp) > 0 {
		traffic = 0
	}
	for _, step := range s.Ramp {
		if step.At.Micros(0) <= now {
			traffic = step.Traffic
		}
	}
	return traffic
}

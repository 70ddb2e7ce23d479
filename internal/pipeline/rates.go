package pipeline

// Rates is the throughput between two statuses, each a second.
type Rates struct {
	// Groups holds the Kafka messages that each group took.
	Groups map[string]float64
	// Events and Exposures count those that were stored.
	Events, Exposures, DeadLetters float64
}

// Since returns the throughput since an earlier status, or nil if no time has passed.
// A count that has fallen, as by an erasure, has the rate zero.
func (s *Status) Since(earlier *Status) *Rates {
	seconds := s.Time.Sub(earlier.Time).Seconds()
	if seconds <= 0 {
		return nil
	}
	rate := func(now, then int64) float64 { return float64(max(0, now-then)) / seconds }
	r := &Rates{Groups: map[string]float64{}, DeadLetters: rate(s.DeadLetters, earlier.DeadLetters)}
	for _, g := range s.Groups {
		if was := earlier.Group(g.Name); was.Name != "" {
			r.Groups[g.Name] = rate(g.Reached, was.Reached)
		}
	}
	if s.Stored != nil && earlier.Stored != nil {
		r.Events, r.Exposures = rate(s.Stored.Events, earlier.Stored.Events), rate(s.Stored.Exposures, earlier.Stored.Exposures)
	}
	return r
}

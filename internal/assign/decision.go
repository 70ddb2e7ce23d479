package assign

import "fmt"

// Reason says why a unit is, or is not, in an experiment.
type Reason uint8

// The reasons. Assigned, Forced and Shipped come with a variant.
const (
	// Eligible means that the unit may be enrolled.
	Eligible Reason = iota
	Assigned
	Forced
	Shipped
	Draft
	NotStarted
	Paused
	Ended
	NoID
	Excluded
	HeldOut
	OutsideCohort
	OutsideTraffic
	NoCluster
	Full
	InRival
	ClaimedByRival
	NotChosen
	// Unavailable is for a unit whose shard is away, or that could not be enrolled in time.
	Unavailable
)

var reasons = [...]struct{ code, words string }{
	Eligible:       {"eligible", "it would be enrolled at its next call"},
	Assigned:       {"assigned", "it was enrolled, and keeps its variant"},
	Forced:         {"forced", "it is a tester with a forced variant, and is in no results"},
	Shipped:        {"shipped", "the experiment has stopped, and serves its winner"},
	Draft:          {"draft", "the experiment is a draft"},
	NotStarted:     {"not_started", "the experiment's start is still to come"},
	Paused:         {"paused", "the experiment is paused"},
	Ended:          {"ended", "the experiment has ended"},
	NoID:           {"no_id", "the call lacks the id that the experiment is on"},
	Excluded:       {"excluded", "it is on the experiment's exclude list"},
	HeldOut:        {"held_out", "it is in the holdout"},
	OutsideCohort:  {"outside_cohort", "it does not match the cohort"},
	OutsideTraffic: {"outside_traffic", "it is not in the share of traffic that is enrolled"},
	NoCluster:      {"no_cluster", "it lacks the attribute"},
	Full:           {"full", "the experiment has reached max_units"},
	InRival:        {"in_rival", "it is in the rival experiment"},
	ClaimedByRival: {"claimed_by_rival", "the draw between rivals gave it to"},
	NotChosen:      {"not_chosen", "the experiment is external, and the call chooses no variant"},
	Unavailable:    {"unavailable", "its profile could not be read, or it could not be enrolled in time"},
}

func (r Reason) String() string { return reasons[r].code }

// Decision is the outcome for one experiment.
type Decision struct {
	Reason Reason
	// Variant and Phase are numbers in the experiment's Life.
	Variant, Phase uint32
	// Cause names the holdout, rival or attribute behind a refusal.
	Cause string
}

// Served reports whether the unit gets the variant.
func (d Decision) Served() bool { return d.Reason >= Assigned && d.Reason <= Shipped }

// Explain puts the decision in words.
func (d Decision) Explain() string {
	if d.Cause == "" {
		return reasons[d.Reason].words
	}
	return fmt.Sprintf("%s %q", reasons[d.Reason].words, d.Cause)
}

package assign

import "github.com/splitfold/splitfold/schemas"

// Decide returns the outcome for one experiment, given what the subject holds.
func (ev *Evaluation) Decide(e *Experiment) Decision {
	misses := ev.stored.misses
	d := ev.decide(e)
	for i := 0; d.Reason == Eligible && i < len(e.Strata); i++ {
		ev.Get(e.Strata[i])
	}
	if ev.stored.misses > misses {
		ev.claims = ev.claims[:0]
		return Decision{Reason: Unavailable}
	}
	return d
}

func (ev *Evaluation) decide(e *Experiment) Decision {
	d := ev.decideAlone(e)
	if d.Reason != Eligible {
		return d
	}
	if rival := ev.outranking(e); rival != nil {
		return Decision{Reason: ClaimedByRival, Cause: rival.Name}
	}
	if e.Method == schemas.External && ev.subject.Choose[e.Name] == "" {
		return Decision{Reason: NotChosen}
	}
	return d
}

// decideAlone leaves out the rivals that the subject is not in yet.
func (ev *Evaluation) decideAlone(e *Experiment) Decision {
	id := ev.subject.IDs[e.Kind]
	var listed listing
	var isListed bool
	if len(e.listed) > 0 {
		listed, isListed = e.listed[id]
	}
	switch {
	case e.status == Paused:
		return Decision{Reason: Paused}
	case listed.reason == Excluded:
		return Decision{Reason: Excluded}
	case e.winner >= 0:
		return ev.ship(e, isListed)
	case e.over(ev.Now):
		return Decision{Reason: Ended}
	case listed.reason == Forced:
		return Decision{Reason: Forced, Variant: listed.variant}
	case e.status == Draft:
		return Decision{Reason: Draft}
	case e.From > ev.Now:
		return Decision{Reason: NotStarted}
	case id == "":
		return Decision{Reason: NoID}
	}
	if arm := ev.Arm(e); arm != nil {
		return Decision{Reason: Assigned, Variant: arm.Variant, Phase: arm.Phase}
	}
	return ev.admit(e, isListed)
}

func (ev *Evaluation) ship(e *Experiment, listed bool) Decision {
	if name := ev.holdout(e); name != "" {
		return Decision{Reason: HeldOut, Cause: name}
	}
	if !listed && !e.cohort.Match(ev) {
		return Decision{Reason: OutsideCohort}
	}
	return Decision{Reason: Shipped, Variant: uint32(e.winner)}
}

func (ev *Evaluation) holdout(e *Experiment) string {
	for _, h := range e.holdouts {
		if ev.subject.IDs[e.Kind] != "" && draw(ev.hashes[e.Kind], h.salt) < h.share {
			return h.name
		}
	}
	return ""
}

// admit decides on a unit that the experiment does not have yet.
func (ev *Evaluation) admit(e *Experiment, included bool) Decision {
	if name := ev.holdout(e); name != "" {
		return Decision{Reason: HeldOut, Cause: name}
	}
	if !included {
		if !e.cohort.Match(ev) {
			return Decision{Reason: OutsideCohort}
		}
		now := len(e.traffic) - 1
		for e.traffic[now].from > ev.Now {
			now--
		}
		if draw(ev.hashes[e.Kind], e.entrySalt) >= e.traffic[now].share {
			return Decision{Reason: OutsideTraffic}
		}
	}
	if e.Cluster != "" && ev.Cluster(e).ID == nil {
		return Decision{Reason: NoCluster, Cause: e.Cluster}
	}
	for _, arm := range ev.Held[e.Kind] {
		if arm.Excludes(e.Isolation) && !ev.Plan.Released(arm.Experiment, ev.Now) {
			if rival := ev.Plan.byID[arm.Experiment]; rival != nil {
				return Decision{Reason: InRival, Cause: rival.Name}
			}
			return Decision{Reason: InRival}
		}
	}
	if e.MaxUnits > 0 && ev.Full(e) {
		return Decision{Reason: Full}
	}
	return Decision{Reason: Eligible}
}

type claim uint8

const (
	unknown claim = iota
	claims
	passes
)

// outranking returns a rival with first claim on the subject, or nil.
//
// Rivals are ranked by a draw of the unit's, and the best that would enrol it
// gets it, even if the call is not on that rival's paths. Otherwise the
// experiment on the first page would take everyone, and leave its rivals only
// the people who skip that page.
func (ev *Evaluation) outranking(e *Experiment) *Experiment {
	hash := ev.hashes[e.Kind]
	for _, rival := range e.rivals {
		if mix(hash, rival.claimSalt) <= mix(hash, e.claimSalt) {
			continue
		}
		if len(ev.claims) == 0 {
			ev.claims = append(ev.claims, make([]claim, len(ev.Plan.Experiments))...)
		}
		if ev.claims[rival.index] == unknown {
			ev.claims[rival.index] = passes
			if ev.decideAlone(rival).Reason == Eligible && ev.outranking(rival) == nil {
				ev.claims[rival.index] = claims
			}
		}
		if ev.claims[rival.index] == claims {
			return rival
		}
	}
	return nil
}

package console

import (
	"fmt"
	"math"

	"github.com/splitfold/splitfold/internal/readout"
	"github.com/splitfold/splitfold/internal/render"
	"github.com/splitfold/splitfold/schemas"
)

// verdict is what the results amount to, in plain words.
type verdict struct{ Tone, Icon, Headline, Text string }

func verdictOf(e *experimentView, r *readout.Results, s *readout.Summary) verdict {
	over := e.State == schemas.Stopped || e.State == schemas.Shipped
	tense := func(ongoing, ended string) string {
		if over {
			return ended
		}
		return ongoing
	}
	control, look := r.Variants[0].Name, badges[s.Verdict]
	switch {
	case s.Units == 0 && e.State == schemas.Draft:
		return verdict{"plain", "pencil", "This experiment has not started", "Nobody but its testers gets a variant until it is started."}
	case s.Units == 0:
		return verdict{"plain", "clock", tense("Waiting for the first units", "No units took part"), "A unit counts from its first exposure. The Setup tab shows the call that logs one."}
	case s.Verdict == readout.Invalid:
		return verdict{look.Tone, look.Icon, "These results cannot be trusted",
			"The variants did not get the shares of units that their weights call for. The groups may differ for other reasons than the change, so any lift below may be false."}
	case s.Metric == "":
		return verdict{"plain", "info", "There is nothing to judge by", "A verdict needs a primary metric, and a variant beside the control."}
	case s.Verdict == readout.Better:
		return verdict{look.Tone, look.Icon, s.Variant + tense(" is winning", " won"),
			effect(s, control) + tense(" You can act on this now: the test stays valid however often you look.", "")}
	case s.Verdict == readout.Harmful:
		return verdict{look.Tone, look.Icon, s.Variant + " harms a guardrail", effect(s, control) + tense(" Consider pausing the experiment.", "")}
	case s.Verdict == readout.Mixed:
		return verdict{look.Tone, look.Icon, s.Variant + " is a trade-off", "It is better than " + control + " on one primary metric, and worse on another."}
	case s.Verdict == readout.Worse:
		return verdict{look.Tone, look.Icon, s.Variant + tense(" is losing", " lost"), effect(s, control) + " No variant is as good as " + control + "."}
	}
	text := "There is too little data to compare the variants."
	if s.Interval != nil {
		text = fmt.Sprintf("The effect of %s on %s may be anywhere from %s.", s.Variant, s.Metric, between(*s.Interval, lift))
	}
	return verdict{look.Tone, look.Icon, tense("No clear difference yet", "No clear difference"), text + tense(" More units will narrow that down.", "")}
}

func effect(s *readout.Summary, control string) string {
	if s.Lift == nil || s.Interval == nil {
		return fmt.Sprintf("%s clearly differs from %s on %s.", s.Variant, control, s.Metric)
	}
	verb := "raises"
	if *s.Lift < 0 {
		verb = "lowers"
	}
	doubt := "likely " + between(*s.Interval, lift)
	if s.Interval[0] <= 0 && s.Interval[1] >= 0 { // The difference is clear, but not the mean that it is divided by.
		doubt = "the direction is clear, the size is not"
	}
	return fmt.Sprintf("Against %s, %s %s %s by %s (%s).", control, s.Variant, verb, s.Metric, percent(math.Abs(*s.Lift)), doubt)
}

func splitText(s readout.SampleRatio) string {
	if s.PValue == nil {
		return "Not checked: " + s.Reason
	}
	return "Sample ratio p = " + render.PValue(*s.PValue)
}

// advice says what to check, by a warning's code.
var advice = map[string]string{
	"sample_ratio":       "Check that every variant logs its exposure at the same moment, before anything that the change affects. Look for crashes, redirects or bot filters that hit one variant. The Breakdown tab shows whether one platform or country is to blame.",
	"sample_ratio_day":   "Check what was released or broke on that day.",
	"sample_ratio_group": "Check how exposures are logged for that group.",
	"multiple_variants":  "Check that the app shows the variant that it was assigned, and that ids are not shared between people.",
	"unknown_variant":    "Check the spelling of the variants in the app's exposures.",
	"other_unit":         "Check that exposures carry the id that the experiment is on.",
	"no_cluster":         "Check that every exposure carries the cluster's property.",
	"divided_cluster":    "Check that the app sends the same cluster when it asks for a variant and when it logs the exposure.",
	"event_never_seen":   "Check the event's spelling against the live feed, and that it carries the id that the experiment is on.",
	"nothing_counted":    "Compare the metric's definition with some real events in the live feed.",
	"imbalance":          "Check that exposures are logged before the change takes effect, and that no earlier experiment used the same split.",
}

// warning stands for all those of its code.
type warning struct {
	Message, Advice string
	Alike           []string
}

func advise(warnings []readout.Warning) (advised []warning) {
	places := map[string]int{}
	for _, w := range warnings {
		if at, seen := places[w.Code]; seen {
			advised[at].Alike = append(advised[at].Alike, w.Message)
		} else {
			places[w.Code], advised = len(advised), append(advised, warning{Message: w.Message, Advice: advice[w.Code]})
		}
	}
	return advised
}

package readout

import (
	"cmp"

	"github.com/splitfold/splitfold/internal/stats"
)

// The verdicts on one metric, and on a variant over all its metrics.
const (
	Undecided = "undecided"
	Better    = "better"
	Worse     = "worse"
	// Mixed is better on some primary metrics and worse on others. Only a variant gets it.
	Mixed = "mixed"
	// Harmful is worse on a guardrail.
	Harmful = "harmful"
	// Invalid is any verdict on a split that fails the sample-ratio check.
	Invalid = "invalid"
)

// judge gives verdicts. The comparisons of each role are one family, across
// metrics, variants and the analyses given.
func judge(analyses ...*Analysis) {
	type member struct {
		*Comparison
		better stats.Direction
	}
	families := map[string][]member{}
	for _, a := range analyses {
		for _, m := range a.Metrics {
			for _, row := range m.Variants[1:] {
				families[m.Role] = append(families[m.Role], member{row.Comparison, m.Better()})
			}
		}
	}
	for role, family := range families {
		var fixed, sequential []*stats.Test
		var evidence []float64
		for _, c := range family {
			fixed, sequential, evidence = append(fixed, c.Fixed), append(sequential, c.Sequential), append(evidence, c.evidence)
		}
		correct(fixed)
		correct(sequential)
		for i, p := range stats.Holm(evidence) {
			switch c := family[i]; {
			case !(p < stats.Alpha) || c.Difference == nil:
				c.Verdict = Undecided
			case *c.Difference*float64(c.better) > 0:
				c.Verdict = Better
			case role == "guardrail":
				c.Verdict, c.Harmed = Harmful, true
			default:
				c.Verdict = Worse
			}
		}
	}
	for _, a := range analyses {
		for v := 1; v < len(a.Variants); v++ {
			a.Variants[v].Verdict = a.verdict(v)
		}
		if a.SRM.Alarm {
			a.invalidate()
		}
	}
}

// invalidate replaces every verdict.
func (a *Analysis) invalidate() {
	for v := 1; v < len(a.Variants); v++ {
		a.Variants[v].Verdict = Invalid
		for _, m := range a.Metrics {
			m.Variants[v].Verdict = Invalid
		}
	}
}

// correct counts a test that is missing as one of the family, so that the family
// is the same at every look.
func correct(tests []*stats.Test) {
	p := make([]float64, len(tests))
	for i, test := range tests {
		p[i] = cmp.Or(test, &stats.Test{PValue: 1}).PValue
	}
	for i, corrected := range stats.Holm(p) {
		if tests[i] != nil {
			tests[i].Corrected = &corrected
		}
	}
}

func (a *Analysis) verdict(variant int) string {
	found := map[string]bool{}
	for _, m := range a.Metrics {
		if row := m.Variants[variant]; row.Harmed {
			found[Harmful] = true
		} else if m.Role == "primary" {
			found[row.Verdict] = true
		}
	}
	switch {
	case found[Harmful]:
		return Harmful
	case found[Better] && found[Worse]:
		return Mixed
	case found[Better]:
		return Better
	case found[Worse]:
		return Worse
	}
	return Undecided
}

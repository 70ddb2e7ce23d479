package systemtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/splitfold/splitfold/internal/client"
	"github.com/splitfold/splitfold/internal/serving"
	"github.com/splitfold/splitfold/schemas"
	"github.com/splitfold/splitfold/systemtest/harness"
	"github.com/splitfold/splitfold/systemtest/oracle"
)

// told is the answer to an assignment call.
type told struct {
	Assignments map[string]struct{ Variant string }
	Flags       map[string]any
	Token       string
	Incomplete  bool
}

func (a told) variant(experiment string) string { return a.Assignments[experiment].Variant }

func askOnce(ctx context.Context, api *client.Client, call string) (answer told, err error) {
	err = api.Do(ctx, http.MethodPost, "/v1/assign", []byte(call), &answer)
	return answer, err
}

// askFully asks until Kafka answers in time, which on a busy machine it may not.
func askFully(ctx context.Context, api *client.Client, call string) (answer told, err error) {
	err = harness.Until(ctx, func() error {
		if answer, err = askOnce(ctx, api, call); err == nil && answer.Incomplete {
			return errors.New("the answer is incomplete")
		}
		return err
	})
	return answer, err
}

func (s *installation) ask(format string, args ...any) told {
	s.t.Helper()
	answer, err := askFully(s.ctx, s.API, fmt.Sprintf(format, args...))
	check(s.t, err)
	return answer
}

// preassign returns the variants of units 0 to n-1, by experiment.
func (s *installation) preassign(n int, call func(unit int) string) (variants []map[string]string) {
	s.t.Helper()
	calls := make([]string, n)
	for unit := range calls {
		calls[unit] = call(unit)
	}
	for some := range slices.Chunk(calls, serving.MaxBatch) {
		var batch serving.Batch
		check(s.t, s.API.Do(s.ctx, http.MethodPost, "/v1/assign/batch", []byte("["+strings.Join(some, ",")+"]"), &batch))
		variants = append(variants, batch.Assignments...)
	}
	return variants
}

// callFor returns the calls of numbered users for some experiments.
func callFor(experiments ...string) func(int) string {
	return func(unit int) string {
		return fmt.Sprintf(`{"user_id":"%d","experiments":["%s"]}`, unit, strings.Join(experiments, `","`))
	}
}

func (s *installation) newKey(role string) string {
	s.t.Helper()
	return strings.TrimSpace(s.run("keys", "create", "a-"+role, "--role", role))
}

// wantCells demands that each combination of some experiments' variants has its
// share of the units, within four standard deviations, and that there is no other.
func wantCells(t *testing.T, units []map[string]string, experiments []string, shares map[string]float64) {
	t.Helper()
	counts, n := map[string]float64{}, float64(len(units))
	for cell := range shares {
		counts[cell] = 0
	}
	for _, variants := range units {
		var cell []string
		for _, experiment := range experiments {
			cell = append(cell, variants[experiment])
		}
		counts[strings.Join(cell, ",")]++
	}
	for cell, count := range counts {
		if p := shares[cell]; math.Abs(count-n*p) > 4*math.Sqrt(n*p*(1-p)) {
			t.Errorf("%v: %v units have %q, want about %v", experiments, count, cell, n*p)
		}
	}
}

const twoVariants = "variants: [{name: A}, {name: B}]"

var assignmentStories = map[string]func(*installation){
	"new weights move nobody and raise no alarm": func(s *installation) {
		const document = `experiments: [{name: weights, variants: [{name: A, weight: %d}, {name: B, weight: %d}]}]`
		s.apply(fmt.Sprintf(document, 100, 0))
		s.preassign(1000, callFor("weights"))
		// Half of them are first exposed in the next phase.
		const exposing = `{"user_id":"%d","experiments":["weights"],"expose":true}`
		for unit := range 500 {
			s.ask(exposing, unit)
		}
		s.apply(fmt.Sprintf(document, 50, 50))
		units := make([]map[string]string, 2000)
		for unit := range units {
			units[unit] = map[string]string{"weights": s.ask(exposing, unit).variant("weights")}
		}
		wantCells(s.t, units[:1000], []string{"weights"}, map[string]float64{"A": 1})
		wantCells(s.t, units[1000:], []string{"weights"}, map[string]float64{"A": 0.5, "B": 0.5})
		s.sync()
		results := s.results("weights")
		wantEqual(s.t, "units", results["variants/A/units"].(float64)+results["variants/B/units"].(float64), 2000)
		wantFigures(s.t, "results", results, oracle.Figures{"srm/alarm": false, "excluded/multiple_variants": 0})
	},
	"more traffic moves nobody": func(s *installation) {
		s.apply(`experiments: [{name: traffic, traffic: 10, ` + twoVariants + `}]`)
		before := s.preassign(5000, callFor("traffic"))
		wantCells(s.t, before, []string{"traffic"}, map[string]float64{"": 0.9, "A": 0.05, "B": 0.05})
		s.apply(`experiments: [{name: traffic, traffic: 50, ` + twoVariants + `}]`)
		after := s.preassign(5000, callFor("traffic"))
		wantCells(s.t, after, []string{"traffic"}, map[string]float64{"": 0.5, "A": 0.25, "B": 0.25})
		for unit := range before {
			if variant := before[unit]["traffic"]; variant != "" {
				wantEqual(s.t, fmt.Sprint("unit ", unit), after[unit]["traffic"], variant)
			}
		}
	},
	"entry, variants and experiments are independent": func(s *installation) {
		s.apply(`experiments:
  - {name: tenth, traffic: 10, variants: [{name: A}, {name: B}, {name: C}]}
  - {name: exp-1, ` + twoVariants + `}
  - {name: exp-2, ` + twoVariants + `}`)
		units := s.preassign(100_000, callFor("tenth", "exp-1", "exp-2"))
		wantCells(s.t, units, []string{"tenth"}, map[string]float64{"": 0.9, "A": 1. / 30, "B": 1. / 30, "C": 1. / 30})
		wantCells(s.t, units, []string{"exp-1", "exp-2"}, map[string]float64{"A,A": 0.25, "A,B": 0.25, "B,A": 0.25, "B,B": 0.25})
	},
	"the rival that is met first gets no more than its half": func(s *installation) {
		s.apply(`experiments: [{name: home, layer: l, ` + twoVariants + `}, {name: basket, layer: l, ` + twoVariants + `}]`)
		s.preassign(5000, callFor("home"))
		units := s.preassign(5000, callFor("home", "basket"))
		wantCells(s.t, units, []string{"home", "basket"}, map[string]float64{"A,": 0.25, "B,": 0.25, ",A": 0.25, ",B": 0.25})
	},
	"variants are those of every release": func(s *installation) {
		s = newInstallation(s.t, s.Kafka) // Its experiments' names are taken.
		s.start(slowKafka...)
		var vectors []struct{ Name, ID, Variant string }
		data, err := os.ReadFile(filepath.Join(root, "internal", "assign", "testdata", "draws-1.json"))
		check(s.t, errors.Join(err, json.Unmarshal(data, &vectors)))
		wantEqual(s.t, "there are vectors", len(vectors) > 0, true)
		for _, v := range vectors {
			s.apply(fmt.Sprintf(`experiments: [{name: %q, variants: [{name: a, weight: 1}, {name: b, weight: 2}, {name: c, weight: 2}]}]`, v.Name))
			call, err := json.Marshal(map[string]any{"user_id": v.ID, "experiments": []string{v.Name}})
			check(s.t, err)
			wantEqual(s.t, v.ID+" in "+v.Name, s.ask("%s", call).variant(v.Name), v.Variant)
		}
	},
	"a visitor who signs in keeps the variant": func(s *installation) {
		const document = `
metrics: [{name: bought, kind: conversion, event: purchase}, {name: orders, kind: count, event: purchase}]
experiments: [{name: visit, unit: anonymous_id, variants: [{name: A, weight: %d}, {name: B, weight: %d}], metrics: {primary: [bought, orders]}}]`
		s.apply(fmt.Sprintf(document, 0, 1))
		wantEqual(s.t, "as a visitor", s.ask(`{"anonymous_id":"a1","experiments":["visit"],"expose":true}`).variant("visit"), "B")
		s.apply(fmt.Sprintf(document, 1, 0))
		wantEqual(s.t, "signed in", s.ask(`{"user_id":"ada","anonymous_id":"a1","experiments":["visit"],"expose":true}`).variant("visit"), "B")
		s.post(schemas.Event, `{"user_id":"ada","anonymous_id":"a1","event":"purchase"}`)
		s.sync()
		wantFigures(s.t, "results", s.results("visit"), oracle.Figures{
			"variants/A/units": 0, "variants/B/units": 1, "metrics/bought/variants/B/mean": 1, "metrics/orders/variants/B/mean": 1,
		})
	},
	"a call without an id is refused": func(s *installation) {
		s.apply(`experiments: [{name: nobody, ` + twoVariants + `}]`)
		before := len(s.consume(s.Topics.Exposures))
		for _, ids := range []string{``, `"user_id":"",`, `"user_id":null,`, `"user_id":"","anonymous_id":null,`} {
			refusal := s.call(http.MethodPost, "/v1/assign", s.API.Key, `{`+ids+`"expose":true}`)
			wantEqual(s.t, ids, fmt.Sprint(refusal.status, " ", refusal.figures["message"]), "400 invalid request: a call needs a user_id or an anonymous_id")
		}
		wantEqual(s.t, "exposures", len(s.consume(s.Topics.Exposures)), before)
	},
	"the control's exposure is logged": func(s *installation) {
		s.apply(`experiments: [{name: control, method: round_robin, ` + twoVariants + `}]`)
		for unit := range 4 {
			s.ask("{\"user_id\":%d,\"experiments\":[\"control\"],\"attributes\":{\n \"country\": \"JP\"\n},\"expose\":true}", unit)
		}
		s.ask(`{"user_id":"not exposed","experiments":["control"]}`)
		s.sync()
		wantFigures(s.t, "results", s.results("control"), oracle.Figures{"variants/A/units": 2, "variants/B/units": 2})
	},
	"a token is good only for its unit, and not in a pause": func(s *installation) {
		const document, call = `experiments: [{name: token, %s, variants: [{name: A}]}]`, `{"user_id":%q,"experiments":["token"],"token":%q}`
		s.apply(fmt.Sprintf(document, "traffic: 100"))
		token := s.ask(call, "ada", "").Token
		s.apply(fmt.Sprintf(document, "traffic: 0"))
		wantEqual(s.t, "another's token", s.ask(call, "eve", token).variant("token"), "")
		wantEqual(s.t, "a forged token", s.ask(call, "ada", "x"+token).variant("token"), "A")
		s.apply(fmt.Sprintf(document, "traffic: 0, status: paused"))
		wantEqual(s.t, "in the pause", s.ask(call, "ada", token).variant("token"), "")
		s.apply(fmt.Sprintf(document, "traffic: 0"))
		wantEqual(s.t, "after the pause", s.ask(call, "ada", "").variant("token"), "A")
	},
}

func TestAssignment(t *testing.T) {
	onEachBroker(t, func(t *testing.T, s *installation) {
		s.start(slowKafka...)
		for name, story := range assignmentStories {
			t.Run(name, func(t *testing.T) { story(s.in(t)) })
		}
	})
}

// It stops the broker that all tests share, so it does not run beside them.
func TestAssignmentWhileKafkaIsStopped(t *testing.T) {
	needFullSuite(t)
	const known, document = 50, `experiments: [{name: e, method: round_robin, traffic: %d, ` + twoVariants + `}]`
	s := newInstallation(t, apacheKafka)
	s.start()
	s.apply(fmt.Sprintf(document, 100))
	before := s.preassign(known, callFor("e"))

	check(t, apacheKafka.Stop(s.ctx))
	restart := sync.OnceFunc(func() { check(t, apacheKafka.Start(context.WithoutCancel(s.ctx))) })
	defer restart()
	var took []time.Duration
	for unit := range 2 * known {
		start := time.Now()
		answer, err := askOnce(s.ctx, s.API, fmt.Sprintf(`{"user_id":%d,"expose":true}`, (unit+known)%(2*known)))
		check(t, err)
		took = append(took, time.Since(start))
		want := ""
		if unit >= known {
			want = before[unit-known]["e"]
		}
		wantEqual(t, fmt.Sprint("call ", unit), fmt.Sprint(answer.variant("e"), answer.Incomplete), fmt.Sprint(want, true))
	}
	plain, err := askOnce(s.ctx, s.API, `{"user_id":0}`)
	check(t, err)
	wantEqual(t, "a known unit that needs nothing of Kafka", fmt.Sprint(plain.variant("e"), plain.Incomplete), fmt.Sprint(before[0]["e"], false))
	// Only the first calls wait for the 750 ms of --assign-timeout.
	slices.Sort(took)
	if t.Logf("answers took %v in the median, and at most %v", took[known], took[2*known-1]); took[2*known*9/10] > 500*time.Millisecond {
		t.Errorf("calls go on waiting for Kafka: %v", took)
	}

	restart()
	wantEqual(t, "a new unit is enrolled again", s.ask(`{"user_id":"later"}`).variant("e") != "", true)
	s.until(func() error {
		if s.sync(); s.status().Stored.Exposures < known {
			return errors.New("exposures from the outage are missing")
		}
		return nil
	})
	wantEqual(t, "exposures", s.status().Stored.Exposures, known)
	s.apply(fmt.Sprintf(document, 0))
	for unit, variants := range s.preassign(2*known, callFor("e")) {
		wantEqual(t, fmt.Sprint("unit ", unit, " is enrolled"), variants["e"] != "", unit < known)
	}
	s.stop()
}

// Either change would have the server look for a unit's entry where it is not.
func TestAReplacedStickyTableIsRefused(t *testing.T) {
	needFullSuite(t)
	t.Parallel()
	s := newInstallation(t, apacheKafka)
	s.start()
	s.stop()
	admin := kadm.NewClient(s.kafka())
	refused := func(why string) {
		s.until(func() error { // A broker's metadata follows a moment later.
			err := s.Start(s.ctx)
			if err == nil {
				return errors.Join(errors.New("the server starts"), s.Kill())
			} else if strings.Contains(err.Error(), why) {
				return nil
			}
			return err
		})
	}
	_, err := admin.DeleteTopic(s.ctx, s.Topics.AssignmentsTable)
	check(t, err)
	refused("another topic " + s.Topics.AssignmentsTable)
}

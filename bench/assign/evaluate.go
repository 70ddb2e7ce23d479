package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	gb "github.com/growthbook/growthbook-golang"

	"github.com/splitfold/splitfold/bench/measure"
	"github.com/splitfold/splitfold/internal/assign"
	"github.com/splitfold/splitfold/internal/catalog"
	"github.com/splitfold/splitfold/internal/sticky"
	"github.com/splitfold/splitfold/schemas"
)

// evaluator evaluates every experiment for a new user, and returns how many
// gave the second variant.
type evaluator func(id string) (treated int, err error)

// compareEvaluation times the same cohort, traffic check and weighted hash in both.
func compareEvaluation(ctx context.Context) error {
	var goals []measure.Goal
	for _, count := range []int{20, experiments} {
		ours, oursErr := ourEvaluator(count)
		theirs, theirsErr := growthBookEvaluator(ctx, count)
		if err := errors.Join(oursErr, theirsErr); err != nil {
			return err
		}
		var best [2]time.Duration
		for round := range 6 {
			each, err := timeEvaluator([]evaluator{ours, theirs}[round%2], count)
			if err != nil {
				return err
			}
			if round < 2 || each < best[round%2] {
				best[round%2] = each
			}
		}
		goals = append(goals, measure.Goal{
			Name: fmt.Sprintf("Evaluating %d experiments for a new unit", count), Ours: fmt.Sprintf("%.2f µs", best[0].Seconds()*1e6),
			Peer: fmt.Sprintf("%s: %.1f µs", growthBook(), best[1].Seconds()*1e6), Ratio: float64(best[1]) / float64(best[0]), Least: 10,
		})
	}
	return measure.Report(goals...)
}

// growthBook names the SDK that this program was built with.
func growthBook() string {
	name := "GrowthBook's Go SDK"
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == reflect.TypeFor[gb.Client]().PkgPath() {
				name += " " + module.Version
			}
		}
	}
	return name
}

func timeEvaluator(evaluate evaluator, count int) (time.Duration, error) {
	ids := make([]string, 400_000/count)
	for i := range ids {
		ids[i] = "user-" + strconv.Itoa(i)
	}
	total, start := 0, time.Now()
	for _, id := range ids {
		treated, err := evaluate(id)
		if err != nil {
			return 0, err
		}
		total += treated
	}
	each := time.Since(start) / time.Duration(len(ids))
	if share := float64(total) / float64(count*len(ids)); share < 0.49 || share > 0.51 {
		return 0, fmt.Errorf("%.3f of evaluations gave the second variant, not half", share)
	}
	return each, nil
}

func ourEvaluator(count int) (evaluator, error) {
	document, err := schemas.ParseDefinitions(definitions(count))
	if err != nil {
		return nil, err
	}
	journal := catalog.NewJournal()
	changes, err := catalog.Apply(document, time.Now())(journal.Current())
	if err := errors.Join(err, journal.Add(&catalog.Revision{Format: catalog.RevisionFormat, Number: 1, Changes: changes})); err != nil {
		return nil, err
	}
	plan, err := assign.Compile(journal.Current())
	var ev assign.Evaluation
	subject := assign.Subject{Attributes: []byte(attributes)}
	return func(id string) (treated int, _ error) {
		subject.IDs[schemas.UserUnit] = id
		ev.Reset(plan, &subject, time.Now().UnixMicro())
		for _, e := range plan.Experiments {
			if ev.Decide(e).Reason == assign.Eligible {
				entry, _ := ev.Pick(e)
				treated += int(entry.Variant)
			}
		}
		return treated, nil
	}, err
}

// growthBookEvaluator gets its attributes already parsed, which ours does not.
func growthBookEvaluator(ctx context.Context, count int) (evaluator, error) {
	keys, features := make([]string, count), make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprint("experiment-", i)
		features[i] = fmt.Sprintf(`%q:{"defaultValue":"control","rules":[{"key":%[1]q,"hashVersion":2,"coverage":1,"weights":[0.5,0.5],
			"condition":{"country":{"$in":["JP","US","DE"]},"age":{"$gte":18}},"variations":["control","treatment"]}]}`, keys[i])
	}
	client, err := gb.NewClient(ctx, gb.WithJsonFeatures("{"+strings.Join(features, ",")+"}"), gb.WithLogger(slog.New(slog.DiscardHandler)))
	var parsed gb.Attributes
	return func(id string) (treated int, _ error) {
		parsed["id"] = id
		user, err := client.WithAttributes(parsed)
		if err != nil {
			return 0, err
		}
		for _, key := range keys {
			if user.EvalFeature(ctx, key).Value == "treatment" {
				treated++
			}
		}
		return treated, nil
	}, errors.Join(err, json.Unmarshal([]byte(attributes), &parsed))
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// reportTableMemory measures one copy of the sticky table.
func reportTableMemory(units int) {
	for _, entries := range []int{1, perPath, 30} {
		before, table := liveHeap(), sticky.NewTable()
		p := sticky.Proposal{Picks: make([]sticky.Pick, entries)}
		for i := range p.Picks {
			p.Picks[i].Experiment = uint32(i)
		}
		var records []sticky.Record
		for unit := range units {
			p.ID = strconv.AppendInt(append(p.ID[:0], "user-"...), int64(unit), 10)
			records = table.Judge(records[:0], int64(unit), &p)
		}
		fmt.Printf("The sticky table, with %2d experiments a unit: %d bytes a unit\n", entries, (liveHeap()-before)/uint64(units))
		runtime.KeepAlive(table)
	}
}

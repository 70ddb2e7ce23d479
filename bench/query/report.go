package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/splitfold/splitfold/bench/measure"
)

// outcome is our time for a query, and that of the faster peer.
type outcome struct {
	query, peer  string
	ours, theirs float64
}

func (o outcome) ratio() float64 { return o.theirs / o.ours }

func (o outcome) goal(name string, least float64) measure.Goal {
	return measure.Goal{Name: name, Ours: fmt.Sprintf("%.2f ms", o.ours), Peer: fmt.Sprintf("%s: %.2f ms", o.peer, o.theirs), Ratio: o.ratio(), Least: least}
}

// report prints each query's times and then the goals. It fails unless the answers agree.
func report(title string, questions []question, ours []trial, peers []peer) error {
	for _, p := range peers {
		fmt.Printf("  %s: %d rows, %.1f bytes a row\n", p.Name, p.Rows, float64(p.Bytes)/float64(p.Rows))
	}
	fmt.Printf("  %-40s %9s %9s %10s %7s\n", "", "Splitfold", "DuckDB", "ClickHouse", "ratio")
	bySelective := map[bool][]outcome{}
	for i, q := range questions {
		for _, p := range peers {
			if !q.agree(ours[i].Rows, p.Trials[i].Rows) {
				return fmt.Errorf("%s: %s has %.300s, and Splitfold %.300s", q.Name, p.Name, fmt.Sprint(p.Trials[i].Rows), fmt.Sprint(ours[i].Rows))
			}
		}
		faster := slices.MinFunc(peers, func(a, b peer) int { return cmp.Compare(a.Trials[i].MS, b.Trials[i].MS) })
		o := outcome{q.Name, faster.Name, ours[i].MS, faster.Trials[i].MS}
		bySelective[q.selective] = append(bySelective[q.selective], o)
		fmt.Printf("  %-40s %9.2f %9.2f %10.2f %7.1f\n", q.Name, o.ours, peers[0].Trials[i].MS, peers[1].Trials[i].MS, o.ratio())
	}
	either := fmt.Sprintf("The faster of %s and %s", peers[0].Name, peers[1].Name)
	return measure.Report(append(
		goals("Druid queries on "+title, either, bySelective[false], 2),
		goals("Selective filters on "+title, either, bySelective[true], 10)...,
	)...)
}

// goals returns those of the geometric mean and of the worst query, if there are any queries.
func goals(name, peers string, outcomes []outcome, least float64) []measure.Goal {
	if len(outcomes) == 0 {
		return nil
	}
	mean, share := outcome{peer: peers, ours: 1, theirs: 1}, 1/float64(len(outcomes))
	for _, o := range outcomes {
		mean.ours, mean.theirs = mean.ours*math.Pow(o.ours, share), mean.theirs*math.Pow(o.theirs, share)
	}
	worst := slices.MinFunc(outcomes, func(a, b outcome) int { return cmp.Compare(a.ratio(), b.ratio()) })
	return []measure.Goal{
		mean.goal(fmt.Sprintf("%s: geometric mean of %d", name, len(outcomes)), least),
		worst.goal(fmt.Sprintf("The worst of those: %s", worst.query), least),
	}
}

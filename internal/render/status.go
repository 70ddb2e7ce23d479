package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/splitfold/splitfold/internal/pipeline"
	"github.com/splitfold/splitfold/topics"
)

const nobody = "(nobody)"

// Status writes the state of an installation.
func Status(out io.Writer, s *pipeline.Status) {
	for _, p := range s.Problems {
		fmt.Fprintf(out, "PROBLEM: %s\n\n", p.Message)
	}
	rows := [][]string{{"shards", Count(s.Shards)}, {"definitions", fmt.Sprint("revision ", s.Revision)}}
	if s.Stored == nil {
		rows = append(rows, []string{"stored", "unknown: " + s.StoredError})
	} else {
		rows = append(rows,
			[]string{"events", Count(s.Stored.Events)}, []string{"exposures", Count(s.Stored.Exposures)},
			[]string{"user ids", Count(s.Stored.UserIDs)}, []string{"anonymous ids", Count(s.Stored.AnonymousIDs)})
	}
	table(out, "", append(rows, []string{"dead letters", Count(s.DeadLetters)}))

	rows = [][]string{{"PROCESS", "FROM", "SHARDS"}}
	for _, p := range s.Processes {
		rows = append(rows, []string{Text(p.Name), Text(p.Address), Ranges(p.Shards)})
	}
	section(out, rows)

	rows = [][]string{{"GROUP", "STATE", "MEMBERS", "LAG", "PARTITIONS", "OWNER"}}
	for _, g := range s.Groups {
		head := []string{g.Name, g.State, Count(len(g.Members)), Count(g.Lag)}
		for _, holding := range holdings(g) {
			rows, head = append(rows, append(head, holding...)), make([]string, len(head))
		}
	}
	section(out, rows)

	rows = [][]string{{"SOURCE", "TOPIC", "LAG", "WAITING BECAUSE"}}
	for _, source := range s.Sources {
		rows = append(rows, []string{Text(source.Name), source.Topic, Count(source.Lag), Text(source.Error)})
	}
	section(out, rows)
}

// Partitions writes each group's progress in every partition.
func Partitions(out io.Writer, s *pipeline.Status) {
	rows := [][]string{{"GROUP", "TOPIC", "PARTITION", "REACHED", "END", "LAG", "OWNER"}}
	for _, g := range s.Groups {
		for _, p := range g.Partitions {
			rows = append(rows, []string{g.Name, p.Topic, fmt.Sprint(p.Partition), Count(p.Reached), Count(p.End), Count(p.Lag), Text(cmp.Or(p.Owner, nobody))})
		}
	}
	section(out, rows)
}

// section writes a table after an empty line, unless it has only a heading.
func section(out io.Writer, rows [][]string) {
	if len(rows) > 1 {
		fmt.Fprintln(out)
		table(out, "", rows)
	}
}

// holdings pairs the numbers of a group's partitions with their owner. A group's
// topics are assigned alike, so the numbers are enough.
func holdings(g topics.Group) (rows [][]string) {
	held := map[string][]int{}
	for _, p := range g.Partitions {
		held[p.Owner] = append(held[p.Owner], int(p.Partition))
	}
	for _, m := range g.Members {
		rows = append(rows, []string{Ranges(held[m.Process]), Text(m.Process)})
	}
	if held[""] != nil {
		rows = append(rows, []string{Ranges(held[""]), nobody})
	}
	return rows
}

// Ranges writes a set of numbers briefly, as in 0-3,6.
func Ranges(numbers []int) string {
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	var parts []string
	for len(numbers) > 0 {
		part, length := strconv.Itoa(numbers[0]), 1
		for length < len(numbers) && numbers[length] == numbers[0]+length {
			length++
		}
		if length > 1 {
			part += "-" + strconv.Itoa(numbers[length-1])
		}
		parts, numbers = append(parts, part), numbers[length:]
	}
	return cmp.Or(strings.Join(parts, ","), "-")
}

package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// figure is a cost.
type figure struct {
	value float64
	unit  string
	// steep is the growth, for ten times the input, that is worse than linear by more than noise.
	// Costs under floor are noise themselves.
	steep, floor float64
}

func millis(d time.Duration) figure { return figure{1e3 * d.Seconds(), " ms", 15, 50} }

func mebibytes(size int64) figure { return figure{float64(size) / (1 << 20), " MiB", 15, 1} }

// each is a cost that should not grow at all.
func each(value float64, unit string) figure { return figure{value, unit, 1.5, 0} }

func (f figure) String() string {
	decimals := 0
	if f.value < 10 {
		decimals = 1
	}
	return strconv.FormatFloat(f.value, 'f', decimals, 64) + f.unit
}

// table keeps its rows and columns in the order in which they were first named. A cell has a figure for each size.
type table struct {
	rows, columns []string
	cells         map[[2]string][]figure
}

func (t *table) add(row, column string, f figure) {
	if t.cells == nil {
		t.cells = map[[2]string][]figure{}
	}
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}
	t.cells[[2]string{row, column}] = append(t.cells[[2]string{row, column}], f)
}

// print writes Markdown, as several tables if there are many columns.
func (t *table) print(title string) {
	const width = 8
	for columns := range slices.Chunk(t.columns, width) {
		fmt.Printf("\n| %s | %s |\n|%s\n", title, strings.Join(columns, " | "), strings.Repeat("---|", 1+len(columns)))
		for _, row := range t.rows {
			fmt.Print("| ", row)
			for _, column := range columns {
				fmt.Print(" | ", cell(t.cells[[2]string{row, column}]))
			}
			fmt.Println(" |")
		}
	}
}

// cell gives the figure at the larger size, and in brackets its growth, in bold if that is steep.
func cell(figures []figure) string {
	if len(figures) == 0 {
		return ""
	}
	small, large := figures[0], figures[len(figures)-1]
	if len(figures) == 1 || small.value == 0 {
		return large.String()
	}
	growth := large.value / small.value
	if growth > large.steep && large.value > large.floor {
		return fmt.Sprintf("%v (**×%.1f**)", large, growth)
	}
	return fmt.Sprintf("%v (×%.1f)", large, growth)
}

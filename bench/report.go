package main

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"time"
	"unicode/utf8"
)

// report is the outcome of a run in which no holds overlapped.
type report struct {
	config
	server string
	tables []table
}

// table is the outcome of one scenario.
type table struct {
	scenario
	measuredTrip time.Duration
	rows         []row
}

type row struct {
	contender
	figures
}

// markdown is laid out to be read in a terminal too.
func (r report) markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s. No holds overlapped.\n\n", r.conditions())
	for _, c := range r.contenders {
		fmt.Fprintf(&b, "- %s: %s.\n", c.name, c.settings)
	}
	fmt.Fprintf(&b, "\nEvery lease is %v, and go-redis may open a connection for each caller. A wait cut off by the end of a round counts.\n", lease)
	for _, t := range r.tables {
		fmt.Fprintf(&b, "\n### %s\n\nAn idle PING took %s.\n\n", t.title, formatTime(t.measuredTrip))
		writeGrid(&b, t.grid())
	}
	if grid := r.targetGrid(); len(grid) > 1 {
		b.WriteString("\n### Targets\n\nweblock against the best library that ran, figure by figure.\n\n")
		writeGrid(&b, grid)
	}
	return b.String()
}

func (r report) conditions() string {
	return fmt.Sprintf("Medians of %d × %v, on %s, %s, %s/%s, %d CPUs",
		r.rounds, r.duration, r.server, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
}

func (t table) grid() [][]string {
	grid := [][]string{{"Lock", "Locks/s", "p50 wait", "p99 wait", "Worst wait", "Redis CPU a lock"}}
	if t.Processes > 1 {
		grid[0] = append(grid[0], "Mean hold", "From another process")
	}
	for _, r := range t.rows {
		cells := []string{
			r.name, formatRate(r.rate), formatTime(r.p50), formatTime(r.p99), formatTime(r.worst), formatTime(r.redisCPU),
			formatTime(r.hold), fmt.Sprintf("%.0f%%", 100*r.crossed),
		}
		grid = append(grid, cells[:len(grid[0])])
	}
	return grid
}

func (r report) targetGrid() [][]string {
	grid := [][]string{{"Scenario", "Figure", "Against", "Target", "Measured", "Result"}}
	for _, t := range r.tables {
		for _, v := range t.verdicts() {
			result := "missed"
			if v.met() {
				result = "met"
			}
			measured := math.Floor(v.ratio*100) / 100 // a miss is never rounded up to its target
			grid = append(grid, []string{t.title, v.figure, v.rival, fmt.Sprintf("%g×", v.target), fmt.Sprintf("%.2f×", measured), result})
		}
	}
	return grid
}

// writeGrid writes a table whose first line is its heading. All columns but the
// first are aligned right.
func writeGrid(b *strings.Builder, grid [][]string) {
	widths := make([]int, len(grid[0]))
	for _, line := range grid {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for n, line := range grid {
		fmt.Fprintf(b, "| %-*s |", widths[0], line[0])
		for i := 1; i < len(line); i++ {
			fmt.Fprintf(b, " %*s |", widths[i], line[i])
		}
		if n == 0 {
			fmt.Fprintf(b, "\n| %s |", strings.Repeat("-", widths[0]))
			for _, width := range widths[1:] {
				fmt.Fprintf(b, " %s: |", strings.Repeat("-", width-1))
			}
		}
		b.WriteByte('\n')
	}
}

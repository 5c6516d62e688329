package main

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/weblock/weblock/bench/internal/grid"
)

// report is the outcome of a run in which no holds overlapped.
type report struct {
	config
	server    string
	addedTime []table
	tables    []table
	web       [][]string // nil unless that scenario ran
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
	for _, t := range slices.Concat(r.addedTime, r.tables) {
		fmt.Fprintf(&b, "\n### %s\n\nAn idle PING took %s.\n\n", t.title, grid.Time(t.measuredTrip))
		grid.Write(&b, t.grid())
	}
	if r.web != nil {
		fmt.Fprintf(&b, "\n### %s\n\n", web.title)
		grid.Write(&b, r.web)
	}
	if lines := r.ratioGrid(); len(lines) > 1 {
		b.WriteString("\n### Against the best library\n\n")
		grid.Write(&b, lines)
	}
	return b.String()
}

// ratioGrid compares each of our rows with the library that did best on each figure.
func (r report) ratioGrid() [][]string {
	lines := [][]string{{"Load", "Lock", "Rate", "Against", "Shorter worst wait", "Against"}}
	for _, t := range r.tables {
		for _, c := range t.comparisons() {
			line := []string{t.title, c.name, fmt.Sprintf("%.2f×", c.rate), c.fastest, "", ""}
			if t.contended() {
				line[4], line[5] = fmt.Sprintf("%.0f×", math.Floor(c.wait)), c.fairest
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func (r report) conditions() string {
	return fmt.Sprintf("Medians of %d × %v, on %s, %s, %s/%s, %d CPUs",
		r.rounds, r.duration, r.server, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
}

func (t table) grid() [][]string {
	if t.measuresAddedTime() {
		return t.addedTimeGrid()
	}
	lines := [][]string{{"Lock", "Locks/s", "p50 wait", "p99 wait", "Worst wait", "Redis CPU a lock"}}
	if t.Processes > 1 {
		lines[0] = append(lines[0], "Mean hold", "From another process")
	}
	for _, r := range t.rows {
		cells := []string{
			r.name, grid.Count(r.rate), grid.Time(r.p50), grid.Time(r.p99), grid.Time(r.worst), grid.Time(r.redisCPU),
			grid.Time(r.hold), fmt.Sprintf("%.0f%%", 100*r.crossed),
		}
		lines = append(lines, cells[:len(lines[0])])
	}
	return lines
}

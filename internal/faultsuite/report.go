package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// shownViolations bounds the details for each check on each topology.
const shownViolations = 3

// report prints the results and returns the exit code.
func report(out io.Writer, p plan, results []result, took time.Duration) int {
	total := result{name: "total"}
	for _, r := range results {
		r.printProblems(out)
		total.include(r)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "topology\tacquisitions\tfaults\tviolations\texcused overlaps\tfenced writes\trefused\tslowest recovery")
	for _, r := range append(results, total) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%.1f s\n",
			r.name, r.acquisitions, len(r.faults), len(r.violations), r.excused, r.writes, r.refused, r.slowest.Seconds())
	}
	table.Flush()
	fmt.Fprintf(out, "\nfaults: %s\n", tally(total.faults))

	word, code := "PASS", passed
	if len(total.violations) > 0 {
		word, code = "FAIL", violated
	} else if total.err != nil {
		word, code = "UNFINISHED", unfinished
	}
	fmt.Fprintf(out, "%s with seed %d in %v\n", word, p.seed, took.Round(time.Second))
	return code
}

func (r *result) printProblems(out io.Writer) {
	seen := map[string]int{}
	for _, v := range r.violations {
		if seen[v.check]++; seen[v.check] <= shownViolations {
			fmt.Fprintf(out, "%s: %s: %s\n\n", r.name, v.check, v.detail)
		}
	}
	if r.err != nil {
		fmt.Fprintf(out, "%s: did not finish: %v\n\n", r.name, r.err)
	}
}

func (r *result) include(other result) {
	r.acquisitions += other.acquisitions
	r.faults = append(r.faults, other.faults...)
	r.violations = append(r.violations, other.violations...)
	r.excused += other.excused
	r.writes += other.writes
	r.refused += other.refused
	r.slowest = max(r.slowest, other.slowest)
	if other.err != nil {
		r.err = other.err
	}
}

func tally(faults []fault) string {
	counts := map[string]int{}
	for _, f := range faults {
		counts[f.name]++
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[name], " ", name))
	}
	return strings.Join(parts, ", ")
}

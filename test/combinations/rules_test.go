package combinations

import "fmt"

// A rule is one promise. It reads the model, and calls report for each time that it was broken.
type rule struct {
	name  string
	check func(m *model, report reporter)
}

type reporter func(format string, args ...any)

var rules = []rule{
	// rules_exclusion_test.go
	{"exclusion", checkExclusion},
	{"fencing", checkFencing},
	// rules_store_test.go
	{"backed lease", checkLeasesAreBacked},
	{"kept key", checkKeysAreKept},
	{"accounted key", checkKeysAreAccountedFor},
	{"no renewal without work", checkNoRenewalWithoutWork},
	{"leftovers", checkLeftovers},
	// rules_lease_test.go
	{"valid start", checkWorkStartsOnValidLeases},
	{"lease length", checkLeaseLengths},
	{"contexts", checkContexts},
	// rules_errors_test.go
	{"results", checkResults},
	{"refusals", checkRefusals},
	{"methods", checkMethods},
	{"events", checkEvents},
	// rules_runs_test.go
	{"runs", checkRuns},
	// rules_order_test.go
	{"order", checkOrder},
	{"progress", checkProgress},
	{"deadlines", checkDeadlines},
	{"takeover", checkTakeovers},
}

type violation struct{ rule, text string }

func judge(h *history) []violation {
	m := newModel(h)
	for _, r := range rules {
		r.check(m, func(format string, args ...any) {
			m.violations = append(m.violations, violation{r.name, longValue.ReplaceAllString(fmt.Sprintf(format, args...), "$1#$2")})
		})
	}
	return m.violations
}

package monitoring

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	selector    = regexp.MustCompile(`\b(weblock_\w+)(?:\{([^}]*)\})?`)
	matcher     = regexp.MustCompile(`(\w+)\s*(=~|!~|!=|=)\s*"([^"]*)"`)
	labelUse    = regexp.MustCompile(`\bby \(([^)]*)\)|\$labels\.(\w+)|\{\{(\w+)\}\}|label_values\(.*, (\w+)\)`)
	word        = regexp.MustCompile(`\w+`)
	alertName   = regexp.MustCompile(`^\w+`)
	tableRow    = regexp.MustCompile("(?m)^\\| `(weblock_\\w+)` \\| (\\w+) \\|([^|]*)\\|")
	inBackticks = regexp.MustCompile("`([^`]+)`")
)

// unknown returns the series, labels and label values that a query names and c lacks.
func (c catalogue) unknown(query string) (missing []string) {
	// The renamed label has the same values, and a series without it has none.
	query = strings.NewReplacer(`exported_namespace=""`, "", "exported_namespace", "namespace").Replace(query)
	selectors := selector.FindAllStringSubmatch(query, -1)
	if len(selectors) == 0 {
		return []string{"any series"}
	}
	var used []string
	for _, use := range labelUse.FindAllStringSubmatch(query, -1) {
		used = append(used, word.FindAllString(strings.Join(use[1:], " "), -1)...)
	}
	for _, s := range selectors {
		labels := c[s[1]]
		if labels == nil {
			missing = append(missing, s[1])
			continue
		}
		for _, name := range used {
			if labels[name] == nil {
				missing = append(missing, name)
			}
		}
		for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
			for value := range strings.SplitSeq(m[3], "|") {
				if variable := value == "$"+m[1]; labels[m[1]] == nil || !variable && !slices.Contains(labels[m[1]], value) {
					missing = append(missing, m[1]+"="+value)
				}
			}
		}
	}
	return missing
}

// alerts returns the text of each rule, by its name.
func alerts(t *testing.T) map[string]string {
	rules := make(map[string]string)
	for _, rule := range strings.Split(readFile(t, "alerts.yml"), "- alert: ")[1:] {
		rules[alertName.FindString(rule)] = rule
	}
	if len(rules) == 0 {
		t.Fatal("alerts.yml has no rules")
	}
	return rules
}

func TestNames(t *testing.T) {
	metrics := scrape(t)
	c := newCatalogue(metrics)
	check := func(t *testing.T, where, query string) {
		if missing := c.unknown(query); missing != nil {
			t.Errorf("%s names %v, which no locker exports", where, missing)
		}
	}

	t.Run("in the alerts", func(t *testing.T) {
		for name, rule := range alerts(t) {
			check(t, name, rule)
		}
	})
	t.Run("in the dashboard", func(t *testing.T) {
		d := readDashboard(t)
		for _, q := range d.queries() {
			check(t, q.Expr, q.Expr+" "+q.LegendFormat)
		}
		for _, v := range d.Templating.List {
			if v.Type == "query" {
				check(t, v.Name, v.Query)
			}
		}
	})
	t.Run("in the manual", func(t *testing.T) { checkReference(t, metrics) })
	t.Run("that are wrong are noticed", func(t *testing.T) {
		for query, want := range map[string]string{
			`up`:                                     "any series",
			`weblock_holder`:                         "weblock_holder",
			`weblock_holders{id="$id"}`:              "id=$id",
			`sum by (job, result) (weblock_holders)`: "result",
			`weblock_push_down {{namespace}}`:        "namespace",
			`weblock_attempts_total{result=~"busy|broken"}`: "result=broken",
		} {
			if got := c.unknown(query); !slices.Equal(got, []string{want}) {
				t.Errorf("%s: got %v, want %s", query, got, want)
			}
		}
	})
}

// checkReference compares the table of metrics with the registry, both ways.
// A row's third cell has each label and, but for namespace, its values.
func checkReference(t *testing.T, metrics map[string]metric) {
	rows := tableRow.FindAllStringSubmatch(readFile(t, "../docs/operations.md"), -1)
	listed := make(map[string]bool)
	for _, row := range rows {
		m := metrics[row[1]]
		var got, want []string
		for _, name := range inBackticks.FindAllStringSubmatch(row[3], -1) {
			got = append(got, name[1])
		}
		for label, values := range m.labels {
			if want = append(want, label); label != "namespace" {
				want = append(want, values...)
			}
		}
		slices.Sort(got)
		slices.Sort(want)
		if listed[row[1]] = true; row[2] != m.kind || !slices.Equal(got, want) {
			t.Errorf("%s is listed as %q with %v, but is %q with %v", row[1], row[2], got, m.kind, want)
		}
	}
	for name := range metrics {
		if !listed[name] {
			t.Errorf("%s is not listed", name)
		}
	}
}

func TestEveryAlertIsTestedAndExplained(t *testing.T) {
	tests, manual := readFile(t, "alerts_test.yml"), readFile(t, "../docs/operations.md")
	for name := range alerts(t) {
		if !regexp.MustCompile(`alertname: ` + name + `\s+eval_time: \w+\s+exp_alerts:`).MatchString(tests) {
			t.Errorf("no test makes %s fire", name)
		}
		if !strings.Contains(manual, "| `"+name+"` |") {
			t.Errorf("docs/operations.md does not say what to do about %s", name)
		}
	}
}

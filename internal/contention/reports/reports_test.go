package reports

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weblock/weblock/internal/wire"
)

// Releases read each other's reports, so the literal here may never change.
func TestFormatOfText(t *testing.T) {
	const text = "q,3,7 h,5,1500,%2Fsrc%2Fa+b.go%3A9 w,6,1700000000000,0,fd,lock%3Adoc%3A%2C%FF,doc,%2C%FF h,4,0,"
	now := wire.Time(time.Minute)
	wait := Wait{Count: 6, Asked: 1700000000000, Mode: wire.Shared, Fails: true, Deadlocked: true, Key: Key{"lock:doc:,\xff", "doc", ",\xff"}}
	r := Report{Waiters: 3, First: 7, Holds: []Hold{{5, now.Add(-1500 * time.Millisecond), "/src/a b.go:9", []Wait{wait}}, {Count: 4, Began: now}}}
	if got := r.Text(now); got != text {
		t.Errorf("got %s", got)
	}
	if got, ok := Parse(text+",novelty x,1,%", now); !ok || !reflect.DeepEqual(got, r) {
		t.Errorf("got %+v, %v", got, ok)
	}
	for _, bad := range []string{"", "kept", "q,-1,0", "q,99999999999,0", "q,1,1 h,1", "q,1,1 h,1,1,%"} {
		if got, ok := Parse(bad, now); ok {
			t.Errorf("%q gave %+v", bad, got)
		}
	}
}

func TestTextIsBounded(t *testing.T) {
	r := Report{Holds: make([]Hold, 50_000)}
	r.Holds[49_999] = Hold{Count: 1, Waits: make([]Wait, 1)}
	text := r.Text(0)
	if got, ok := Parse(text, 0); !ok || len(text) > maxText+100 || !got.hasWaits() {
		t.Errorf("%d bytes; readable: %v; with the wait: %v", len(text), ok, got.hasWaits())
	}
}

func TestWriterKeepsUpWithinItsRate(t *testing.T) {
	var w Writer
	stored, now := make(map[string]wire.Time), wire.Time(0)
	round := func(drafts []Draft) {
		now = now.Add(Interval)
		writes := w.Plan(now, MostUseful(drafts))
		if len(writes) > maxWrites {
			t.Fatalf("%d writes in a round", len(writes))
		}
		for _, write := range writes {
			if stored[write.Name] = now; write.Text == "" {
				delete(stored, write.Name)
			}
		}
	}
	for i := range 12 {
		drafts := make([]Draft, 3000)
		for key := range drafts {
			drafts[key] = Draft{Name: fmt.Sprint(key), Report: Report{Waiters: 1 + i%2*3 + i%3, First: uint64(key + 1)}} // all of them change
		}
		drafts[2998].Waiters, drafts[2999].Holds = 100+i, []Hold{{Waits: make([]Wait, 1)}}
		round(drafts)
		for name, at := range stored {
			if now.Sub(at) > 1500*time.Millisecond {
				t.Fatalf("the report of %s is %v old", name, now.Sub(at))
			}
		}
	}
	if len(stored) != maxReports || stored["2998"] == 0 || stored["2999"] == 0 {
		t.Errorf("%d reports; the long queue's at %v, and the wait's at %v", len(stored), stored["2998"], stored["2999"])
	}
	for range maxReports / maxWrites {
		round(nil)
	}
	if len(stored) > 0 || !w.Idle() {
		t.Errorf("%d reports are left", len(stored))
	}
}

func TestKnownPositions(t *testing.T) {
	for _, c := range []struct {
		behind        []int
		waiting, want int
		minimum       bool
	}{
		{[]int{0, 0, 0}, 3, 3, false},
		{[]int{0, 2, 0}, 5, 2, false},
		{[]int{0, 0}, 3, 0, false},
		{[]int{0, 0}, 2, 0, true},
	} {
		if got := KnownPositions(c.behind, c.waiting, c.minimum); got != c.want {
			t.Errorf("%+v gave %d", c, got)
		}
	}
}

func TestTimeHeldIsExactOnlyWhereAWaitIsRuledOut(t *testing.T) {
	const s = time.Second
	now, id := time.UnixMilli(1_700_000_000_000), wire.MarkID(strings.Repeat("a", 24))
	for name, c := range map[string]struct {
		asked, reportAge, held time.Duration
		report                 string
		mayIncludeWait         bool
	}{
		"too young to have lost a report": {asked: 5 * s, held: 5 * s},
		"its report may have expired":     {asked: 23 * s, held: 23 * s, mayIncludeWait: true},
		"reported before it froze":        {asked: 23 * s, report: "q,0,0 h,1,3000,", reportAge: 5 * s, held: 8 * s},
		"just granted":                    {asked: 23 * s, report: "q,1,1", reportAge: s, held: Interval},
		"froze as it was granted":         {asked: 23 * s, report: "q,1,1", reportAge: 5 * s, held: 5 * s, mayIncludeWait: true},
	} {
		value, _ := wire.NewSigner("web-1", 7, id).Sign(now.Add(-c.asked), wire.Exclusive, nil, wire.DefaultSlow)
		state := wire.State{Holders: []wire.Entry{{Value: value}}, HasReports: true}
		if c.report != "" {
			state.Reports = []wire.Report{{LockerID: id, Text: c.report, Age: c.reportAge}}
		}
		if h := Read(state, now).Holders[0]; now.Sub(h.Since) != c.held || h.MayIncludeWait != c.mayIncludeWait {
			t.Errorf("%s: held for %v, and may include the wait: %v", name, now.Sub(h.Since), h.MayIncludeWait)
		}
	}
}
